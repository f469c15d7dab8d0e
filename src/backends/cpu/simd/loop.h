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
inline constexpr int64_t kMaxBlockBytes = kBlock * element_size(kExactType);
inline constexpr int kCacheLine = 64;
inline constexpr int kMaxLoopInputs = 8;

// Elements that are only moved go by their size. This indexes a table for 1, 2, 4 and 8 bytes.
constexpr int size_index(tops_dtype dtype) {
  return std::countr_zero(static_cast<unsigned>(dtype_size(dtype)));
}

struct LoopArgs {
  // A plain copy would read with wide loads what was just written with narrow stores. That waits until all
  // earlier stores have reached the cache, which after a loop's stores is a long time.
  void assign(const LoopArgs& other, int input_count) {
    for (int i = 0; i < input_count; ++i) {
      inputs[i] = static_cast<const std::byte* const volatile&>(other.inputs[i]);
      steps[i] = other.steps[i];
    }
    output = static_cast<std::byte* const volatile&>(other.output);
    attrs = other.attrs;
  }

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
  bool is_costly = false;  // whether computing an element takes longer than moving it
  bool is_copy = false;    // whether it writes its input's bytes as they are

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
