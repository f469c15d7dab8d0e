#include "backends/cpu/loop.h"

#include <cstring>

#include "backends/cpu/moves.h"

namespace tops::cpu {

void Loop::run(const LoopArgs& args, int64_t count) const {
  const int64_t tail = count % kBlock;
  if (count != tail) blocks(args, count - tail);
  if (tail == 0) return;

  using Block = std::array<std::byte, kBlock * element_size(kExactType)>;
  alignas(kCacheLine) std::array<Block, kMaxLoopInputs + 1> padded;
  LoopArgs rest = args;
  advance(rest, count - tail);
  const int size = element_size(input_type);
  for (int i = 0; i < input_count; ++i) {
    if (rest.steps[i] == 0) continue;
    copy_padded(padded[i].data(), kBlock * size, rest.inputs[i], tail * size);
    rest.inputs[i] = padded[i].data();
  }
  std::byte* output = rest.output;
  rest.output = padded.back().data();
  blocks(rest, kBlock);
  copy_bytes(output, rest.output, tail * element_size(output_type));
}

}  // namespace tops::cpu
