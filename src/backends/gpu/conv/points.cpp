// Plans the launches of grid_sample and roi_align.
#include <bit>

#include "backends/gpu/conv/sampling.h"
#include "backends/gpu/indexing/sort.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

template <class Args> struct PointLaunch {
  explicit PointLaunch(Call its_call) : call(its_call), type(sampling_type(its_call)) {}

  void set(int which, const Points& x) {
    args.operands[which] = {{x.dtype, 0, 0}, x.sample_stride, x.channel_stride, x.stride};
    buffers[which] = {x.data, x.byte_offset};
  }

  void read(int which, const tops_operand& x) { set(which, Points::to_read(call, x, type)); }

  void run(const char* body, int64_t samples, int64_t runs, int64_t points) {
    args.items = {samples * runs * points, runs, points, call.input(0)->shape[1]};
    launch(call, instance("EachPoint", body, type_name(type)), {ceil_div(args.items.count, kBlockThreads)},
           args, buffers);
  }

  // With a thread for each run of channels of each point of `out`.
  void write(const char* body, const tops_operand& out) {
    Points::write_to(
        call, out,
        [&](const Points& result) {
          set(kPointOut, result);
          run(body, result.samples, ceil_div(result.channels, kChannelRun), result.count);
        },
        type);
  }

  Call call;
  tops_dtype type;
  Args args = {};
  BufferList buffers = {};
};

PointLaunch<GridArgs> grid_launch(Call call) {
  PointLaunch<GridArgs> grid(call);
  const Points points = Points::to_read(call, *grid_as_image(*call.input(1)).operand());
  grid.set(kPointGrid, points);
  GridArgs& args = grid.args;
  args.rank = points.channels;
  args.points = points.count;
  args.taps = args.pixels = 1;
  for (int n = 0; n < args.rank; ++n) {
    args.axes[n] = grid_axis(call, n);
    args.taps *= args.axes[n].taps();
    args.pixels *= args.axes[n].pixels;
  }
  return grid;
}

void grid_forward(Call call) {
  if (element_count(shape_of(*call.output())) == 0) return;
  PointLaunch<GridArgs> grid = grid_launch(call);
  grid.read(kPointImage, *call.input(0));
  grid.write("SampleGrid", *call.output());
}

void write_image_gradient(PointLaunch<GridArgs>& grid, const tops_operand& to) {
  const Call call = grid.call;
  const GridArgs& args = grid.args;
  const Dims shape = {to.shape[0], args.taps * args.points};
  const tops_operand* keys = call.temporary(TOPS_UINT32, shape);
  const tops_operand* sorted = call.temporary(TOPS_UINT32, shape);
  const tops_operand* order = call.temporary(TOPS_UINT32, shape);
  grid.buffers[GridArgs::kKeys] = buffer_of(*keys);
  grid.buffers[GridArgs::kWeights] = scratch(call, element_count(shape), dtype_size(grid.type));
  grid.run("ListGridTaps", shape[0], 1, args.points);
  sort_lines(call, *keys, 1, {.bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(args.pixels)))},
             sorted, order);
  grid.buffers[GridArgs::kKeys] = buffer_of(*sorted);
  grid.buffers[GridArgs::kOrder] = buffer_of(*order);
  grid.write("SumGridTaps", to);
}

void grid_backward(Call call) {
  if (element_count(shape_of(*call.output_grad())) == 0) {
    for (const int slot : {0, 1}) write_zeros(call, call.input_grad(slot));
    return;
  }
  PointLaunch<GridArgs> grid = grid_launch(call);
  grid.read(kPointGrad, *call.output_grad());
  if (const tops_operand* to = call.input_grad(0)) {
    narrowed(grid.args.pixels, "pixels in an image");
    narrowed(grid.args.taps * grid.args.points, "taps in an image");
    write_image_gradient(grid, *to);
  }
  if (call.input_grad(1) == nullptr) return;
  grid.read(kPointImage, *call.input(0));
  Points::write_to(
      call, *grid_as_image(*call.input_grad(1)).operand(),
      [&](const Points& result) {
        grid.set(kPointOut, result);
        grid.run("GradientOfGrid", result.samples, result.channels, result.count);
      },
      grid.type);
}

// With the boxes listed.
PointLaunch<RoiArgs> roi_launch(Call call) {
  RoiCall problem(call);
  PointLaunch<RoiArgs> roi(call);
  RoiArgs& args = roi.args;
  const tops_operand& images = problem.has_images ? *problem.images.operand() : *constant<0>();
  args.images = {format_of(images), problem.has_images ? images.strides[0] : 0, 0, 0};
  args.rule = problem.rule;
  std::ranges::copy(problem.bins, args.bins);
  std::ranges::copy(problem.pixels, args.pixels);
  args.boxes = problem.corners.shape[0];
  args.batch = call.input(0)->shape[0];
  args.mode = problem.mode;
  roi.read(kPointGrid, *problem.corners.operand());
  roi.buffers[RoiArgs::kImages] = buffer_of(images);
  roi.buffers[RoiArgs::kBoxes] = scratch(call, args.boxes, sizeof(RoiBox));
  roi.buffers[RoiArgs::kFault] = fault_flag(call);
  roi.run("ListRoiBoxes", args.boxes, 1, 1);
  return roi;
}

void roi_forward(Call call) {
  if (element_count(shape_of(*call.output())) == 0) return;
  PointLaunch<RoiArgs> roi = roi_launch(call);
  roi.read(kPointImage, *call.input(0));
  roi.write("PoolRois", *call.output());
}

void roi_backward(Call call) {
  const tops_operand& g = *call.output_grad();
  if (element_count(shape_of(g)) == 0) return write_zeros(call, call.input_grad(0));
  PointLaunch<RoiArgs> roi = roi_launch(call);
  if (roi.args.mode != formula::kRoiAverage) {
    const tops_operand* winners = call.temporary(TOPS_INT64, shape_of(g));
    roi.buffers[RoiArgs::kWinners] = buffer_of(*winners);
    roi.args.writes_winners = 1;
    roi.read(kPointImage, *call.input(0));
    roi.write("PoolRois", *winners);
  }
  roi.read(kPointGrad, g);
  roi.write("GradientOfRois", *call.input_grad(0));
}

constexpr std::array kKernels = {gpu_kernel<grid_forward, grid_backward>("grid_sample"),
                                 gpu_kernel<roi_forward, roi_backward>("roi_align")};

}  // namespace

void add_points(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
