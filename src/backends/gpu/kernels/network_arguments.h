// What the host hands to the kernels of attention, conv and pooling. Include it after arguments.h.
#pragma once

namespace tops {
namespace gpu {

// ---- attention.h

// The online softmax takes its keys in parts of this many, whatever the shape of the tiles.
enum { kKeysInPart = 64 };

// A block keeps this many tiles of a result side by side. Their columns together are called a band.
enum { kPanels = 2 };

// [batch, heads of k, heads that each serves, rows, columns]
struct HeadsFormat {
  Format format;
  int64_t sample;
  int64_t head;
  int64_t member;
  int64_t row;
  int64_t column;
};

// A head of k has a row of scores for each query of each head that it serves. They are numbered query by
// query, so that a tile's rows see about as many keys as each other, and one query's heads share a tile.
struct AttentionArgs {
  enum { kQ, kK, kV, kMask, kOut, kGrad, kMaskGrad, kOperands, kLengths = kOperands, kStats, kCounter };
  // What a launch writes. kRowStats saves three numbers for each row and band, for the backward pass: the
  // greatest score, the sum of the exponentials, and the band's part of dot(dO, O).
  enum Result { kWhole, kParts, kRowStats, kQueryGradient, kKeyGradient, kValueGradient };
  HeadsFormat operands[kOperands];
  Format scale;
  Format cap;
  Format counter;
  Format dropout_gain;
  uint64_t seed;
  float dropout;
  int32_t has_dropout;
  Axis group;
  int32_t result;
  int32_t key_heads;
  int32_t rows;
  int32_t keys;
  int32_t width;
  int32_t value_width;
  int32_t tiles;    // of the result's rows
  int32_t bands;    // of its columns
  int32_t parts;    // of the keys
  int32_t entries;  // that a row has in kStats
  int32_t has_mask;
  int32_t has_mask_grad;
  int32_t has_lengths;
  int32_t is_causal;
  int32_t adds_length;  // to `shift`
  int32_t shift;        // query 0 sees this many keys
  int64_t count;        // of the results, when parts are merged
};

// ---- conv.h

enum { kImageAxes = 3 };

// Maps one index of the implicit GEMM (a column, or a term of the sum) to offsets. The index is split into
// four axes, the innermost first. The inner three move along the image's spatial axes, and all four move
// through the memory of the image and of one other operand.
struct IndexMap {
  int64_t image[kImageAxes + 1];
  int64_t other[kImageAxes + 1];
  Axis axes[kImageAxes];
  int32_t moves[kImageAxes];
  int32_t count;
};

// out[i, j] = bias[i] + the sum over k of x[i, k] image[j + k], where the image is 0 outside its extents.
struct ConvArgs {
  enum { kX, kImage, kOut, kBias, kOperands };
  Format formats[kOperands];
  int64_t group_steps[kOperands];
  int64_t row_steps[kOperands];
  int64_t origin;     // the image's offset at `corner`
  int64_t part_step;  // of out
  IndexMap columns;   // its other operand is out
  IndexMap terms;     // and this one's is x
  int32_t corner[kImageAxes];
  int32_t extents[kImageAxes];
  int32_t rows;
  int32_t groups;
  int32_t part_terms;
  int32_t has_bias;
};

// ---- non_finite.h

// The most that are launched.
enum { kSearchBlocks = 256, kRepairBlocks = 128 };

struct NonFiniteArgs {
  enum { kMaxTensors = 3, kPacksInFlight = 8 };
  int64_t bytes[kMaxTensors];
  uint64_t exponents[kMaxTensors];  // their bits in eight bytes of elements
  int64_t count;
  int64_t blocks;
};

template <class Args> struct IfNonFiniteArgs {
  Args inner;
  int64_t blocks;
  int64_t words;  // that the search left
};

// ---- resample.h

// The most elements from which a thread gathers one result. It is a power of two.
enum { kMaxSources = 1024 };

// One axis of an image with `pixels` elements, from which a pool or upsample makes `positions` results.
struct ResampledAxis {
  Axis step;  // from one position to the next
  Axis unit;  // a pool's dilation, or what upsample counts as one pixel
  int64_t start;
  int64_t pixels;
  int64_t positions;
  int64_t kernel_elements;
  int64_t first_counted;  // the pixels, or the padding too, that a mean counts
  int64_t end_counted;
  int64_t strides[2];  // of what is read, and of kArgmax
  int64_t is_linear;
};

struct ResampleArgs {
  // kArgmax holds an int32 for each window: where in its image the greatest element is.
  enum { kOut, kIn, kArgmax, kCoordinates, kOperands = kCoordinates + kImageAxes };
  Nest<kOperands> nest;  // over the results; what is read has stride 0 along the image's axes
  Format formats[2];
  ResampledAxis axes[kImageAxes];
  int64_t plane_steps[kCoordinates];  // from one of a thread's planes to the next
  int64_t count;
  int64_t writes_argmax;  // whether the greatest element's position is written, in place of its value
};

}  // namespace gpu
}  // namespace tops
