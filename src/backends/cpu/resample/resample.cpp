// The kernels of max_pool, average_pool and upsample.
#include "backends/cpu/resample/resample.h"

#include "backends/cpu/kernels.h"

namespace tops::cpu {
namespace {

using namespace resample;

// A float that holds every element. Integers are only compared and copied.
tops_dtype working_type(Call call) {
  const tops_dtype dtype = call.input(0)->dtype;
  if (!is_integer(dtype) || dtype_size(dtype) < 4) return working_float(call);
  if (dtype_size(dtype) == 8) fail(TOPS_ERROR_UNSUPPORTED, "it takes no 64-bit integers");
  return TOPS_FLOAT64;
}

Problem problem_of(Call call) {
  const bool is_forward = call->pass == TOPS_FORWARD;
  return {{},
          Images(is_forward ? *call.input(0) : *call.output_grad()),
          Images(is_forward ? *call.output() : *call.input_grad(0)),
          working_type(call)};
}

bool is_empty(Call call) { return element_count(shape_of(*call.input(0))) == 0; }

template <bool Averages> void pool(Call call) {
  if (is_empty(call)) return;
  const tops_operand& x = *call.input(0);
  const Windows windows = Windows::pooling(call, spatial(x));
  Problem problem = problem_of(call);
  double divisor = 1;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    problem.axes[axis + 3 - windows.rank()] = Axis(call, windows, axis);
    divisor *= static_cast<double>(windows.kernel[axis]);
  }
  // A window that is nearly all padding may count more elements than float32 can.
  if (Averages && divisor > 0x1p60) problem.type = TOPS_FLOAT64;
  if (call->pass == TOPS_FORWARD) return separable(call, problem, Averages ? Fold::kMean : Fold::kMax);
  Averages ? separable(call, problem, Fold::kGradient) : max_pool_backward(call, problem, Images(x));
}

void upsample(Call call) {
  if (is_empty(call)) return;
  const tops_operand& x = *call.input(0);
  const bool is_forward = call->pass == TOPS_FORWARD;
  const tops_operand& y = is_forward ? *call.output() : *call.output_grad();
  Problem problem = problem_of(call);
  for (int axis = 2; axis < x.rank; ++axis)
    problem.axes[axis + 3 - x.rank] = Axis(call, x.shape[axis], y.shape[axis]);
  const Fold forward = upsample_mode(call) == UpsampleMode::kLinear ? Fold::kMean : Fold::kMax;
  separable(call, problem, is_forward ? forward : Fold::kGradient);
}

}  // namespace

void add_resample(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<pool<false>, pool<false>>("max_pool"),
                                          kernel<pool<true>, pool<true>>("average_pool"),
                                          kernel<upsample, upsample>("upsample")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
