// grid_sample, which reads an image at the points that a grid gives.
#include "ops/common.h"
#include "ops/conv/geometry/windows.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

// Half of the greatest coordinate, so that what lies past that is well outside.
constexpr int64_t kMaxExtent = 1 << 22;

void infer(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_operand& grid = *call.input(1);
  require_float(x, "x");
  require_float(grid, "grid");
  require_image(x);
  const int rank = x.rank - 2;
  if (grid.rank != x.rank || grid.shape[0] != x.shape[0] || grid.shape[rank + 1] != rank) {
    fail(TOPS_ERROR_SHAPE, "grid has shape ", shape_of(grid), ", but for x of shape ", shape_of(x),
         " it must be [", x.shape[0], ", ..., ", rank, "], of rank ", x.rank);
  }
  for (int axis = 2; axis < x.rank; ++axis) {
    if (x.shape[axis] < 1 || x.shape[axis] > kMaxExtent)
      fail(TOPS_ERROR_SHAPE, "x has ", x.shape[axis], " elements along axis ", axis,
           ", but must have 1 to 2^22");
  }
  call.set_output(0, x.dtype, prefixed(x.shape[0], x.shape[1], {grid.shape + 1, rank}));
}

}  // namespace

void add_grid_sample(Catalogue& catalogue) {
  catalogue.add(
      "vision",
      {.name = "grid_sample",
       .doc = "x interpolated at each point of a grid, as in PyTorch's grid_sample and ONNX's GridSample.",
       .inputs = {Slot("x", "[batch, channels, ...], with 1 to 3 spatial axes.")
                      .gradient({.inputs = bit(1), .input_shapes = bit(0)}),
                  Slot("grid",
                       "[batch, ..., coordinates]: a point for each output element, with the coordinate "
                       "along x's last axis first. -1 and 1 are x's ends. NaN counts as -1, and a point over "
                       "2^23 elements from there as that far.")
                      .gradient({.inputs = bit(0) | bit(1)})},
       .outputs = {output("[batch, channels, the grid's extents...], of x's type.")},
       .attrs = {choice("mode", "linear nearest cubic",
                        "How elements are interpolated. nearest rounds ties to even, and cubic's coefficient "
                        "is -0.75."),
                 choice("padding", "zeros border reflection",
                        "What lies outside x: zeros, the nearest element, or x mirrored at -1 and 1."),
                 flag("align_corners",
                      "Whether -1 and 1 are the centres of the first and last elements, and not their outer "
                      "edges.")},
       .bounds = {24, 32},
       .accuracy = "Measured at the sum of the magnitudes of the terms, each with the greatest weight or "
                   "slope that the mode has. The bound is for coordinates that are computed as (grid + 1) * "
                   "(extent / 2) - 0.5, or (grid + 1) * ((extent - 1) / 2) with align_corners, with each "
                   "step rounded to float32 unless x or grid is float64. In float64, the bound of x's "
                   "gradient grows in proportion past 32 points for one element.",
       .infer = entry<infer>,
       .layouts = kImageLayouts});
}

}  // namespace tops::ops
