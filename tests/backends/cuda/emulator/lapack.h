// LAPACK's routines and packed formats, in long double, for the emulator of cuSOLVER.
#pragma once

#include "backends/cuda/emulator/vendor.h"
#include "conformance/references/linalg/matrix.h"

namespace emulator {

namespace lapack = tops::conformance::linalg;
using lapack::Number;

// A column-major matrix in the device's memory.
struct Strided {
  Strided(void* its_data, cudaDataType its_type, int64_t its_rows, int64_t its_columns, int64_t its_leading);

  bool is_complex() const { return type == CUDA_C_32F || type == CUDA_C_64F; }
  // A later one of a contiguous batch.
  Strided next(int64_t count) const;
  // A column of real numbers at `memory`, for this matrix's singular values or eigenvalues.
  Strided values(void* memory) const;

  lapack::Matrix read() const;
  // From the top left corner of x.
  void write(const lapack::Matrix& x) const;
  void spoil() const;

  void* data;
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;
};

// What an iteration reports. With EMULATOR_VENDOR=refuse none converges.
inline int iteration_info() { return vendor_is("refuse") ? 1 : 0; }

// These two return `info`: 0, or the number of the first bad pivot.
int potrf(const Strided& a);
int getrf(const Strided& a, const std::function<void(int64_t step, int64_t row_from_1)>& note_pivot);

void geqrf(const Strided& a, const Strided& tau);
void orgqr(const Strided& a, const Strided& tau);
void trsm(const Strided& a, bool is_upper, bool has_unit_diagonal, const Strided& b);

// These three insist on finite elements, and overwrite `a`.
lapack::Matrices gesvd(const Strided& a);
void syev(const Strided& a, const Strided& values);
// Of a real matrix, a conjugate pair of vectors is two columns: the real part and the imaginary one.
lapack::Matrices geev(const Strided& a);

}  // namespace emulator
