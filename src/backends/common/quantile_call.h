// Both passes of quantile. Each slice of x becomes a line, of which every q picks two elements by their
// ranks. A backend supplies:
//
//   static Places place(Call, int64_t length)
//   static void pick(Call, View lines, const tops_operand& ranks, const tops_operand& picks, Picked)
//   static void interpolate(Call, lower, upper, fractions)    writes the output
//
// `pick` may be pick_by_sorting, which says what it must do.
#pragma once

#include <bit>

#include "backends/common/nested.h"

namespace tops {

// A formula::QuantilePlace for each q.
struct Places {
  const tops_operand* ranks;      // [2 * count] int64: the lower ones, then the upper ones
  const tops_operand* fractions;  // [count]
};

enum class Picked { Elements, Indices };

// Writes a row of `picks` for each line: the elements that have those ranks in a stable sort, or their
// indices. In a line that has a NaN, all the picks are its last NaN.
inline void pick_by_sorting(Call call, View lines, const tops_operand& ranks, const tops_operand& picks,
                            Picked picked) {
  const tops_dtype dtype = lines.operand()->dtype;
  View sorted(*nested_result(call, picked == Picked::Indices ? "argsort" : "sort", {lines.operand()},
                             picks.dtype, lines.shape));
  call.run("take", {sorted.operand(), &ranks}, &picks, {axis_attr(1)});
  if (!is_float(dtype)) return;
  const tops_operand* last = sorted.slice(1, lines.shape[1] - 1, 1).operand();
  const tops_operand* greatest =
      picked == Picked::Indices
          ? nested_result(call, "take_along_axis", {lines.operand(), last}, dtype, sorted.shape)
          : last;
  call.run("where", {nested_result(call, "isnan", {greatest}, TOPS_BOOL, sorted.shape), last, &picks},
           &picks);
}

inline View as_lines(Call call, View x, const Dims& shape) {
  return x.shape == shape ? x : in_shape(call, *x.operand(), shape);
}

template <class Backend> struct QuantileCall {
  QuantileCall(Call call, Picked picked)
      : axes(reduced_axes(call)),
        count(element_count(shape_of(*call.input(1)))),
        length(element_count(pick(shape_of(*call.input(0)), axes))),
        slices(element_count(shape_of(*call.input(0))) / length),
        places(Backend::place(call, length)),
        lines(as_lines(call, with_axes_last(*call.input(0), axes), {slices, length})),
        picks(call.temporary(picked == Picked::Indices ? TOPS_INT64 : call.input(0)->dtype,
                             {slices, 2 * count})) {
    Backend::pick(call, lines, *places.ranks, *picks, picked);
  }

  // Of a matrix like the picks, those of the lower ranks (0) or of the upper ones (1).
  View half(const tops_operand* both, int which) const { return slice_of(*both, 1, which * count, count); }

  AxisSet axes;
  int64_t count;  // of the q
  int64_t length;
  int64_t slices;
  Places places;
  View lines;
  const tops_operand* picks;
};

template <class Backend> void quantile(Call call) {
  const QuantileCall<Backend> problem(call, Picked::Elements);
  const Dims shape = shape_of(*call.output());
  const int first_kept = call.input(1)->rank;
  std::array views = {problem.half(problem.picks, 0), problem.half(problem.picks, 1),
                      View(*problem.places.fractions)};
  for (View& view : views) {
    const int64_t pitch = &view == &views[2] ? 0 : 2 * problem.count;
    view.shape = shape;
    view.strides = row_major_strides(shape);
    for (int axis = 0; axis < shape.rank(); ++axis)
      view.strides[axis] = axis < first_kept ? 1 : view.strides[axis] * pitch;
  }
  Backend::interpolate(call, std::array{views[0].operand(), views[1].operand(), views[2].operand()});
}

// `g` is [slices, count].
template <class Backend> void quantile_gradient_of_x(Call call, QuantileCall<Backend>& problem, View g) {
  const tops_dtype type = g.operand()->dtype;
  const tops_operand* fractions = &row_major_as(call, *problem.places.fractions, type);
  const Dims each_q = {problem.count};
  const tops_operand* terms = call.temporary(type, shape_of(*problem.picks));
  call.run("multiply", {g.operand(), nested_result(call, "one_minus", {fractions}, type, each_q)},
           problem.half(terms, 0).operand());
  // An upper element of weight 0 gets nothing, even of an infinite gradient.
  View upper = problem.half(terms, 1);
  call.run("multiply", {g.operand(), fractions}, upper.operand());
  const tops_operand* is_unused = nested_result(call, "equal", {fractions, constant<0>()}, TOPS_BOOL, each_q);
  call.run("where", {is_unused, constant<0>(), upper.operand()}, upper.operand());

  // The gradient's own lines serve, unless they lie on several axes.
  View to = with_axes_last(*call.input_grad(0), problem.axes);
  const bool has_lines = std::popcount(problem.axes) == 1;
  const bool is_direct = to.operand()->dtype == type && (has_lines || contiguous_count(*to.operand()) >= 0);
  View whole = is_direct ? to : View(*call.temporary(type, to.shape));
  View sums = has_lines ? whole : in_shape(call, *whole.operand(), problem.lines.shape);
  Dims listed = sums.shape;
  listed.back() = 2 * problem.count;
  View picks = in_shape(call, *problem.picks, listed);
  View values = in_shape(call, *terms, listed);
  call.run("cast", {constant<0>()}, whole.operand());
  call.run("scatter_add", {sums.operand(), picks.operand(), values.operand()}, sums.operand());
  if (!is_direct) call.run("cast", {whole.operand()}, to.operand());
}

// Only a linear interpolation changes with q.
template <class Backend> void quantile_gradient_of_q(Call call, QuantileCall<Backend>& problem, View g) {
  const tops_operand* to = call.input_grad(1);
  if (std::strcmp(call.attr("method").string, "linear") != 0) return call.run("cast", {constant<0>()}, to);
  const tops_dtype type = g.operand()->dtype;
  const tops_operand* ends =
      &row_major_as(call,
                    *nested_result(call, "take_along_axis", {problem.lines.operand(), problem.picks},
                                   call.input(0)->dtype, shape_of(*problem.picks)),
                    type);
  const tops_operand* terms = nested_result(
      call, "subtract", {problem.half(ends, 1).operand(), problem.half(ends, 0).operand()}, type, g.shape);
  call.run("multiply", {terms, g.operand()}, terms);
  const tops_operand* sums =
      nested_result(call, "sum", {terms}, type, {problem.count}, {integer_attr("axes", TOPS_ATTR_INT, 0)});
  const int64_t last_rank = problem.length - 1;
  const tops_operand scale = scalar_operand(last_rank);
  call.run("multiply", {sums, &scale}, sums);
  call.run("cast", {in_shape(call, *sums, shape_of(*to)).operand()}, to);
}

template <class Backend> void quantile_backward(Call call) {
  if (element_count(shape_of(*call.output_grad())) == 0) {
    for (const int slot : {0, 1}) {
      if (call.input_grad(slot) != nullptr) call.run("cast", {constant<0>()}, call.input_grad(slot));
    }
    return;
  }
  QuantileCall<Backend> problem(call, Picked::Indices);
  const View g = in_shape(call, row_major_as(call, *call.output_grad(), working_float(call)),
                          {problem.count, problem.slices})
                     .transpose(0, 1);
  if (call.input_grad(0) != nullptr) quantile_gradient_of_x(call, problem, g);
  if (call.input_grad(1) != nullptr) quantile_gradient_of_q(call, problem, g);
}

}  // namespace tops
