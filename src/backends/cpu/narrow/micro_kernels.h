// The micro-kernels, as templates over the structs of instructions.h, and a function that gives each one's
// config.
#pragma once

#include "backends/cpu/narrow/config.h"
#include "backends/cpu/narrow/instructions.h"
#include "backends/cpu/simd/elements.h"

namespace tops::cpu::narrow {

inline constexpr int kPanelVectors = 2;

// A tile of `Rows` rows by `Panels` panels, as the loops below read and write it.
template <class Isa, int Rows, int Panels> class Tile {
 public:
  using Words = typename Isa::Words;
  static constexpr int kVectors = Panels * kPanelVectors;
  static constexpr int64_t kWordBytes = kPanelVectors * Isa::kBytes;  // one word of each column of a panel
  template <class Sum> using Sums = std::array<std::array<Sum, kVectors>, Rows>;

  TOPS_INLINE Tile(const Strip& strip, int64_t panel)
      : rows_(strip.rows),
        row_stride_(strip.row_stride),
        panel_bytes_(strip.words * kWordBytes),
        panels_(strip.panels + panel * panel_bytes_),
        sums_(strip.sums + panel * kWordBytes),
        sum_stride_(strip.sum_stride),
        ahead_(reinterpret_cast<intptr_t>(strip.panels) + strip.ahead +
               panel * strip.words * strip.ahead_step),
        ahead_step_(strip.ahead_step) {}

  TOPS_INLINE Words broadcast(int row, int word) const {
    return Words{} + detail::read<int32_t>(rows_ + row * row_stride_ + word * sizeof(int32_t));
  }
  TOPS_INLINE Words columns(int vector, int word) const {
    return detail::read<Words>(panels_ + vector / kPanelVectors * panel_bytes_ + word * kWordBytes +
                               vector % kPanelVectors * Isa::kBytes);
  }
  TOPS_INLINE std::byte* sum(int row, int vector) const {
    return sums_ + row * sum_stride_ + vector * Isa::kBytes;
  }
  // The share of the strip's prefetching that goes with that many words.
  TOPS_INLINE void prefetch_ahead(int words) {
    for (int panel = 0; panel < Panels; ++panel, ahead_ += words * ahead_step_)
      prefetch(nullptr, kWordBytes, ahead_);
  }
  TOPS_INLINE void advance(int row_words, int column_words) {
    rows_ += row_words * sizeof(int32_t);
    panels_ += column_words * kWordBytes;
  }

  // Calls visit(row, vector) for every sum, unrolled so that the sums stay in registers.
  template <class Visit> TOPS_INLINE static void for_each(Visit visit) {
#pragma GCC unroll 24
    for (int n = 0; n < Rows * kVectors; ++n) visit(n / kVectors, n % kVectors);
  }

  // Adds the products of one word of every row with what `load(vector)` gives of the columns.
  template <class Sum, class Load, class Add>
  TOPS_INLINE void step(Sums<Sum>& sums, int row_word, Load load, Add add) const {
    std::array<Words, kVectors> weights;
    Words x = {};
    for_each([&](int row, int vector) {
      if (row == 0) weights[vector] = load(vector);
      if (vector == 0) x = broadcast(row, row_word);
      sums[row][vector] = add(sums[row][vector], x, weights[vector]);
    });
  }

 private:
  const std::byte* rows_;
  int64_t row_stride_;
  int64_t panel_bytes_;
  const std::byte* panels_;
  std::byte* sums_;
  int64_t sum_stride_;
  int64_t ahead_;  // an address
  int64_t ahead_step_;
};

// The loop of a product that adds straight into its final sums. A word of a column meets Product::kParts
// words of a row, and `part` widens it for each.
template <class Product> struct DirectLoop {
  using Isa = typename Product::Isa;
  // Widening takes a register or two.
  static constexpr int kRows = Product::kParts > 1 && Isa::kRegisters == 16 ? 5 : 6;

  template <int Rows, int Panels> static void run(const Strip& strip, int64_t panel) {
    Tile<Isa, Rows, Panels> tile(strip, panel);
    typename decltype(tile)::template Sums<typename Product::Sum> sums = {};
    for (int64_t left = strip.words; left > 0; --left) {
      tile.prefetch_ahead(1);
#pragma GCC unroll 2
      for (int part = 0; part < Product::kParts; ++part) {
        tile.step(
            sums, part, [&](int vector) { return Product::part(tile.columns(vector, 0), part); },
            [](auto sum, auto x, auto weights) { return Product::add(sum, x, weights); });
      }
      tile.advance(Product::kParts, 1);
    }
    tile.for_each([&](int row, int vector) { detail::write(tile.sum(row, vector), sums[row][vector]); });
  }
};

template <class Instructions> struct ByteQuads {
  using Isa = Instructions;
  using Words = typename Isa::Words;
  using Sum = Words;
  static constexpr int kParts = 1;

  TOPS_INLINE static Words part(Words weights, int /*part*/) { return weights; }
  TOPS_INLINE static Sum add(Sum sum, Words x, Words weights) { return Isa::add_byte_quads(sum, x, weights); }
};

template <class Instructions> struct WidenedBytes {
  using Isa = Instructions;
  using Words = typename Isa::Words;
  using Sum = Words;
  static constexpr int kParts = 2;

  TOPS_INLINE static Words part(Words weights, int part) {
    const auto high = std::bit_cast<typename Isa::UnsignedShorts>(weights) << (part == 0 ? 8 : 0);
    return std::bit_cast<Words>(std::bit_cast<typename Isa::Shorts>(high) >> 8);
  }
  TOPS_INLINE static Sum add(Sum sum, Words x, Words weights) {
    return Isa::add_short_pairs(sum, x, weights);
  }
};

template <class Instructions> struct BfloatPairs {
  using Isa = Instructions;
  using Words = typename Isa::Words;
  using Sum = typename Isa::Floats;
  static constexpr int kParts = 1;

  TOPS_INLINE static Words part(Words weights, int /*part*/) { return weights; }
  TOPS_INLINE static Sum add(Sum sum, Words x, Words weights) {
    return Isa::add_bfloat_pairs(sum, x, weights);
  }
};

template <class Instructions> struct WidenedBfloats {
  using Isa = Instructions;
  using Words = typename Isa::Words;
  using Sum = typename Isa::Floats;
  static constexpr int kParts = 2;

  TOPS_INLINE static Words part(Words weights, int part) {
    const auto bits = std::bit_cast<typename Isa::UnsignedWords>(weights);
    return std::bit_cast<Words>(part == 0 ? bits << 16 : bits & 0xffff0000U);
  }
  TOPS_INLINE static Sum add(Sum sum, Words x, Words weights) {
    return Isa::fma(sum, std::bit_cast<Sum>(x), std::bit_cast<Sum>(weights));
  }
};

// The loop for x86 without VNNI. Widening a sum takes a multiplier's slot too, so it sums a whole block in
// int16 and widens once: 9 multiplications where the usual sequence has 16. The limits of Scheme::Int8 keep
// each pair from saturating, and each block's sum in range. On the way the int16 may wrap, which does no
// harm.
template <class Instructions> struct BytePairLoop {
  using Isa = Instructions;
  using Words = typename Isa::Words;
  using Shorts = typename Isa::Shorts;
  static constexpr int kRows = 6;

  template <int Rows, int Panels> static void run(const Strip& strip, int64_t panel) {
    constexpr int kWords = kBlock / sizeof(int32_t);
    Tile<Isa, Rows, Panels> tile(strip, panel);
    // These have no registers. On the stack they at least need none for their addresses.
    typename decltype(tile)::template Sums<Words> totals;
    tile.for_each([&](int row, int vector) { totals[row][vector] = Words{}; });
    for (int64_t left = strip.words; left > 0; left -= kWords) {
      typename decltype(tile)::template Sums<Shorts> sums;
      tile.for_each(
          [&](int row, int vector) { sums[row][vector] = std::bit_cast<Shorts>(tile.broadcast(row, 0)); });
#pragma GCC unroll 8
      for (int word = 0; word < kWords; ++word) {
        if (word % 2 == 0) tile.prefetch_ahead(2);
        tile.step(
            sums, 1 + word, [&](int vector) { return tile.columns(vector, word); },
            [](Shorts sum, Words x, Words weights) { return Isa::add_byte_pairs(sum, x, weights); });
      }
      tile.for_each([&](int row, int vector) {
        totals[row][vector] = Isa::add_short_pairs(
            totals[row][vector], std::bit_cast<Words>(sums[row][vector]), std::bit_cast<Words>(Shorts{} + 1));
      });
      tile.advance(1 + kWords, kWords);
    }
    tile.for_each([&](int row, int vector) { detail::write(tile.sum(row, vector), totals[row][vector]); });
  }
};

// A strip takes two panels at once if the registers allow, so that it has enough sums to hide their latency.
template <class Loop, int Rows = Loop::kRows> void multiply_strip(const Strip& strip) {
  if constexpr (Rows > 1) {
    if (strip.row_count < Rows) return multiply_strip<Loop, Rows - 1>(strip);
  }
  constexpr int kPanels = 2 * kPanelVectors * (Rows + 1) < Loop::Isa::kRegisters ? 2 : 1;
  int64_t panel = 0;
  for (; panel + kPanels <= strip.panel_count; panel += kPanels)
    Loop::template run<Rows, kPanels>(strip, panel);
  if constexpr (kPanels > 1) {
    if (panel < strip.panel_count) Loop::template run<Rows, 1>(strip, panel);
  }
}

template <class Loop> constexpr Config vector_config(Scheme scheme, Encoding rows, Encoding columns) {
  return {scheme,
          rows,
          columns,
          Loop::kRows,
          kPanelVectors * Loop::Isa::kBytes / 4,
          kBlock,
          multiply_strip<Loop>};
}

template <class Isa> constexpr Config byte_pair_config() {
  return vector_config<BytePairLoop<Isa>>(Scheme::Int8, Encoding::WithOffset, Encoding::Unsigned);
}
// VNNI's rows are Unsigned, and SDOT's Signed.
template <class Isa> constexpr Config byte_quad_config(Scheme scheme, Encoding rows) {
  return vector_config<DirectLoop<ByteQuads<Isa>>>(scheme, rows, Encoding::Signed);
}
template <class Isa> constexpr Config widened_byte_config(Scheme scheme) {
  return vector_config<DirectLoop<WidenedBytes<Isa>>>(scheme, Encoding::Shorts, Encoding::Signed);
}
template <class Isa> constexpr Config bfloat_pair_config() {
  return vector_config<DirectLoop<BfloatPairs<Isa>>>(Scheme::Bfloat16, Encoding::Bfloat, Encoding::Bfloat);
}
template <class Isa> constexpr Config widened_bfloat_config() {
  return vector_config<DirectLoop<WidenedBfloats<Isa>>>(Scheme::Bfloat16, Encoding::Float, Encoding::Bfloat);
}

// AMX: two tile registers of rows (4 and 5) by two of columns (6 and 7), into four of sums (0 to 3). Each
// register is 16 rows of 16 words.
template <class Isa, bool IsBfloat> struct AmxKernel {
  static constexpr int64_t kSide = 16;
  static constexpr int64_t kRowBytes = kSide * sizeof(int32_t);

  template <int Half> TOPS_INLINE static void add_rows(const std::byte* rows, int64_t stride) {
    Isa::template load<4 + Half>(rows + Half * kSide * stride, stride);
    if constexpr (IsBfloat) {
      Isa::template add_bfloat_products<2 * Half, 4 + Half, 6>();
      Isa::template add_bfloat_products<2 * Half + 1, 4 + Half, 7>();
    } else {
      Isa::template add_byte_products<2 * Half, 4 + Half, 6>();
      Isa::template add_byte_products<2 * Half + 1, 4 + Half, 7>();
    }
  }

  template <int Half> TOPS_INLINE static void store_rows(std::byte* sums, int64_t stride) {
    Isa::template store<2 * Half>(sums + Half * kSide * stride, stride);
    Isa::template store<2 * Half + 1>(sums + Half * kSide * stride + kRowBytes, stride);
    Isa::template zero<2 * Half>();
    Isa::template zero<2 * Half + 1>();
  }

  // The host may use the registers too, so each call configures them, which zeroes them, and releases them.
  static void multiply(const Strip& strip) {
    TileShapes shapes;
    std::fill_n(shapes.row_bytes.begin(), 8, kRowBytes);
    std::fill_n(shapes.rows.begin(), 8, kSide);
    Isa::configure(shapes);
    const bool has_two_halves = strip.row_count > kSide;
    const std::byte* columns = strip.panels;
    for (int64_t panel = 0; panel < strip.panel_count; ++panel) {
      for (int64_t word = 0; word < strip.words; word += kSide, columns += 2 * kSide * kRowBytes) {
        Isa::template load<6>(columns, 2 * kRowBytes);
        Isa::template load<7>(columns + kRowBytes, 2 * kRowBytes);
        add_rows<0>(strip.rows + word * sizeof(int32_t), strip.row_stride);
        if (has_two_halves) add_rows<1>(strip.rows + word * sizeof(int32_t), strip.row_stride);
      }
      store_rows<0>(strip.sums + panel * 2 * kRowBytes, strip.sum_stride);
      if (has_two_halves) store_rows<1>(strip.sums + panel * 2 * kRowBytes, strip.sum_stride);
    }
    Isa::release();
  }
};

template <class Isa> constexpr Config amx_config(Scheme scheme) {
  if (scheme == Scheme::Bfloat16)
    return {scheme, Encoding::Bfloat, Encoding::Bfloat, 32, 32, kBlock, AmxKernel<Isa, true>::multiply};
  return {scheme, Encoding::Signed, Encoding::Signed, 32, 32, 2 * kBlock, AmxKernel<Isa, false>::multiply};
}

}  // namespace tops::cpu::narrow
