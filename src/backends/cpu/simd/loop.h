// The contiguous one-dimensional loop: the only part of an elementwise kernel that is a template.
#pragma once

#include <tensorops/tensorops.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace tops::cpu {

// Loops run on whole blocks of this many elements, a multiple of every vector's length.
inline constexpr int64_t kBlock = 64;
inline constexpr int kCacheLine = 64;
inline constexpr int kMaxLoopInputs = 8;

struct LoopArgs {
  std::array<const std::byte*, kMaxLoopInputs> inputs;
  // For each input: 1 if it advances with the output, or 0 if it is broadcast. A broadcast input is one block
  // filled with its value.
  std::array<uint8_t, kMaxLoopInputs> steps;
  std::byte* output;
  const double* attrs;
};

// A compiled inner loop, and the element types that it reads and writes.
struct Loop {
  // Runs `count` elements, a multiple of kBlock.
  void (*blocks)(const LoopArgs& args, int64_t count) = nullptr;
  int input_count = 0;
  tops_dtype input_type = TOPS_DTYPE_NONE;
  tops_dtype output_type = TOPS_DTYPE_NONE;

  // Runs any count. A tail is padded to a block, so that it goes through the same instructions as the rest.
  void run(const LoopArgs& args, int64_t count) const;

  // Moves the pointers in `args` on by `count` elements.
  void advance(LoopArgs& args, int64_t count) const {
    const int64_t input_bytes = count * element_size(input_type);
    for (int i = 0; i < input_count; ++i) args.inputs[i] += input_bytes * args.steps[i];
    args.output += count * element_size(output_type);
  }
};

}  // namespace tops::cpu
