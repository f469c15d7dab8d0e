// What the host hands to the kernels of grouped_matmul.
#pragma once

namespace tops {
namespace gpu {

// kStarts has the row at which each group starts, then that of the rows left over, and then the number of
// rows. Its first entry is negative instead if the offsets are bad.
struct GroupArgs {
  enum { kBias = kCounts, kOffsets = kEntries, kFault = kWeights };
  PairArgs pairs;  // y and `out` are the first of a stack of matrices
  MatrixFormat out;
  MatrixFormat bias;
  MatrixFormat offsets;  // a row for each group
  int64_t rows;
  int64_t group_stride;  // of the stack
  int32_t has_bias;
  int32_t sums_rows;  // whether a group is some terms of the sums, with a matrix of `out`, or some rows of x,
                      // with one of y
};

}  // namespace gpu
}  // namespace tops
