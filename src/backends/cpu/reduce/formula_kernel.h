// Makes the forward and backward kernels of a reduction of one operand from its formula in
// formula/statistics.h.
#pragma once

#include "backends/common/general_calls.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/reduce/passes.h"
#include "backends/cpu/simd/formula_loop.h"
#include "base/checked.h"
// It needs the primitives.
#include "formula/statistics.h"

namespace tops::cpu {

// The cheap formulas read 16-bit floats directly.
template <class M, class Lane> constexpr ReduceLoops statistic_loops() {
  using namespace formula;
  if constexpr (std::is_same_v<M, Mean>) {
    return statistic_loops<Total, Lane>();
  } else if constexpr (std::is_same_v<Lane, float> && !std::is_same_v<M, Product> &&
                       !std::is_same_v<M, Entropy> && !std::is_same_v<M, LogSumExp>) {
    return reduce_loops_of<M, float, Float16, BFloat16>();
  } else {
    return reduce_loops_of<M, Lane>();
  }
}

template <class M, class Lane> constexpr ReduceLoops kStatisticLoops = statistic_loops<SummedAs<M>, Lane>();

// A centre is what a formula subtracts from each element: a mean, or a maximum. They are kept in the group's
// totals 2. Those that are NaN there are first computed from `sample`.
template <class M, class Lane>
Summed sum_around_centres(const Group& group, const Group& sample, double parameter) {
  using Centre = typename M::Centre;
  const Lane* found =
      finish<Centre, Lane>(sample, sum_in_range<Centre, Lane>(sample, kStatisticLoops<Centre, Lane>, {}), 0);
  Lane* centres = group.totals(2).array<Lane>(0);
  for (int64_t i = 0; i < group.size(); i += Vec<Lane>::kLanes)
    store(centres + i, select(isnan(load(centres + i)), load(found + i), load(centres + i)));
  return sum_in_range<M, Lane>(group, kStatisticLoops<M, Lane>, {parameter, {}, group.totals(2)});
}

template <class M, class Lane> Summed sum_statistic(const Group& group, double parameter) {
  using V = Vec<Lane>;
  if constexpr (int{M::kY} != formula::kCentreAsY) {
    return sum_in_range<M, Lane>(group, kStatisticLoops<M, Lane>, {parameter});
  } else {
    Lane* centres = group.totals(2).array<Lane>(0);
    std::fill_n(centres, round_up(group.size(), V::kLanes), std::numeric_limits<Lane>::quiet_NaN());
    // The variance corrects for a centre that is not the true mean, so the mean of the first elements usually
    // saves a pass. That centre is kept if the correction is at most a quarter of the sum of squares.
    const Group head = group.head(128);
    if (std::is_same_v<SummedAs<M>, formula::Variance> && head.length() < group.length()) {
      const Summed summed = sum_around_centres<M, Lane>(group, head, parameter);
      const bool is_off = any_slice<V>(group, [&](int64_t i) {
        const formula::Sums<V> sums = load_sums<M, V>(summed.sums, i);
        const auto is_close = 4 * sums.b * (sums.b / group.length()) <= sums.a && isfinite(sums.a);
        store(centres + i, select(is_close, load(centres + i), formula::not_a_number<V>()));
        return !is_close;
      });
      if (!is_off) return summed;
    }
    return sum_around_centres<M, Lane>(group, group, parameter);
  }
}

template <class M, class Lane> void reduce_in(Call call, const StatisticCall& problem) {
  ReduceDriver driver(call, kStatisticLoops<M, Lane>, problem.x, problem.x, problem.shape, problem.axes,
                      problem.result);
  driver.for_each_group([&](const Group& group) {
    const Summed summed = sum_statistic<M, Lane>(group, problem.parameter);
    const Lane* results = finish<M, Lane>(group, summed, problem.parameter);
    if constexpr (int{M::kY} == formula::kIndexAsY) {
      group.write(reinterpret_cast<const BitsOf<Lane>*>(results));
    } else {
      group.write(results);
    }
  });
}

// For a result that is a float.
template <class M> void statistic_forward(Call call) {
  const StatisticCall problem(call);
  (problem.accumulator() == TOPS_FLOAT64 ? reduce_in<M, double> : reduce_in<M, float>)(call, problem);
}

// The gradient is elementwise in the output's gradient, x, and their slice's centre and summary.
template <class M> struct StatisticGradient {
  static constexpr int kInputs = M::kGradientReadsSums ? 6 : 2;

  template <class V> static auto bind(const double* /*attrs*/) {
    return [](V g, V x, auto... rest) {
      const std::array<V, 4> of_slice = {rest...};
      return g * M::slope(x, of_slice[0], formula::Sums<V>{of_slice[1], of_slice[2], of_slice[3]});
    };
  }
};

struct AllSums {
  static constexpr int kSums = 3;
};

template <class M, class Lane> void statistic_backward_in(Call call, const StatisticCall& problem) {
  View g = broadcast_reduced(problem.result, problem.axes, problem.shape);
  std::array<const tops_operand*, 6> inputs = {g.operand(), &problem.x};
  if constexpr (M::kGradientReadsSums) {
    for (int n = 2; n < 6; ++n)
      inputs[n] = call.temporary(kDtypeOf<Lane>, reduced_shape(problem.shape, problem.axes, true));
    ReduceDriver driver(call, kStatisticLoops<M, Lane>, problem.x, problem.x, problem.shape, problem.axes,
                        *inputs[2]);
    driver.for_each_group([&](const Group& group) {
      const Summed summed = sum_statistic<M, Lane>(group, problem.parameter);
      visit_sums<M, Lane>(group, summed, problem.parameter, [&](int64_t i, auto sums, auto slice) {
        store_sums<AllSums>(summed.sums, i, M::summary(sums, slice));
      });
      group.write(
          (int{M::kY} == formula::kCentreAsY ? group.totals(2) : summed.sums).template array<Lane>(0));
      for (int n = 0; n < 3; ++n) group.write(summed.sums.array<Lane>(n), address_of(*inputs[3 + n]));
    });
  }
  run_elementwise(call, formula_loop<StatisticGradient<M>, Lane, StatisticGradient<M>::kInputs>(), inputs,
                  *call.input_grad(0));
}

template <class M> void statistic_backward(Call call) {
  const StatisticCall problem(call);
  (problem.accumulator() == TOPS_FLOAT64 ? statistic_backward_in<M, double>
                                         : statistic_backward_in<M, float>)(call, problem);
}

}  // namespace tops::cpu
