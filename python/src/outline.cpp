#include "outline.h"

#include <bit>

#include "contents.h"
#include "tape.h"

namespace tops::python {

size_t first_size(const ViewStep& step) {
  using enum ViewStep::Kind;
  if (step.kind == Slice) return 1;
  return step.kind == Reshape || step.kind == Broadcast ? 0 : step.arguments.size();
}

Outline::Outline(const Tape& tape, const Part& part) : tape_(tape), part_(part) {
  // A graph orders the reads and writes of arrays that overlap only if it binds them.
  if (tape.is_held()) {
    stays_bound_.resize(tape.size());
    for (const auto& [a, b] : tape.overlapping_writes()) stays_bound_[a] = stays_bound_[b] = true;
  }
  const tops_stream* stream = tape.stream().handle.get();
  append_bytes(structure_, 's', tops_stream_device(stream), tops_stream_threads(stream), tape.has_advanced(),
               part.first_value);
  append_list(structure_, part.outputs);
  append_list(structure_, part.earlier_reads);
  for (const ValueId value : part.earlier_reads) add_array(tape.elements(value).get(), 0);
  for (const Step& step : part.steps) {
    append_bytes(structure_, static_cast<char>(step.index()));
    std::visit([this](const auto& each) { add(each); }, step);
  }
}

void Outline::add_group(Kind kind, std::span<const int64_t> numbers) {
  groups_.push_back({kind, numbers_.size(), numbers.size()});
  numbers_.insert(numbers_.end(), numbers.begin(), numbers.end());
}

void Outline::add_array(const tops_tensor* x, int64_t identity) {
  const int rank = tops_tensor_rank(x);
  append_bytes(structure_, tops_tensor_dtype(x), rank);
  add_group(Kind::Array, {&identity, 1});
  for (int axis = 0; axis < rank; ++axis)
    numbers_.insert(numbers_.end(), {tops_tensor_shape(x)[axis], stepped_stride(x, axis)});
  groups_.back().count = numbers_.size() - groups_.back().first;
}

void Outline::add(const InputStep& step) {
  const Tape::Value& value = tape_[step.value];
  append_bytes(structure_, value.is_array, value.is_argument, value.scalar.dtype);
  if (tape_.holds_scalar(step.value)) {
    scalar_groups_.emplace(step.value, groups_.size());
    return add_group(Kind::Scalar, std::array{static_cast<int64_t>(value.scalar.bits),
                                              std::bit_cast<int64_t>(value.scalar.imaginary)});
  }
  const tops_tensor* x = value.elements.get();
  if (!value.is_array && !value.is_argument) return append_layout(structure_, x);
  const bool is_bound = tape_.is_held() && value.is_array;
  const bool stays_bound = is_bound && (stays_bound_[step.value] || tops_tensor_device(x) != tape_.device());
  append_bytes(structure_, stays_bound);
  if (stays_bound) {
    append_bytes(structure_, identity_of(x));
    append_layout(structure_, x);
  }
  add_array(x, is_bound ? identity_of(x) : 0);
}

void Outline::add(const ViewOfStep& step) {
  const std::span arguments(step.view.arguments);
  append_bytes(structure_, step.of, step.view.kind, arguments.size());
  append_list(structure_, arguments.first(first_size(step.view)));
  add_group(Kind::Sizes, arguments.subspan(first_size(step.view)));
}

void Outline::add(const CallStep& step) {
  const Call& call = step.call;
  append_bytes(structure_, &call.op(), call.pass, call.counts, call.wanted, call.accumulate, step.seed,
               step.offset);
  append_list(structure_, step.operands);
  append_list(structure_, step.attributes.structure());
  append_list(structure_, step.new_entries);
  for (ValueId i = 0; i < std::ssize(step.new_entries); ++i) {
    const tops_tensor* result = tape_.layout(step.first_result + i);
    append_bytes(structure_, tops_tensor_dtype(result), tops_tensor_rank(result));
  }
  add_group(Kind::Sizes, step.attributes.sizes());
}

void Outline::add(const GradientStep& step) {
  append_bytes(structure_, step.result);
  append_list(structure_, step.by);
}

// A plan infers shapes from the scalars that it was compiled with, unless it is told that they decide one.
// Then all those of the call must, since a recording also serves other scalars that give its shapes. Returns
// false if one of them is no int64, which a plan cannot take as a size.
bool Outline::free_scalars_of(const CallStep& step, const SharedPlan& known,
                              std::vector<Freedom>& freedoms) const {
  if (step.scalars.empty() || step.call.pass != TOPS_FORWARD || step.call.is_dynamic()) return true;
  std::vector<size_t> groups;
  std::vector<uint64_t> known_bits;
  bool differs = false;
  bool are_integers = true;
  for (const ValueId value : step.operands) {
    if (!tape_.holds_scalar(value)) continue;
    const size_t place = groups_[groups.emplace_back(scalar_groups_.at(value))].first;
    known_bits.push_back(known.numbers[place]);
    differs = differs || known.numbers[place] != numbers_[place];
    are_integers = are_integers && tape_[value].scalar.dtype == TOPS_INT64;
  }
  if (!differs || freedoms[groups.front()] == Freedom::DecidesShape) return true;
  std::string own;
  for (ValueId i = 0; i < std::ssize(step.new_entries); ++i)
    append_layout(own, tape_.layout(step.first_result + i));
  if (std::string other; tape_.append_inferred(step, known_bits, other) && other == own) return true;
  for (const size_t group : groups) freedoms[group] = Freedom::DecidesShape;
  return are_integers;
}

std::optional<std::vector<Freedom>> Outline::freedoms_beside(const SharedPlan& known) const {
  std::vector<Freedom> freedoms = known.freedoms;
  for (size_t i = 0; i < groups_.size(); ++i) {
    const bool is_input_anyway = groups_[i].kind == Kind::Scalar && !tape_.is_held();
    if (!is_input_anyway && !std::ranges::equal(groups_[i].in(numbers_), groups_[i].in(known.numbers)))
      freedoms[i] = std::max(freedoms[i], Freedom::Varies);
  }
  for (const Step& step : part_.steps) {
    const CallStep* call = std::get_if<CallStep>(&step);
    if (call != nullptr && !free_scalars_of(*call, known, freedoms)) return std::nullopt;
  }
  return freedoms;
}

std::vector<TensorRef> Outline::sizes(std::span<const Freedom> freedoms) const {
  std::vector<TensorRef> scalars;
  for (size_t i = 0; i < freedoms.size(); ++i) {
    if (groups_[i].kind != Kind::Sizes || freedoms[i] == Freedom::Fixed) continue;
    for (const int64_t size : groups_[i].in(numbers_)) scalars.push_back(make(tops_scalar_int, size));
  }
  return scalars;
}

}  // namespace tops::python
