#include "ops/einsum/contraction.h"

#include "ops/einsum/matrices.h"

namespace tops::ops::einsum {
namespace {

// The places in `labels` of those that `to` lacks.
Dims summed_axes(const Dims& labels, const Factor& to) {
  Dims axes;
  for (int axis = 0; axis < labels.rank(); ++axis) {
    if ((to.labels & only(labels[axis])) == 0) axes.push_back(axis);
  }
  return axes;
}

// A sum of floats is rounded once to any float type. One of narrow integers would be slow.
bool can_sum_into(const Factor& to, tops_dtype working) {
  return to.memory != nullptr && (to.dtype() == working || (is_float(working) && is_float(to.dtype())));
}

}  // namespace

Factor::Factor(const tops_operand& x, const Subscripts& subscripts)
    : memory(&x), labels(0), written(subscripts.all()) {
  for (int axis = 0; axis < x.rank; ++axis) labels |= x.shape[axis] != 1 ? only(subscripts[axis]) : 0;
  strides = Dims::filled(std::popcount(labels), 0);
  for (int axis = 0; axis < x.rank; ++axis) {
    if (x.shape[axis] != 1) strides[place(subscripts[axis])] += x.strides[axis];
  }
}

tops_dtype Contractor::working_for(tops_dtype a, tops_dtype b) const {
  return is_complex(a) || is_complex(b) ? complex_type(working_) : working_;
}

// It has one element along each label that x lacks.
View Contractor::view(const Factor& x, const Dims& labels) const {
  View view(*x.memory);
  view.shape = view.strides = {};
  for (const int64_t label : labels) {
    view.shape.push_back((x.labels & only(label)) != 0 ? equation_.extent(label) : 1);
    view.strides.push_back(x.stride(label));
  }
  return view;
}

Factor Contractor::temporary(const Factor& model, tops_dtype dtype, const Dims& layout) const {
  Dims shape;
  for (const int64_t label : layout) shape.push_back(equation_.extent(label));
  Factor x = model;
  x.memory = call_.temporary(dtype, shape);
  x.strides = Dims::filled(layout.rank(), 0);
  for (int axis = 0; axis < layout.rank(); ++axis) x.strides[x.place(layout[axis])] = x.memory->strides[axis];
  return x;
}

Factor Contractor::copied(const Factor& x, tops_dtype dtype, const Dims& layout) const {
  const Factor copy = temporary(x, dtype, layout);
  call_.run("cast", {view(x, layout).operand()}, copy.memory);
  return copy;
}

Factor Contractor::readable(const Factor& x) const {
  const bool suits = is_float(working_) ? is_inexact(x.dtype()) : is_integer(x.dtype());
  return suits && !is_scalar(*x.memory) ? x : copied(x, working_for(x.dtype()), in_memory_order(x, x.labels));
}

Factor Contractor::conjugated(const Factor& x) const {
  if (!is_complex(x.dtype())) return x;
  const Dims layout = in_memory_order(x, x.labels);
  const Factor result = temporary(x, x.dtype(), layout);
  call_.run("conj", {view(x, layout).operand()}, result.memory);
  return result;
}

void Contractor::sum(const Factor& x, const Factor& to) const {
  const Dims labels = list_labels(x.labels);
  const Dims axes = summed_axes(labels, to);
  call_.run("sum", {view(x, labels).operand()}, view(to, labels).operand(),
            {list_attr("axes", axes), flag_attr("keepdims"), dtype_attr(to.dtype())});
}

Factor Contractor::summed(const Factor& x, Labels kept) const {
  if ((x.labels & ~kept) == 0) return x;
  Factor result = x;
  result.labels &= kept;
  result = temporary(result, working_for(x.dtype()), in_memory_order(x, result.labels));
  sum(x, result);
  return result;
}

void Contractor::write(const Factor& x, const Factor& to) const {
  if ((x.labels & ~to.labels) != 0) {
    const bool rounds_once = to.dtype() == x.dtype() || to.dtype() == working_for(x.dtype());
    return rounds_once ? sum(x, to) : write(summed(x, to.labels), to);
  }
  const Dims labels = list_labels(to.labels);
  View target = view(to, labels);
  View source = view(x, labels);
  source.shape = target.shape;
  if (is_complex(x.dtype()) && !is_complex(to.dtype())) source.part(0);
  call_.run("cast", {source.operand()}, target.operand());
}

Factor Contractor::multiply(Factor a, Factor b, const Factor& to) const {
  const tops_dtype type = to.memory != nullptr ? to.dtype() : working_for(a.dtype(), b.dtype());
  if (promote(a.dtype(), b.dtype()) != type) {
    if (type != working_for(a.dtype(), b.dtype())) return multiply(a, b, Factor(to.labels));
    for (Factor* x : {&a, &b}) {
      const tops_dtype wide = working_for(x->dtype());
      if (x->dtype() != wide) *x = copied(*x, wide, in_memory_order(*x, x->labels));
    }
  }
  const Dims labels =
      in_memory_order(equation_.size(a.labels) >= equation_.size(b.labels) ? a : b, to.labels);
  const Factor result = to.memory != nullptr ? to : temporary(to, type, labels);
  call_.run("multiply", {view(a, labels).operand(), view(b, labels).operand()},
            view(result, labels).operand());
  return result;
}

Factor Contractor::dot(const Factor& a, const Factor& b, const Factor& to) const {
  const Factor result =
      can_sum_into(to, working_) ? to : temporary(to, working_, in_memory_order(a, to.labels));
  const Dims labels = list_labels(a.labels | b.labels);
  const Dims axes = summed_axes(labels, to);
  call_.run("distance", {view(a, labels).operand(), view(b, labels).operand()},
            view(result, labels).operand(),
            {string_attr("metric", "dot"), list_attr("axes", axes), flag_attr("keepdims"),
             dtype_attr(result.dtype())});
  return result;
}

Factor Contractor::matmul(Factors factors) const {
  Factor& result = factors[kResult];
  tops_dtype type = working_for(factors[kLeft].dtype(), factors[kRight].dtype());
  can_sum_into(result, type) ? void(type = result.dtype()) : void(result.memory = nullptr);
  const Matrices matrices(equation_, factors);
  for (const Role side : {kLeft, kRight}) {
    if (matrices.moves(side))
      factors[side] = copied(factors[side], factors[side].dtype(), matrices.layout(side));
  }
  if (matrices.moves(kResult)) result = temporary(result, type, matrices.layout(kResult));
  std::array<View, 3> views = matrices.views();
  call_.run("matmul", {views[kLeft].operand(), views[kRight].operand()}, views[kResult].operand(),
            {dtype_attr(type), call_.attr("allow_tf32")});
  return result;
}

Factor Contractor::contract(const Factor& a, const Factor& b, const Factor& to) const {
  const bool sums = (a.labels & b.labels & ~to.labels) != 0;
  // Its matrices would have one row and one column. A reduction takes any strides, and shares a long sum
  // between threads.
  const bool is_dot = ((a.written ^ b.written) & to.written) == 0 && is_float(a.dtype()) &&
                      is_float(b.dtype()) && std::popcount(a.labels | b.labels) <= kMaxRank;
  const Factor result = !sums ? multiply(a, b, to) : is_dot ? dot(a, b, to) : matmul({a, b, to});
  if (to.memory == nullptr) return result;
  if (result.memory != to.memory) write(result, to);
  return to;
}

}  // namespace tops::ops::einsum
