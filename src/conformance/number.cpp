#include "conformance/number.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cstdio>

namespace tops::conformance {
namespace {

struct Format {
  int size;
  Real lowest;
  Real highest;
  int digits = 0;        // of a float's significand, with the hidden bit
  int min_exponent = 0;  // of its least normal number
  bool has_infinity = true;

  Bits sign_bit() const { return Bits{1} << (8 * size - 1); }
};

constexpr std::array<Format, TOPS_FLOAT8_E5M2 + 1> kFormats = {{
    {0, 0, 0},
    {1, 0, 1},
    {1, INT8_MIN, INT8_MAX},
    {2, INT16_MIN, INT16_MAX},
    {4, INT32_MIN, INT32_MAX},
    {8, static_cast<Real>(INT64_MIN), static_cast<Real>(INT64_MAX)},
    {1, 0, UINT8_MAX},
    {2, 0, UINT16_MAX},
    {4, 0, UINT32_MAX},
    {8, 0, static_cast<Real>(UINT64_MAX)},
    {2, -65504, 65504, 11, -14},
    {2, -0x1.fep127, 0x1.fep127, 8, -126},
    {4, -FLT_MAX, FLT_MAX, 24, -126},
    {8, -DBL_MAX, DBL_MAX, 53, -1022},
    {1, -448, 448, 4, -6, false},
    {1, -57344, 57344, 3, -14},
}};

// These two replace ldexp and ilogb, which would take most of a run's time. They span double's range.
Real power_of_two(int exponent) { return std::bit_cast<double>(static_cast<Bits>(exponent + 1023) << 52); }

int exponent_of(const Format& format, Real value) {
  const double magnitude = std::min(std::abs(static_cast<double>(value)), DBL_MAX);
  return std::max(static_cast<int>(std::bit_cast<Bits>(magnitude) >> 52) - 1023, format.min_exponent);
}

Real round_short(tops_dtype type, Real value) {
  const Real overflow = kFormats[type].has_infinity ? kInf : kNan;
  if (!std::isfinite(value)) return std::isnan(value) ? value : std::copysign(overflow, value);
  // Beside this number the last place of a Real is the last place of `type`, so the addition rounds.
  const Real shifter = ulp(type, value) / std::numeric_limits<Real>::epsilon();
  const Real rounded = (std::abs(value) + shifter) - shifter;
  return std::copysign(rounded > highest(type) || std::abs(value) > FLT_MAX ? overflow : rounded, value);
}

// The least magnitude that is no finite number.
Bits first_special(const Format& format) {
  const int fraction_bits = format.has_infinity ? format.digits - 1 : 0;
  return (format.sign_bit() - 1) >> fraction_bits << fraction_bits;
}

Bits encode_short(tops_dtype type, Real value) {
  const Format& format = kFormats[type];
  const Bits sign = std::signbit(value) ? format.sign_bit() : 0;
  const Real magnitude = std::abs(round_short(type, value));
  if (std::isnan(magnitude)) return sign | (format.sign_bit() - 1);
  if (std::isinf(magnitude)) return sign | first_special(format);
  // A normal number's hidden bit carries into the exponent field.
  const auto binades = static_cast<Bits>(exponent_of(format, magnitude) - format.min_exponent);
  const auto significand = static_cast<Bits>(static_cast<double>(magnitude / ulp(type, magnitude)));
  return sign | ((binades << (format.digits - 1)) + significand);
}

Real decode_short(const Format& format, Bits bits) {
  const Real sign = (bits & format.sign_bit()) != 0 ? -1 : 1;
  const Bits magnitude = bits & (format.sign_bit() - 1);
  if (magnitude >= first_special(format))
    return magnitude == first_special(format) && format.has_infinity ? sign * kInf
                                                                     : std::copysign(kNan, sign);
  const int fraction_bits = format.digits - 1;
  const int binades = std::max(static_cast<int>(magnitude >> fraction_bits) - 1, 0);
  const int significand = static_cast<int>(magnitude) - (binades << fraction_bits);
  return sign * significand * power_of_two(format.min_exponent + binades - fraction_bits);
}

}  // namespace

int size_of(tops_dtype type) { return kFormats[part_type(type)].size * part_count(type); }
Real lowest(tops_dtype type) { return kFormats[part_type(type)].lowest; }
Real highest(tops_dtype type) { return kFormats[part_type(type)].highest; }

Real ulp(tops_dtype type, Real value) {
  const Format& format = kFormats[part_type(type)];
  return power_of_two(exponent_of(format, value)) * power_of_two(1 - format.digits);
}

Real round_to(tops_dtype type, Real value) {
  if (part_type(type) == TOPS_FLOAT64) return static_cast<double>(value);
  if (part_type(type) == TOPS_FLOAT32) return static_cast<float>(value);
  if (is_float(type)) return round_short(type, value);
  return decode(type, encode(type, value));
}

Bits encode(tops_dtype type, Real value) {
  if (part_type(type) == TOPS_FLOAT64) return std::bit_cast<Bits>(static_cast<double>(value));
  if (part_type(type) == TOPS_FLOAT32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (is_float(type)) return encode_short(type, value);
  if (type == TOPS_BOOL) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const int spare = 64 - 8 * size_of(type);
  return twos_complement(std::clamp(value, lowest(type), highest(type))) << spare >> spare;
}

Real decode(tops_dtype type, Bits bits) {
  if (part_type(type) == TOPS_FLOAT64) return std::bit_cast<double>(bits);
  if (part_type(type) == TOPS_FLOAT32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (is_float(type)) return decode_short(kFormats[type], bits);
  if (type == TOPS_BOOL) return (bits & 0xff) != 0 ? 1 : 0;
  const int spare = 64 - 8 * size_of(type);
  if (is_signed(type)) return static_cast<Real>(static_cast<int64_t>(bits << spare) >> spare);
  return static_cast<Real>(bits << spare >> spare);
}

std::string to_text(Real value, tops_dtype type) {
  const int digits = part_type(type) == TOPS_FLOAT64 ? 17 : is_float(part_type(type)) ? 9 : 20;
  std::array<char, 48> text{};
  const int length = std::snprintf(text.data(), text.size(), "%.*Lg", digits, value);
  return {text.data(), static_cast<size_t>(std::max(length, 0))};
}

}  // namespace tops::conformance
