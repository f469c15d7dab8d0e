// The distance between matching slices, and its gradients.
#include "backends/common/metric_call.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/reduce/passes.h"
#include "backends/cpu/simd/formula_loop.h"
#include "layout/broadcast.h"

namespace tops::cpu {
namespace {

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
template <class M, class Lane> constexpr ReduceLoops first_pass() {
  constexpr bool kCheap =
      !std::is_same_v<M, formula::Minkowski> && !std::is_same_v<M, formula::ChebyshevTies>;
  if constexpr (std::is_same_v<Lane, float> && kCheap) {
    return reduce_loops_of<M, float, Float16, BFloat16, int8_t, uint8_t>();
  } else {
    return reduce_loops_of<M, Lane>();
  }
}

template <class M, class Lane> constexpr ReduceLoops kFirstPass = first_pass<SummedAs<M>, Lane>();

template <class M, class Lane> Summed sum_group(const Group& group, double parameter) {
  return sum_in_range<M, Lane>(group, kFirstPass<M, Lane>, {parameter});
}

template <class M, class Lane> void forward_in(const Problem& p) {
  ReduceDriver reduction(p.call, kFirstPass<M, Lane>, p.x, p.y, p.shape, p.axes, *p.call.output());
  reduction.for_each_group([&](const Group& group) {
    const Summed summed = sum_group<M, Lane>(group, p.metric.parameter);
    group.write(finish<M, Lane>(group, summed, p.metric.parameter));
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
    ReduceDriver reduction(p.call, kFirstPass<M, Lane>, p.x, p.y, p.shape, p.axes, *statistics[0]);
    reduction.for_each_group([&](const Group& group) {
      const Summed summed = sum_group<M, Lane>(group, p.metric.parameter);
      const Totals ones = group.totals(2);
      std::fill_n(ones.array<Lane>(0), group.size(), Lane{1});
      for (int n = 0; n < Kernel::kStatistics; ++n) {
        const Lane* unit =
            summed.units.data == nullptr ? ones.array<Lane>(0) : summed.units.array<Lane>(n - M::kSums);
        group.write(n < M::kSums ? summed.sums.array<Lane>(n) : unit, address_of(*statistics[n]));
      }
    });
  }
  return statistics;
}

template <class M, class Lane> void backward_in(const Problem& p) {
  using Kernel = GradientKernel<M>;
  constexpr Loop kLoop = formula_loop<Kernel, Lane, 3 + Kernel::kStatistics>();
  const Statistics statistics = find_statistics<M, Lane>(p);
  View g = broadcast_reduced(*p.call.output_grad(), p.axes, p.shape);
  std::array<const tops_operand*, kMaxLoopInputs> inputs = {g.operand(), &p.x, &p.y};
  std::ranges::copy(statistics, inputs.begin() + 3);
  for (int slot = 0; slot < 2; ++slot) {
    if (const tops_operand* gradient = p.call.input_grad(slot))
      run_elementwise(p.call, kLoop, inputs, *gradient, &p.metric.parameter);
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

void add_distance(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<forward, backward>("distance")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
