// Generates the source of a fused chain, as the `Program` of kernels/fusion/fused_kernel.h.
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
