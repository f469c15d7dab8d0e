// What the host hands to the kernels of fused_kernel.h, beyond arguments.h. Both sides compile this file.
#pragma once

namespace tops {
namespace gpu {

template <class Own, class Extra> struct Extended {
  Own own;
  Extra extra;
};

enum { kMaxChainConstants = 88, kMaxReducedChainInputs = 6 };

// A chain's scalars, its float attributes, and what stands for absent operands. Each is an element's bits.
struct ChainConstants {
  uint64_t at[kMaxChainConstants];
};

struct FusedReduceArgs {
  // The launch that reads elements has no parts to read.
  static constexpr int buffer_of(int input) {
    return input == 0 ? int(ReduceArgs::kX) : ReduceArgs::kPartsIn + input - 1;
  }

  Nest<kMaxReducedChainInputs> nest;  // of the inputs, in the row-major order of the chain's shape
  ChainConstants constants;
};

}  // namespace gpu
}  // namespace tops
