// Turns a row of a, or a column of b, into the words that a micro-kernel reads.
#pragma once

#include "backends/cpu/gemm/rows.h"
#include "backends/cpu/narrow/config.h"

namespace tops::cpu::narrow {

// In place of a scale, for a row or column that has an infinity, or magnitudes so large or small that a
// narrow product could overflow or underflow. Its results are computed from the plain elements.
inline constexpr float kIrregular = -1;

// Flips a uint8 into an int8 that is 128 less, or the other way.
inline constexpr int kByteOffset = 128;

class Encoder {
 public:
  enum class Side { Row, Column };

  // The operand's rows are a's rows or b's columns: float32, or for Scheme::Exact, int8 or uint8. Columns of
  // Scheme::Bfloat16 may also have that type.
  Encoder(const Config& config, Side side, int64_t depth, std::byte* buffer);

  // A whole number of cache lines.
  static int64_t buffer_bytes(const Config& config, int64_t depth);

  // Writes one of them, padded. Returns kIrregular, or else for Scheme::Int8 the value of the integer 1.
  float encode(const gemm::Rows& operand, int64_t index, std::byte* to);

  // The sum of the int8 that were last encoded.
  int32_t sum() const;

 private:
  const float* read_floats(const gemm::Rows& operand, int64_t index);

  Scheme scheme_;
  Side side_;
  Encoding encoding_;
  int64_t count_;
  float* floats_;
  int8_t* bytes_;
};

}  // namespace tops::cpu::narrow
