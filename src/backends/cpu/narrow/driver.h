// This folder multiplies by a constant in 8-bit integers or bfloat16. docs/internals/narrow-products.md
// describes the design.
//
//   instructions.h    the dot-product instructions, which know nothing of quantisation
//   features.h        which of them may be used
//   micro_kernels.h   the loops around those instructions
//   config.h          the table of micro-kernels, from which one is chosen for each scheme
//   encoder.h         quantises or rounds a row or a column, and lays it out
//   packed_factor.h   all of a constant b, encoded and packed once
//   driver.h          tasks, blocks and scaling
//   matmul.h          the op, which goes to gemm/ where no narrow product applies
//
// To hand the blocks of x y^T to a BlockSink:
//
//   const narrow::Config* config = narrow::find_config(narrow::Scheme::Int8);
//   if (config == nullptr || !narrow::PackedFactor::suits(*config, y)) return false;
//   const std::optional<narrow::PackedFactor> factor = narrow::PackedFactor::of(call, *config, y);
//   if (factor) narrow::multiply(call, x, {&*factor, 1}, make_sink);
#pragma once

#include <span>

#include "backends/cpu/gemm/problem.h"
#include "backends/cpu/narrow/packed_factor.h"
#include "backends/cpu/parallel/workers.h"
#include "base/function_ref.h"

namespace tops::cpu::narrow {

// Some finished results: int32 for Scheme::Exact, and otherwise float32. A sink may overwrite them.
struct Block {
  int64_t factor;  // which of the call's
  Range rows;
  Range columns;
  void* values;
  int64_t stride;  // in elements
};

// One thread's way to the output. It lives in scratch memory, and is never destroyed.
class BlockSink {
 public:
  virtual void write(const Block& block) = 0;

 protected:
  ~BlockSink() = default;
};

// It is given the shape of the largest block.
using SinkFactory = FunctionRef<BlockSink*(Scratch&, gemm::BlockShape)>;

// Multiplies x by each of some factors, which have one config. They share the work of encoding x.
void multiply(Call call, const gemm::Rows& x, std::span<const PackedFactor> factors, SinkFactory make_sink);

}  // namespace tops::cpu::narrow
