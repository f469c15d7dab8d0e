// Plans the launches of the pools and of upsample.
#include <numeric>

#include "backends/gpu/kernels.h"
#include "backends/gpu/network.h"
#include "base/checked.h"
#include "ops/conv/geometry/upsample.h"
#include "ops/conv/geometry/windows.h"

namespace tops::gpu {
namespace {

using Args = ResampleArgs;

// The axes of an image, after as many of one element as make three.
struct Plan {
  explicit Plan(const tops_operand& x) : skipped(kImageAxes + 2 - x.rank) {
    for (ResampledAxis& axis : args.axes) axis = {axis_of(1), axis_of(1), 0, 1, 1, 1, 0, 1, {}, 0};
  }

  // Declines a large window, over which one thread would be slow. The decomposition's reduction shares it
  // out.
  void limit_sources(int64_t along_axis) {
    sources *= std::min<int64_t>(along_axis, kMaxSources + 1);
    if (sources > kMaxSources)
      fail(TOPS_ERROR_UNSUPPORTED, "it gathers a result from at most ", int{kMaxSources}, " elements");
  }

  Args args = {};
  int skipped;
  int64_t sources = 1;
  int64_t greatest = 0;  // of the numbers that a kernel meets along an axis
};

Plan pool_plan(Call call) {
  const tops_operand& x = *call.input(0);
  const Windows w = Windows::pooling(call, spatial(x));
  const tops_attr* counts_padding = call.find_attr("count_include_pad");
  Plan plan(x);
  for (int axis = 0; axis < w.rank(); ++axis) {
    narrowed(w.padded()[axis], "elements along a padded axis");
    plan.limit_sources(w.kernel[axis]);
    // A step that is never taken may be of any size.
    const int64_t stride = w.positions[axis] == 1 ? 1 : w.stride[axis];
    const int64_t dilation = w.kernel[axis] == 1 ? 1 : w.dilation[axis];
    const bool pads = counts_padding != nullptr && counts_padding->integer != 0;
    plan.args.axes[plan.skipped + axis] = {axis_of(stride),
                                           axis_of(dilation),
                                           -w.before[axis],
                                           w.image[axis],
                                           w.positions[axis],
                                           w.kernel[axis],
                                           pads ? -w.before[axis] : 0,
                                           w.image[axis] + (pads ? w.after[axis] : 0),
                                           {},
                                           0};
    plan.greatest = std::max(plan.greatest, w.padded()[axis] + w.after[axis] + stride + dilation);
  }
  return plan;
}

Plan upsample_plan(Call call, const tops_operand& x, const tops_operand& out) {
  Plan plan(x);
  for (int axis = 2; axis < x.rank; ++axis) {
    const int64_t from = x.shape[axis];
    const int64_t to = out.shape[axis];
    const Sampling sampling = sampling_of(call, from, to);
    const bool is_linear = upsample_mode(call) == UpsampleMode::kLinear;
    if (call->pass == TOPS_BACKWARD)
      plan.limit_sources(std::min(ceil_div(to, from) * (is_linear ? 2 : 1), to));
    plan.args.axes[plan.skipped + axis - 2] = {
        axis_of(sampling.step), axis_of(sampling.unit), sampling.start, from, to, 0, 0, 0, {},
        is_linear ? 1 : 0};
    plan.greatest = std::max(plan.greatest, 4 * from * to);
  }
  return plan;
}

// It holds every element of x exactly.
tops_dtype moving_type(const tops_operand& x) {
  if (is_float(x.dtype)) return x.dtype == TOPS_FLOAT64 ? TOPS_FLOAT64 : TOPS_FLOAT32;
  return x.dtype == TOPS_UINT64 ? TOPS_UINT64 : TOPS_INT64;
}

// `kind` is "fold, line". `argmax` has the shape of `in`.
void gather(Call call, Plan plan, const char* kind, tops_dtype type, const tops_operand& in,
            const tops_operand& out, const tops_operand* argmax = nullptr) {
  Args& args = plan.args;
  const int64_t work = std::max(element_count(shape_of(out)), element_count(shape_of(in)));
  // A thread's planes lie evenly apart along the batch, or along the channels if that divides better.
  const int64_t max_planes = work < kMinSpecialised ? 1 : 8;
  Dims shape = shape_of(out);
  const int shared = std::gcd(shape[1], max_planes) > std::gcd(shape[0], max_planes) ? 1 : 0;
  const int64_t planes = std::gcd(shape[shared], max_planes);
  shape[shared] /= planes;
  args.plane_steps[Args::kOut] = shape[shared] * out.strides[shared];
  LoopNest nest(shape);
  nest.add_operand(strides_of(out));
  int64_t greatest = std::max({plan.greatest, element_count(shape_of(out)), reach_of(out)});
  for (const int n : {0, 1}) {
    const tops_operand& read = n == 1 && argmax != nullptr ? *argmax : in;
    Dims strides = strides_of(read);
    greatest = std::max(greatest, reach_of(read));
    args.plane_steps[Args::kIn + n] = shape[shared] * strides[shared];
    for (int axis = 2; axis < out.rank; ++axis)
      args.axes[plan.skipped + axis - 2].strides[n] = std::exchange(strides[axis], 0);
    nest.add_operand(strides);
  }
  for (int n = 0; n < kImageAxes; ++n) {
    Dims counts = Dims::filled(out.rank, 0);
    if (n >= plan.skipped) counts[n - plan.skipped + 2] = 1;
    nest.add_operand(counts);
  }
  nest.sort_by(Args::kOut);
  nest.merge();
  nest.pad_to(1);
  describe(nest, args.nest);
  args.count = element_count(shape);
  args.formats[Args::kOut] = format_of(out);
  args.formats[Args::kIn] = format_of(in);

  // The argmax is written through no port, so it shares the kernel for the maxima.
  launch(call,
         instance("Resample", kind, type_name(type), single_port(in, work),
                  single_port(args.writes_argmax != 0 ? in : out, work),
                  work < kMinSpecialised ? "int64_t" : index_name(greatest), planes),
         {ceil_div(args.count, int64_t{kBlockThreads})}, args,
         {buffer_of(out), buffer_of(in), argmax != nullptr ? buffer_of(*argmax) : Buffer{}});
}

constexpr const char* kMaxima = "MaxOfSources, PoolWindow";

// Where in its image each window's first maximum is, as int32.
const tops_operand* find_maxima(Call call, Plan plan, const Dims& pooled) {
  const tops_operand& x = *call.input(0);
  narrowed(element_count(spatial(x)), "elements in a channel");
  plan.args.writes_argmax = 1;
  const tops_operand* argmax = call.temporary(TOPS_INT32, pooled);
  gather(call, plan, kMaxima, moving_type(x), x, *argmax);
  return argmax;
}

void max_forward(Call call) {
  const Plan plan = pool_plan(call);
  if (const tops_operand* indices = call.output(1))
    call.run("cast", {find_maxima(call, plan, shape_of(*indices))}, indices);
  gather(call, plan, kMaxima, moving_type(*call.input(0)), *call.input(0), *call.output());
}

// Each window's argmax is found first, so that windows that overlap are not searched once for each of their
// pixels.
void max_backward(Call call) {
  const tops_operand& g = *call.output_grad();
  const Plan plan = pool_plan(call);
  const tops_operand* argmax = find_maxima(call, plan, shape_of(g));
  gather(call, plan, "MaxPoolGradient, WindowsOfPixel", widest_float(call), g, *call.input_grad(0), argmax);
}

void average_forward(Call call) {
  gather(call, pool_plan(call), "WeightedSources, PoolWindow", widest_float(call), *call.input(0),
         *call.output());
}

void average_backward(Call call) {
  gather(call, pool_plan(call), "WeightedSources, WindowsOfPixel", widest_float(call), *call.output_grad(),
         *call.input_grad(0));
}

// The greatest of one source is that source, whatever its type.
void upsample_forward(Call call) {
  const tops_operand& x = *call.input(0);
  const bool is_linear = upsample_mode(call) == UpsampleMode::kLinear;
  gather(call, upsample_plan(call, x, *call.output()),
         is_linear ? "WeightedSources, UpsampleSources" : "MaxOfSources, UpsampleSources", moving_type(x), x,
         *call.output());
}

void upsample_backward(Call call) {
  const tops_operand& g = *call.output_grad();
  const tops_operand& to = *call.input_grad(0);
  gather(call, upsample_plan(call, to, g), "WeightedSources, UpsampleTargets", widest_float(call), g, to);
}

constexpr std::array kKernels = {gpu_kernel<max_forward, max_backward>("max_pool"),
                                 gpu_kernel<average_forward, average_backward>("average_pool"),
                                 gpu_kernel<upsample_forward, upsample_backward>("upsample")};

}  // namespace

void add_resample(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
