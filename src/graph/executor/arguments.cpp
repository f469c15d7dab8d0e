#include "graph/executor/arguments.h"

namespace tops::graph {

bool clash(const Use& a, const Use& b) {
  const tops_tensor& x = *a.tensor;
  const tops_tensor& y = *b.tensor;
  if (!(a.is_written || b.is_written) || x.begin >= y.end || y.begin >= x.end || space_of(x) != space_of(y))
    return false;
  return x.count > 0 && y.count > 0 && overlap(x, y) != Overlap::No;
}

ArgumentChecks::ArgumentChecks(const Program& program) : r_(program.r) {
  enum Access : uint8_t { kUnused, kRead, kWritten };
  std::vector<Access> of_value(r_.values.size(), kUnused);
  std::vector<bool> is_written(r_.buffers.size());
  // A view that varies may reach any part of its buffer.
  const auto access = [&](Id value, Id buffer) -> Access& {
    return of_value[r_.varies(value) ? r_.buffers[buffer].whole : value];
  };
  for (const Node& node : r_.nodes) {
    r_.for_each_buffer(node.reads, [&](Id value, Id buffer) {
      access(value, buffer) = std::max(access(value, buffer), kRead);
    });
    r_.for_each_buffer(node.writes, [&](Id value, Id buffer) {
      access(value, buffer) = kWritten;
      is_written[buffer] = true;
    });
  }
  for (Id value = 0; value < std::ssize(of_value); ++value) {
    if (of_value[value] != kUnused && r_.is_in(Buffer::Kind::Bound, value))
      bound_.push_back({&r_.tensor(value), Use::Kind::Bound, 0, of_value[value] == kWritten});
  }
  std::vector<AxisSet> named(r_.values.size());
  for (const NamedAxis& axis : r_.sizes.axes()) named[axis.extent.value] |= AxisSet{1} << axis.extent.axis;
  for (const auto& [value, name] : r_.inputs) {
    writes_input_.push_back(r_.buffer_of(value) != kNoId && is_written[r_.buffer_of(value)]);
    // Inference checks the result of a past command.
    const AxisSet axes = r_.values[value].is_past_result ? all_axes(r_.tensor(value).rank) : named[value];
    free_axes_.push_back(r_.varies(value) ? axes : 0);
  }
}

Arguments ArgumentChecks::make_arguments() const {
  Arguments arguments;
  arguments.uses.reserve(r_.inputs.size() + r_.outputs.size());
  arguments.footprints.reserve(arguments.uses.capacity() + bound_.size());
  return arguments;
}

std::string ArgumentChecks::name_of(const Use& use) const {
  if (use.kind == Use::Kind::Bound)
    return concat("a dense tensor of the graph's, of shape ", use.tensor->own_shape);
  return r_.port_name(use.kind == Use::Kind::Input ? r_.inputs : r_.outputs, use.index);
}

void ArgumentChecks::check_kind(const Use& use, const tops_tensor& expected, bool needs_elements) const {
  const tops_tensor& x = *use.tensor;
  if (is_scalar(expected) && !is_scalar(x))
    fail(TOPS_ERROR_SLOTS, name_of(use), " is a tensor, but must be a scalar");
  if (!is_scalar(expected) && (needs_elements ? !is_dense(x) : is_scalar(x))) {
    fail(TOPS_ERROR_SLOTS, name_of(use), " is ", is_scalar(x) ? "a scalar" : "shape-only",
         ", but must be a dense tensor");
  }
  if (is_dense(x) && x.device != r_.device)
    fail(TOPS_ERROR_DEVICE, name_of(use), " is on ", x.device->name, " but the plan is on ", r_.device->name);
  if (x.dtype != expected.dtype)
    fail(TOPS_ERROR_TYPE, name_of(use), " is ", dtype_name(x.dtype), " but must be ",
         dtype_name(expected.dtype));
  if (use.is_written && x.read_only)
    fail(TOPS_ERROR_ARGUMENT, name_of(use), " is read-only, but the plan writes it");
}

void ArgumentChecks::check_layout(const Use& use, const tops_tensor& expected) const {
  const tops_tensor& x = *use.tensor;
  if (!has_shape(x, expected.own_shape))
    fail(TOPS_ERROR_SHAPE, name_of(use), " has shape ", x.own_shape, " but must have ", expected.own_shape);
  if (is_dense(x) && !has_strides(x, expected.own_strides))
    fail(TOPS_ERROR_SHAPE, name_of(use), " has strides ", x.own_strides, " but must have ",
         expected.own_strides);
}

void ArgumentChecks::refuse_shape(const Use& use) const {
  const Id value = r_.inputs[use.index].value;
  const Dims& recorded = r_.tensor(value).own_shape;
  std::string expected;
  for (int axis = 0; axis < recorded.rank(); ++axis) {
    const auto named = std::ranges::find_if(r_.sizes.axes(), [&](const NamedAxis& each) {
      return each.extent.value == value && each.extent.axis == axis;
    });
    expected +=
        concat(axis == 0 ? "" : ", ", named != r_.sizes.axes().end() ? named->name : concat(recorded[axis]));
  }
  fail(TOPS_ERROR_SHAPE, name_of(use), " has shape ", use.tensor->own_shape, " but must have [", expected,
       "]");
}

void ArgumentChecks::check_input(const Use& use, bool needs_elements) const {
  if (use.tensor == nullptr) fail(TOPS_ERROR_SLOTS, name_of(use), " is null");
  const tops_tensor& x = *use.tensor;
  const tops_tensor& recorded = r_.tensor(r_.inputs[use.index].value);
  check_kind(use, recorded, needs_elements);
  if (!r_.varies(r_.inputs[use.index].value)) return check_layout(use, recorded);
  if (x.rank != recorded.rank) refuse_shape(use);
  for (int axis = 0; axis < x.rank; ++axis) {
    if (!contains(free_axes_[use.index], axis) && x.shape[axis] != recorded.shape[axis]) refuse_shape(use);
  }
}

void ArgumentChecks::check_output(int index, const tops_tensor& given, const tops_tensor& result) const {
  check_layout({&given, Use::Kind::Output, index, true}, result);
}

void ArgumentChecks::check_layouts(GivenTensors inputs) const {
  require_array(inputs.entries, inputs.count, "inputs");
  if (inputs.count != std::ssize(r_.inputs))
    fail(TOPS_ERROR_SLOTS, "the plan has ", r_.inputs.size(), " inputs, but is given ", inputs.count);
  for (int i = 0; i < inputs.count; ++i) check_input({inputs[i], Use::Kind::Input, i, false}, false);
}

void ArgumentChecks::check(GivenTensors inputs, GivenResults outputs, Arguments& arguments) const {
  require_array(inputs.entries, inputs.count, "inputs");
  require_array(outputs.entries, outputs.count, "outputs");
  if (inputs.count != std::ssize(r_.inputs) || outputs.count != std::ssize(r_.outputs)) {
    fail(TOPS_ERROR_SLOTS, "the plan has ", r_.inputs.size(), " inputs and ", r_.outputs.size(),
         " outputs, but is given ", inputs.count, " and ", outputs.count);
  }
  std::vector<Use>& uses = arguments.uses;
  uses.clear();
  for (int i = 0; i < inputs.count; ++i) {
    const Use use = {inputs[i], Use::Kind::Input, i, writes_input_[i]};
    check_input(use, true);
    if (is_dense(*use.tensor)) uses.push_back(use);
  }
  for (int i = 0; i < outputs.count; ++i) {
    if (outputs[i] == nullptr) continue;
    const Use& use = uses.emplace_back(Use{outputs[i], Use::Kind::Output, i, true});
    const tops_tensor& recorded = r_.tensor(r_.outputs[i].value);
    check_kind(use, recorded, true);
    if (!r_.varies(r_.outputs[i].value)) check_layout(use, recorded);
  }
  if (!bound_.empty() || std::ranges::any_of(uses, &Use::is_written)) check_overlaps(arguments);
}

void ArgumentChecks::check_apart(const Use& a, const Use& b) const {
  if (!clash(a, b)) return;
  fail(TOPS_ERROR_OVERLAP, "the plan writes ", name_of(a.is_written ? a : b), ", which overlaps ",
       name_of(a.is_written ? b : a));
}

// The steps' order takes care of the graph's own tensors among themselves.
void ArgumentChecks::check_overlaps(Arguments& arguments) const {
  // To compare those with a few arguments costs less than to sort them.
  constexpr size_t kFew = 32;
  auto& footprints = arguments.footprints;
  const size_t given = arguments.uses.size();
  const auto use_at = [&](size_t n) -> const Use& {
    return n < given ? arguments.uses[n] : bound_[n - given];
  };
  footprints.clear();
  for (size_t n = 0; n < given + (given > kFew ? bound_.size() : 0); ++n) {
    const Use& use = use_at(n);
    const tops_tensor& x = *use.tensor;
    if (x.count == 0) continue;
    footprints.push_back(
        {&x, space_of(x), x.begin, x.end, use.is_written, static_cast<int>(use.kind), static_cast<int>(n)});
  }
  for_each_near_pair(footprints, [&](const Footprint& a, const Footprint& b) {
    const auto [first, second] = std::minmax(a.index, b.index);
    if (use_at(first).kind != Use::Kind::Bound) check_apart(use_at(first), use_at(second));
  });
  if (given > kFew) return;
  for (const Use& own : arguments.uses) {
    for (const Use& bound : bound_) check_apart(own, bound);
  }
}

}  // namespace tops::graph
