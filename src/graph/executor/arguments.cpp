#include "graph/executor/arguments.h"

namespace tops::graph {

void append_to(std::string& text, const ArgumentChecks::Use& use) {
  using enum ArgumentChecks::Use::Kind;
  text += use.kind == Bound ? concat("a dense tensor of the graph's, of shape ", use.tensor->own_shape)
                            : concat(use.kind == Input ? "input " : "output ", use.index);
}

ArgumentChecks::ArgumentChecks(const Recording& recording) : r_(recording) {
  enum Access : uint8_t { kUnused, kRead, kWritten };
  std::vector<Access> of_value(r_.values.size(), kUnused);
  std::vector<bool> is_written(r_.buffers.size());
  for (const Node& node : r_.nodes) {
    r_.for_each_buffer(node.reads, [&](Id value, Id) { of_value[value] = std::max(of_value[value], kRead); });
    r_.for_each_buffer(node.writes, [&](Id value, Id buffer) {
      of_value[value] = kWritten;
      is_written[buffer] = true;
    });
  }
  for (const Id input : r_.inputs)
    writes_input_.push_back(r_.buffer_of(input) != kNoId && is_written[r_.buffer_of(input)]);
  for (Id value = 0; value < std::ssize(of_value); ++value) {
    if (of_value[value] != kUnused && r_.buffers[r_.buffer_of(value)].kind == Buffer::Kind::Bound)
      bound_.push_back({&r_.tensor(value), Use::Kind::Bound, 0, of_value[value] == kWritten});
  }
  uses_.reserve(r_.inputs.size() + r_.outputs.size());
  footprints_.reserve(uses_.capacity() + bound_.size());
}

void ArgumentChecks::check_like(const Use& use, const tops_tensor& expected) const {
  const tops_tensor& x = *use.tensor;
  if (is_scalar(expected) && !is_scalar(x)) fail(TOPS_ERROR_SLOTS, use, " is a tensor, but must be a scalar");
  if (!is_scalar(expected) && !is_dense(x)) {
    fail(TOPS_ERROR_SLOTS, use, " is ", is_scalar(x) ? "a scalar" : "shape-only",
         ", but must be a dense tensor");
  }
  if (is_dense(x) && x.device != r_.device)
    fail(TOPS_ERROR_DEVICE, use, " is on ", x.device->name, " but the plan is on ", r_.device->name);
  if (x.dtype != expected.dtype)
    fail(TOPS_ERROR_TYPE, use, " is ", dtype_name(x.dtype), " but must be ", dtype_name(expected.dtype));
  if (!has_shape(x, expected.own_shape))
    fail(TOPS_ERROR_SHAPE, use, " has shape ", x.own_shape, " but must have ", expected.own_shape);
  if (!has_strides(x, expected.own_strides))
    fail(TOPS_ERROR_SHAPE, use, " has strides ", x.own_strides, " but must have ", expected.own_strides);
  if (use.is_written && x.read_only) fail(TOPS_ERROR_ARGUMENT, use, " is read-only, but the plan writes it");
}

void ArgumentChecks::check(GivenTensors inputs, GivenResults outputs) {
  require_array(inputs.entries, inputs.count, "inputs");
  require_array(outputs.entries, outputs.count, "outputs");
  if (inputs.count != std::ssize(r_.inputs) || outputs.count != std::ssize(r_.outputs)) {
    fail(TOPS_ERROR_SLOTS, "the plan has ", r_.inputs.size(), " inputs and ", r_.outputs.size(),
         " outputs, but is given ", inputs.count, " and ", outputs.count);
  }
  uses_.clear();
  for (int i = 0; i < inputs.count; ++i) {
    if (inputs[i] == nullptr) fail(TOPS_ERROR_SLOTS, "input ", i, " is null");
    const Use use = {inputs[i], Use::Kind::Input, i, writes_input_[i]};
    check_like(use, r_.tensor(r_.inputs[i]));
    if (is_dense(*use.tensor)) uses_.push_back(use);
  }
  for (int i = 0; i < outputs.count; ++i) {
    if (outputs[i] == nullptr) continue;
    check_like(uses_.emplace_back(Use{outputs[i], Use::Kind::Output, i, true}), r_.tensor(r_.outputs[i]));
  }
  if (!bound_.empty() || std::ranges::any_of(uses_, &Use::is_written)) check_overlaps();
}

void ArgumentChecks::check_apart(const Use& a, const Use& b) {
  const tops_tensor& x = *a.tensor;
  const tops_tensor& y = *b.tensor;
  if (!(a.is_written || b.is_written) || x.begin >= y.end || y.begin >= x.end || space_of(x) != space_of(y))
    return;
  if (x.count == 0 || y.count == 0 || overlap(x, y) == Overlap::No) return;
  fail(TOPS_ERROR_OVERLAP, "the plan writes ", a.is_written ? a : b, ", which overlaps ",
       a.is_written ? b : a);
}

// The steps' order takes care of the graph's own tensors among themselves.
void ArgumentChecks::check_overlaps() {
  // To compare those with a few arguments costs less than to sort them.
  constexpr size_t kFew = 32;
  const size_t given = uses_.size();
  const auto use_at = [&](size_t n) -> const Use& { return n < given ? uses_[n] : bound_[n - given]; };
  footprints_.clear();
  for (size_t n = 0; n < given + (given > kFew ? bound_.size() : 0); ++n) {
    const Use& use = use_at(n);
    const tops_tensor& x = *use.tensor;
    if (x.count == 0) continue;
    footprints_.push_back(
        {&x, space_of(x), x.begin, x.end, use.is_written, static_cast<int>(use.kind), static_cast<int>(n)});
  }
  for_each_near_pair(footprints_, [&](const Footprint& a, const Footprint& b) {
    const auto [first, second] = std::minmax(a.index, b.index);
    if (use_at(first).kind != Use::Kind::Bound) check_apart(use_at(first), use_at(second));
  });
  if (given > kFew) return;
  for (const Use& own : uses_) {
    for (const Use& bound : bound_) check_apart(own, bound);
  }
}

}  // namespace tops::graph
