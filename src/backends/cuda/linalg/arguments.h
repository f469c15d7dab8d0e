// What the host hands to the kernels in kernels.h. Strides count whole elements, complex or not.
#pragma once

namespace tops {
namespace gpu {

enum KeptPart { kKeepsAll, kKeepsLower, kKeepsUpper, kKeepsNothing };
enum DiagonalRule { kDiagonalAsItIs, kDiagonalReal, kDiagonalOnes, kDiagonalNanIfZero };
enum FailureRule { kIgnoresFailure, kFailureGivesIdentity, kFailureGivesNan };

// What becomes of a matrix on its way to cuSOLVER, or back.
struct MoveRules {
  int32_t kept;      // the rest becomes zeros, and is not read
  int32_t diagonal;  // of the source, before its rows are permuted
  int32_t failure;
  int32_t scaling;  // -1 divides by the peak's power of two, and 1 multiplies by it
  int32_t conjugates;
};

struct MoveArgs {
  // kPeaks has each matrix's largest magnitude, and kInfos what cuSOLVER said of it. kOrder has the source of
  // each row, and kEigenvalues says which real columns are the two parts of a complex vector. Those may be
  // null.
  enum { kTo, kFrom, kPeaks, kInfos, kOrder, kEigenvalues };
  Nest<3> batch;  // to, from, and the number of the factorised matrix
  int64_t count;  // of elements
  int64_t rows;
  int64_t columns;
  int64_t strides[2][2];  // of to and of from
  int32_t parts[2];
  MoveRules rules;
};

struct AddressArgs {
  enum { kAddresses, kMatrices };
  Nest<1> batch;  // in bytes
  int64_t count;
};

// For the kernels that finish a factorisation, whose matrices are column-major and have no gaps.
struct FactorArgs {
  enum { kOut, kFactors, kPivots, kInfos, kTau = kPivots };
  int64_t count;  // of matrices
  int64_t rows;
  int64_t columns;
  int64_t q_columns;
  int32_t parts;
  int32_t pivot_bytes;
};

}  // namespace gpu
}  // namespace tops
