// Both passes of a reduction of one operand, made from its formula in formula/statistics.h.
#pragma once

#include "backends/common/general_calls.h"
#include "backends/cpu/formula_loop.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/map.h"
#include "backends/cpu/passes.h"
#include "base/checked.h"
// It needs the primitives.
#include "formula/statistics.h"

namespace tops::cpu {

// The cheap ones read 16-bit floats as they are.
template <class M, class Lane> constexpr Reducer statistic_pass() {
  using namespace formula;
  if constexpr (std::is_same_v<M, Mean>) {
    return statistic_pass<Total, Lane>();
  } else if constexpr (std::is_same_v<Lane, float> && !std::is_same_v<M, Product> &&
                       !std::is_same_v<M, Entropy> && !std::is_same_v<M, LogSumExp>) {
    return reducer_of<M, float, Float16, BFloat16>();
  } else {
    return reducer_of<M, Lane>();
  }
}

template <class M, class Lane> constexpr Reducer kStatisticPass = statistic_pass<SummedAs<M>, Lane>();

// The centres come first, while the group is in the cache, and stay in its totals 2.
template <class M, class Lane> Summed sum_statistic(const Group& group, double parameter, int64_t length) {
  Constants constants{parameter};
  if constexpr (int{M::kY} == formula::kCentreAsY) {
    using Centre = typename M::Centre;
    const Lane* centres =
        finish<Centre, Lane>(group, sum_statistic<Centre, Lane>(group, 0, length), 0, length);
    constants.centres = group.totals(2);
    std::copy_n(centres, round_up(group.size(), Vec<Lane>::kLanes), constants.centres.array<Lane>(0));
  }
  return sum_in_range<M, Lane>(group, kStatisticPass<M, Lane>, constants);
}

template <class M, class Lane> void reduce_in(Call call, const StatisticCall& asked) {
  Reduction reduction(call, kStatisticPass<M, Lane>, asked.x, asked.x, asked.shape, asked.axes, asked.result);
  reduction.for_each_group([&](const Group& group) {
    const Summed summed = sum_statistic<M, Lane>(group, asked.parameter, reduction.length());
    const Lane* results = finish<M, Lane>(group, summed, asked.parameter, reduction.length());
    if constexpr (int{M::kY} == formula::kPlaceAsY) {
      group.write(reinterpret_cast<const BitsOf<Lane>*>(results));
    } else {
      group.write(results);
    }
  });
}

// For a result that is a float.
template <class M> void statistic_forward(Call call) {
  const StatisticCall asked(call);
  (asked.accumulator() == TOPS_FLOAT64 ? reduce_in<M, double> : reduce_in<M, float>)(call, asked);
}

// The gradient is elementwise in the output's gradient, x, and their slice's centre and summary.
template <class M> struct SlopeKernel {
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

template <class M, class Lane> void slopes_in(Call call, const StatisticCall& asked) {
  View g = spread_over(asked.result, asked.axes, asked.shape);
  std::array<const tops_operand*, 6> inputs = {g.operand(), &asked.x};
  if constexpr (M::kGradientReadsSums) {
    for (int n = 2; n < 6; ++n)
      inputs[n] = call.temporary(kDtypeOf<Lane>, reduced_shape(asked.shape, asked.axes, true));
    Reduction reduction(call, kStatisticPass<M, Lane>, asked.x, asked.x, asked.shape, asked.axes, *inputs[2]);
    reduction.for_each_group([&](const Group& group) {
      const Summed summed = sum_statistic<M, Lane>(group, asked.parameter, reduction.length());
      visit_sums<M, Lane>(group, summed, asked.parameter, reduction.length(),
                          [&](int64_t i, auto sums, auto slice) {
                            store_sums<AllSums>(summed.sums, i, M::summary(sums, slice));
                          });
      group.write(
          (int{M::kY} == formula::kCentreAsY ? group.totals(2) : summed.sums).template array<Lane>(0));
      for (int n = 0; n < 3; ++n) group.write(summed.sums.array<Lane>(n), address_of(*inputs[3 + n]));
    });
  }
  map(call, formula_loop<SlopeKernel<M>, Lane, SlopeKernel<M>::kInputs>(), inputs, *call.input_grad(0));
}

template <class M> void statistic_backward(Call call) {
  const StatisticCall asked(call);
  (asked.accumulator() == TOPS_FLOAT64 ? slopes_in<M, double> : slopes_in<M, float>)(call, asked);
}

}  // namespace tops::cpu
