// A config describes one micro-kernel: how it wants its operands, and the shape of its tile.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/checked.h"

namespace tops::cpu::narrow {

enum class Scheme {
  Exact,     // 8-bit integers as they are, summed in int32
  Int8,      // floats quantised to 8 bits, within the limits in encoder.cpp, and summed in int32
  Bfloat16,  // floats rounded to bfloat16, summed in float32
};

// Rows of a and columns of b are padded with zeros to whole blocks of this many elements.
inline constexpr int64_t kBlock = 32;

// How the elements of a row of a, or of a column of b, lie in 32-bit words.
enum class Encoding {
  Signed,      // four int8
  Unsigned,    // four int8, each plus 128
  WithOffset,  // as Signed, but each block starts with a word that cancels the 128s of an Unsigned column
  Shorts,      // four int8 as two words of int16: elements 0 and 2, then 1 and 3
  Bfloat,      // two bfloat16
  Float,       // one float32
};

constexpr int64_t block_bytes(Encoding encoding) {
  if (encoding == Encoding::Float) return 4 * kBlock;
  if (encoding == Encoding::Shorts || encoding == Encoding::Bfloat) return 2 * kBlock;
  return encoding == Encoding::WithOffset ? kBlock + 4 : kBlock;
}

// The work of one call of a micro-kernel: a few encoded rows of a, times some panels. A panel holds word 0 of
// each of its columns, then word 1, and so on. Strides are in bytes.
struct Strip {
  const std::byte* rows;  // with room for Config::tile_rows, all of which AMX may read
  int64_t row_stride;
  int64_t row_count;
  const std::byte* panels;
  int64_t panel_count;
  int64_t words;    // of a column
  std::byte* sums;  // int32 or float32, with the same room
  int64_t sum_stride;
  // What to prefetch meanwhile: from `ahead` bytes past `panels` on, `ahead_step` bytes for each word of each
  // panel.
  int64_t ahead;
  int64_t ahead_step;
};

struct Config {
  // The length to which rows and columns are padded.
  int64_t padded(int64_t depth) const { return round_up(depth, depth_multiple); }
  int64_t row_bytes(int64_t depth) const { return padded(depth) / kBlock * block_bytes(rows); }
  int64_t column_bytes(int64_t depth) const { return padded(depth) / kBlock * block_bytes(columns); }

  Scheme scheme;
  Encoding rows;
  Encoding columns;
  int64_t tile_rows;
  int64_t panel_columns;
  int64_t depth_multiple;
  void (*multiply)(const Strip& strip);
};

// The best that this tier may use on this processor. Null if there is none that beats the plain GEMM.
const Config* find_config(Scheme scheme);

}  // namespace tops::cpu::narrow
