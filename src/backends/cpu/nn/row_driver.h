// The driver of ops that rewrite each row of the last axis as a whole.
#pragma once

#include <array>
#include <span>

#include "base/call.h"
#include "base/function_ref.h"

namespace tops::cpu {

// A run of rows. Operand 0 is the output, and the inputs follow.
struct RowBatch {
  static constexpr int kMaxOperands = 4;
  std::array<std::byte*, kMaxOperands> data;
  std::array<int64_t, kMaxOperands> strides;  // bytes from one row to the next
  int64_t count;

  template <class T> T* row(int operand, int64_t i) const {
    return reinterpret_cast<T*>(data[operand] + i * strides[operand]);
  }
};

// Calls `rewrite` for all rows of the output, on any thread. Every operand's last axis is contiguous, and its
// other axes broadcast to the output's. The first input is the one that is as large as the output.
void for_each_row(Call call, std::span<const tops_operand* const> operands,
                  FunctionRef<void(const RowBatch&)> rewrite);

inline bool has_contiguous_rows(const tops_operand& x) {
  return x.strides[x.rank - 1] == 1 || x.shape[x.rank - 1] == 1;
}

}  // namespace tops::cpu
