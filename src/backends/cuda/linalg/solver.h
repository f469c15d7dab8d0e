// The routines of cuSOLVER and cuBLAS, each over a whole stack. They leave LAPACK's `info` for each matrix in
// the stack's infos.
#pragma once

#include "backends/cuda/linalg/stack.h"
#include "backends/cuda/vendor.h"

namespace tops::cuda {

class Solver {
 public:
  // Declines if the libraries are missing. It holds the device's handles, so other threads wait for it.
  explicit Solver(Call call);

  // Reads the lower triangle, and leaves L there.
  void cholesky(const Factored& a);

  // Leaves L and U, and returns the pivots: int32 or int64, and counted from 1.
  Stack lu(const Factored& a);

  // Overwrites b with a^-1 b. The batch of `a` broadcasts to b's.
  void substitute(const Stack& a, bool is_upper, bool has_unit_diagonal, const Stack& b);

  // Leaves R in the upper triangle, and returns so many columns of Q.
  Stack qr(const Factored& a, int64_t q_columns);

  // Reads the upper triangle, and leaves the vectors, if it is asked to. Returns the values.
  Stack hermitian_eigen(const Factored& a, bool with_vectors);

  // The values are complex. The vectors have a's type, and are packed as in LAPACK if that is real.
  std::pair<Stack, Stack> eigen(const Factored& a, bool with_vectors);

  struct Singular {
    Stack u;
    Stack values;
    Stack v;
    bool is_v_adjoint;
  };
  // `a` has no more columns than rows. u has at least `u_columns`, and with 0 there are no vectors.
  Singular svd(const Factored& a, int64_t u_columns);

 private:
  struct Handles;
  struct Memory;

  template <class Query> Memory memory_for(Query query);
  template <class Run> void for_pieces(int64_t count, int64_t size, Run run) const;

  Call call_;
  Device::Use use_;
  Handles& handles_;
  std::lock_guard<std::mutex> lock_;
  Workspace workspace_;
};

}  // namespace tops::cuda
