// This folder multiplies by a constant in 8-bit integers or bfloat16. docs/internals/narrow-products.md
// describes the design.
//
//   instructions.h    the dot-product instructions, which know nothing of quantisation
//   features.h        which of them may be used
//   micro_kernels.h   the loops around those instructions
//   config.h          the table of micro-kernels, from which one is chosen for each scheme
//   encoder.h         quantises or rounds a row or a column, and lays it out
//   packed_factor.h   all of a constant b, encoded and packed once
//   tasks.h           how the work is cut up
//   driver.h          blocks and scaling
//   matmul.h          the op, which goes to gemm/ where no narrow product applies
//
// To hand the blocks of x y^T to `write`:
//
//   const narrow::Config* config = narrow::find_config(narrow::Scheme::Int8);
//   if (config == nullptr || !narrow::PackedFactor::suits(*config, y)) return false;
//   narrow::PackedFactor factor(*config, y);
//   if (factor.load(call)) narrow::multiply(call, x, std::array{&factor}, write);
#pragma once

#include <span>

#include "backends/cpu/narrow/packed_factor.h"
#include "base/function_ref.h"

namespace tops::cpu::narrow {

inline constexpr int64_t kMaxBlockColumns = 192;

// Some finished results: int32 for Scheme::Exact, and otherwise float32. Whoever gets them may overwrite
// them.
struct Block {
  int64_t factor;  // which of the call's
  Range rows;
  Range columns;
  void* values;
  int64_t stride;  // in elements
};

// Multiplies x by each of some factors, which have one config, and share the work of encoding x. Any thread
// may call `write`. While the call is being prepared, the factors need not be loaded.
void multiply(Call call, const gemm::Rows& x, std::span<PackedFactor* const> factors,
              FunctionRef<void(const Block&)> write);

}  // namespace tops::cpu::narrow
