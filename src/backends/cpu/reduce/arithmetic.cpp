// The reductions that integers have too.
#include "backends/cpu/reduce/formula_kernel.h"

namespace tops::cpu {
namespace {

template <class OfFloats, class OfIntegers> void accumulate(Call call) {
  const StatisticCall asked(call);
  if (asked.accumulator() == TOPS_UINT64) return reduce_in<OfIntegers, uint64_t>(call, asked);
  statistic_forward<OfFloats>(call);
}

template <class M> void compare_in_wide_lanes(Call call, const StatisticCall& asked) {
  if (is_float(asked.x.dtype)) return reduce_in<M, double>(call, asked);
  (asked.x.dtype == TOPS_UINT64 ? reduce_in<M, uint64_t> : reduce_in<M, int64_t>)(call, asked);
}

template <class M> void compare(Call call, const StatisticCall& asked) {
  if (traits(asked.x.dtype).digits > 31) return compare_in_wide_lanes<M>(call, asked);
  (is_float(asked.x.dtype) ? reduce_in<M, float> : reduce_in<M, int32_t>)(call, asked);
}

template <bool Greatest> void extreme(Call call) {
  using M = formula::Extreme<Greatest>;
  const StatisticCall asked(call);
  const bool is_byte = asked.x.dtype == TOPS_BOOL || asked.x.dtype == TOPS_UINT8;
  (is_byte ? reduce_in<M, uint8_t> : compare<M>)(call, asked);
}

template <bool Greatest> void place_of_extreme(Call call) {
  using M = formula::FirstExtreme<Greatest>;
  const StatisticCall asked = in_index_order(call);
  // Beyond this, the bits of a place would be a float32's infinity.
  const bool is_long = element_count(pick(asked.shape, asked.axes)) > int64_t{1} << 30;
  (is_long ? compare_in_wide_lanes<M> : compare<M>)(call, asked);
}

}  // namespace

void add_reduction(KernelList& kernels) {
  using namespace formula;
  static constexpr std::array kKernels = {
      kernel<accumulate<Total, Total>>("sum"),
      kernel<accumulate<Product, IntegerProduct>, statistic_backward<Product>>("prod"),
      kernel<extreme<true>>("max"),
      kernel<extreme<false>>("min"),
      kernel<place_of_extreme<true>>("argmax"),
      kernel<place_of_extreme<false>>("argmin")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
