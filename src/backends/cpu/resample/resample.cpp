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

// Why the decomposition is faster, or null if it is not. The two round differently, so this must not depend
// on the batch, the strides or the threads.
const char* drawback(Call call, const Problem& problem, bool finds_maxima) {
  Triple taps;      // of a position
  Triple overlaps;  // how many positions take a pixel
  double pixels = 1;
  double positions = 1;
  double taken = 1;
  for (int n = 0; n < 3; ++n) {
    const Axis& axis = problem.axes[n];
    taps[n] = axis.max_taps(false);
    overlaps[n] = axis.max_taps(true);
    pixels *= static_cast<double>(axis.pixels());
    positions *= static_cast<double>(axis.positions());
    taken *= static_cast<double>(taps[n]);
  }
  // In a small image, the decomposition's many calls cost more than empty lanes do.
  if (problem.source.channels < 8 && std::max(pixels, positions) > 1024)
    return "so few channels would leave its lanes empty";
  if (call->pass == TOPS_FORWARD && pixels > 4 * positions * taken)
    return "it would read many pixels in vain";
  if (!problem.axes[2].has_windows()) return nullptr;
  if (taps[2] / 64 > taps[0] * taps[1]) return "the windows are long along the last axis";
  // It folds the first two axes at once, and so pays for the product of their overlaps.
  if ((overlaps[0] - 1) * (overlaps[1] - 1) > 16 || (finds_maxima && std::ranges::max(overlaps) > 16))
    return "too many windows overlap";
  return nullptr;
}

// The decomposition of average_pool starts with a mean along x's first spatial axis, and nothing after that
// depends on a layout. ReduceDriver sums 16 or more elements in another order if they are under 16 apart.
bool sums_as_row_major(const tops_operand& x, const Windows& windows) {
  const auto is_close = [&](int64_t stride) { return std::abs(stride) <= 15 / windows.dilation[0]; };
  return std::min(windows.kernel[0], windows.image[0]) < 16 ||
         is_close(x.strides[2]) == is_close(element_count({x.shape + 3, x.rank - 3}));
}

void average_row_major_copy(Call call) {
  const tops_operand* copy = &row_major_as(call, *call.input(0), call.input(0)->dtype);
  const tops_operand* out = call.output();
  auto* attrs = call.scratch<tops_attr>(call->op->attr_count);
  size_t count = 0;
  for (int i = 0; i < call->op->attr_count; ++i) {
    if (call->attrs[i]->type != TOPS_ATTR_NONE) attrs[count++] = *call->attrs[i];
  }
  call.run("average_pool", {&copy, 1}, {&out, 1}, {attrs, count});
}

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
  const bool is_forward = call->pass == TOPS_FORWARD;
  const bool is_dilated = std::ranges::max(windows.dilation) > 1;
  if (const char* why =
          is_dilated ? "it takes no dilation" : drawback(call, problem, !Averages && !is_forward)) {
    if (Averages && is_forward && !sums_as_row_major(x, windows)) return average_row_major_copy(call);
    fail(TOPS_ERROR_UNSUPPORTED, why);
  }
  // A window that is nearly all padding may count more elements than float32 can.
  if (Averages && divisor > 0x1p60) problem.type = TOPS_FLOAT64;
  if (is_forward) return separable(call, problem, Averages ? Fold::kMean : Fold::kMax);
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
  if (const char* why = drawback(call, problem, false)) fail(TOPS_ERROR_UNSUPPORTED, why);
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
