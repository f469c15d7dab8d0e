// The kernels of resize and adaptive_average_pool.
#include "backends/cpu/kernels.h"
#include "backends/cpu/resample/resample.h"
#include "layout/loop_nest.h"

namespace tops::cpu {
namespace {

using namespace resample;

// The axes that a pass leaves alone, as few as they merge into. The last has the source's closest elements.
LoopNest other_axes(const ResizePass& pass) {
  Dims shape = pass.from.shape;
  for (const int axis : pass.axes) shape[axis] = 1;
  LoopNest nest(shape);
  nest.add_operand(pass.from.strides);
  nest.add_operand(pass.to.strides);
  nest.sort_by(0);
  nest.merge();
  nest.pad_to(2);
  return nest;
}

// A temporary like x, in which the other axes merge into one.
View with_axes_last(Call call, View x, std::span<const int> axes) {
  View copy(*call.temporary(x.operand()->dtype, x.shape));
  int64_t stride = 1;
  for (const bool is_filtered : {true, false}) {
    for (int axis = x.shape.rank() - 1; axis >= 0; --axis) {
      if ((std::ranges::count(axes, axis) > 0) == is_filtered)
        copy.strides[axis] = std::exchange(stride, stride * x.shape[axis]);
    }
  }
  return copy;
}

// The gradient of a global pool, which is one number for each window.
void share_evenly(Call call, tops_dtype type, ResizePass& pass) {
  double count = 1;
  for (const formula::Filter& filter : pass.filters) count *= static_cast<double>(filter.pixels);
  const tops_operand divisor = scalar_operand(count);
  const tops_operand* g = &row_major_as(call, *pass.from.operand(), type);
  View shares(*call.temporary(type, pass.from.shape));
  call.run("divide", {g, &divisor}, shares.operand());
  shares.shape = pass.to.shape;
  for (const int axis : pass.axes) shares.strides[axis] = 0;
  call.run("cast", {shares.operand()}, pass.to.operand());
}

void run_pass(Call call, const ResizeCall& resize, ResizePass& pass) {
  const bool is_global = std::ranges::all_of(
      pass.filters, [](const formula::Filter& filter) { return filter.is_box() && filter.positions == 1; });
  if (call->pass == TOPS_BACKWARD && is_global) return share_evenly(call, resize.type(), pass);
  const LoopNest others = other_axes(pass);
  if (others.rank() > 2) {
    ResizePass copied = {with_axes_last(call, pass.from, pass.axes), with_axes_last(call, pass.to, pass.axes),
                         pass.axes, pass.filters};
    call.run("cast", {pass.from.operand()}, copied.from.operand());
    run_pass(call, resize, copied);
    return call.run("cast", {copied.to.operand()}, pass.to.operand());
  }
  const auto images_of = [&](const View& x, int operand) {
    View view = x;
    view.shape = {others.extent(0), others.extent(1)};
    view.strides = {others.stride(operand, 0), others.stride(operand, 1)};
    for (const int axis : pass.axes) {
      view.shape.push_back(x.shape[axis]);
      view.strides.push_back(x.strides[axis]);
    }
    return view;
  };
  View source = images_of(pass.from, 0);
  const Images result(*images_of(pass.to, 1).operand());
  if (is_global) return global_pool(call, *source.operand(), result, resize.type());
  Problem problem = {{}, Images(*source.operand()), result, resize.type()};
  for (size_t n = 0; n < pass.axes.size(); ++n)
    problem.axes[3 - pass.axes.size() + n] = Axis(call, pass.filters[n]);
  if (const int size = dtype_size(problem.source.dtype);
      resize.copies() && is_integer(problem.source.dtype) && size >= 4) {
    // A copy keeps any bits.
    problem.type = problem.source.dtype = problem.result.dtype = size == 4 ? TOPS_FLOAT32 : TOPS_FLOAT64;
  }
  separable(call, problem,
            call->pass == TOPS_BACKWARD           ? Fold::kGradient
            : resize.copies()                     ? Fold::kMax
            : resize.mode() == ResizeMode::kCubic ? Fold::kSum
                                                  : Fold::kMean);
}

void resize(Call call) {
  ResizeCall resize(call);
  resize.for_each_pass(ResizePass::kMaxAxes, [&](ResizePass& pass) { run_pass(call, resize, pass); });
}

}  // namespace

void add_resize(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<resize, resize>("resize"),
                                          kernel<resize, resize>("adaptive_average_pool")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
