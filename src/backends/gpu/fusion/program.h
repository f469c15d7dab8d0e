// This folder runs a fused chain of elementwise commands as one kernel. ChainProgram generates the chain's
// source, as the `Program` of kernels/fusion/fused_kernel.h.
//
//   fused_kernel.cpp   runs the program as one map, or feeds it to a reduction
//   fused_operand.h    the program as a reduction's operand, which is never stored
//
// A chain that ends in a reduction runs like this:
//
//   const ChainCall asked(call);
//   const ChainProgram program(call, asked);
//   const FusedOperand reduced(call, asked.chain, program);
//   asked.reduce(reduced.operand());
#pragma once

#include <string>

#include "backends/common/chain_call.h"
#include "backends/gpu/variants.h"

namespace tops::gpu {

struct ChainProgram {
  ChainProgram(Call call, const ChainCall& asked);

  std::string source;  // it holds types, choices and flags, and no constant's value
  ChainConstants constants = {};
  tops_dtype word = TOPS_UINT32;  // holds the bits of any input
};

// The same elements as unsigned integers.
inline tops_operand as_words(tops_operand x) {
  x.dtype = unsigned_of_size(dtype_size(x.dtype));
  return x;
}

}  // namespace tops::gpu
