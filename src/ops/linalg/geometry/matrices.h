// What the factorisations' schemas and kernels share: which calls are a kernel's, and a linear system's
// operands in one form.
//
// A kernel gives NaN in every output of a matrix that it cannot factorise, in both parts of a complex number:
// one with an infinity or a NaN among the elements that are read, one that is not positive definite for
// cholesky, one with a pivot of 0 for solve, solve_triangular and inv, and one on which an iteration does not
// converge. The rest of the batch is unaffected.
#pragma once

#include "base/call.h"

namespace tops {

// The type in which a forward call is computed: float32, float64, complex64 or complex128.
tops_dtype factorisation_type(Call call);

// Null if the call is for a kernel: its matrices have elements, and all its inputs have that type. Otherwise
// it is why a kernel should decline, and the op's decomposition does the rest.
const char* why_not_factorisable(Call call);

// The axes before the last two.
inline Dims batch_of(const Dims& shape) { return {shape.data(), shape.rank() - 2}; }
inline int64_t rows_of(const Dims& shape) { return shape[shape.rank() - 2]; }

// The main diagonal of each matrix.
View diagonal_of(View matrices);

// A call of solve or solve_triangular as a x = b, where all three are stacks of matrices. A vector is a
// column, and x a = b is seen transposed.
class LinearSystem {
 public:
  explicit LinearSystem(Call call);

  // These take the operand or its gradient. The batch axes are the operand's own.
  View coefficients(const tops_operand& a) const;
  View columns(const tops_operand& b_or_x) const;

  bool is_triangular;
  bool is_left;
  bool is_vector;
  bool is_upper;  // of what `coefficients` gives
  bool has_unit_diagonal;
};

}  // namespace tops
