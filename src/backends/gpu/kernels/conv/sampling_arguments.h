// What the host hands to the kernels of resize, grid_sample, roi_align and nms. Include it after arguments.h
// and formula/points.h.
#pragma once

namespace tops {
namespace gpu {

// ---- resize.h

enum { kFilteredAxes = 3 };

// Where an axis's entries start in the tables.
struct FilterTable {
  int64_t positions;  // a range of pixels for each
  int64_t pixels;     // a range of positions for each, going backward
  int64_t weights;    // `taps` for each position
  int64_t taps;
};

enum FilterBuffer { kFilterOut, kFilterIn, kFilterRanges, kFilterWeights, kFilterWideWeights };

struct FilterTableArgs {
  formula::Filter filters[kFilteredAxes];
  FilterTable tables[kFilteredAxes];
  int64_t first;  // of the ranges that this launch writes
  int64_t count;
};

struct FilterArgs {
  enum { kCoordinates = 2, kOperands = kCoordinates + kFilteredAxes };
  Nest<kOperands> nest;  // over the results; what is read has stride 0 along the filtered axes
  Format formats[2];
  FilterTable tables[kFilteredAxes];
  int64_t strides[kFilteredAxes];  // of what is read
  int64_t plane_steps[2];          // from one of a thread's planes to the next
  int64_t count;
  int32_t is_backward;
  int32_t rounds;  // to whole numbers
};

// ---- points.h

// A thread takes this many channels, since finding a point's taps costs more than reading them.
enum { kChannelRun = 8 };

// [samples, channels, points]
struct PointsFormat {
  Format format;
  int64_t sample;
  int64_t channel;
  int64_t point;
};

// The threads are numbered by sample, then by run of channels, then by point.
struct PointItems {
  int64_t count;
  int64_t runs;
  int64_t points;
  int64_t channels;
};

enum PointBuffer { kPointOut, kPointImage, kPointGrad, kPointGrid, kPointOperands };

struct GridArgs {
  enum { kKeys = kPointOperands, kWeights, kOrder };
  PointItems items;
  PointsFormat operands[kPointOperands];
  formula::GridAxis axes[3];
  int64_t rank;
  int64_t taps;    // of a point
  int64_t points;  // of a sample
  int64_t pixels;
};

struct RoiBox {
  formula::RoiAxis axes[2];
  formula::PixelRange reach[2];  // holds every pixel that it samples
  int64_t image;
};

struct RoiArgs {
  enum { kBoxes = kPointOperands, kWinners, kImages, kFault };
  PointItems items;
  PointsFormat operands[kPointOperands];  // kPointGrid has the corners, as [boxes, 4, 1]
  PointsFormat images;
  formula::RoiRule rule;
  int64_t bins[2];
  int64_t pixels[2];
  int64_t boxes;
  int64_t batch;
  int32_t mode;
  int32_t writes_winners;  // in place of the maxima
};

// ---- nms.h

struct NmsArgs {
  enum { kOut, kBoxes, kScores, kOrder, kClasses, kKept, kCounts, kEnds };
  Format iou_threshold;
  Format score_threshold;
  int64_t lines;
  int64_t classes;
  int64_t count;
  int64_t limit;
  int32_t has_score_threshold;
  int32_t has_classes;
  int32_t is_centred;
  int32_t is_batched;
};

}  // namespace gpu
}  // namespace tops
