// A body is what the elementwise driver runs: a Loop, or a fused kernel's ChainBody. It has the members of a
// Loop, but its inputs may differ in type, so input_type(body, i) gives the type of each.
#pragma once

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/loop.h"

namespace tops::cpu {

inline tops_dtype input_type(const Loop& loop, int /*input*/) { return loop.input_type; }

// Whether some elements can be computed twice, which they cannot be in place.
inline bool is_repeatable(const LoopArgs& args, int input_count) {
  for (int i = 0; i < input_count; ++i) {
    if (args.inputs[i] == args.output) return false;
  }
  return true;
}

// Implements a body's `run` with its `blocks`. The last block overlaps the one before it, or else it goes
// through zero-padded copies.
template <class Body> void run_padded(const Body& body, const LoopArgs& args, int64_t count) {
  const int64_t tail = count % kBlock;
  if (count != tail) body.blocks(args, count - tail);
  if (tail == 0) return;

  LoopArgs rest;
  rest.assign(args, body.input_count);
  if (count > kBlock && is_repeatable(args, body.input_count)) {
    body.advance(rest, count - kBlock);
    return body.blocks(rest, kBlock);
  }
  using Block = std::array<std::byte, kMaxBlockBytes>;
  alignas(kCacheLine) std::array<Block, kMaxLoopInputs + 1> padded;
  body.advance(rest, count - tail);
  for (int i = 0; i < body.input_count; ++i) {
    if (rest.steps[i] == 0) continue;
    const int size = element_size(input_type(body, i));
    copy_padded(padded[i].data(), kBlock * size, rest.inputs[i], tail * size);
    rest.inputs[i] = padded[i].data();
  }
  std::byte* output = rest.output;
  rest.output = padded.back().data();
  body.blocks(rest, kBlock);
  copy_bytes(output, rest.output, tail * element_size(body.output_type));
}

}  // namespace tops::cpu
