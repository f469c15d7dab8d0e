#include "graph.h"

#include "contents.h"
#include "outline.h"
#include "tape.h"

namespace tops::python {
namespace {

// One end of a Python slice of an axis of this name.
std::string clamped(int64_t end, const std::string& extent) {
  if (end >= 0) return "min(" + std::to_string(end) + ", " + extent + ")";
  return "max(" + extent + " - " + std::to_string(-end) + ", 0)";
}

}  // namespace

Graph::Graph(const Tape& tape, Arrays arrays) : handle_(create_graph(tape.device())), arrays_(arrays) {}

Graph::Graph(const Tape& tape, const Part& part, std::span<const Freedom> freedoms,
             std::span<const TensorRef> sizes)
    : Graph(tape, tape.is_held() ? Arrays::Bound : Arrays::Inputs) {
  freedoms_ = freedoms;
  for (const TensorRef& size : sizes)
    tokens_.push_back(token_for(name_axis(make(tops_graph_scalar, handle_.get(), size.get()).get(), 0)));
  symbols_.resize(part.first_value);
  for (const ValueId value : part.earlier_reads)
    symbols_[value] = array_symbol(value, tape.elements(value).get(), true);
  // A part with no gradient has no use for checkpoints.
  const bool has_gradient = std::ranges::any_of(
      part.steps, [](const Step& step) { return std::holds_alternative<GradientStep>(step); });
  add_all(tape, part.steps, has_gradient);
  add_outputs(part.outputs);
  // So that errors number the inputs as they would with no sizes before them.
  for (size_t i = 0; i < inputs_.size() && !sizes.empty(); ++i) {
    const auto index = static_cast<int32_t>(sizes.size() + i);
    check(tops_graph_name_input(handle_.get(), index, std::to_string(i).c_str()));
  }
}

void Graph::add(const Tape& tape, const Step& step) {
  std::visit([&](const auto& each) { record(tape, each); }, step);
}

// A checkpoint that has run saves nothing, since its results have been kept. And what it read may since have
// been written under another name, which a graph of inputs cannot see.
void Graph::add_all(const Tape& tape, std::span<const Step> steps, bool with_checkpoints) {
  size_t first_pending = steps.size();
  while (first_pending > 0 && !std::holds_alternative<AdvanceStep>(steps[first_pending - 1])) --first_pending;
  for (size_t i = 0; i < steps.size(); ++i) {
    if ((with_checkpoints && i >= first_pending) || !std::holds_alternative<CheckpointStep>(steps[i]))
      add(tape, steps[i]);
  }
}

// ---- Sizes that vary

std::string Graph::name_axis(const tops_tensor* symbol, int64_t axis) {
  std::string name = "size";
  name += std::to_string(name_count_++);
  check(tops_graph_name_axis(handle_.get(), symbol, axis, name.c_str()));
  return name;
}

int64_t Graph::token_for(const std::string& expression) {
  int64_t token = 0;
  check(tops_graph_size(handle_.get(), expression.c_str(), &token));
  return token;
}

Freedom Graph::take_freedom() {
  return freedoms_.empty() ? Freedom::Fixed : std::exchange(freedoms_, freedoms_.subspan(1)).front();
}

void Graph::put_tokens(std::span<int64_t> sizes) {
  for (int64_t& size : sizes) size = tokens_[used_tokens_++];
}

// ---- Inputs

TensorRef Graph::array_symbol(ValueId value, const tops_tensor* x, bool is_input) {
  const bool varies = take_freedom() != Freedom::Fixed;
  if (!is_input && !varies) return make(tops_graph_bind, handle_.get(), x);
  TensorRef symbol = make(tops_graph_input, handle_.get(), x);
  for (int axis = 0; varies && axis < tops_tensor_rank(x); ++axis) name_axis(symbol.get(), axis);
  inputs_.push_back(value);
  return symbol;
}

void Graph::record(const Tape& tape, const InputStep& step) {
  const Tape::Value& value = tape[step.value];
  const tops_tensor* x = value.elements.get();
  if (tape.holds_scalar(step.value)) {
    const Freedom freedom = take_freedom();
    TensorRef scalar = value.scalar.tensor();
    if (arrays_ == Arrays::Inputs || freedom != Freedom::Fixed) {
      scalar = make(tops_graph_scalar, handle_.get(), scalar.get());
      inputs_.push_back(step.value);
    }
    if (freedom == Freedom::DecidesShape) name_axis(scalar.get(), 0);
    symbols_.push_back(std::move(scalar));
  } else if (value.is_argument || (value.is_array && arrays_ == Arrays::Inputs)) {
    symbols_.push_back(array_symbol(step.value, x, true));
  } else if (value.is_array && tops_tensor_device(x) == tape.device()) {
    symbols_.push_back(array_symbol(step.value, value.source(), false));
  } else {
    // It is shape-only, or is one end of a copy between devices.
    if (value.is_array) take_freedom();
    symbols_.push_back(retain(x));
  }
}

// ---- Views and calls

TensorRef Graph::view_by_names(const tops_tensor* x, const ViewStep& step) {
  const std::vector<int64_t>& given = step.arguments;
  if (step.kind == ViewStep::Kind::Range) {
    const std::string extent = name_axis(x, given[0]);
    const std::string start = clamped(given[1], extent);
    const int64_t stop = token_for("max(" + start + ", " + clamped(given[2], extent) + ")");
    return make(tops_tensor_slice, x, given[0], token_for(start), stop, given[3]);
  }
  ViewStep reshape = {ViewStep::Kind::Reshape};
  std::vector<int64_t>& shape = reshape.arguments;
  for (int axis = 0; axis < tops_tensor_rank(x); ++axis) {
    if (step.kind != ViewStep::Kind::Squeeze || axis != given[0])
      shape.push_back(token_for(name_axis(x, axis)));
  }
  if (step.kind == ViewStep::Kind::Unsqueeze) shape.insert(shape.begin() + given[0], 1);
  return reshape.of(x);
}

void Graph::record(const Tape&, const ViewOfStep& step) {
  const tops_tensor* x = symbol(step.of);
  const bool varies = take_freedom() != Freedom::Fixed;
  if (step.view.needs_names()) return symbols_.push_back(view_by_names(x, step.view));
  if (!varies) return symbols_.push_back(step.view.of(x));
  ViewStep view = step.view;
  put_tokens(std::span(view.arguments).subspan(first_size(view)));
  symbols_.push_back(view.of(x));
}

std::vector<tops_tensor*> Graph::symbols_for(std::span<const ValueId> values) const {
  std::vector<tops_tensor*> symbols;
  symbols.reserve(values.size());
  for (const ValueId value : values) symbols.push_back(symbol(value));
  return symbols;
}

void Graph::record(const Tape& tape, const CallStep& step) {
  Call call = step.call;
  if (take_freedom() != Freedom::Fixed) {
    std::vector<int64_t> sizes = step.attributes.sizes();
    put_tokens(sizes);
    call.command = step.attributes.command_with(call.op().name, sizes);
  }
  const auto if_input = [&](ValueId value) {
    return tops_tensor_graph(symbol(value)) != nullptr ? symbol(value) : nullptr;
  };
  check(tops_graph_set_seed(handle_.get(), if_input(step.seed), if_input(step.offset)));
  if (call.is_dynamic())
    check(tops_graph_set_example_extent(handle_.get(), step.data_extent.value_or(tape.example_extent())));
  std::vector<tops_tensor*> handles = symbols_for(step.operands);
  for (const ValueId value : std::span(step.operands).subspan(call.first_output())) {
    if (value != kNoValue) uncopied_.erase(tape[value].root);
  }
  for (int i = 0; i < call.first_output(); ++i) {
    if (const auto found = uncopied_.find(step.operands[i]); found != uncopied_.end())
      handles[i] = found->second.get();
  }
  check(call.on(tops_graph_stream(handle_.get()), handles.data()));
  new_entries_.clear();
  for (int i = call.first_output(); i < std::ssize(handles); ++i) {
    if (step.operands[i] != kNoValue || handles[i] == nullptr) continue;
    symbols_.emplace_back(handles[i]);
    new_entries_.push_back(i);
  }
}

// ---- Gradients and runs

void Graph::record(const Tape& tape, const GradientStep& step) {
  std::vector<tops_tensor*> made(step.by.size());
  check(tops_graph_grad(handle_.get(), symbol(step.result), nullptr, symbols_for(step.by).data(),
                        static_cast<int32_t>(made.size()), made.data()));
  std::vector<TensorRef> gradients(made.begin(), made.end());
  // A run gives row-major results, and only a command's whole result can be given back to the next.
  // An op takes any layout, so a held plan drops the copy of a gradient that only ops read.
  for (ValueId i = 0; i < std::ssize(gradients); ++i) {
    TensorRef& gradient = gradients[i];
    if (!tape.has_advanced() && tops_tensor_is_contiguous(gradient.get()) != 0) continue;
    TensorRef given = std::exchange(gradient, copy_on(tops_graph_stream(handle_.get()), gradient.get()));
    if (tape.is_held()) uncopied_.emplace(size() + i, std::move(given));
  }
  std::ranges::move(gradients, std::back_inserter(symbols_));
}

void Graph::record(const Tape&, const CheckpointStep& step) {
  if (!step.begins && open_checkpoints_ == 0) return;  // its beginning was left out
  check((step.begins ? tops_graph_begin_checkpoint : tops_graph_end_checkpoint)(handle_.get()));
  open_checkpoints_ += step.begins ? 1 : -1;
}

void Graph::add_outputs(std::span<const ValueId> values) {
  for (const ValueId value : values) check(tops_graph_output(handle_.get(), symbol(value)));
}

void Graph::record(const Tape&, const AdvanceStep& step) {
  add_outputs(step.results);
  check(tops_graph_advance(handle_.get()));
  inputs_.insert(inputs_.end(), step.results.begin(), step.results.end());
}

}  // namespace tops::python
