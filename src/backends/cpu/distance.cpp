// The distance between matching slices, and its gradients.
#include "backends/common/metric_call.h"
#include "backends/cpu/formula_loop.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/map.h"
#include "backends/cpu/reduce.h"
#include "layout/broadcast.h"

namespace tops::cpu {
namespace {

using Group = Reduction::Group;

struct Problem {
  Call call;
  const tops_operand& x;
  const tops_operand& y;
  Dims shape;
  AxisSet axes;
  MetricCall metric;
};

Problem problem_of(Call call, tops_dtype result) {
  const tops_operand& x = *call.input(0);
  const tops_operand& y = *call.input(1);
  Dims shape = shape_of(x);
  broadcast_with(shape, shape_of(y));
  return {call, x, y, shape, resolve_axes(call.find_attr("axes"), shape), metric_call(call, x, y, result)};
}

// The metrics that are cheap enough for memory to bind them read narrow types as they are.
template <class M, class Lane> constexpr Reducer first_pass() {
  constexpr bool kCheap =
      !std::is_same_v<M, formula::Minkowski> && !std::is_same_v<M, formula::ChebyshevTies>;
  if constexpr (std::is_same_v<Lane, float> && kCheap) {
    return reducer_of<M, float, Float16, BFloat16, int8_t, uint8_t>();
  } else {
    return reducer_of<M, Lane>();
  }
}

// Metrics that differ only in how they finish share their loops.
template <class M> struct SummedAs { using Type = M; };
template <> struct SummedAs<formula::Euclidean> { using Type = formula::SqEuclidean; };
template <> struct SummedAs<formula::CosineDistance> { using Type = formula::CosineSimilarity; };

template <class M, class Lane> constexpr Reducer kFirstPass = first_pass<typename SummedAs<M>::Type, Lane>();
template <class M, class Lane> constexpr Reducer kPass = reducer_of<M, Lane>();

struct Summed {
  Totals sums;
  Totals units;  // null data if they are all 1
};

// Whether `test(i)` holds in any lane that has a slice of the group.
template <class V, class Test> bool any_slice(const Group& group, Test test) {
  uint64_t found = 0;
  for (int64_t i = 0; i < group.size(); i += V::kLanes) {
    found |= test(i).bits() & ((uint64_t{1} << std::min<int64_t>(V::kLanes, group.size() - i)) - 1);
  }
  return found != 0;
}

template <class M, class Lane> Summed sum_group(const Group& group, double parameter) {
  using V = Vec<Lane>;
  using Base = typename SummedAs<M>::Type;
  const Totals sums = group.totals(0);
  group.reduce(kFirstPass<M, Lane>, sums, parameter);
  if constexpr (M::kRescales) {
    using Largest = formula::Largest<Base>;
    const auto out_of_range = [&](int64_t i) { return !M::in_range(load_sums<M, V>(sums, i)); };
    if (!any_slice<V>(group, out_of_range)) return {sums, {}};
    const Totals units = group.totals(1);
    group.reduce(kPass<Largest, Lane>, units);
    const bool rescales = any_slice<V>(group, [&](int64_t i) {
      const formula::Pair<V> found = Largest::units(load_sums<Largest, V>(units, i));
      const formula::Sums<V> chosen{select(out_of_range(i), found.x, V(1)),
                                    select(out_of_range(i), found.y, V(1)), V(0)};
      store_sums<Largest>(units, i, chosen);
      return chosen.a != 1 || chosen.b != 1;
    });
    if (rescales) group.reduce(kPass<formula::Rescaled<Base>, Lane>, sums, parameter, units);
    return {sums, units};
  }
  return {sums, {}};
}

template <class M, class Lane> void forward_in(const Problem& p) {
  using V = Vec<Lane>;
  Reduction reduction(p.call, kFirstPass<M, Lane>, p.x, p.y, p.shape, p.axes, *p.call.output());
  reduction.for_each_group([&](const Group& group) {
    const Summed summed = sum_group<M, Lane>(group, p.metric.parameter);
    for (int64_t i = 0; i < group.size(); i += V::kLanes) {
      const formula::Slice<V> slice{V(p.metric.parameter), V(reduction.length()),
                                    load_units<V>(summed.units, i)};
      store(summed.sums.array<Lane>(0) + i, M::finish(load_sums<M, V>(summed.sums, i), slice));
    }
    group.write(summed.sums.data);
  });
}

void bit_hamming(const Problem& p) {
  View x(p.x);
  View y(p.y);
  view_bits(x, y, p.axes, p.shape);
  Dims shape = x.shape;
  broadcast_with(shape, y.shape);
  forward_in<formula::BitHamming, uint64_t>({p.call, *x.operand(), *y.operand(), shape, p.axes, p.metric});
}

// The gradient is elementwise in the output's gradient, x, y, and their slice's sums and units.
template <class M> struct GradientKernel {
  static constexpr int kSums = M::kGradientReadsSums ? M::kSums : 0;
  static constexpr int kStatistics = kSums + (kSums > 0 && M::kRescales ? 2 : 0);

  template <class V> static auto bind(const double* parameter) {
    return [p = V(*parameter)](V g, V x, V y, auto... rest) {
      const std::array<V, 5> statistics = {rest...};
      const auto units = kStatistics > kSums ? formula::Pair<V>{statistics[kSums], statistics[kSums + 1]}
                                             : formula::Pair<V>{V(1), V(1)};
      return g * M::gradient(x, y, formula::Sums<V>{statistics[0], statistics[1], statistics[2]},
                             formula::Slice<V>{p, V(0), units});
    };
  }
};

using Statistics = std::array<const tops_operand*, 5>;

template <class M, class Lane> Statistics find_statistics(const Problem& p) {
  using Kernel = GradientKernel<M>;
  Statistics statistics{};
  if constexpr (Kernel::kStatistics > 0) {
    for (int n = 0; n < Kernel::kStatistics; ++n) {
      statistics[n] = p.call.temporary(kDtypeOf<Lane>, reduced_shape(p.shape, p.axes, true));
    }
    Reduction reduction(p.call, kFirstPass<M, Lane>, p.x, p.y, p.shape, p.axes, *statistics[0]);
    reduction.for_each_group([&](const Group& group) {
      const Summed summed = sum_group<M, Lane>(group, p.metric.parameter);
      const Totals ones = group.totals(2);
      std::fill_n(ones.array<Lane>(0), group.size(), Lane{1});
      for (int n = 0; n < Kernel::kStatistics; ++n) {
        const std::byte* unit =
            summed.units.data == nullptr ? ones.data : summed.units.array<std::byte>(n - M::kSums);
        group.write(n < M::kSums ? summed.sums.array<std::byte>(n) : unit, address_of(*statistics[n]));
      }
    });
  }
  return statistics;
}

template <class M, class Lane> void backward_in(const Problem& p) {
  using Kernel = GradientKernel<M>;
  constexpr Loop kLoop = formula_loop<Kernel, Lane, 3 + Kernel::kStatistics>();
  const Statistics statistics = find_statistics<M, Lane>(p);
  View g(*p.call.output_grad());
  g.strides = spread_strides(g.strides, p.axes, p.shape.rank());
  g.shape = p.shape;

  std::array<const tops_operand*, kMaxLoopInputs> inputs = {g.operand(), &p.x, &p.y};
  std::ranges::copy(statistics, inputs.begin() + 3);
  for (int slot = 0; slot < 2; ++slot) {
    if (const tops_operand* gradient = p.call.input_grad(slot))
      map(p.call, kLoop, inputs, *gradient, &p.metric.parameter);
    std::swap(inputs[1], inputs[2]);
    const auto sums = M::swapped(formula::Sums<const tops_operand*>{inputs[3], inputs[4], inputs[5]});
    std::ranges::copy(std::array{sums.a, sums.b, sums.c}, inputs.begin() + 3);
    if (Kernel::kStatistics > Kernel::kSums) std::swap(inputs[3 + Kernel::kSums], inputs[4 + Kernel::kSums]);
  }
}

template <class M> void forward_of(const Problem& p) {
  (p.metric.working_type == TOPS_FLOAT64 ? forward_in<M, double> : forward_in<M, float>)(p);
}

template <class M> void backward_of(const Problem& p) {
  (p.metric.working_type == TOPS_FLOAT64 ? backward_in<M, double> : backward_in<M, float>)(p);
}

template <class M> void count_differences(const Problem& p) {
  if (!float64_holds(p.x) || !float64_holds(p.y)) {
    fail(TOPS_ERROR_UNSUPPORTED, "float64 cannot tell all 64-bit integers apart");
  }
  forward_of<M>(p);
}

void zero_gradients(const Problem& p) {
  const double zero = 0;
  for (int slot = 0; slot < 2; ++slot) {
    if (const tops_operand* gradient = p.call.input_grad(slot)) copy(p.call, *gradient, scalar_operand(zero));
  }
}

struct Passes {
  void (*forward)(const Problem&);
  void (*backward)(const Problem&);
};

template <class M> constexpr Passes passes_of() { return {forward_of<M>, backward_of<M>}; }

// In the order of MetricId.
constexpr std::array kMetrics = {
    passes_of<formula::Dot>(),
    passes_of<formula::Manhattan>(),
    passes_of<formula::Euclidean>(),
    passes_of<formula::SqEuclidean>(),
    Passes{forward_of<formula::Chebyshev>, backward_of<formula::ChebyshevTies>},
    passes_of<formula::Minkowski>(),
    passes_of<formula::CosineSimilarity>(),
    passes_of<formula::CosineDistance>(),
    passes_of<formula::Jaccard>(),
    Passes{count_differences<formula::Hamming>, zero_gradients},
    Passes{bit_hamming, zero_gradients},
    Passes{count_differences<formula::Mismatches>, zero_gradients},
};

void forward(Call call) {
  const Problem problem = problem_of(call, call.output()->dtype);
  kMetrics[static_cast<int>(problem.metric.id)].forward(problem);
}

void backward(Call call) {
  const Problem problem = problem_of(call, call.output_grad()->dtype);
  kMetrics[static_cast<int>(problem.metric.id)].backward(problem);
}

}  // namespace

std::span<const tops_kernel> distance_kernels() {
  static constexpr std::array kKernels = {kernel<forward, backward>("distance")};
  return kKernels;
}

}  // namespace tops::cpu
