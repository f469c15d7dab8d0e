#include "ops/complex/parts.h"

#include <cstdlib>
#include <optional>
#include <string_view>

#include "ops/steps.h"

namespace tops::ops {
namespace {

constexpr int kMaxInputs = 3;
constexpr int kBothParts = 2;

bool has_attr(Call call, std::string_view name) {
  return std::ranges::any_of(std::span(call->attrs, call->op->attr_count),
                             [&](const tops_attr* attr) { return attr->name == name; });
}

// The parts can be one more axis. That is faster if it then joins a contiguous axis which the op only steps
// along. The extents do not count, so a row's bits do not depend on its batch.
bool takes_both_at_once(Call call, AxisSet worked) {
  const tops_operand& x = *call.input(0);
  const auto is_scalar_input = [](Value input) { return input != nullptr && is_scalar(*input); };
  if (x.rank == kMaxRank || std::any_of(call->inputs, call->inputs + call->input_count, is_scalar_input))
    return false;
  for (int axis = 0; axis < x.rank; ++axis) {
    if (std::abs(x.strides[axis]) == 1 && contains(worked, axis)) return false;
  }
  return true;
}

View seen_as(const tops_operand& x, int which) {
  View view(x);
  if (which != kBothParts) return is_complex(x.dtype) ? view.part(which) : view;
  return is_complex(x.dtype) ? view.parts() : view.insert(x.rank);
}

}  // namespace

void require_both_parts(const tops_operand& x, const char* name, tops_dtype result) {
  if (!is_complex(x.dtype) || is_complex(result) || result == TOPS_BOOL) return;
  fail(TOPS_ERROR_TYPE, name, " is complex, and a result of ", dtype_name(result),
       " would lose its imaginary part; take real or abs of it first");
}

View part_of(const tops_operand& x, int which) {
  return is_complex(x.dtype) ? View(x).part(which) : View(which == 0 ? x : *zero());
}

View gradient_for(const tops_operand& to, View gradient) {
  return is_complex(to.dtype) ? gradient : part_of(*gradient.operand(), 0);
}

void run_again_on(Call call, const tops_operand& x) {
  AttrList attrs;
  for (const tops_attr* attr : std::span(call->attrs, call->op->attr_count)) {
    if (attr->type != TOPS_ATTR_NONE) attrs.add(*attr);
  }
  call.run(call->op->name, std::array{&x}, std::array{call.output()}, attrs.all());
}

void run_on_parts(Call call) {
  const tops_operand& out = *call.output();
  if (!is_complex(call.input(0)->dtype))
    return run_again_on(call, row_major_as(call, *call.input(0), out.dtype));
  const AxisSet worked = has_attr(call, "axes") ? reduced_axes(call) : AxisSet{1} << axis_of(call);
  const Dims axes = list_of(worked);
  AttrList attrs;
  for (const tops_attr* attr : std::span(call->attrs, call->op->attr_count)) {
    const std::string_view name = attr->name;
    if (name == "axes" || name == "axis") {
      attrs.add(name == "axes" ? list_attr("axes", axes) : axis_attr(axis_of(call)));
    } else if (attr->type != TOPS_ATTR_NONE) {
      attrs.add(name == "dtype" ? dtype_attr(part_type(out.dtype)) : *attr);
    }
  }
  const auto run = [&](int which) {
    std::array<std::optional<View>, kMaxInputs> views;
    std::array<Value, kMaxInputs> inputs = {};
    for (int slot = 0; slot < call->input_count; ++slot) {
      if (call.input(slot) != nullptr)
        inputs.at(slot) = views.at(slot).emplace(seen_as(*call.input(slot), which)).operand();
    }
    call.run(call->op->name, std::span(inputs).first(call->input_count),
             std::array{seen_as(out, which).operand()}, attrs.all());
  };
  if (takes_both_at_once(call, worked)) return run(kBothParts);
  for (const int which : {0, 1}) run(which);
}

void cast_parts(Call call) {
  const tops_operand& out = *call.output();
  Value x = call.input(0);
  // In place, a part would overlap a whole element of another type.
  if (x->dtype != out.dtype && x->data == out.data && x->byte_offset == out.byte_offset) {
    x = call.temporary(x->dtype, shape_of(*x));
    call.run("copy", {call.input(0)}, x);
  }
  if (out.dtype == TOPS_BOOL) {
    const Value truth = shape_of(*x) == shape_of(out) ? &out : call.temporary(TOPS_BOOL, shape_of(*x));
    call.run("logical_or", {part_of(*x, 0).operand(), part_of(*x, 1).operand()}, truth);
    if (truth != &out) call.run("cast", {truth}, &out);
    return;
  }
  for (const int which : {0, 1})
    call.run(call->op->name, {part_of(*x, which).operand()}, part_of(out, which).operand(),
             {call.attr("saturate")});
}

}  // namespace tops::ops
