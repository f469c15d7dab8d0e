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

int64_t volume(const Images& x) { return x.extents[0] * x.extents[1] * x.extents[2]; }

// In a small image, the decomposition's calls cost more than empty lanes do.
bool is_small(const Problem& problem, int64_t pixels = 1024) {
  return std::max(volume(problem.source), volume(problem.result)) <= pixels;
}

// Fewer would leave too many lanes empty.
constexpr int64_t kMinChannels = 8;

// Of each position, or of each pixel.
Triple taps_of(const Axes& axes, bool backward) {
  return {axes[0].max_taps(backward), axes[1].max_taps(backward), axes[2].max_taps(backward)};
}

// Why the decomposition is faster than `separable`, or null if it is not. The two round differently, so this
// must not depend on the batch, the strides or the threads.
const char* drawback(Call call, const Problem& problem) {
  const Triple taps = taps_of(problem.axes, false);
  const int64_t rows = taps[0] * taps[1];
  const bool has_bands =
      !problem.axes[2].has_windows() && std::min(problem.source.extents[1], problem.result.extents[1]) >= 16;
  if (problem.source.channels < kMinChannels && !is_small(problem) && !has_bands)
    return "there are too few channels";
  if (call->pass == TOPS_FORWARD && volume(problem.source) / volume(problem.result) / 4 > rows * taps[2])
    return "it would read too many pixels that no result takes";
  if (!problem.axes[2].has_windows()) return nullptr;
  if ((taps[2] - 1) / 64 >= rows) return "the windows are too long along the last axis";
  // The decomposition takes one pass over a single row, and has no taps to list.
  const bool is_row = problem.axes[0].pixels() == 1 && problem.axes[1].pixels() == 1;
  if (is_row && taps[2] < 16 && problem.source.channels < 128 && !is_small(problem, 256))
    return "there are too few channels for one spatial axis";
  // The first two axes are folded at once, at the product of their costs.
  const Triple overlaps = taps_of(problem.axes, true);
  return (overlaps[0] - 1) * (overlaps[1] - 1) > 16 ? "too many windows overlap" : nullptr;
}

// `max_pool_backward` compares each pixel with every window that holds it. This too goes by the shapes alone.
bool suits_max_pool_backward(const Problem& problem) {
  const Triple overlaps = taps_of(problem.axes, true);
  return problem.source.channels >= kMinChannels && std::max(overlaps[0] * overlaps[1], overlaps[2]) < 8;
}

// A pool's decomposition starts by reducing along x's first spatial axis, and nothing after that depends on a
// layout. ReduceDriver takes 32 or more elements in another order if they are under 16 apart.
bool reduces_as_row_major(const tops_operand& x, const Windows& windows) {
  const auto is_close = [&](int64_t stride) { return std::abs(stride) <= 15 / windows.dilation[0]; };
  return std::min(windows.kernel[0], windows.image[0]) < 32 ||
         is_close(x.strides[2]) == is_close(element_count({x.shape + 3, x.rank - 3}));
}

// Runs the call again on `x`, for its first output alone.
void pool_again(Call call, const char* op, const tops_operand* x) {
  const tops_operand* out = call.output();
  auto* attrs = call.scratch<tops_attr>(call->op->attr_count);
  size_t count = 0;
  for (int i = 0; i < call->op->attr_count; ++i) {
    if (call->attrs[i]->type != TOPS_ATTR_NONE) attrs[count++] = *call->attrs[i];
  }
  call.run(op, {&x, 1}, {&out, 1}, {attrs, count});
}

template <bool Averages> const char* pool(Call call) {
  if (is_empty(call)) return nullptr;
  const tops_operand& x = *call.input(0);
  const Windows windows = Windows::pooling(call, spatial(x));
  if (!Averages && call->pass == TOPS_FORWARD && call.output(1) != nullptr) {
    max_pool_by_planes(call, windows);
    pool_again(call, "max_pool", &x);
    return nullptr;
  }
  Problem problem = problem_of(call);
  double divisor = 1;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    problem.axes[axis + 3 - windows.rank()] = Axis(call, windows, axis);
    divisor *= static_cast<double>(windows.kernel[axis]);
  }
  const bool is_forward = call->pass == TOPS_FORWARD;
  const bool is_dilated = std::ranges::max(windows.dilation) > 1;
  if (!Averages && !is_forward) {
    !is_dilated&& suits_max_pool_backward(problem) ? max_pool_backward(call, problem, Images(x))
                                                   : max_pool_by_planes(call, windows);
    return nullptr;
  }
  if (const char* why = is_dilated ? "it takes no dilation" : drawback(call, problem)) {
    if (!is_forward || reduces_as_row_major(x, windows)) return why;
    pool_again(call, Averages ? "average_pool" : "max_pool", &row_major_as(call, x, x.dtype));
    return nullptr;
  }
  // A window that is nearly all padding may count more elements than float32 can.
  if (Averages && divisor > 0x1p60) problem.type = TOPS_FLOAT64;
  const Fold forward = Averages ? Fold::kMean : Fold::kMax;
  separable(call, problem, is_forward ? forward : Fold::kGradient);
  return nullptr;
}

const char* upsample(Call call) {
  if (is_empty(call)) return nullptr;
  const tops_operand& x = *call.input(0);
  const bool is_forward = call->pass == TOPS_FORWARD;
  const tops_operand& y = is_forward ? *call.output() : *call.output_grad();
  Problem problem = problem_of(call);
  for (int axis = 2; axis < x.rank; ++axis)
    problem.axes[axis + 3 - x.rank] = Axis(call, x.shape[axis], y.shape[axis]);
  const Fold forward = upsample_mode(call) == UpsampleMode::kLinear ? Fold::kMean : Fold::kMax;
  // Any method copies exactly, so these choices may go by the layout.
  if (is_forward && forward == Fold::kMax && suits_copies(problem)) {
    copy_nearest(call, problem);
    return nullptr;
  }
  if (const char* why = drawback(call, problem)) return why;
  if (is_forward && forward == Fold::kMax && problem.source.channels < 2 * kMinChannels &&
      !problem.result.is_direct(problem.type) && !is_small(problem))
    return "there are too few channels to transpose";
  separable(call, problem, is_forward ? forward : Fold::kGradient);
  return nullptr;
}

}  // namespace

void add_resample(KernelList& kernels) {
  static constexpr std::array kKernels = {
      kernel("max_pool", or_declines<pool<false>>, or_declines<pool<false>>),
      kernel("average_pool", or_declines<pool<true>>, or_declines<pool<true>>),
      kernel("upsample", or_declines<upsample>, or_declines<upsample>)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
