#include "tape.h"

#include <bit>
#include <cstring>
#include <numeric>
#include <set>

#include "contents.h"
#include "inference.h"

namespace tops::python {

Tape::Scalar Tape::Scalar::of(const tops_tensor* x) {
  const tops_dtype dtype = tops_tensor_dtype(x);
  const void* data = tops_tensor_data(x);
  if (dtype == TOPS_BOOL) return {dtype, *static_cast<const uint8_t*>(data)};
  Scalar scalar = {dtype};
  std::memcpy(&scalar.bits, data, sizeof scalar.bits);
  if (dtype == TOPS_COMPLEX128) scalar.imaginary = static_cast<const double*>(data)[1];
  return scalar;
}

TensorRef Tape::Scalar::tensor() const {
  if (dtype == TOPS_FLOAT64) return make(tops_scalar_float, std::bit_cast<double>(bits));
  if (dtype == TOPS_COMPLEX128) return make(tops_scalar_complex, std::bit_cast<double>(bits), imaginary);
  if (dtype == TOPS_INT64) return make(tops_scalar_int, static_cast<int64_t>(bits));
  return dtype == TOPS_UINT64 ? make(tops_scalar_uint, bits)
                              : make(tops_scalar_bool, static_cast<int32_t>(bits));
}

Tape::Tape(Stream stream, RecordingCache::Use* cache) : stream_(std::move(stream)), cache_(cache) {
  constexpr size_t kFewValues = 8;
  values_.reserve(kFewValues);
  key_.reserve(kFewValues * 32);
  // set_num_threads replaces the default stream, but an old one with as many threads serves as well.
  append(device(), tops_stream_threads(stream_.handle.get()));
  taken_bytes_ = key_.size();
}

// ---- Steps

const Step* Tape::find_step() {
  if (is_own_ || is_held()) return nullptr;
  const std::string_view part = std::string_view(key_).substr(taken_bytes_);
  if (!recording_ || !std::string_view(recording_->key).substr(taken_bytes_).starts_with(part)) {
    std::shared_ptr<Recording> other = cache_->find_recording(key_);
    if (!other) return nullptr;
    recording_.swap(other);
    values_.reserve(recording_->layouts.size());
    key_.reserve(recording_->key.size());
  }
  return &recording_->steps[step_count_];
}

// A function that catches a refusal at every call goes on following its recording.
Step& Tape::record_step(Step step) {
  const bool was_own = is_own_;
  std::shared_ptr<Recording> followed = was_own ? nullptr : recording_;
  try {
    if (!was_own) start_own_recording(std::holds_alternative<InputStep>(step));
    if (graph_ || !infer(step)) add_to_graph(step);
    return recording_->steps.emplace_back(std::move(step));
  } catch (...) {
    key_.resize(taken_bytes_);
    if (!was_own) {
      recording_.swap(followed);
      is_own_ = false;
      graph_.reset();
    }
    throw;
  }
}

void Tape::take_step() {
  ++step_count_;
  taken_bytes_ = key_.size();
}

std::span<const Step> Tape::steps() const {
  return recording_ ? std::span<const Step>(recording_->steps).first(step_count_) : std::span<const Step>();
}

Graph Tape::replay(Graph::Arrays arrays) const {
  Graph graph(*this, arrays);
  graph.add_all(*this, steps(), true);
  return graph;
}

// An input's value comes before its step, and so has no layout yet.
void Tape::start_own_recording(bool is_input) {
  auto own = std::make_shared<Recording>();
  if (recording_) {
    // What was followed so far is most often the same ops at other sizes.
    own->steps.reserve(recording_->steps.size());
    own->steps.assign(steps().begin(), steps().end());
    own->layouts.reserve(recording_->layouts.size());
    for (ValueId value = 0; value < size() - (is_input ? 1 : 0); ++value)
      own->layouts.push_back(retain(layout(value)));
  }
  recording_.swap(own);
  is_own_ = true;
}

// A held plan's graph binds its arrays, and so finds the overlaps that inference would miss.
bool Tape::infer(Step& step) {
  if (is_held()) return false;
  std::vector<TensorRef>& layouts = recording_->layouts;
  if (const auto* input = std::get_if<InputStep>(&step)) {
    const tops_tensor* x = values_[input->value].elements.get();
    layouts.push_back(x != nullptr ? placeholder_for(x, device()) : nullptr);
    return true;
  }
  if (const auto* view = std::get_if<ViewOfStep>(&step)) {
    TensorRef result = infer_view(layout(view->of), view->view);
    if (!result) return false;
    layouts.push_back(std::move(result));
    return true;
  }
  if (auto* call = std::get_if<CallStep>(&step)) {
    call->new_entries = entries_made_by(*call);
    if (call->new_entries.empty()) return false;
    const std::vector<TensorRef> outputs = outputs_with(*call, call->scalars);
    for (const TensorRef& output : outputs) layouts.push_back(placeholder_for(output.get(), device()));
    return !outputs.empty();
  }
  return !std::holds_alternative<GradientStep>(step);
}

void Tape::add_to_graph(Step& step) {
  Graph& graph =
      graph_ ? *graph_ : graph_.emplace(replay(is_held() ? Graph::Arrays::Bound : Graph::Arrays::Inputs));
  try {
    graph.add(*this, step);
  } catch (const nb::python_error& error) {
    if (!has_examples_ || !is_library_error(error) || !add_at_another_example(step)) throw;
  }
  if (auto* call = std::get_if<CallStep>(&step)) call->new_entries = graph.new_entries();
  std::vector<TensorRef>& layouts = recording_->layouts;
  for (auto value = static_cast<ValueId>(layouts.size()); value < graph.size(); ++value) {
    const bool is_scalar = value < size() && holds_scalar(value);
    layouts.push_back(is_scalar ? nullptr : placeholder_for(graph.symbol(value), device()));
  }
}

// The step's own extents come first, and the largest of them first, since an extent of 1 hides mistakes. Then
// come multiples of the present example, which are likely to suit the earlier steps too.
std::vector<int64_t> Tape::examples_for(const Step& step) const {
  std::set<int64_t> extents = {1};
  std::vector<int64_t> bounds;  // which an extent may have to reach
  if (const auto* view = std::get_if<ViewOfStep>(&step)) {
    int64_t product = 1;
    for (const int64_t extent : view->view.arguments) {
      if (extent > 0 && !__builtin_mul_overflow(product, extent, &product)) extents.insert({extent, product});
    }
    // An index is a range, and then this view.
    const ViewStep* range = values_[view->of].view.get();
    if (range != nullptr && view->view.kind == ViewStep::Kind::Squeeze) bounds = range->arguments;
  } else if (const auto* call = std::get_if<CallStep>(&step)) {
    for (const ValueId value : call->operands) {
      const tops_tensor* x = value != kNoValue ? layout(value) : nullptr;
      if (x != nullptr) extents.insert(tops_tensor_shape(x), tops_tensor_shape(x) + tops_tensor_rank(x));
    }
    bounds = call->attributes.sizes();
  }
  bounds.insert(bounds.end(), extents.begin(), extents.end());
  const int64_t now = std::max<int64_t>(example_extent_, 1);
  std::set<int64_t> multiples;
  for (const int64_t bound : bounds) {
    if (bound == 0 || bound == INT64_MIN) continue;
    const int64_t size = std::abs(bound);
    for (const int64_t factor : {(size - 1) / now + 1, size / std::gcd(size, now), size}) {
      int64_t multiple = 0;
      if (factor > 1 && !__builtin_mul_overflow(now, factor, &multiple) && !extents.contains(multiple))
        multiples.insert(multiple);
    }
  }
  std::vector<int64_t> examples(extents.rbegin(), extents.rend());
  examples.insert(examples.end(), multiples.begin(), multiples.end());
  return examples;
}

// A step may be right only for some data, as adding what nonzero selects to an array of five elements is.
bool Tape::add_at_another_example(const Step& step) {
  const int64_t before = example_extent_;
  for (const int64_t extent : examples_for(step)) try {
      example_extent_ = extent;
      Graph graph = replay(Graph::Arrays::Bound);
      graph.add(*this, step);
      graph_ = std::move(graph);
      recording_->layouts.clear();
      return true;
    } catch (const nb::python_error& error) {
      example_extent_ = before;
      if (!is_library_error(error)) throw;
    }
  return false;
}

void Tape::finish() {
  const bool is_new = is_own_;
  graph_.reset();
  if (is_held() || !recording_) return;
  if (is_new) recording_->key = key_;
  cache_->keep(recording_, is_new);
}

// ---- Values

ValueId Tape::add_input(Value value) {
  const ValueId id = size();
  const tops_tensor* x = value.elements.get();
  append('i', value.is_argument, value.is_array, value.scalar.dtype);
  if (x != nullptr) append_layout(key_, x);
  // What a held plan keeps is part of what it is.
  if (is_held())
    append(value.is_array ? identity_of(x) : 0, value.scalar.bits,
           std::bit_cast<uint64_t>(value.scalar.imaginary));
  values_.push_back(std::move(value));
  try {
    add_step([id] { return InputStep{id}; });
  } catch (...) {
    values_.pop_back();
    throw;
  }
  return id;
}

ValueId Tape::add_argument(const tops_tensor* like) {
  return add_input({.root = size(), .elements = placeholder_for(like, device()), .is_argument = true});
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
  append_list(key_, step.arguments);
  add_step([&] { return ViewOfStep{value, step}; });
  note_read(value);
  values_.push_back({.root = values_[value].root,
                     .parent = value,
                     .view = std::make_unique<ViewStep>(step),
                     .data_axes = data_axes_after(step, values_[value].data_axes)});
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

std::vector<uint64_t> Tape::scalars_of(std::span<const ValueId> operands) const {
  std::vector<uint64_t> bits;
  for (const ValueId value : operands) {
    if (holds_scalar(value)) bits.push_back(values_[value].scalar.bits);
  }
  return bits;
}

std::vector<TensorRef> Tape::outputs_with(const CallStep& step, std::span<const uint64_t> scalars) const {
  std::vector<const tops_tensor*> inputs(step.call.first_output());
  std::vector<TensorRef> made;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId value = step.operands[i];
    if (holds_scalar(value))
      made.push_back(Scalar{values_[value].scalar.dtype, scalars[made.size()]}.tensor());
    if (value != kNoValue) inputs[i] = holds_scalar(value) ? made.back().get() : layout(value);
  }
  return infer_outputs(step.call, inputs);
}

bool Tape::append_inferred(const CallStep& step, std::span<const uint64_t> scalars,
                           std::string& layouts) const {
  const std::vector<TensorRef> outputs = outputs_with(step, scalars);
  if (outputs.empty()) return false;
  for (const int entry : step.new_entries)
    append_layout(layouts, outputs[entry - step.call.first_output()].get());
  return true;
}

// A scalar can decide a shape, as in arange, so the key of a call with scalars ends in its results' layouts.
// Returns false if inference refuses the scalars.
bool Tape::append_results(const CallStep& step) {
  const auto is_given = [](ValueId value) { return value != kNoValue; };
  const std::vector<uint64_t> scalars = scalars_of(step.operands);
  if (step.call.pass != TOPS_FORWARD || step.data_extent || step.scalars == scalars ||
      std::ranges::any_of(std::span(step.operands).subspan(step.call.first_output()), is_given)) {
    for (int i = 0; i < std::ssize(step.new_entries); ++i) append_layout(key_, layout(size() + i));
    return true;
  }
  return append_inferred(step, scalars, key_);
}

std::span<const int> Tape::add_call(const Call& call, const Attributes& attributes,
                                    std::span<const ValueId> operands, std::optional<int64_t> data_extent) {
  const auto seed_value = [&](const std::optional<int64_t>& number) {
    return number ? add_input({.root = size(), .scalar = {TOPS_INT64, static_cast<uint64_t>(*number)}})
                  : kNoValue;
  };
  const ValueId seed = seed_value(attributes.seed());
  const ValueId offset = seed_value(attributes.offset());
  append('c', tops_command_op(call.command.get()), call.pass, call.counts, call.wanted, call.accumulate,
         static_cast<int32_t>(attributes.key().size()));
  if (data_extent) append(*data_extent);
  append_list(key_, operands);
  attributes.append_key_without_seed(key_);
  const size_t before_results = key_.size();
  const CallStep* step = std::get_if<CallStep>(find_step());
  if (step != nullptr && !step->scalars.empty())
    step = append_results(*step) ? std::get_if<CallStep>(find_step()) : nullptr;
  if (step == nullptr) {
    key_.resize(before_results);
    auto& own = std::get<CallStep>(record_step(CallStep{call,
                                                        SavedAttributes(attributes),
                                                        {operands.begin(), operands.end()},
                                                        seed,
                                                        offset,
                                                        data_extent,
                                                        size(),
                                                        {},
                                                        scalars_of(operands)}));
    if (!own.scalars.empty()) append_results(own);
    step = &own;
  }
  take_step();
  add_results(*step);
  return step->new_entries;
}

// Which axes of a result follow from which of the operands is not known, so all of them count.
void Tape::add_results(const CallStep& step) {
  bool reads_example = false;
  for (const ValueId value : step.operands) {
    note_read(value);
    reads_example = reads_example || (has_examples_ && value != kNoValue && values_[value].data_axes != 0);
  }
  for (const ValueId value : std::span(step.operands).subspan(step.call.first_output())) {
    if (value != kNoValue && values_[values_[value].root].is_array) written_.push_back(values_[value].root);
  }
  const bool makes_example = is_held() && step.call.is_dynamic();
  has_examples_ = has_examples_ || makes_example;
  for (size_t i = 0; i < step.new_entries.size(); ++i) {
    AxisSet axes = reads_example ? axis_bit(tops_tensor_rank(layout(size()))) - 1 : 0;
    if (makes_example) axes |= axes_of_extent(layout(size()), example_extent_);
    values_.push_back({.root = size(), .data_axes = axes});
  }
  is_pending_ = true;
}

// ---- Gradients

// In the order of their addresses, an array can overlap only those that follow it closely.
std::vector<std::pair<ValueId, ValueId>> Tape::overlapping_writes() const {
  if (written_.empty()) return {};
  std::vector<bool> is_written(size());
  for (const ValueId id : written_) is_written[id] = true;
  std::vector<std::pair<AddressRange, ValueId>> arrays;
  for (ValueId id = 0; id < size(); ++id) {
    if (values_[id].is_array && !is_constant(values_[id].source()))
      arrays.emplace_back(AddressRange::of(values_[id].source()), id);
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
  return pairs;
}

void Tape::add_gradients(ValueId result, const std::vector<ValueId>& by) {
  const bool has_run_writes = !is_held() && !written_.empty();
  if (has_run_writes) {
    for (const auto& [a, b] : overlapping_writes())
      append('o', a, b, address_of(values_[a].source()) - address_of(values_[b].source()));
  }
  append('g', result);
  append_list(key_, by);
  add_step([&] {
    Step step = GradientStep{result, by};
    try {
      // Inputs of a graph share no memory as far as it knows, so only one that binds the arrays can tell
      // whether a write lies on the way.
      if (has_run_writes) replay(Graph::Arrays::Bound).add(*this, step);
    } catch (...) {
      key_.resize(taken_bytes_);
      throw;
    }
    return step;
  });
  for (const ValueId leaf : by) values_.push_back({.root = size(), .data_axes = values_[leaf].data_axes});
  has_pending_gradient_ = is_pending_ = true;
}

// A tape may start within a checkpoint, after a run that failed.
void Tape::add_checkpoint(bool begins) {
  if (!begins && checkpoint_depth_ == 0) return;
  append('k', begins);
  add_step([begins] { return CheckpointStep{begins}; });
  checkpoint_depth_ += begins ? 1 : -1;
}

}  // namespace tops::python
