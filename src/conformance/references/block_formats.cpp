#include "conformance/references/block_formats.h"

#include <algorithm>

#include "conformance/problem.h"

namespace tops::conformance {
namespace {

// Some bits of one byte.
struct Field {
  int64_t byte = 0;
  int64_t shift = 0;
  int bits = 0;
};

// A number's low bits, and its high bits if they are elsewhere.
using Fields = std::array<Field, 2>;

// Field i of an array in which `period` consecutive fields take the low bits of as many bytes, the next
// `period` take the bits above those, and so on until the bytes are full.
Field interleaved(int64_t start, int bits, int64_t period, int64_t i) {
  const int64_t in_bytes = period * 8 / bits;
  return {start + i / in_bytes * period + i % period, i % in_bytes / period * bits, bits};
}

Fields code_fields(const BlockFormat& format, int64_t i) {
  if (format.is_plain()) return {interleaved(0, format.code_bits, 1, i)};
  if (format.is("q8_0")) return {Field{2 + i, 0, 8}};
  if (format.is("q2_k")) return {interleaved(16, 2, 32, i)};
  if (format.is("q3_k")) return {interleaved(32, 2, 32, i), interleaved(0, 1, 32, i)};
  if (format.is("q4_k")) return {interleaved(16, 4, 32, i)};
  if (format.is("q5_k")) return {interleaved(48, 4, 32, i), interleaved(16, 1, 32, i)};
  if (format.is("q6_k")) return {interleaved(0, 4, 64, i), interleaved(128, 2, 32, i)};
  return {interleaved(format.bytes - 16, 4, 16, i),
          format.code_bits == 5 ? interleaved(format.bytes - 20, 1, 1, i) : Field()};
}

int64_t read(std::span<const Bits> block, const Fields& fields) {
  const auto part = [&](const Field& field) {
    return block[field.byte] >> field.shift & (bit(field.bits) - 1);
  };
  return static_cast<int64_t>(part(fields[0]) | part(fields[1]) << fields[0].bits);
}

// q4_k's and q5_k's scales (0) and minima (1).
Fields six_bits(int64_t which, int64_t group) {
  if (group < 4) return {Field{4 + 4 * which + group, 0, 6}};
  return {Field{8 + group, 4 * which, 4}, Field{4 * which + group, 6, 2}};
}

Real as_signed(int64_t code, int bits) { return static_cast<Real>(code - (code >> (bits - 1) << bits)); }

}  // namespace

const std::vector<BlockFormat>& block_formats() {
  static const std::vector<BlockFormat> formats = {{"q8_0", 32, 34, 8, {0}},
                                                   {"q4_0", 32, 18, 4, {0}},
                                                   {"q4_1", 32, 20, 4, {0, 2}},
                                                   {"q5_0", 32, 22, 5, {0}},
                                                   {"q5_1", 32, 24, 5, {0, 2}},
                                                   {"q2_k", 256, 84, 2, {80, 82}},
                                                   {"q3_k", 256, 110, 3, {108}},
                                                   {"q4_k", 256, 144, 4, {0, 2}},
                                                   {"q5_k", 256, 176, 5, {0, 2}},
                                                   {"q6_k", 256, 210, 6, {208}},
                                                   {"iq4_nl", 32, 18, 4, {0}},
                                                   {"mxfp4", 32, 17, 4},
                                                   {"int8", 1, 1, 8},
                                                   {"uint8", 1, 1, 8},
                                                   {"int4", 2, 1, 4},
                                                   {"uint4", 2, 1, 4}};
  return formats;
}

const BlockFormat& block_format(std::string_view name) {
  const auto found = std::ranges::find(block_formats(), name, &BlockFormat::name);
  if (found == block_formats().end()) throw Refusal{"there is no such format"};
  return *found;
}

Real four_bit_float(int64_t code) {
  const int exponent = static_cast<int>(code >> 1 & 3);
  const Real fraction = (code & 1) / 2.0L;
  const Real size = exponent == 0 ? fraction : std::ldexp(1 + fraction, exponent - 1);
  return code > 8 ? -size : size;  // GGUF has no negative zero
}

Weight weight_in(const BlockFormat& format, std::span<const Bits> block, int64_t i) {
  const int64_t code = read(block, code_fields(format, i));
  const auto whole = static_cast<Real>(code);
  if (format.is_plain())
    return {.level = format.lowest_code() < 0 ? as_signed(code, format.code_bits) : whole};
  if (format.is("mxfp4"))
    return {std::ldexp(1.0L, static_cast<int>(block[0]) - 128), 2 * four_bit_float(code)};

  const auto float16 = [&](size_t n) {
    return decode(TOPS_FLOAT16, block[format.float16s[n]] | block[format.float16s[n] + 1] << 8);
  };
  const auto number = [&](const Fields& fields) { return static_cast<Real>(read(block, fields)); };
  const Real unit = float16(0);
  const Real centred = whole - std::ldexp(1.0L, format.code_bits - 1);
  if (format.is("q8_0")) return {unit, as_signed(code, 8)};
  if (format.is("iq4_nl")) {
    constexpr std::array<Real, 16> kPalette = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};
    return {unit, kPalette[code]};
  }
  if (format.elements == 32)
    return format.has_minimum() ? Weight{unit, whole, float16(1)} : Weight{unit, centred};
  if (format.is("q2_k"))
    return {unit * number({Field{i / 16, 0, 4}}), whole, -(float16(1) * number({Field{i / 16, 4, 4}}))};
  if (format.is("q3_k"))
    return {unit * (number({interleaved(96, 4, 8, i / 16), interleaved(104, 2, 4, i / 16)}) - 32), centred};
  if (format.is("q6_k")) return {unit * decode(TOPS_INT8, block[192 + i / 16]), centred};
  return {unit * number(six_bits(0, i / 32)), whole, -(float16(1) * number(six_bits(1, i / 32)))};
}

void put_code(const BlockFormat& format, std::span<Bits> block, int64_t i, int64_t code) {
  auto rest = static_cast<Bits>(code);
  for (const Field& field : code_fields(format, i)) {
    block[field.byte] |= (rest & (bit(field.bits) - 1)) << field.shift;
    rest >>= field.bits;
  }
}

void put_float16(std::span<Bits> block, int64_t at, Real value) {
  const Bits bits = encode(TOPS_FLOAT16, value);
  block[at] = bits & 255;
  block[at + 1] = bits >> 8;
}

}  // namespace tops::conformance
