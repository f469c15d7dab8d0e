// Software models of the x86 instructions in backends/cpu/narrow/instructions.h, after Intel's descriptions.
#pragma once

#include <cmath>
#include <stdexcept>

#include "backends/cpu/narrow/instructions.h"

namespace tops::test {

template <class T, class From> auto lanes_of(const From& x) {
  return std::bit_cast<std::array<T, sizeof(From) / sizeof(T)>>(x);
}

// Each lane of `sum` plus the products of the A and B that lie in the same bytes. The addition wraps.
template <class Lane, class A, class B, class Sum, class Words>
[[gnu::noinline]] Sum add_products(Sum sum, Words a, Words b) {
  constexpr size_t kTerms = sizeof(Lane) / sizeof(A);
  const auto left = lanes_of<A>(a);
  const auto right = lanes_of<B>(b);
  auto sums = lanes_of<Lane>(sum);
  for (size_t lane = 0; lane < sums.size(); ++lane) {
    int64_t products = 0;
    for (size_t n = lane * kTerms; n < (lane + 1) * kTerms; ++n) products += left[n] * right[n];
    if (sizeof(Lane) == 2) products = std::clamp<int64_t>(products, INT16_MIN, INT16_MAX);  // VPMADDUBSW
    sums[lane] = static_cast<Lane>(sums[lane] + products);
  }
  return std::bit_cast<Sum>(sums);
}

inline float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

inline float add_bfloat_product(float sum, uint16_t a, uint16_t b) {
  const auto widened = [](uint32_t bits) { return flushed(std::bit_cast<float>(bits << 16)); };
  return flushed(std::fma(widened(a), widened(b), flushed(sum)));
}

template <int Bytes> struct AvxModel : cpu::narrow::Registers<Bytes> {
  using Words = typename cpu::narrow::Registers<Bytes>::Words;
  using Shorts = typename cpu::narrow::Registers<Bytes>::Shorts;
  using Floats = typename cpu::narrow::Registers<Bytes>::Floats;
  static constexpr int kRegisters = Bytes == 64 ? 32 : 16;

  [[gnu::noinline]] static Floats fma(Floats sum, Floats a, Floats b) {
    for (int n = 0; n < Bytes / 4; ++n) sum[n] = std::fma(a[n], b[n], sum[n]);
    return sum;
  }
  static Words add_short_pairs(Words sum, Words a, Words b) {
    return add_products<int32_t, int16_t, int16_t>(sum, a, b);
  }
  static Shorts add_byte_pairs(Shorts sum, Words a, Words b) {
    return add_products<int16_t, int8_t, uint8_t>(sum, a, b);
  }
  static Words add_byte_quads(Words sum, Words a, Words b) {
    return add_products<int32_t, uint8_t, int8_t>(sum, a, b);
  }
  [[gnu::noinline]] static Floats add_bfloat_pairs(Floats sum, Words a, Words b) {
    const auto left = lanes_of<uint16_t>(a);
    const auto right = lanes_of<uint16_t>(b);
    for (int n = Bytes / 2 - 1; n >= 0; --n) sum[n / 2] = add_bfloat_product(sum[n / 2], left[n], right[n]);
    return sum;
  }
};

// It throws where the processor would fault.
struct AmxModel {
  using Row = std::array<std::byte, 64>;
  static inline std::array<std::array<Row, 16>, 8> tiles;
  static inline cpu::narrow::TileShapes shapes = {.palette = 0};

  static void require(bool condition) {
    if (!condition) throw std::logic_error("an AMX instruction would fault");
  }

  static void configure(const cpu::narrow::TileShapes& wanted) {
    require(wanted.palette == 1 && wanted.reserved == decltype(wanted.reserved){});
    for (size_t n = 0; n < wanted.rows.size(); ++n)
      require(wanted.rows[n] <= (n < 8 ? 16 : 0) && wanted.row_bytes[n] <= (n < 8 ? 64 : 0));
    shapes = wanted;
    tiles = {};
  }
  static void release() { shapes = {.palette = 0}; }

  template <int Tile> static void zero() {
    require(shapes.rows[Tile] != 0);
    tiles[Tile] = {};
  }
  template <int Tile> static void load(const std::byte* from, int64_t stride) {
    zero<Tile>();
    for (int row = 0; row < shapes.rows[Tile]; ++row)
      std::memcpy(&tiles[Tile][row], from + row * stride, shapes.row_bytes[Tile]);
  }
  template <int Tile> static void store(std::byte* to, int64_t stride) {
    require(shapes.rows[Tile] != 0);
    for (int row = 0; row < shapes.rows[Tile]; ++row)
      std::memcpy(to + row * stride, &tiles[Tile][row], shapes.row_bytes[Tile]);
  }

  static void require_fit(int sum, int a, int b) {
    require(sum != a && sum != b && a != b && shapes.rows[sum] != 0 && shapes.rows[sum] == shapes.rows[a] &&
            shapes.row_bytes[sum] == shapes.row_bytes[b] && shapes.row_bytes[a] == 4 * shapes.rows[b]);
  }

  template <int Sum, int A, int B> static void add_byte_products() {
    require_fit(Sum, A, B);
    for (int m = 0; m < shapes.rows[Sum]; ++m) {
      for (int k = 0; k < shapes.rows[B]; ++k) {
        std::array<int32_t, 16> repeated;
        repeated.fill(lanes_of<int32_t>(tiles[A][m])[k]);
        tiles[Sum][m] =
            add_products<int32_t, int8_t, int8_t>(tiles[Sum][m], std::bit_cast<Row>(repeated), tiles[B][k]);
      }
    }
  }

  // The even and the odd elements have sums of their own, which are added at the end.
  template <int Sum, int A, int B> static void add_bfloat_products() {
    require_fit(Sum, A, B);
    for (int m = 0; m < shapes.rows[Sum]; ++m) {
      const auto left = lanes_of<uint16_t>(tiles[A][m]);
      std::array<float, 32> parts = {};
      for (int k = 0; k < shapes.rows[B]; ++k) {
        const auto right = lanes_of<uint16_t>(tiles[B][k]);
        for (int n = 0; n < 32; ++n) parts[n] = add_bfloat_product(parts[n], left[2 * k + n % 2], right[n]);
      }
      auto sums = lanes_of<float>(tiles[Sum][m]);
      for (int n = 0; n < 16; ++n) sums[n] = flushed(sums[n] + flushed(parts[2 * n] + parts[2 * n + 1]));
      tiles[Sum][m] = std::bit_cast<Row>(sums);
    }
  }
};

}  // namespace tops::test
