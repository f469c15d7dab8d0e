#include "conformance/samples.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tops::conformance {
namespace {

constexpr std::array<Bits, 4> kTrueBytes = {1, 2, 0x80, 0xff};
constexpr std::array<Real, 3> kNotFinite = {kNan, kInf, -kInf};

Bits all_bits(tops_dtype dtype) { return ~Bits{0} >> (64 - 8 * size_of(dtype)); }

Reals special_magnitudes() {
  Reals list = {0, 1, 2, 3, 44, 300, 0.5, 1.5, 2.5, 0.1L, 1e-5L, 1e-25L, 1e25L, 5e9, kInf, kNan};
  for (const int width : {7, 8, 15, 16, 24, 31, 32, 53, 60, 63, 64}) {
    const Real power = std::ldexp(Real{1}, width);
    list.insert(list.end(), {power - 1, power, power + 1});
  }
  for (const tops_dtype type : kFloatTypes) {
    const Real least = ulp(type, 0);
    const Real gap = ulp(type, 1);
    const Real overflow = highest(type) + ulp(type, highest(type)) / 2;
    list.insert(list.end(), {least, least / 2, least * 1.5L, least / gap, least / gap - least});
    list.insert(list.end(), {highest(type), overflow, overflow * (1 - 0x1p-40L)});
    // Adding a half and flooring fails on the first two. The last is rounded wrongly by way of float32.
    list.insert(list.end(), {0.5L - gap / 4, 1 / gap + 1, 1 / gap - 0.5L, 1 + gap / 2 + 0x1p-40L});
  }
  list.insert(list.end(), {0x1p30L + 0x1p22L + 1, 0x1p62L + 0x1p38L + 1, 0x1p62L + 0x1p54L + 1});
  return list;
}

Array make_special_values(tops_dtype dtype) {
  std::vector<Bits> bits;
  for (const Real magnitude : special_magnitudes()) {
    bits.insert(bits.end(), {encode(dtype, magnitude), encode(dtype, -magnitude)});
  }
  if (dtype == TOPS_BOOL) bits.insert(bits.end(), kTrueBytes.begin(), kTrueBytes.end());
  // A signalling NaN whose payload would not survive a shift, and a NaN that a rounding carry would wrap.
  if (is_float(dtype)) bits.insert(bits.end(), {encode(dtype, kInf) + 1, all_bits(dtype)});
  std::sort(bits.begin(), bits.end());
  bits.erase(std::unique(bits.begin(), bits.end()), bits.end());
  return from_bits(dtype, {std::ssize(bits)}, bits);
}

Bits ordinary(tops_dtype dtype, Random& random) {
  if (!is_float(dtype)) return encode(dtype, random.below(101) - (is_signed(dtype) ? random.below(101) : 0));
  const Real fraction = random.symmetric();
  return encode(dtype, (fraction + (fraction < 0 ? -1 : 1)) * (1 << random.below(5)) / 8);
}

Bits on_grid(tops_dtype dtype, Random& random) {
  const Real step = random.below(7) - (is_unsigned(dtype) ? 0 : 3);
  return encode(dtype, is_float(dtype) ? step / 2 : step);
}

Bits special(tops_dtype dtype, Random& random) {
  const int64_t choice = random.below(8);
  if (choice < 2) return random.pick(special_values(dtype).bits);
  if (choice < 4) return random.next() & all_bits(dtype);
  return choice < 6 ? on_grid(dtype, random) : ordinary(dtype, random);
}

Bits draw(tops_dtype dtype, Values values, Random& random) {
  if (dtype == TOPS_BOOL) return random.below(2) == 0 ? 0 : random.pick(kTrueBytes);
  if (values == Values::Grid) return on_grid(dtype, random);
  if (values == Values::Special) return special(dtype, random);
  if (values == Values::RareNan && random.below(50) == 0) return encode(dtype, random.pick(kNotFinite));
  return ordinary(dtype, random);
}

}  // namespace

Array Random::array(tops_dtype dtype, const Shape& shape, Values values) {
  std::vector<Bits> bits(count(shape) * part_count(dtype));
  for (Bits& element : bits) element = draw(part_type(dtype), values, *this);
  return from_bits(dtype, shape, std::move(bits));
}

Array Random::between(tops_dtype dtype, const Shape& shape, Real low, Real high) {
  Reals values(count(shape) * part_count(dtype));
  for (Real& value : values) value = (low + high) / 2 + symmetric() * (high - low) / 2;
  return from_values(dtype, shape, values);
}

const Array& special_values(tops_dtype dtype) {
  static const Arrays tables = [] {
    Arrays made(TOPS_FLOAT64 + 1);
    for (const tops_dtype type : kAllTypes) made[type] = make_special_values(type);
    return made;
  }();
  return tables[dtype];
}

Array rounding_traps(tops_dtype dtype, Random& random) {
  constexpr int kPerType = 200;
  std::vector<Bits> bits;
  for (tops_dtype narrow = TOPS_FLOAT16; narrow <= kStorageTypes.back(); ++narrow) {
    for (int made = 0; made < kPerType; ++made) {
      const Real fraction = random.symmetric();
      const Real below =
          round_to(narrow, is_float(dtype) ? decode(narrow, random.next() & all_bits(narrow))
                                           : fraction * highest(dtype) / bit(random.below(24)));
      if (!std::isfinite(below)) continue;
      const Bits midpoint = encode(dtype, below + std::copysign(ulp(narrow, below) / 2, below));
      for (const Bits near : {midpoint - 1, midpoint, midpoint + 1}) bits.push_back(near & all_bits(dtype));
    }
  }
  return from_bits(dtype, {std::ssize(bits)}, bits);
}

Array with_few_not_finite(const Array& floats, Random& random) {
  Reals values = floats.values;
  if (values.empty()) return floats;
  const int64_t size = std::ssize(values);
  for (const int64_t at : {int64_t{0}, size - 1, random.below(size)}) values[at] = random.pick(kNotFinite);
  return from_values(floats.dtype, floats.shape, values);
}

Array every_pattern(tops_dtype dtype) {
  std::vector<Bits> bits(all_bits(dtype) + 1);
  std::iota(bits.begin(), bits.end(), 0);
  return from_bits(dtype, {std::ssize(bits)}, bits);
}

}  // namespace tops::conformance
