// What the launches of attention, conv, pooling and cross_entropy share.
#pragma once

#include "backends/gpu/variants.h"
// This continues the arguments that variants.h brings.
#include "backends/gpu/kernels/network_arguments.h"

namespace tops::gpu {

// This many blocks keep a large card busy. It is a constant and not read from the card, so that results do
// not depend on the card.
inline constexpr int64_t kEnoughBlocks = 512;

// Declines a count so large that adding two of them could overflow a 32-bit index.
inline int32_t narrowed(int64_t count, const char* what) {
  if (count >= int64_t{1} << 30) fail(TOPS_ERROR_UNSUPPORTED, "it takes fewer than 2^30 ", what);
  return static_cast<int32_t>(count);
}

// The type in which AnyFloat can read and write all of a call's operands.
inline tops_dtype widest_float(Call call) {
  for (int slot = 0; call->pass == TOPS_BACKWARD && slot < call->input_count; ++slot) {
    if (call.input_grad(slot) != nullptr && call.input_grad(slot)->dtype == TOPS_FLOAT64) return TOPS_FLOAT64;
  }
  return working_float(call);
}

// The arguments of a TileShape with one stage.
struct ProductShape {
  int down;
  int across;
  int rows;
  int columns;

  int threads() const { return down * across; }
  int64_t height() const { return int64_t{down} * rows; }
  int64_t width() const { return int64_t{across} * columns; }
  std::string name() const { return instance("TileShape", down, across, rows, columns, 16, 1, 1); }
};

}  // namespace tops::gpu
