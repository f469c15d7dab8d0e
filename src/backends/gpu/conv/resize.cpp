// Plans the launches of resize and adaptive_average_pool.
#include "backends/common/resize_call.h"
#include "backends/gpu/conv/sampling.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

// One pixel that is copied, for a pass of fewer than three axes.
constexpr formula::Filter kNoFilter = {0, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 0, 1, 1, 0, 1, formula::kPixelBelow,
                                       0};

// Fills in the tables, and their buffers.
void list_taps(Call call, const ResizePass& pass, tops_dtype type, FilterArgs& gather, BufferList& buffers) {
  FilterTableArgs args = {};
  std::ranges::fill(args.filters, kNoFilter);
  std::ranges::copy(pass.filters, args.filters + kFilteredAxes - pass.filters.size());
  int64_t ranges = 0;
  int64_t weights = 0;
  for (int n = 0; n < kFilteredAxes; ++n) {
    const formula::Filter& filter = args.filters[n];
    args.tables[n] = {std::exchange(ranges, ranges + filter.positions), 0, weights, filter.max_taps()};
    weights += filter.positions * filter.max_taps();
  }
  const int64_t positions = ranges;
  for (int n = 0; n < kFilteredAxes; ++n)
    args.tables[n].pixels = std::exchange(ranges, ranges + args.filters[n].pixels);
  std::ranges::copy(args.tables, gather.tables);
  buffers[kFilterRanges] =
      scratch(call, gather.is_backward != 0 ? ranges : positions, sizeof(formula::PixelRange));
  buffers[kFilterWeights] = scratch(call, weights, dtype_size(type));
  buffers[kFilterWideWeights] = scratch(call, weights, sizeof(double));
  const auto list = [&](int64_t first, int64_t end) {
    args.first = first;
    args.count = end - first;
    launch(call, instance("ListFilterTaps", type_name(type)), {ceil_div(args.count, kBlockThreads)}, args,
           buffers);
  };
  list(0, positions);
  if (gather.is_backward != 0) list(positions, ranges);
}

// The axis with the longest steps that no filter changes and that `planes` divides, or -1.
int plane_axis(const ResizePass& pass, int64_t planes) {
  int found = -1;
  for (int axis = 0; axis < pass.to.shape.rank(); ++axis) {
    if (std::ranges::count(pass.axes, axis) > 0 || pass.to.shape[axis] % planes != 0) continue;
    if (found < 0 || std::abs(pass.to.strides[axis]) > std::abs(pass.to.strides[found])) found = axis;
  }
  return found;
}

void run_pass(Call call, const ResizeCall& resize, ResizePass& pass) {
  tops_dtype type = resize.type();
  const tops_dtype dtype = pass.from.operand()->dtype;
  if (resize.copies() && !is_float(dtype)) type = dtype == TOPS_UINT64 ? TOPS_UINT64 : TOPS_INT64;
  const tops_operand& in = *pass.from.operand();
  const tops_operand& out = *pass.to.operand();
  FilterArgs args = {};
  args.is_backward = call->pass == TOPS_BACKWARD ? 1 : 0;
  args.rounds = is_integer(out.dtype) ? 1 : 0;
  args.formats[kFilterOut] = format_of(out);
  args.formats[kFilterIn] = format_of(in);
  BufferList buffers = {buffer_of(out), buffer_of(in)};
  list_taps(call, pass, compute_float(type), args, buffers);

  const int64_t work = std::max(element_count(pass.from.shape), element_count(pass.to.shape));
  const bool is_small = work < kMinSpecialised;
  Dims shape = pass.to.shape;
  int64_t planes = 1;
  for (const int64_t tried : {4, 3}) {
    const int axis = is_small || planes > 1 ? -1 : plane_axis(pass, tried);
    if (axis < 0) continue;
    planes = tried;
    shape[axis] /= planes;
    args.plane_steps[kFilterOut] = shape[axis] * out.strides[axis];
    args.plane_steps[kFilterIn] = shape[axis] * in.strides[axis];
  }
  const int skipped = kFilteredAxes - static_cast<int>(pass.axes.size());
  Dims strides = pass.from.strides;
  for (int n = skipped; n < kFilteredAxes; ++n)
    args.strides[n] = std::exchange(strides[pass.axes[n - skipped]], 0);
  LoopNest nest(shape);
  nest.add_operand(pass.to.strides);
  nest.add_operand(strides);
  for (int n = 0; n < kFilteredAxes; ++n) {
    Dims counts = Dims::filled(out.rank, 0);
    if (n >= skipped) counts[pass.axes[n - skipped]] = 1;
    nest.add_operand(counts);
  }
  nest.sort_by(kFilterOut);
  nest.merge();
  nest.pad_to(1);
  describe(nest, args.nest);
  args.count = nest.count();
  launch(call,
         instance("ApplyFilters", resize.copies() ? "CopyOfTap" : "SumOfTaps", type_name(type),
                  single_port(in, work), single_port(out, work),
                  is_small ? "int64_t" : index_name(std::max({work, reach_of(in), reach_of(out)})), planes),
         {ceil_div(args.count, kBlockThreads)}, args, buffers);
}

// A thread that takes all axes at once multiplies their taps, where passes would add them.
void resize(Call call) {
  constexpr double kMaxTaps = 64;
  ResizeCall resize(call);
  double taps = 1;
  for (const formula::Filter& filter : resize.filters()) {
    const double spread = call->pass == TOPS_BACKWARD
                              ? static_cast<double>(filter.positions) / static_cast<double>(filter.pixels)
                              : 1;
    taps *= std::max(static_cast<double>(filter.max_taps()) * spread, 1.0);
  }
  resize.for_each_pass(taps <= kMaxTaps ? ResizePass::kMaxAxes : 1,
                       [&](ResizePass& pass) { run_pass(call, resize, pass); });
}

constexpr std::array kKernels = {gpu_kernel<resize, resize>("resize"),
                                 gpu_kernel<resize, resize>("adaptive_average_pool")};

}  // namespace

void add_resize(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
