// roi_align and nms, the ops of object detectors.
#include <cmath>

#include "base/scalar.h"
#include "ops/common.h"
#include "ops/conv/geometry/windows.h"
#include "ops/schema.h"
// These need the primitives.
#include "formula/interpolation.h"
#include "formula/points.h"

namespace tops::ops {
namespace {

constexpr int64_t kMaxSamplingRatio = formula::kMaxSamplingRatio;
constexpr int64_t kMaxBins = 1 << 20;

// `x` is null, or has an integer for each box.
void check_labels(const tops_operand* x, const char* name, int64_t boxes) {
  if (x == nullptr) return;
  if (!is_integer(x->dtype))
    fail(TOPS_ERROR_TYPE, name, " is ", dtype_name(x->dtype), ", but must be of an integer type");
  if (shape_of(*x) != Dims{boxes})
    fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(*x), ", but must be [", boxes,
         "]: one for each box");
}

void infer_roi_align(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_operand& boxes = *call.input(1);
  require_float(x, "x");
  require_float(boxes, "boxes");
  if (x.rank != 4 || x.shape[2] == 0 || x.shape[3] == 0)
    fail(TOPS_ERROR_SHAPE, "x has shape ", shape_of(x),
         ", but must be [batch, channels, height, width] with a pixel or more");
  const bool has_batch = call.input(2) != nullptr;
  if (boxes.rank != 2 || (boxes.shape[1] != 4 && (has_batch || boxes.shape[1] != 5))) {
    fail(TOPS_ERROR_SHAPE, "boxes has shape ", shape_of(boxes), ", but must be [count, 4]",
         has_batch ? " when batch is given" : " or [count, 5]");
  }
  check_labels(call.input(2), "batch", boxes.shape[0]);
  if (!has_batch && boxes.shape[1] == 4 && x.shape[0] != 1)
    fail(TOPS_ERROR_SHAPE, "x has ", x.shape[0],
         " images, so batch or a fifth column must say which each box is in");
  const Dims size = per_axis(call, "size", 2, 1);
  if (std::ranges::max(size) > kMaxBins)
    fail(TOPS_ERROR_ARGUMENT, "size must be at most 2^20, but is ", size);
  if (const double scale = call.attr("spatial_scale").real; !std::isfinite(scale))
    fail(TOPS_ERROR_ARGUMENT, "spatial_scale must be finite, but is ", scale);
  if (const int64_t ratio = call.attr("sampling_ratio").integer; ratio > kMaxSamplingRatio)
    fail(TOPS_ERROR_ARGUMENT, "sampling_ratio must be at most ", kMaxSamplingRatio, ", but is ", ratio);
  call.set_output(0, x.dtype, prefixed(boxes.shape[0], x.shape[1], size));
}

void infer_nms(Call call) {
  const tops_operand& boxes = *call.input(0);
  const tops_operand& scores = *call.input(1);
  require_float(boxes, "boxes");
  require_float(scores, "scores");
  if ((boxes.rank != 2 && boxes.rank != 3) || boxes.shape[boxes.rank - 1] != 4)
    fail(TOPS_ERROR_SHAPE, "boxes has shape ", shape_of(boxes),
         ", but must be [count, 4] or [batch, count, 4]");
  const bool is_batched = boxes.rank == 3;
  const int64_t count = boxes.shape[boxes.rank - 2];
  if (is_batched ? scores.rank != 3 || scores.shape[0] != boxes.shape[0] || scores.shape[2] != count
                 : shape_of(scores) != Dims{count}) {
    fail(TOPS_ERROR_SHAPE, "scores has shape ", shape_of(scores), ", but for boxes of shape ",
         shape_of(boxes), " it must be [", is_batched ? concat(boxes.shape[0], ", classes, ") : "", count,
         "]");
  }
  if (is_batched && call.input(2) != nullptr)
    fail(TOPS_ERROR_SHAPE, "classes is only for boxes of [count, 4], but boxes has shape ", shape_of(boxes));
  check_labels(call.input(2), "classes", count);
  check_non_negative(call.attr("iou_threshold"));
  if (const tops_attr* least = call.find_attr("score_threshold"); least != nullptr && std::isnan(least->real))
    fail(TOPS_ERROR_ARGUMENT, "score_threshold must not be NaN");
  if (const tops_attr* limit = call.find_attr("limit"); limit != nullptr && limit->integer < 0)
    fail(TOPS_ERROR_ARGUMENT, "limit must be 0 or more, but is ", limit->integer);
  call.set_output(0, TOPS_INT64, is_batched ? Dims{-1, 3} : Dims{-1});
}

}  // namespace

void add_detection(Catalogue& catalogue) {
  catalogue.add(
      "vision",
      {.name = "roi_align",
       .doc =
           "Cuts each box of an image into bins, and pools bilinear samples of each bin, as in torchvision's "
           "roi_align and ONNX's RoiAlign. The samples are evenly spaced. One that lies over 1 before the "
           "first pixel or past the last is 0, and a nearer one takes the pixels at the edge.",
       .inputs =
           {Slot("x", "[batch, channels, height, width].").gradient({.inputs = bit(0) | bit(1) | bit(2)}),
            Slot("boxes",
                 "[count, 4]: left, top, right and bottom. Or [count, 5], with the index of the box's image "
                 "first. A box gives zeros if a scaled coordinate is NaN or over 2^30 in size."),
            Slot("batch",
                 "[count] integers: the index of each box's image. It may be omitted if x has one image, or "
                 "boxes has five columns.")
                .optional()},
       .outputs = {output("[count, channels, size...], of x's type.")},
       .attrs = {required(open_attr("size", TOPS_ATTR_INTS,
                                    "The number of bins: one entry, or those of the height and the width.")),
                 real("spatial_scale", 1, "The factor that takes the boxes' coordinates to x's."),
                 integer("sampling_ratio", 0,
                         "The number of samples along each side of a bin, up to 256. If it is 0 or less, "
                         "that is the side's length, rounded up."),
                 flag("aligned",
                      "Whether 0.5 is subtracted from the scaled coordinates, as in ONNX's half_pixel. If "
                      "not, a side of a box is at least 1 long."),
                 choice("mode", "average max max_term",
                        "How a bin's samples are pooled. max_term is ONNX's max: the greatest of the four "
                        "weighted pixels that make up each sample. The gradient of a maximum goes to the "
                        "first such, or to the first NaN.")},
       .bounds = {16, 32},
       .accuracy = concat(kAtTerms,
                          " The samples' coordinates are computed in float64, and the bound is for those. In "
                          "float64 it grows in proportion past 32 samples for one element of x."),
       .infer = entry<infer_roi_align>,
       .layouts = kImageLayouts});
  catalogue.add(
      "vision",
      {.name = "nms",
       .doc = "Non-maximum suppression. It takes the boxes in falling order of score, and keeps each one "
              "unless it overlaps a kept box of its class too much. NaN is the highest score, and of equal "
              "scores the first comes first. The overlap is the intersection's area over the union's. It and "
              "the thresholds are rounded to float32 at each step, unless an input is float64.",
       .inputs = {Slot("boxes",
                       "[count, 4] or [batch, count, 4]: two opposite corners of each box, in either order."),
                  Slot("scores",
                       "[count], or [batch, classes, count] as in ONNX's NonMaxSuppression, where each class "
                       "of each image is a problem of its own."),
                  Slot("classes",
                       "[count] integers, as in torchvision's batched_nms, for boxes of [count, 4]. Omitted: "
                       "all boxes have one class.")
                      .optional()},
       .outputs = {Slot(
           "out",
           "int64: the indices of the kept boxes, in the order in which they were taken. With a batch it is "
           "[kept, 3], and holds the image, the class and the box, sorted by image and class.")},
       .attrs = {real("iou_threshold", 0.5, "An overlap above this suppresses a box."),
                 open_attr("score_threshold", TOPS_ATTR_FLOAT,
                           "Only boxes with a score above this are taken. Omitted: all are."),
                 open_attr("limit", TOPS_ATTR_INT,
                           "The most boxes to keep: in all, or with a batch for each class of each image. "
                           "Omitted: no limit."),
                 flag("centred", "Whether a box is given as its centre and then its extents.")},
       .flags = TOPS_OP_DYNAMIC_SHAPE,
       .infer = entry<infer_nms>});
}

}  // namespace tops::ops
