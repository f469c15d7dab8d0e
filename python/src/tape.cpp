#include "tape.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "contents.h"

namespace tops::python {
namespace {

tops_tensor* symbol_in(const Graph& graph, ValueId value) {
  return value != kNoValue ? graph.symbols[value].get() : nullptr;
}

std::vector<tops_tensor*> symbols_in(const Graph& graph, std::span<const ValueId> values) {
  std::vector<tops_tensor*> symbols;
  symbols.reserve(values.size());
  for (const ValueId value : values) symbols.push_back(symbol_in(graph, value));
  return symbols;
}

void record_outputs(const Graph& graph, const std::vector<ValueId>& outputs) {
  for (const ValueId value : outputs) check(tops_graph_output(graph.handle.get(), symbol_in(graph, value)));
}

}  // namespace

Tape::Scalar Tape::Scalar::of(const tops_tensor* x) {
  const tops_dtype dtype = tops_tensor_dtype(x);
  const void* data = tops_tensor_data(x);
  if (dtype == TOPS_BOOL) return {dtype, *static_cast<const uint8_t*>(data)};
  Scalar scalar = {dtype};
  std::memcpy(&scalar.bits, data, sizeof scalar.bits);
  return scalar;
}

TensorRef Tape::Scalar::tensor() const {
  if (dtype == TOPS_FLOAT64) return make(tops_scalar_float, std::bit_cast<double>(bits));
  if (dtype == TOPS_INT64) return make(tops_scalar_int, static_cast<int64_t>(bits));
  return dtype == TOPS_UINT64 ? make(tops_scalar_uint, bits)
                              : make(tops_scalar_bool, static_cast<int32_t>(bits));
}

tops_error* Call::on(tops_stream* stream, tops_tensor** operands) const {
  tops_tensor** outputs = operands + first_output();
  if (pass == TOPS_FORWARD)
    return tops_forward(command.get(), stream, operands, counts[0], outputs, counts[1], wanted);
  return tops_backward(command.get(), stream, operands, counts[0], operands + counts[0], counts[1],
                       outputs - counts[2], counts[2], outputs, counts[3], wanted, accumulate);
}

Tape::Tape(Stream stream, RecordingCache* cache) : stream_(std::move(stream)), cache_(cache) {
  constexpr size_t kFewValues = 8;
  values_.reserve(kFewValues);
  inputs_.reserve(kFewValues);
  key_.reserve(kFewValues * 32);
  // set_num_threads replaces the default stream, but an old one with as many threads serves as well.
  append(tops_stream_device(stream_.handle.get()), tops_stream_threads(stream_.handle.get()));
  taken_bytes_ = key_.size();
}

// ---- Steps

const Step* Tape::find_step() {
  if (is_own_ || cache_ == nullptr) return nullptr;
  const std::string_view part = std::string_view(key_).substr(taken_bytes_);
  if (!recording_ || !std::string_view(recording_->key).substr(taken_bytes_).starts_with(part)) {
    std::shared_ptr<Recording> other = cache_->find(key_);
    if (!other) return nullptr;
    recording_.swap(other);
    values_.reserve(recording_->graph.symbols.size());
    key_.reserve(recording_->key.size());
  }
  return &recording_->steps[step_count_];
}

// A function that catches a refusal at every call goes on following its recording.
Step& Tape::record_step(Record record) {
  std::shared_ptr<Recording> followed = recording_;
  const bool was_own = is_own_;
  try {
    if (!is_own_) start_own_recording();
    record(*this, recording_->graph);
    return recording_->steps.emplace_back(Step{std::move(record)});
  } catch (...) {
    key_.resize(taken_bytes_);
    recording_.swap(followed);
    is_own_ = was_own;
    throw;
  }
}

void Tape::take_step() {
  ++step_count_;
  ends_in_run_ = false;
  taken_bytes_ = key_.size();
}

template <class MakeRecord> const Step& Tape::add_step(MakeRecord make_record) {
  const Step* step = find_step();
  if (step == nullptr) step = &record_step(make_record());
  take_step();
  return *step;
}

Graph Tape::replay(Graph::Arrays arrays, size_t step_count) const {
  Graph graph = {create_graph(tops_stream_device(stream_.handle.get())), arrays};
  for (size_t i = 0; i < step_count; ++i) recording_->steps[i].record(*this, graph);
  return graph;
}

void Tape::start_own_recording() {
  auto own = std::make_shared<Recording>(Recording{
      {}, {}, replay(cache_ != nullptr ? Graph::Arrays::Inputs : Graph::Arrays::Bound, step_count_)});
  if (recording_) std::copy_n(recording_->steps.begin(), step_count_, std::back_inserter(own->steps));
  recording_.swap(own);
  is_own_ = true;
}

void Tape::keep(RecordingCache::Use& use) {
  if (is_own_) {
    recording_->key = key_;
    Graph& graph = recording_->graph;
    for (ValueId value = 0; value < size(); ++value) graph.symbols[value] = placeholder(value);
    graph.handle.reset();
  }
  if (recording_) cache_->keep(recording_, is_own_, use);
}

// ---- Values

TensorRef Tape::placeholder(ValueId value) const {
  const tops_tensor* x = symbol(value);
  return is_own_ && tops_tensor_graph(x) != nullptr ? placeholder_for(x) : retain(x);
}

ValueId Tape::add_input(Value value) {
  const ValueId id = size();
  const tops_tensor* x = value.elements.get();
  append('i', value.is_argument, value.is_array, value.scalar.dtype);
  if (x != nullptr) append_layout(key_, x);
  // What a held plan keeps is part of what it is.
  if (cache_ == nullptr) append(value.is_array ? address_of(x) : 0, value.scalar.bits);
  values_.push_back(std::move(value));
  try {
    add_step([id]() -> Record {
      return [id](const Tape& tape, Graph& graph) {
        const Value& own = tape[id];
        const tops_tensor* like = own.elements.get();
        tops_graph* handle = graph.handle.get();
        if (own.is_argument || (graph.arrays == Graph::Arrays::Inputs && own.is_array)) {
          graph.symbols.push_back(make(tops_graph_input, handle, like));
        } else if (own.is_array) {
          graph.symbols.push_back(make(tops_graph_bind, handle, own.source()));
        } else if (tape.holds_scalar(id) && graph.arrays == Graph::Arrays::Inputs) {
          graph.symbols.push_back(make(tops_graph_scalar, handle, own.scalar.tensor().get()));
        } else {
          graph.symbols.push_back(tape.holds_scalar(id) ? own.scalar.tensor() : retain(like));
        }
      };
    });
  } catch (...) {
    values_.pop_back();
    throw;
  }
  if (values_[id].is_array || holds_scalar(id)) inputs_.push_back(id);
  return id;
}

ValueId Tape::add_argument(TensorRef like) {
  return add_input({.root = size(), .elements = std::move(like), .is_argument = true});
}

ValueId Tape::add_array(TensorRef elements, TensorRef array) {
  return add_input(
      {.root = size(), .elements = std::move(elements), .array = std::move(array), .is_array = true});
}

ValueId Tape::add_literal(const tops_tensor* x) {
  if (tops_tensor_kind(x) != TOPS_KIND_SCALAR) return add_input({.root = size(), .elements = retain(x)});
  return add_input({.root = size(), .scalar = Scalar::of(x)});
}

ValueId Tape::add_view(ValueId value, const ViewStep& step) {
  append('v', value, step.kind);
  append_list(std::span(step.arguments));
  add_step([&]() -> Record {
    return [value, step](const Tape&, Graph& graph) {
      graph.symbols.push_back(step.of(symbol_in(graph, value)));
    };
  });
  note_read(value);
  values_.push_back({.root = values_[value].root, .parent = value, .view = std::make_unique<ViewStep>(step)});
  return size() - 1;
}

TensorRef Tape::elements(ValueId value) const {
  std::vector<const ViewStep*> steps;
  for (; values_[value].root != value; value = values_[value].parent)
    steps.push_back(values_[value].view.get());
  TensorRef view = retain(values_[value].elements.get());
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) view = (*step)->of(view.get());
  return view;
}

// ---- Calls

std::string Tape::scalars_of(std::span<const ValueId> operands) const {
  std::string bytes;
  for (const ValueId value : operands) {
    if (holds_scalar(value))
      bytes.append(reinterpret_cast<const char*>(&values_[value].scalar.bits), sizeof(uint64_t));
  }
  return bytes;
}

// A scalar can decide a shape, as in arange, so the key of a call with scalars ends in its results' layouts.
// Returns false if inference refuses the scalars.
bool Tape::append_results(const Call& call, std::span<const ValueId> operands, const Step& step) {
  const auto is_given = [](ValueId value) { return value != kNoValue; };
  if (call.pass != TOPS_FORWARD || step.scalars == scalars_of(operands) ||
      std::ranges::any_of(operands.subspan(call.first_output()), is_given)) {
    for (int i = 0; i < std::ssize(step.new_entries); ++i) append_layout(key_, symbol(size() + i));
    return true;
  }
  std::vector<tops_tensor*> handles = symbols_in(recording_->graph, operands);
  std::vector<TensorRef> scalars;
  for (int i = 0; i < call.first_output(); ++i) {
    if (holds_scalar(operands[i]))
      handles[i] = scalars.emplace_back(values_[operands[i]].scalar.tensor()).get();
  }
  tops_tensor** outputs = handles.data() + call.first_output();
  if (tops_error* error =
          tops_infer(call.command.get(), handles.data(), call.counts[0], outputs, call.counts[1])) {
    tops_error_release(error);  // recording the call gives it again
    return false;
  }
  for (const int entry : step.new_entries) append_layout(key_, handles[entry]);
  std::for_each_n(outputs, call.counts[1], tops_tensor_release);
  return true;
}

std::span<const int> Tape::add_call(const Call& call, const Attributes& attributes,
                                    std::span<const ValueId> operands) {
  const auto seed_value = [&](const std::optional<int64_t>& number) {
    return number ? add_input({.root = size(), .scalar = {TOPS_INT64, static_cast<uint64_t>(*number)}})
                  : kNoValue;
  };
  const ValueId seed = seed_value(attributes.seed());
  const ValueId offset = seed_value(attributes.offset());
  append('c', tops_command_op(call.command.get()), call.pass, call.counts, call.wanted, call.accumulate,
         static_cast<int32_t>(attributes.key().size()));
  append_list(operands);
  attributes.append_key_without_seed(key_);
  const size_t before_results = key_.size();
  const bool has_scalars = std::ranges::any_of(operands, [&](ValueId value) { return holds_scalar(value); });
  const Step* step = find_step();
  if (step != nullptr && has_scalars) step = append_results(call, operands, *step) ? find_step() : nullptr;
  if (step == nullptr) {
    key_.resize(before_results);
    const auto made = std::make_shared<std::vector<int>>();
    Step& own =
        record_step([call, seed, offset, made = std::weak_ptr(made),
                     values = std::vector(operands.begin(), operands.end())](const Tape&, Graph& graph) {
          if (graph.arrays == Graph::Arrays::Inputs)
            check(tops_graph_set_seed(graph.handle.get(), symbol_in(graph, seed), symbol_in(graph, offset)));
          std::vector<tops_tensor*> handles = symbols_in(graph, values);
          check(call.on(tops_graph_stream(graph.handle.get()), handles.data()));
          for (int i = call.first_output(); i < std::ssize(values); ++i) {
            if (values[i] != kNoValue || handles[i] == nullptr) continue;
            graph.symbols.emplace_back(handles[i]);
            if (const auto entries = made.lock()) entries->push_back(i);
          }
        });
    own.new_entries = *made;
    own.scalars = scalars_of(operands);
    if (has_scalars) append_results(call, operands, own);
    step = &own;
  }
  take_step();
  for (const ValueId value : operands) note_read(value);
  for (const ValueId value : operands.subspan(call.first_output())) {
    if (value != kNoValue) written_.push_back(values_[value].root);
  }
  for (size_t i = 0; i < step->new_entries.size(); ++i) values_.push_back({size()});
  is_pending_ = true;
  return step->new_entries;
}

// ---- Gradients

// Inputs of a graph share no memory as far as it knows, so only one that binds the arrays can tell whether a
// write lies on the way.
void Tape::check_gradients_through_writes(const Record& record) const {
  Graph bound = replay(Graph::Arrays::Bound, step_count_);
  record(*this, bound);
}

// In the order of their addresses, an array can overlap only those that follow it closely.
void Tape::append_overlaps() {
  std::vector<bool> is_written(size());
  for (const ValueId id : written_) is_written[id] = true;
  std::vector<std::pair<AddressRange, ValueId>> arrays;
  for (const ValueId id : inputs_) {
    if (values_[id].is_array) arrays.emplace_back(AddressRange::of(values_[id].source()), id);
  }
  std::ranges::sort(arrays, {}, [](const auto& each) { return each.first.begin; });
  std::vector<std::pair<ValueId, ValueId>> pairs;
  for (auto one = arrays.begin(); one != arrays.end(); ++one) {
    for (auto other = one + 1; other != arrays.end() && other->first.begin < one->first.end; ++other) {
      if (is_written[one->second] || is_written[other->second])
        pairs.emplace_back(std::minmax(one->second, other->second));
    }
  }
  std::ranges::sort(pairs);
  for (const auto& [a, b] : pairs)
    append('o', a, b, address_of(values_[a].source()) - address_of(values_[b].source()));
}

void Tape::add_gradients(ValueId result, const std::vector<ValueId>& by) {
  const bool has_run_writes = cache_ != nullptr && !written_.empty();
  if (has_run_writes) append_overlaps();
  append('g', result);
  append_list(std::span(by));
  add_step([&] {
    const Record record = [result, by](const Tape& tape, Graph& graph) {
      std::vector<tops_tensor*> made(by.size());
      check(tops_graph_grad(graph.handle.get(), symbol_in(graph, result), nullptr,
                            symbols_in(graph, by).data(), static_cast<int32_t>(by.size()), made.data()));
      std::vector<TensorRef> gradients(made.begin(), made.end());
      // A run gives row-major results, and only a command's whole result can be given back to the next.
      for (TensorRef& gradient : gradients) {
        if (tape.advances_ || (tape.cache_ != nullptr && tops_tensor_is_contiguous(gradient.get()) == 0))
          gradient = copy_on(tops_graph_stream(graph.handle.get()), gradient.get());
      }
      std::ranges::move(gradients, std::back_inserter(graph.symbols));
    };
    try {
      if (has_run_writes) check_gradients_through_writes(record);
    } catch (...) {
      key_.resize(taken_bytes_);
      throw;
    }
    return record;
  });
  for (size_t i = 0; i < by.size(); ++i) values_.push_back({size()});
  has_pending_gradient_ = is_pending_ = true;
}

// ---- Runs

void Tape::note_read(ValueId value) {
  if (value != kNoValue && value < first_pending_) earlier_reads_.push_back(value);
}

// A backward pass reads what it needs of all the steps before it.
std::vector<ValueId> Tape::pending_inputs() const {
  if (has_pending_gradient_) return inputs_;
  std::vector<ValueId> inputs = earlier_reads_;
  std::ranges::sort(inputs);
  inputs.erase(std::ranges::unique(inputs).begin(), inputs.end());
  for (ValueId value = first_pending_; value < size(); ++value) {
    if (values_[value].is_array || holds_scalar(value)) inputs.push_back(value);
  }
  return inputs;
}

// A plan of the whole graph would take every value so far, which makes a run of many parts quadratic.
Graph Tape::replay_pending(std::span<const ValueId> inputs) const {
  Graph graph = {create_graph(tops_stream_device(stream_.handle.get())), Graph::Arrays::Inputs};
  graph.symbols.resize(first_pending_);
  for (const ValueId value : inputs) {
    if (value < first_pending_)
      graph.symbols[value] = make(tops_graph_input, graph.handle.get(), elements(value).get());
  }
  for (size_t i = first_pending_step_; i < step_count_; ++i) recording_->steps[i].record(*this, graph);
  return graph;
}

const Step& Tape::add_run(const std::vector<ValueId>& outputs, bool advances) {
  append('r');
  append_list(std::span(outputs));
  const Step* found = find_step();
  Step* own = found != nullptr
                  ? nullptr
                  : &record_step([outputs](const Tape&, Graph& graph) { record_outputs(graph, outputs); });
  take_step();
  ends_in_run_ = true;
  if (found != nullptr) return *found;
  if (cache_ != nullptr) ++cache_->compile_count;
  if (advances) own->inputs = pending_inputs();
  const auto graph =
      advances && !has_pending_gradient_ ? replay_pending(own->inputs).handle : recording_->graph.handle;
  own->executable = std::make_shared<Executable>(graph.get(), stream_);
  return *own;
}

std::shared_ptr<const Executable> Tape::compile(const std::vector<ValueId>& outputs) {
  return add_run(outputs, false).executable;
}

void Tape::run(const Executable& executable, std::vector<TensorRef>& results) const {
  run(executable, inputs_, results);
}

void Tape::run(const Executable& executable, std::span<const ValueId> inputs,
               std::vector<TensorRef>& results) const {
  std::vector<const tops_tensor*> tensors;
  tensors.reserve(inputs.size());
  std::vector<TensorRef> made;
  for (const ValueId id : inputs) {
    const Value& value = values_[id];
    if (!value.elements) made.push_back(holds_scalar(id) ? value.scalar.tensor() : elements(id));
    tensors.push_back((value.elements ? value.elements : made.back()).get());
  }
  executable.run(tensors, results);
}

void Tape::compute(const std::vector<ValueId>& outputs) {
  const Graph graph = replay(Graph::Arrays::Inputs, step_count_ - (ends_in_run_ ? 1 : 0));
  record_outputs(graph, outputs);
  std::vector<TensorRef> results(outputs.size());
  run(Executable(graph.handle.get(), stream_), results);
  for (size_t i = 0; i < outputs.size(); ++i) set_elements(outputs[i], std::move(results[i]));
}

std::vector<ValueId> Tape::pending_results() const {
  std::vector<ValueId> results;
  for (ValueId value = first_pending_; value < size(); ++value) {
    if (values_[value].root == value && !values_[value].elements && !holds_scalar(value))
      results.push_back(value);
  }
  return results;
}

void Tape::advance() {
  if (!std::exchange(advances_, true) && is_own_) start_own_recording();
  if (!is_pending_) return;
  const std::vector<ValueId> outputs = pending_results();
  std::vector<TensorRef> results(outputs.size());
  append('k');  // its graph has copies of the gradients
  const Step& step = add_run(outputs, true);
  run(*step.executable, step.inputs, results);
  pass(outputs, false, results);
}

void Tape::advance_with(std::vector<TensorRef> results) { pass(pending_results(), true, results); }

void Tape::pass(const std::vector<ValueId>& outputs, bool marks_outputs, std::vector<TensorRef>& results) {
  append('p', marks_outputs);
  add_step([&]() -> Record {
    return [unmarked = marks_outputs ? outputs : std::vector<ValueId>()](const Tape&, Graph& graph) {
      record_outputs(graph, unmarked);
      check(tops_graph_advance(graph.handle.get()));
    };
  });
  for (size_t i = 0; i < outputs.size(); ++i) values_[outputs[i]].elements = std::move(results[i]);
  inputs_.insert(inputs_.end(), outputs.begin(), outputs.end());
  first_pending_ = size();
  first_pending_step_ = step_count_;
  earlier_reads_.clear();
  has_pending_gradient_ = false;
  is_pending_ = false;
}

}  // namespace tops::python
