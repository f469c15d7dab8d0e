#include "backends/cpu/kernels.h"
#include "backends/cpu/reduce.h"

namespace tops::cpu {
namespace {

constexpr Reducer kSumFloat32 = reducer_of<formula::Total, float, Float16, BFloat16>();
constexpr Reducer kSumFloat64 = reducer_of<formula::Total, double>();
// Sums that wrap have the same low bits at any width and with either sign.
constexpr Reducer kSumInteger = reducer_of<formula::Total, uint64_t>();

void sum(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_operand& out = *call.output();
  if (is_float(x.dtype) && !is_float(out.dtype)) fail(TOPS_ERROR_UNSUPPORTED, "floats must be cast first");
  const bool wide = holding_float(x.dtype, out.dtype) == TOPS_FLOAT64;
  const Reducer& reducer = !is_float(out.dtype) ? kSumInteger : wide ? kSumFloat64 : kSumFloat32;
  const Dims shape = shape_of(x);
  Reduction reduction(call, reducer, x, x, shape, resolve_axes(call.find_attr("axes"), shape), out);
  reduction.for_each_group([&](const Reduction::Group& group) {
    group.reduce(reducer, group.totals(0));
    group.write(group.totals(0).data);
  });
}

}  // namespace

std::span<const tops_kernel> sum_kernels() {
  static constexpr std::array kKernels = {kernel<sum>("sum")};
  return kKernels;
}

}  // namespace tops::cpu
