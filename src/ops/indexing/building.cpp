// Ops that put a tensor together, from others or from numbers.
#include <bit>
#include <cmath>
#include <utility>

#include "base/checked.h"
#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/complex/parts.h"
#include "ops/ops.h"
#include "ops/scalars.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void infer_concat(Call call) {
  const int axis = axis_of(call);
  const std::span parts(call->inputs, call->input_count);
  const Dims first = shape_of(*parts[0]);
  Dims shape = first;
  for (size_t n = 1; n < parts.size(); ++n) {
    const Dims other = shape_of(*parts[n]);
    const AxisSet rest = ~(AxisSet{1} << axis);
    if (other.rank() != first.rank() || pick(other, rest) != pick(first, rest)) {
      fail(TOPS_ERROR_SHAPE, "parts[0] has shape ", first, " but parts[", n, "] has shape ", other,
           "; they may differ only along axis ", axis);
    }
    shape[axis] = checked_add(shape[axis], other[axis], "the joined extent");
  }
  call.set_output(0, promote_operands(parts, [](int n) { return concat("parts[", n, "]"); }), shape);
}

// Calls visit(n, the slice of `whole` that holds part n).
template <class Visit> void for_each_part(Call call, const tops_operand& whole, Visit visit) {
  const int axis = axis_of(call);
  int64_t start = 0;
  for (int n = 0; n < call->input_count; start += call.input(n++)->shape[axis]) {
    visit(n, View(whole).slice(axis, start, call.input(n)->shape[axis]).operand());
  }
}

void concat_forward(Call call) {
  for_each_part(call, *call.output(), [&](int n, Value slice) { call.run("cast", {call.input(n)}, slice); });
}

void concat_backward(Call call) {
  for_each_part(call, *call.output_grad(), [&](int n, Value slice) {
    if (const Value to = call.input_grad(n))
      call.run("cast", {gradient_for(*to, View(*slice)).operand()}, to);
  });
}

// x and the repetitions, at one rank.
struct Tiling {
  Tiling(Call call, const tops_operand& piece)
      : x(piece), counts(call.attr("repetitions").list, call.attr("repetitions").count) {
    while (counts.rank() < x.shape.rank()) counts.insert(0, 1);
    while (x.shape.rank() < counts.rank()) x.insert(0);
  }

  // Whether the views that `split` makes stay within the greatest rank.
  bool fits() const {
    const auto is_used = [](int64_t extent) { return extent != 1; };
    return std::ranges::count_if(x.shape, is_used) + std::ranges::count_if(counts, is_used) <= kMaxRank;
  }

  // Views of x and of the tiled tensor, with an axis for the repetitions before each of x's. Axes of one
  // element are left out.
  std::array<View, 2> split(const tops_operand& whole) const {
    std::array<View, 2> views = {x, View(whole)};
    for (View& view : views) view.shape = view.strides = {};
    const auto add = [&](int64_t own, int64_t own_stride, int64_t extent, int64_t stride) {
      if (extent == 1) return;
      views[0].shape.push_back(own);
      views[0].strides.push_back(own_stride);
      views[1].shape.push_back(extent);
      views[1].strides.push_back(stride);
    };
    for (int axis = 0; axis < counts.rank(); ++axis) {
      add(1, 0, counts[axis], x.shape[axis] * whole.strides[axis]);
      add(x.shape[axis], x.strides[axis], x.shape[axis], whole.strides[axis]);
    }
    return views;
  }

  // For when they do not fit: takes row-major copies from `from` to the shape of `to`, one axis at a time.
  // `step` sees the two copies with the repetitions along the second of three axes.
  template <class Step>
  void by_axes(Call call, Value from, tops_dtype dtype, const tops_operand& to, Step step) const {
    const Dims last = padded_shape(to);
    Dims shape = padded_shape(*from);
    from = &row_major_as(call, *from, dtype);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == last[axis]) continue;
      const int64_t outer = element_count(pick(shape, all_axes(axis)));
      const int64_t inner = x.shape[axis] * element_count(pick(shape, ~all_axes(axis + 1)));
      View source(*from);
      source.shape = {outer, std::exchange(shape[axis], last[axis]) / x.shape[axis], inner};
      source.strides = row_major_strides(source.shape);
      from = call.temporary(dtype, {outer, last[axis] / x.shape[axis], inner});
      step(source.operand(), from);
    }
    View result(*from);
    result.shape = shape_of(to);
    result.strides = row_major_strides(result.shape);
    call.run("cast", {result.operand()}, &to);
  }

  Dims padded_shape(const tops_operand& operand) const {
    Dims shape = shape_of(operand);
    while (shape.rank() < counts.rank()) shape.insert(0, 1);
    return shape;
  }

  View x;
  Dims counts;
};

void infer_tile(Call call) {
  const Tiling tiling(call, *call.input(0));
  Dims shape = tiling.x.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (tiling.counts[axis] < 0)
      fail(TOPS_ERROR_ARGUMENT, "repetitions must be 0 or more, but are ", tiling.counts);
    shape[axis] = checked_mul(shape[axis], tiling.counts[axis], "a tiled extent");
  }
  call.set_output(0, call.input(0)->dtype, shape);
}

void tile_forward(Call call) {
  const Tiling tiling(call, *call.input(0));
  if (!tiling.fits()) {
    return tiling.by_axes(call, call.input(0), call.output()->dtype, *call.output(),
                          [&](Value from, Value to) { call.run("cast", {from}, to); });
  }
  auto [x, out] = tiling.split(*call.output());
  call.run("cast", {x.operand()}, out.operand());
}

void tile_backward(Call call) {
  const Tiling tiling(call, *call.input_grad(0));
  if (!tiling.fits()) {
    const tops_dtype dtype = promote(Steps(call).type(), call.input_grad(0)->dtype);
    return tiling.by_axes(call, call.output_grad(), dtype, *call.input_grad(0),
                          [&](Value from, Value to) { sum_to(call, *from, *to); });
  }
  auto [to, g] = tiling.split(*call.output_grad());
  sum_to(call, *g.operand(), *to.operand());
}

void infer_triangle(Call call) {
  if (call.input(0)->rank < 2)
    fail(TOPS_ERROR_SHAPE, "x must have rows and columns, but has shape ", shape_of(*call.input(0)));
  infer_like(call);
}

// Keeps the elements of x whose column less their row is at most `k`, or else at least that. Whether one
// stays depends on its diagonal alone, so the mask is a strided view of a vector.
template <bool Lower> void mask_triangle(Call call, View x, View to, int64_t k) {
  const int64_t rows = to.shape[to.shape.rank() - 2];
  const int64_t diagonals = rows + to.shape.back();
  const int64_t below = std::clamp<int64_t>(k + rows + (Lower ? 1 : 0), 0, diagonals);
  View mask(*call.temporary(TOPS_BOOL, {diagonals}));
  fill(call, *View(mask).slice(0, 0, below).operand(), Lower ? 1 : 0);
  fill(call, *View(mask).slice(0, below, diagonals - below).operand(), Lower ? 0 : 1);
  mask.advance(rows);
  mask.shape = {rows, diagonals - rows};
  mask.strides = {-1, 1};
  tops_dtype dtype = to.operand()->dtype;
  if (x.operand()->dtype != dtype) x = View(*Steps(call).apply(dtype, "cast", {x.operand()}));
  // 16-bit floats would be widened, only to be moved.
  if (is_half(dtype) && is_compiled(TOPS_UINT16)) dtype = TOPS_UINT16;
  for (View* view : {&x, &to}) view->reinterpret(dtype);
  const Value nothing = call.temporary(dtype, {});
  fill(call, *nothing, 0);
  call.run("where", {mask.operand(), x.operand(), nothing}, to.operand());
}

// Large parts of a matrix that the diagonal misses are copied or cleared whole.
template <bool Lower> void keep_triangle(Call call, Value given, const tops_operand& result) {
  View x(*given);
  View to(result);
  const int rows = to.shape.rank() - 2;
  int64_t k = std::clamp(call.attr("k").integer, -to.shape[rows] - 1, to.shape.back() + 1);
  // Cuts off `count` rows or columns at the start of an axis, or at its end.
  const auto cut = [&](int axis, bool at_start, int64_t count, bool is_kept) {
    constexpr int64_t kWorthACall = 4096;
    const int64_t extent = to.shape[axis];
    count = std::min(count, extent);
    if (count <= 0 || count * to.shape[2 * rows + 1 - axis] < kWorthACall) return;
    const int64_t first = at_start ? 0 : extent - count;
    call.run("cast", {is_kept ? View(x).slice(axis, first, count).operand() : zero()},
             View(to).slice(axis, first, count).operand());
    for (View* view : {&x, &to}) view->slice(axis, at_start ? count : 0, extent - count);
    if (at_start) k += axis == rows ? count : -count;
  };
  cut(rows, true, -k, !Lower);
  cut(rows, false, to.shape[rows] + k - to.shape.back(), Lower);
  cut(rows + 1, true, k, Lower);
  cut(rows + 1, false, to.shape.back() - k - to.shape[rows], !Lower);
  if (element_count(to.shape) != 0) mask_triangle<Lower>(call, x, to, k);
}

template <bool Lower> void triangle_forward(Call call) {
  keep_triangle<Lower>(call, call.input(0), *call.output());
}
template <bool Lower> void triangle_backward(Call call) {
  keep_triangle<Lower>(call, call.output_grad(), *call.input_grad(0));
}

template <bool Lower> Op triangle(const char* name, const char* doc) {
  return {.name = name,
          .doc = doc,
          .inputs = {Slot("x", "[..., rows, columns]").gradient({}).in_place(bit(0))},
          .outputs = {output().in_place(bit(0))},
          .attrs = {integer("k", 0, "The diagonal: 0 is the main one, and those above it count up.")},
          .infer = entry<infer_triangle>,
          .forward = entry<triangle_forward<Lower>>,
          .backward = entry<triangle_backward<Lower>>};
}

void infer_full(Call call) {
  const tops_operand& value = *call.input(0);
  const Dims shape = asked_shape(call);
  if (!broadcasts_to(shape_of(value), shape)) {
    fail(TOPS_ERROR_SHAPE, "fill_value has shape ", shape_of(value), ", which does not broadcast to ", shape);
  }
  const tops_dtype narrowed = is_complex(value.dtype) ? TOPS_COMPLEX64 : TOPS_FLOAT32;
  const tops_dtype dtype =
      asked_type(call, is_scalar(value) && is_inexact(value.dtype) ? narrowed : value.dtype);
  require_both_parts(value, "fill_value", dtype);
  if (is_scalar(value) && is_integer(value.dtype) && is_integer(dtype))
    type_scalar(call, 0, "fill_value", dtype);
  call.set_output(0, dtype, shape);
}

void full_forward(Call call) { call.run("cast", {call.input(0)}, call.output()); }
void full_backward(Call call) { sum_to(call, *call.output_grad(), *call.input_grad(0)); }

template <class T> struct Bounds {
  explicit Bounds(Call call) {
    const auto read = [&](int slot, T otherwise) {
      const tops_operand* x = call.input(slot);
      return x ? std::bit_cast<T>(convert_scalar(*x, std::is_integral_v<T> ? TOPS_INT64 : TOPS_FLOAT64))
               : otherwise;
    };
    start = call.input(1) != nullptr ? read(0, 0) : 0;
    stop = read(1, read(0, 0));
    step = read(2, 1);
    if (step == 0) fail(TOPS_ERROR_ARGUMENT, "step is 0");
  }

  bool is_empty() const { return step > 0 ? stop <= start : stop >= start; }

  T start;
  T stop;
  T step;
};

int64_t count_of(const Bounds<double>& range) {
  const double count = std::ceil((range.stop - range.start) / range.step);
  if (!(count < 0x1p62) || !std::isfinite(range.step)) {
    fail(TOPS_ERROR_ARGUMENT, "the steps of ", range.step, " from ", range.start, " to ", range.stop,
         " cannot be counted");
  }
  return range.is_empty() ? 0 : std::max<int64_t>(static_cast<int64_t>(count), 1);
}

int64_t count_of(const Bounds<int64_t>& range, tops_dtype dtype) {
  if (range.is_empty()) return 0;
  const __int128 steps = (__int128{range.stop} - range.start - (range.step > 0 ? 1 : -1)) / range.step;
  if (steps >= int64_t{1} << 62)
    fail(TOPS_ERROR_ARGUMENT, "there are too many steps from ", range.start, " to ", range.stop);
  for (const auto end : {range.start, static_cast<int64_t>(range.start + steps * range.step)}) {
    if (is_integer(dtype) && locate_in_range(scalar_operand(end), dtype) != Range::Inside)
      fail(TOPS_ERROR_ARGUMENT, "the range reaches ", end, ", which does not fit ", dtype_name(dtype));
  }
  return static_cast<int64_t>(steps) + 1;
}

void infer_arange(Call call) {
  constexpr std::array kNames = {"start", "stop", "step"};
  const std::span inputs(call->inputs, kNames.size());
  const bool real = std::ranges::any_of(inputs, [](Value x) { return x != nullptr && is_float(x->dtype); });
  for (int slot = 0; slot < std::ssize(inputs); ++slot) {
    if (inputs[slot] == nullptr) continue;
    if (!is_scalar(*inputs[slot]))
      fail(TOPS_ERROR_SLOTS, kNames[slot], " must be a scalar, since it decides the shape");
    type_scalar(call, slot, kNames[slot], real ? TOPS_FLOAT64 : TOPS_INT64);
  }
  const tops_dtype dtype = asked_type(call, real ? TOPS_FLOAT32 : TOPS_INT64);
  if (dtype == TOPS_BOOL) fail(TOPS_ERROR_TYPE, "dtype is bool, but the result is a number");
  call.set_output(0, dtype, {real ? count_of(Bounds<double>(call)) : count_of(Bounds<int64_t>(call), dtype)});
}

}  // namespace

void add_building(Catalogue& catalogue) {
  const auto add = [&](Op op) { catalogue.add("building", std::move(op)); };
  add({.name = "concat",
       .doc = "The parts concatenated along an axis, in their promoted type.",
       .inputs = {Slot("parts", "One or more.").variadic().gradient({.input_shapes = bit(0)})},
       .outputs = {output()},
       .attrs = {integer("axis", 0,
                         "The axis to concatenate along. The parts' other extents must be equal.")},
       .infer = entry<infer_concat>,
       .forward = entry<concat_forward>,
       .backward = entry<concat_backward>,
       .layouts = {LayoutRule::Move, LayoutRule::Move}});
  add({.name = "tile",
       .doc = "Copies of x side by side.",
       .inputs = {Slot("x").gradient({.input_shapes = bit(0)})},
       .outputs = {output()},
       .attrs = {required(open_attr("repetitions", TOPS_ATTR_INTS,
                                    "The number of copies along each axis. If this list and x's shape differ "
                                    "in length, the shorter gets leading ones."))},
       .accuracy = "The gradient has the error of `sum`.",
       .infer = entry<infer_tile>,
       .forward = entry<tile_forward>,
       .backward = entry<tile_backward>});
  add(triangle<true>("tril", "x with zeros above a diagonal."));
  add(triangle<false>("triu", "x with zeros below a diagonal."));
  add({.name = "full",
       .doc = "A tensor filled with one value.",
       .inputs =
           {Slot("fill_value", "A scalar, or a tensor that broadcasts.").gradient({.input_shapes = bit(0)})},
       .outputs = {output()},
       .attrs = {kShape, open_attr("dtype", TOPS_ATTR_DTYPE,
                                   "Omitted: that of the output given, else the value's. A float scalar "
                                   "gives float32, and a complex one complex64.")},
       .accuracy = kAtBroadcastTerms,
       .infer = entry<infer_full>,
       .forward = entry<full_forward>,
       .backward = entry<full_backward>});
  add({.name = "arange",
       .doc = "start, start + step, ... up to but not including stop. The three are scalars. If any is a "
              "float, element i is start + i * step in float64, and is then cast.",
       .inputs = {Slot("start", "Without stop, this is stop and start is 0."), Slot("stop").optional(),
                  Slot("step", "Omitted: 1.").optional()},
       .outputs = {Slot("out")},
       .attrs = {open_attr("dtype", TOPS_ATTR_DTYPE,
                           "Omitted: that of the output given, else int64, or float32 for floats.")},
       .infer = entry<infer_arange>});
}

}  // namespace tops::ops
