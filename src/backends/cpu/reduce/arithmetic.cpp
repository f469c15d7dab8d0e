// The reductions that are defined for integers as well as floats.
#include "backends/cpu/reduce/formula_kernel.h"

namespace tops::cpu {
namespace {

void sum(Call call) {
  const StatisticCall problem(call);
  if (problem.accumulator() == TOPS_UINT64) return reduce_in<formula::Total, uint64_t>(call, problem);
  statistic_forward<formula::Total>(call);
}

// The powers of two are kept apart only for a group in which some product leaves the range.
template <class Lane> void multiply_floats(Call call, const StatisticCall& problem) {
  using formula::PlainProduct;
  using formula::Product;
  ReduceDriver driver(call, kStatisticLoops<Product, Lane>, problem.x, problem.x, problem.shape, problem.axes,
                      problem.result);
  driver.for_each_group([&](const Group& group) {
    const Totals sums = group.totals(0);
    group.reduce(kReduceLoops<PlainProduct, Lane>, sums);
    const bool is_lost = any_slice<Vec<Lane>>(group, [&](int64_t i) {
      return !PlainProduct::in_range(load_sums<PlainProduct, Vec<Lane>>(sums, i));
    });
    group.write(is_lost ? finish<Product, Lane>(group, sum_statistic<Product, Lane>(group, 0), 0)
                        : sums.array<Lane>(0));
  });
}

void prod(Call call) {
  const StatisticCall problem(call);
  if (problem.accumulator() == TOPS_UINT64)
    return reduce_in<formula::IntegerProduct, uint64_t>(call, problem);
  // Products near 1 round down a little more often than up, so over many factors the errors do not cancel.
  const bool is_long = element_count(pick(problem.shape, problem.axes)) > int64_t{1} << 17;
  const bool is_wide = is_long || problem.accumulator() == TOPS_FLOAT64;
  (is_wide ? multiply_floats<double> : multiply_floats<float>)(call, problem);
}

template <class M> void compare_in_wide_lanes(Call call, const StatisticCall& problem) {
  if (is_float(problem.x.dtype)) return reduce_in<M, double>(call, problem);
  (problem.x.dtype == TOPS_UINT64 ? reduce_in<M, uint64_t> : reduce_in<M, int64_t>)(call, problem);
}

template <class M> void compare(Call call, const StatisticCall& problem) {
  if (traits(problem.x.dtype).digits > 31) return compare_in_wide_lanes<M>(call, problem);
  (is_float(problem.x.dtype) ? reduce_in<M, float> : reduce_in<M, int32_t>)(call, problem);
}

template <bool Greatest> void extreme(Call call) {
  using M = formula::Extreme<Greatest>;
  const StatisticCall problem(call);
  const bool is_byte = problem.x.dtype == TOPS_BOOL || problem.x.dtype == TOPS_UINT8;
  (is_byte ? reduce_in<M, uint8_t> : compare<M>)(call, problem);
}

template <bool Greatest> void arg_extreme(Call call) {
  using M = formula::FirstExtreme<Greatest>;
  const StatisticCall problem = in_index_order(call);
  // Beyond this, the bits of an index could be those of a float32's infinity.
  const bool is_long = element_count(pick(problem.shape, problem.axes)) > int64_t{1} << 30;
  (is_long ? compare_in_wide_lanes<M> : compare<M>)(call, problem);
}

}  // namespace

void add_reduction(KernelList& kernels) {
  using namespace formula;
  static constexpr std::array kKernels = {kernel<sum>("sum"),
                                          kernel<prod, statistic_backward<Product>>("prod"),
                                          kernel<extreme<true>>("max"),
                                          kernel<extreme<false>>("min"),
                                          kernel<arg_extreme<true>>("argmax"),
                                          kernel<arg_extreme<false>>("argmin")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
