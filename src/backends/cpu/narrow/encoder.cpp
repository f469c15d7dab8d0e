#include "backends/cpu/narrow/encoder.h"

#include <cmath>
#include <numeric>

#include "backends/cpu/simd/elements.h"

namespace tops::cpu::narrow {
namespace {

using Floats = Vec<float>;

// The limits of Scheme::Int8, which let BytePairLoop sum in int16. They hold for every kernel, so that all
// give the same bits.
//
// No element passes kMaxStep, and in a row nor does the sum of elements 2n and 2n + 1, which rounding may
// take to 128. So a pair's products with an Unsigned column come to at most 128 * 255.
constexpr float kMaxStep = 127;
// A group is the 16 elements of a block that meet in one int16: the even pairs, or the odd ones. Rounding
// adds at most 2 to its norm, so by Cauchy and Schwarz two groups have a dot product of at most 181 * 181 =
// 32761.
constexpr float kMaxGroupNorm = 179;

// Within these, no square, scale, product or sum leaves the normal floats.
constexpr float kMinMagnitude = 0x1p-40F;
constexpr float kMaxMagnitude = 0x1p40F;

// A NaN is regular: it spreads through the sums or the scale.
bool is_irregular(float magnitude) {
  return magnitude > kMaxMagnitude || (magnitude < kMinMagnitude && magnitude != 0);
}

template <int Distance> TOPS_INLINE Floats add_lanes(Floats x) {
  if constexpr (Distance < Floats::kLanes) return x + shuffle<Butterfly<Distance>>(x, x);
  return x;
}

float largest_lane(Floats magnitudes) {
  return std::bit_cast<float>(xsimd::reduce_max(reinterpret<int32_t>(magnitudes).raw));
}

struct Extremes {
  float element;       // the largest magnitude, or NaN
  float pair;          // that of a pair's sum
  float group_square;  // that of a group's norm, squared
};

Extremes measure(const float* x, int64_t count) {
  constexpr int kVectors = kBlock / Floats::kLanes;
  Floats element = 0;
  Floats pair = 0;
  Floats group = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    std::array<Floats, kVectors> squares;
    Floats block_pair = 0;
    for (int n = 0; n < kVectors; ++n) {
      const Floats values = load(x + first + n * Floats::kLanes);
      element = max_magnitude(element, values);
      block_pair = n == 0 ? abs(add_lanes<1>(values)) : max_unordered(block_pair, abs(add_lanes<1>(values)));
      squares[n] = values * values;
    }
    pair = max_unordered(pair, block_pair);
    // Elements that are 16, 8, 4 and 1 apart are added in that order, whatever the length of a vector.
    for (int half = kVectors / 2; half > 0; half /= 2) {
      for (int n = 0; n < half; ++n) squares[n] = squares[n] + squares[n + half];
    }
    group = max_unordered(group, add_lanes<1>(add_lanes<4>(add_lanes<8>(squares[0]))));
  }
  return {largest_lane(element), largest_lane(pair), largest_lane(group)};
}

float quantise(const float* __restrict x, int64_t count, Encoder::Side side, int8_t* __restrict to) {
  const Extremes largest = measure(x, count);
  if (is_irregular(largest.element) || !(largest.element > 0)) {
    std::fill_n(to, count, 0);
    return is_irregular(largest.element) ? kIrregular : largest.element;
  }
  const float peak = side == Encoder::Side::Row ? std::max(largest.element, largest.pair) : largest.element;
  const float scale = std::max(peak / kMaxStep, std::sqrt(largest.group_square) / kMaxGroupNorm);
  const float inverse = 1 / scale;
  // Adding this rounds to the nearest integer, and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  for (int64_t n = 0; n < count; ++n)
    to[n] = static_cast<int8_t>(std::bit_cast<int32_t>(x[n] * inverse + kRounder));
  return scale;
}

// The word that starts a block of Encoding::WithOffset: -128 times the sum of each group, as two wrapping
// int16.
uint32_t offset_word(const int8_t* block) {
  using Shorts = Native<int16_t, 8>;
  using Wrapping = Native<uint16_t, 8>;
  Shorts sums = {};
  for (int half = 0; half < 2; ++half) {
    const auto pairs = detail::read<Wrapping>(block + half * sizeof(Shorts));
    sums += (std::bit_cast<Shorts>(pairs) >> 8) + (std::bit_cast<Shorts>(pairs << 8) >> 8);
  }
  sums += shuffle<Butterfly<4>>(sums, sums);
  sums += shuffle<Butterfly<2>>(sums, sums);
  return std::bit_cast<Native<uint32_t, 4>>(std::bit_cast<Wrapping>(-sums) * kByteOffset)[0];
}

void flip_bytes(const int8_t* from, int64_t count, int8_t* to) {
  for (int64_t n = 0; n < count; ++n) to[n] = static_cast<int8_t>(from[n] ^ kByteOffset);
}

void write_bytes(const int8_t* __restrict bytes, int64_t count, Encoding encoding, std::byte* __restrict to) {
  if (encoding == Encoding::Signed) {
    std::memcpy(to, bytes, count);
  } else if (encoding == Encoding::Unsigned) {
    flip_bytes(bytes, count, reinterpret_cast<int8_t*>(to));
  } else if (encoding == Encoding::WithOffset) {
    for (int64_t first = 0; first < count; first += kBlock, to += block_bytes(Encoding::WithOffset)) {
      detail::write(to, offset_word(bytes + first));
      std::memcpy(to + sizeof(uint32_t), bytes + first, kBlock);
    }
  } else {
    using Shorts = Vec<int16_t>;
    constexpr int kBytes = sizeof(Shorts);
    for (int64_t first = 0; first < count; first += kBytes) {
      const auto pairs = detail::read<Shorts>(bytes + first);
      const auto even = reinterpret<int32_t>((pairs << 8) >> 8);
      const auto odd = reinterpret<int32_t>(pairs >> 8);
      detail::write(to + 2 * first, shuffle<Zip<0>>(even, odd));
      if (first + kBytes / 2 < count) detail::write(to + 2 * first + kBytes, shuffle<Zip<1>>(even, odd));
    }
  }
}

float write_floats(const float* x, int64_t count, Encoding encoding, std::byte* to) {
  Floats largest = 0;
  for (int64_t n = 0; n < count; n += Floats::kLanes) {
    const Floats values = load(x + n);
    largest = max_magnitude(largest, values);
    if (encoding == Encoding::Float) {
      store(reinterpret_cast<float*>(to) + n, values);
    } else {
      store(reinterpret_cast<BFloat16*>(to) + n, values);
    }
  }
  return is_irregular(largest_lane(largest)) ? kIrregular : 1;
}

}  // namespace

// The bytes have room for whole vectors, which on AVX-512 are longer than a block.
int64_t Encoder::buffer_bytes(const Config& config, int64_t depth) {
  return round_up(config.padded(depth), kCacheLine) * int64_t{sizeof(float) + sizeof(int8_t)};
}

Encoder::Encoder(const Config& config, Side side, int64_t depth, std::byte* buffer)
    : scheme_(config.scheme),
      side_(side),
      encoding_(side == Side::Row ? config.rows : config.columns),
      count_(config.padded(depth)),
      floats_(reinterpret_cast<float*>(buffer)),
      bytes_(reinterpret_cast<int8_t*>(floats_ + count_)) {}

const float* Encoder::read_floats(const gemm::Rows& operand, int64_t index) {
  if (operand.is_plain(TOPS_FLOAT32) && operand.width() == count_)
    return reinterpret_cast<const float*>(operand.row(index));
  operand.read({index, 1}, {0, operand.width()}, TOPS_FLOAT32, floats_, 0);
  std::fill(floats_ + operand.width(), floats_ + count_, 0);
  return floats_;
}

float Encoder::encode(const gemm::Rows& operand, int64_t index, std::byte* to) {
  if (scheme_ == Scheme::Bfloat16) {
    const float scale = write_floats(read_floats(operand, index), count_, encoding_, to);
    // Rounding would make a signalling NaN quiet, and the form may be all that is left of it.
    if (operand.dtype() == TOPS_BFLOAT16)
      operand.read({index, 1}, {0, operand.width()}, TOPS_BFLOAT16, to, 0);
    return scale;
  }
  float scale = 1;
  if (scheme_ == Scheme::Int8) {
    scale = quantise(read_floats(operand, index), count_, side_, bytes_);
  } else {
    operand.read({index, 1}, {0, operand.width()}, operand.dtype(), bytes_, 0);
    if (operand.dtype() == TOPS_UINT8) flip_bytes(bytes_, operand.width(), bytes_);
    std::fill(bytes_ + operand.width(), bytes_ + count_, 0);
  }
  write_bytes(bytes_, count_, encoding_, to);
  return scale;
}

int32_t Encoder::sum() const {
  return scheme_ == Scheme::Bfloat16 ? 0 : std::accumulate(bytes_, bytes_ + count_, 0);
}

}  // namespace tops::cpu::narrow
