// What the host hands to each kernel. Both sides compile this file, so it holds only fixed-width integers.
#pragma once

namespace tops {
namespace gpu {

enum { kWarp = 32, kBlockThreads = 256, kMaxBuffers = 10, kMaxAxes = 16 };

// An operand's element type. A scalar is in no buffer: its element is `bits`.
struct Format {
  int32_t dtype;
  int32_t is_constant;
  uint64_t bits;
};

// An extent, with the constants that divide by it: for n below 2^31, n / extent is (n + n * multiplier /
// 2^32) >> shift.
struct Axis {
  int64_t extent;
  uint32_t multiplier;
  uint32_t shift;
};

// Nested loops over several operands. The innermost axis is the first, and there is at least one.
template <int Operands> struct Nest {
  int64_t rank;
  Axis axes[kMaxAxes];
  int64_t strides[kMaxAxes][Operands];
};

// ---- map.h. The buffers are the outputs, then the inputs.

// A formula's choices and flags.
struct Options {
  int32_t at[3];
};

struct MapArgs {
  Nest<kMaxBuffers> nest;  // of chunks, or of tiles
  Format formats[kMaxBuffers];
  int64_t steps[kMaxBuffers];      // from one element of a chunk to the next
  int64_t row_steps[kMaxBuffers];  // from one row of a tile to the next
  int64_t chunks;
  int64_t tail;  // elements after the last chunk, in a nest of one axis
  int64_t rows;  // of the plane that is cut into tiles
  int64_t columns;
  Options options;
  int32_t saturate;
};

// ---- reduce.h

enum Pass { kFirstPass, kLargestPass, kRescaledPass };

// The numbers that are kept for a pair of slices: three sums, and the two scales (units) of its operands.
enum { kStatistics = 5 };

// The most terms that one thread adds in sequence, which bounds the rounding error.
enum { kLeafDepth = 32, kMergeDepth = 16 };

struct ReduceArgs {
  enum { kOut, kX, kY, kPartsOut, kState, kPartsIn };
  Nest<3> kept;     // out, x and y
  Nest<2> reduced;  // x and y
  Format formats[3];
  Format parameter;
  int64_t slices;
  int64_t length;
  int64_t terms;  // of each slice, in this launch: elements, or the parts that an earlier launch left
  int64_t leaves;
  int32_t worker_bits;  // 2^worker_bits threads share a leaf
  int32_t first_pass;
  int32_t last_pass;
  int16_t writes_out;
  int16_t writes_state;
};

// ---- gemm.h and the files that build on it

// A pair's terms are added in chunks of this many, and so are the chunks.
enum { kChunk = 64, kMaxLevels = 3 };

struct MatrixFormat {
  Format format;
  int64_t rows;
  int64_t row_stride;
  int64_t column_stride;
};

// The buffers of every kernel that works on two sets of rows, or on lists of their pairs.
enum PairBuffer {
  kPairX,
  kPairY,
  kPairOut,
  kCounts,
  kStarts,
  kEntries,
  kThresholds,
  kWeights,
  kPairStatistics
};

struct PairArgs {
  MatrixFormat x;
  MatrixFormat y;
  int64_t width;
  Format parameter;
  Format tiny;  // no power of an element this large underflows
};

enum Exclusion { kExcludeNone, kExcludeSelf, kExcludeUpToSelf };

struct GemmArgs {
  PairArgs pairs;
  MatrixFormat out;
  // For a search:
  int64_t first_i;  // the numbers of the first rows of x and of y
  int64_t first_j;
  int64_t capacity;  // of each query's list in knn
  Format radius;
  int32_t exclusion;
  int32_t only_counts;
};

struct BatchArgs {
  GemmArgs each;
  Nest<3> batches;   // x, y and out
  int64_t sizes[3];  // of their elements
  int64_t blocks;    // for each pair of matrices
};

// ---- lists.h

enum { kListThreads = 128, kSharedEntries = 1024 };

struct ListArgs {
  enum { kValues = kPairX, kIndices = kPairY, kRowNumbers = kPairOut };
  int64_t rows;
  // For knn:
  MatrixFormat values;
  MatrixFormat indices;
  int64_t capacity;
  int32_t k;
  int32_t is_last;
  int64_t full;  // a shorter list is left as it is, until the last segment
};

// ---- gradient.h

// An edge is a pair that a search found. Edge n is row i[n] of x, or row n / per_row, with row j[n] of y.
struct EdgeArgs {
  enum { kI = kPairOut, kJ = kThresholds, kFault = kWeights };
  PairArgs pairs;
  int64_t edges;
  int64_t per_row;
  int32_t lists_x;  // whether an edge is added to the list of its row of x
  int32_t lists_y;
  int64_t least_j;  // -1 where that stands for no row, and else 0
};

enum { kGradientRun = 4, kPartnersPerPart = kChunk * kChunk };

struct GradientArgs {
  PairArgs pairs;
  MatrixFormat weights;
  MatrixFormat out;  // a row for each part of each row of x
  int64_t parts;
  int64_t runs;  // threads for each row of `out`
};

// ---- scan.h

enum { kBlockThreadBits = 8 };
static_assert(1 << kBlockThreadBits == kBlockThreads, "it is the logarithm");

struct ScanArgs {
  enum { kOut, kX, kTotals };
  Nest<2> lines;  // out and x. Its strides, and the steps, count bytes
  Format formats[2];
  int64_t steps[2];
  int64_t line_count;
  int64_t length;
  int64_t piece_length;
  int64_t pieces;     // of each line
  int32_t team_bits;  // 2^team_bits threads share a piece
  int16_t across;     // whether neighbouring threads read neighbouring lines
  int16_t writes;     // else it leaves each piece's total
};

struct ProductGradientArgs {
  enum { kOut, kX, kGrad, kOperands, kPieces = kOperands, kProducts };
  Nest<kOperands> lines;
  Format formats[kOperands];
  int64_t steps[kOperands];
  int64_t line_count;
  int64_t length;
  int64_t piece_length;
  int64_t pieces;
  int32_t writes;  // else it leaves each piece's summary
};

// ---- optimise.h

struct StepArgs {
  enum { kNewParam, kNewFirst, kNewSecond, kParam, kFirst, kSecond, kGrad, kLr, kStep, kOperands };
  enum { kFault = kOperands };
  enum { kEach = 8 };  // elements for a thread
  Nest<kOperands> nest;
  Format formats[kOperands];  // an output that is not wanted is a constant
  Format values[4];
  Format rests[4];
  int64_t count;
};

// ---- sort.h and radix.h

enum { kWindowBits = 4, kDigitBits = 8, kDigits = 1 << kDigitBits };

// A kernel reads row-major lines of values and of their original indices, and writes new ones.
struct SortArgs {
  enum { kValues, kIndices, kNewValues, kNewIndices, kDigitCounts };
  int64_t lines;
  int64_t length;
  Axis kept;     // the length of the new lines
  int64_t k;     // how many are wanted in the end
  int64_t span;  // of the segment of a line that a block of the radix kernels has
  int64_t segments;
  uint64_t infinity;    // its bits, or 0 for integers
  uint64_t flip;        // of the keys
  int32_t length_bits;  // a bitonic sort pads each line to 2^length_bits
  int32_t shift;        // of the digit in the key
  int32_t index_bytes;  // of the new indices, or 0 for none
  int16_t reads_indices;
  int16_t writes_values;
};

// ---- indexing.h

enum { kRunPieceBits = 6, kMaxRunLevels = 64 / kRunPieceBits + 1 };

struct IndexArgs {
  enum { kDense, kIndices, kTable, kFault, kSources, kTotals };
  Nest<3> nest;  // over the dense side, or for a scatter its lines; the table stands still along its axis
  Format formats[3];
  int64_t count;   // of the threads' items
  int64_t extent;  // of the table's axis
  int64_t stride;
  // For a scatter:
  int64_t lines;
  int64_t length;  // of the dense side's axis
  int64_t dense_step;
  Axis inner_lines;  // neighbouring threads take these lines, and then the next position
  Axis positions;
  int64_t first_pieces[kMaxRunLevels];  // where each level's totals start
  int32_t level;                        // of what this launch totals; all below it are ready
  int32_t writes;                       // else it leaves each piece's total
};

struct CountArgs {
  enum { kOut, kX, kLow, kHigh, kRanks = kLow };
  Nest<1> nest;
  Format formats[4];
  int64_t count;
  int64_t found;  // for nonzero
  int64_t bins;
  int64_t copies;  // of the bins
};

// ---- random.h

struct RandomArgs {
  enum { kOut, kCounter };
  Format formats[2];
  Format parameters[3];
  int64_t count;
  uint64_t seed;
  uint64_t offset;
};

// ---- words.h

struct WordArgs {
  enum { kMaxWords = 256 };
  int64_t count;
  uint64_t words[kMaxWords];
};

// What a kernel can leave in its queue's fault flag.
enum Fault { kNoFault, kIndexOutOfRange, kBadStepNumber, kBadWeights };

}  // namespace gpu
}  // namespace tops
