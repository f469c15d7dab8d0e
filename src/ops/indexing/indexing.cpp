// Ops that read or write by index.
#include "ops/indexing/indexing.h"

#include <utility>

#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/scalars.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

enum IndexingSlot { kX, kIndices, kValues };

void check_indices(Call call, int axis) {
  const tops_operand& indices = *call.input(kIndices);
  if (!is_integer(indices.dtype))
    fail(TOPS_ERROR_TYPE, "indices must be integers, but are ", dtype_name(indices.dtype));
  if (call.input(kX)->shape[axis] == 0 && element_count(shape_of(indices)) != 0) {
    fail(TOPS_ERROR_SHAPE, "axis ", axis, " of x (shape ", shape_of(*call.input(kX)),
         ") has no element to index");
  }
}

void infer_take(Call call) {
  const int axis = axis_of(call);
  check_indices(call, axis);
  Dims shape = pick(shape_of(*call.input(kX)), ~(AxisSet{1} << axis));
  const tops_operand& indices = *call.input(kIndices);
  for (int n = 0; n < indices.rank; ++n) shape.insert(axis + n, indices.shape[n]);
  call.set_output(0, call.input(kX)->dtype, shape);
}

// With axes of one element after its own, up to those of x that follow `axis`.
View aligned_indices(View indices, const tops_operand& x, int axis) {
  for (int after = axis + 1; after < x.rank; ++after) indices.insert(indices.shape.rank());
  while (indices.shape.rank() < x.rank) indices.insert(0);
  return indices;
}

// The first axis of the indices replaces the axis that they index, and x is broadcast along their other axes.
void take_forward(Call call) {
  const int axis = axis_of(call);
  View x(*call.input(kX));
  View indices(*call.input(kIndices));
  View out(*call.output());
  if (indices.shape.rank() == 0) {
    indices.insert(0);
    out.insert(axis);
  }
  const int own_axes = indices.shape.rank();
  indices = aligned_indices(indices, *call.input(kX), axis);
  for (int n = 1; n < own_axes; ++n) x.insert(axis + 1);
  while (indices.shape.rank() < x.shape.rank()) indices.insert(0);
  call.run("take_along_axis", {x.operand(), indices.operand()}, out.operand(), {axis_attr(axis)});
}

// `x` in `dtype` and in another shape with as many elements.
View reshaped(Call call, Value x, tops_dtype dtype, const Dims& shape) {
  View view(row_major_as(call, *x, dtype));
  view.shape = shape;
  view.strides = row_major_strides(shape);
  return view;
}

// Sums in the wider of the two gradients' types, so that they round once.
void add_back(Call call, Value g, Value indices, const Dims& shape) {
  const tops_operand& to = *call.input_grad(kX);
  const tops_dtype dtype = promote(g->dtype, to.dtype);
  const Value sums = dtype == to.dtype ? &to : call.temporary(dtype, shape_of(to));
  View values = g->dtype == dtype && shape_of(*g) == shape ? View(*g) : reshaped(call, g, dtype, shape);
  refuse_bad_indices(call, to, indices);
  fill(call, *sums, 0);
  call.run("scatter_add", {sums, indices, values.operand()}, sums, {axis_attr(axis_of(call))});
  if (sums != &to) call.run("cast", {sums}, &to);
}

void take_backward(Call call) {
  const int axis = axis_of(call);
  const Value indices = call.input(kIndices);
  Dims shape = shape_of(*call.input(kX));
  shape[axis] = element_count(shape_of(*indices));
  View flat = aligned_indices(reshaped(call, indices, indices->dtype, {shape[axis]}), *call.input(kX), axis);
  add_back(call, call.output_grad(), flat.operand(), shape);
}

// The shape to which x and the indices broadcast, with the indices' extent along the axis.
Dims shape_along(Call call, int axis) {
  const tops_operand& x = *call.input(kX);
  const tops_operand& indices = *call.input(kIndices);
  Dims shape = shape_of(x);
  shape[axis] = 1;
  if (indices.rank != x.rank || !broadcast_with(shape, shape_of(indices))) {
    fail(TOPS_ERROR_SHAPE, "x has shape ", shape_of(x), " but indices has shape ", shape_of(indices),
         "; they must have one rank, and broadcast on every axis but ", axis);
  }
  check_indices(call, axis);
  return shape;
}

void infer_take_along(Call call) {
  call.set_output(0, call.input(kX)->dtype, shape_along(call, axis_of(call)));
}

// `x` with all the elements along the axes `others` moved onto `axis`.
View folded(Call call, Value x, int axis, AxisSet others) {
  View view(*x);
  if (others == 0) return view;
  view.shape = view.strides = {};
  Dims shape = shape_of(*x);
  const auto append = [&](int n) {
    view.shape.push_back(x->shape[n]);
    view.strides.push_back(x->strides[n]);
  };
  for (int n = 0; n < x->rank; ++n) {
    if (!contains(others, n)) append(n);
    if (n != axis) continue;
    for (const int64_t other : list_of(others)) {
      append(other);
      shape[axis] *= std::exchange(shape[other], 1);
    }
  }
  return reshaped(call, view.operand(), x->dtype, shape);
}

// An axis along which x was broadcast is folded into the indexed axis, so that one scatter_add sums over it
// too.
void take_along_backward(Call call) {
  const int axis = axis_of(call);
  AxisSet repeated = 0;
  for (int n = 0; n < call.input(kX)->rank; ++n) {
    if (n != axis && call.input(kX)->shape[n] != call.output_grad()->shape[n]) repeated |= AxisSet{1} << n;
  }
  View g = folded(call, call.output_grad(), axis, repeated);
  add_back(call, g.operand(), folded(call, call.input(kIndices), axis, repeated).operand(), g.shape);
}

template <bool Adds> void infer_scatter(Call call) {
  const tops_operand& x = *call.input(kX);
  const tops_operand& values = *call.input(kValues);
  const int axis = axis_of(call);
  const Dims shape = shape_along(call, axis);
  Dims reached = shape;
  reached[axis] = x.shape[axis];
  if (reached != shape_of(x)) {
    fail(TOPS_ERROR_SHAPE, "indices has shape ", shape_of(*call.input(kIndices)),
         ", which is more than x's, ", shape_of(x), ", on an axis other than ", axis);
  }
  if (!broadcasts_to(shape_of(values), shape)) {
    fail(TOPS_ERROR_SHAPE, "values has shape ", shape_of(values), ", which does not broadcast to ", shape);
  }
  if (Adds && x.dtype == TOPS_BOOL) fail(TOPS_ERROR_TYPE, "x is bool, but this takes numbers; cast it");
  if (is_scalar(values)) {
    type_scalar(call, kValues, "values", Adds ? scalar_type_in_arithmetic(x.dtype) : x.dtype);
  } else if (values.dtype != x.dtype) {
    fail(TOPS_ERROR_TYPE, "values is ", dtype_name(values.dtype), " but x is ", dtype_name(x.dtype));
  }
  call.set_output(0, x.dtype, shape_of(x));
  call.set_broadcast(kValues, shape);
}

// Which of the values are the last at their index, and so reach the output.
Value last_writers(Call call, int axis) {
  const Value indices = call.input(kIndices);
  const int64_t count = indices->shape[axis];
  const tops_operand stop = scalar_operand(count);
  View numbers(*call.temporary(TOPS_INT64, {count}));
  call.run("arange", {&stop}, numbers.operand());
  numbers = aligned_indices(numbers, *indices, axis);
  Dims shape = shape_of(*indices);
  shape[axis] = call.input(kX)->shape[axis];
  const Value owners = call.temporary(TOPS_INT64, shape);
  call.run("scatter", {owners, indices, numbers.operand()}, owners, {axis_attr(axis)});
  const Value found = call.temporary(TOPS_INT64, shape_of(*indices));
  call.run("take_along_axis", {owners, indices}, found, {axis_attr(axis)});
  return Steps(call).apply(TOPS_BOOL, "equal", {found, numbers.operand()});
}

template <bool Adds> void scatter_backward(Call call) {
  const int axis = axis_of(call);
  const Value g = call.output_grad();
  const Value indices = call.input(kIndices);
  if (!Adds) refuse_bad_indices(call, *g, indices);
  if (const Value to = call.input_grad(kValues)) {
    const Value taken = to->dtype == g->dtype ? to : call.temporary(g->dtype, shape_of(*to));
    call.run("take_along_axis", {g, indices}, taken, {axis_attr(axis)});
    if (!Adds) call.run("where", {last_writers(call, axis), taken, zero()}, taken);
    if (taken != to) call.run("cast", {taken}, to);
  }
  if (const Value to = call.input_grad(kX)) {
    call.run("cast", {g}, to);
    if (!Adds) call.run("scatter", {to, indices, zero()}, to, {axis_attr(axis)});
  }
}

constexpr const char* kIndicesDoc =
    "Integers. A negative one counts from the end, and one that is out of range is an error.";
constexpr Needs kNeedsIndices = {.inputs = bit(kIndices), .input_shapes = bit(kX) | bit(kValues)};

Op taking(const char* name, const char* doc, AttrSpec axis, tops_call_fn infer, tops_call_fn forward,
          tops_call_fn backward) {
  return {.name = name,
          .doc = doc,
          .inputs = {Slot("x").gradient({.inputs = bit(kIndices), .input_shapes = bit(kX)}),
                     Slot("indices", kIndicesDoc)},
          .outputs = {output()},
          .attrs = {axis},
          .bounds = {0, 2},
          .accuracy = "The gradient's bound is measured at the sum of the magnitudes of the terms.",
          .infer = infer,
          .forward = forward,
          .backward = backward};
}

template <bool Adds> Op scattering(const char* name, const char* doc) {
  return {.name = name,
          .doc = doc,
          .inputs = scattering_inputs(kNeedsIndices),
          .outputs = {output().in_place(bit(kX))},
          .attrs = {kLastAxis},
          .bounds = {Adds ? 2.0 : 0.0, 0},
          .accuracy = concat(Adds ? kAtTerms : "", Adds ? " " : "", kAtBroadcastTerms),
          .infer = entry<infer_scatter<Adds>>,
          .backward = entry<scatter_backward<Adds>>};
}

}  // namespace

void infer_scattering(Call call, bool computes) {
  computes ? infer_scatter<true>(call) : infer_scatter<false>(call);
}

std::vector<Slot> scattering_inputs(Needs needs) {
  return {Slot("x").gradient(needs), Slot("indices", kIndicesDoc),
          Slot("values", "Of x's type, or a scalar. It broadcasts to what take_along_axis would give.")
              .gradient(needs)};
}

void add_indexing(Catalogue& catalogue) {
  const auto add = [&](Op op) { catalogue.add("indexing", std::move(op)); };
  add(taking("take",
             "The slices of x at some indices along an axis, as NumPy's take. In the result, the axes of "
             "indices replace that axis.",
             kOnlyAxis, entry<infer_take>, entry<take_forward>, entry<take_backward>));
  add(taking("take_along_axis",
             "out[i, j, k] = x[i, indices[i, j, k], k] for axis 1. x and indices have the same rank, and "
             "broadcast on the other axes.",
             kLastAxis, entry<infer_take_along>, nullptr, entry<take_along_backward>));
  add(scattering<false>("scatter",
                        "x with values written at the positions that take_along_axis would read. Where an "
                        "index repeats, the last value stays. Indices that broadcast move whole rows."));
  add(scattering<true>("scatter_add",
                       "As scatter, but every value is added to the element of x. The result has the same "
                       "bits in every run."));
}

}  // namespace tops::ops
