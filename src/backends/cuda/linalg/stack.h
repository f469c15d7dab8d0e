// This folder runs the factorisations and solvers on cuSOLVER, and on cuBLAS where only that has a routine.
//
//   factorisations.cpp       the ops
//   stack.h                  This file: copies of the matrices as the libraries want them, and the way back
//   solver.h                 the libraries' routines, over a whole batch
//   kernels.h, arguments.h   the device code between those
//
// The host reads nothing back. A matrix that is not finite is replaced by the identity before a library sees
// it, and the copy to each output writes NaN for it, as it does where a routine has failed.
#pragma once

#include "backends/gpu/variants.h"
// This must follow the shared kernels' arguments.
#include "backends/cuda/linalg/arguments.h"

namespace tops::cuda {

// Column-major matrices in a temporary, with no gaps.
class Stack {
 public:
  Stack(Call call, tops_dtype its_dtype, const Dims& its_batch, int64_t its_rows, int64_t its_columns);

  View view() const;
  gpu::Buffer buffer() const { return gpu::buffer_of(*memory_); }
  std::byte* at(int64_t matrix) const {
    return address_of(*memory_) + matrix * rows * columns * dtype_size(dtype);
  }
  // On the device, the address of the matrix at each place of a batch that this one's broadcasts to.
  void** addresses(Call call, const Dims& whole) const;

  tops_dtype dtype;
  Dims batch;
  int64_t count;
  int64_t rows;
  int64_t columns;

 private:
  const tops_operand* memory_;
};

// The defaults of gpu::MoveRules, and the stacks that a move may also read.
struct Move {
  gpu::KeptPart kept = gpu::kKeepsAll;
  gpu::DiagonalRule diagonal = gpu::kDiagonalAsItIs;
  int scaling = 0;
  bool conjugates = false;
  const Stack* order = nullptr;
  const Stack* eigenvalues = nullptr;
  // Whether a routine's complaint, such as a pivot of 0, makes the result NaN.
  bool heeds_infos = true;
};

// The matrices that a call factorises, which the routines overwrite.
class Factored : public Stack {
 public:
  // With a `scaling` of -1, each matrix is brought to a peak from 1 to 2.
  Factored(Call call, View x, const Move& how = {});

  // Copies other matrices, whose batch this one's broadcasts to.
  void load(const View& to, const View& from, const Move& how) const {
    move(to, from, how, gpu::kIgnoresFailure);
  }
  // Writes a result. `from` may be larger than `to`.
  void store(const View& to, const View& from, const Move& how = {}) const {
    move(to, from, how, gpu::kFailureGivesNan);
  }

  int* info(int64_t matrix) const { return reinterpret_cast<int*>(infos.at(matrix)); }

  Stack infos;

 private:
  void move(View to, View from, const Move& how, gpu::FailureRule failure) const;

  Call call_;
  Stack peaks_;
};

// Launches a kernel of kernels.h for `count` items. A template is given the part type of `dtype`.
void launch_each(Call call, const char* kernel, tops_dtype dtype, int64_t count, const gpu::FactorArgs& args,
                 const gpu::BufferList& buffers);

}  // namespace tops::cuda
