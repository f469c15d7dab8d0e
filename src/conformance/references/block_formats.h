// The formats of quantize and dequantize, bit by bit, as GGUF and ONNX define them.
#pragma once

#include <span>
#include <string_view>

#include "conformance/array.h"

namespace tops::conformance {

struct BlockFormat {
  const char* name;
  int64_t elements;  // in a block
  int64_t bytes;
  int code_bits;
  std::vector<int64_t> float16s{};  // where its scale starts, and its minimum if it has one

  bool is(std::string_view other) const { return other == name; }
  bool is_plain() const { return elements <= 2; }
  bool has_minimum() const { return float16s.size() == 2; }
  // Whether its scales are the result of a search, so that quantize has many right answers.
  bool is_searched() const { return elements == 256 || is("iq4_nl"); }
  // For a plain format.
  Real lowest_code() const { return name[0] == 'i' ? -std::ldexp(1.0L, code_bits - 1) : 0; }
};

const std::vector<BlockFormat>& block_formats();
const BlockFormat& block_format(std::string_view name);

// A weight is scale * level + minimum.
struct Weight {
  Real scale = 0;
  Real level = 0;
  Real minimum = -Real{0};

  Real value() const { return round_to(TOPS_FLOAT32, round_to(TOPS_FLOAT32, scale * level) + minimum); }
  Real magnitude() const { return std::abs(scale * level) + std::abs(minimum); }
};

// Weight i of a block. In a plain format only its level is set, which is its code.
Weight weight_in(const BlockFormat& format, std::span<const Bits> block, int64_t i);

// Adds a code's low bits to a block that has zeros there.
void put_code(const BlockFormat& format, std::span<Bits> block, int64_t i, int64_t code);
void put_float16(std::span<Bits> block, int64_t at, Real value);

// What mxfp4's code stands for, at a scale of 1.
Real four_bit_float(int64_t code);

}  // namespace tops::conformance
