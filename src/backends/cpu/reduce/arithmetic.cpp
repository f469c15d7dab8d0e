// The reductions that are defined for integers as well as floats.
#include "backends/cpu/reduce/formula_kernel.h"

namespace tops::cpu {
namespace {

template <class OfFloats, class OfIntegers> void accumulate(Call call) {
  const StatisticCall problem(call);
  if (problem.accumulator() == TOPS_UINT64) return reduce_in<OfIntegers, uint64_t>(call, problem);
  statistic_forward<OfFloats>(call);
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
  static constexpr std::array kKernels = {
      kernel<accumulate<Total, Total>>("sum"),
      kernel<accumulate<Product, IntegerProduct>, statistic_backward<Product>>("prod"),
      kernel<extreme<true>>("max"),
      kernel<extreme<false>>("min"),
      kernel<arg_extreme<true>>("argmax"),
      kernel<arg_extreme<false>>("argmin")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
