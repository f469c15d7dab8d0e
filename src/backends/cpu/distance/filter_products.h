// Where the filter (filter.cpp) gets the integer dot products of its queries with a block of the base. Each
// class here has:
//
//   kPerWord, kBiasOfY   how the rows are quantised
//   set_centre           gives the quantiser the centre of the base
//   takes                whether it can serve a block
//   prepare              gives the bounds of a block's rows
//   multiply             calls epilogue(row, column, products) as gemm::MacroKernel::fold does
#pragma once

#include "backends/cpu/distance/quantised_base.h"
#include "backends/cpu/gemm/dot_instructions.h"
#include "backends/cpu/gemm/macro_kernel.h"
#include "backends/cpu/gemm/register_tile.h"

namespace tops::cpu::distance {

struct Shorts : gemm::AddingFold<int32_t, 1> {
  static constexpr int kPerWord = 2;
  static constexpr int kBiasOfY = 0;
  TOPS_INLINE State step(State s, V x, V y) const { return {gemm::add_short_products(s[0], x, y)}; }
};

// Signed bytes of x with unsigned ones of y, as two products of shorts.
struct SplitBytes : gemm::AddingFold<int32_t, 1> {
  TOPS_INLINE State step(State s, V x, V y) const {
    const auto signed_x = reinterpret<int16_t>(x);
    const auto unsigned_y = reinterpret<uint16_t>(y);
    const V even = gemm::add_short_products(s[0], reinterpret<int32_t>((signed_x << 8) >> 8),
                                            reinterpret<int32_t>(unsigned_y & 0xff));
    return {gemm::add_short_products(even, reinterpret<int32_t>(signed_x >> 8),
                                     reinterpret<int32_t>(unsigned_y >> 8))};
  }
};

#ifdef TOPS_AVX512
struct Bytes : gemm::AddingFold<int32_t, 1> {
  static constexpr int kPerWord = 4;
  static constexpr int kBiasOfY = 128;  // the instruction takes one operand as unsigned
  TOPS_INLINE State step(State s, V x, V y) const { return {gemm::add_byte_products(s[0], y, x)}; }
};
#endif

// Quantises each block as the search reaches it.
template <class Fold> class FreshProducts {
 public:
  static constexpr int kPerWord = Fold::kPerWord;
  static constexpr int kBiasOfY = Fold::kBiasOfY;

  FreshProducts(const Problem& problem, const Quantised& x, int64_t band_rows, BlockShape shape,
                Scratch& scratch)
      : problem_(problem),
        y_(round_up(shape.columns, QuantisedBase::kPanelRows), x.words, scratch),
        x_rows_(as_bytes(x, band_rows)),
        y_rows_(as_bytes(y_, shape.columns)),
        macro_kernel_(gemm::RowLayout::of<int32_t>(TOPS_UINT8, x_rows_.width()), shape, scratch) {}

  void set_centre(Quantiser& quantiser) const { quantiser.find_centre(problem_.y); }
  static bool takes(Range /*y*/) { return true; }

  RowBounds prepare(Quantiser& quantiser, Range y) {
    if (std::exchange(columns_, y) != y) {
      quantiser.quantise(problem_.y, y, true, kBiasOfY, y_);
      macro_kernel_.invalidate();
    }
    return y_;
  }

  template <class Epilogue> void multiply(Range x, Range y, Epilogue epilogue) {
    macro_kernel_.fold({}, x_rows_, x, y_rows_, {0, y.count}, epilogue);
  }

 private:
  static Rows as_bytes(const Quantised& rows, int64_t count) {
    return Rows::contiguous(rows.q, TOPS_UINT8, count, rows.words * int64_t{sizeof(int32_t)});
  }

  const Problem& problem_;
  Quantised y_;
  Rows x_rows_;
  Rows y_rows_;
  gemm::MacroKernel<Fold> macro_kernel_;
  Range columns_;
};

// Reads a constant's form.
template <class Fold> class StoredProducts {
  using State = typename Fold::State;
  static constexpr int64_t kPanelRows = QuantisedBase::kPanelRows;

 public:
  static constexpr int kPerWord = QuantisedBase::kPerWord;
  static constexpr int kBiasOfY = QuantisedBase::kBias;

  StoredProducts(const Problem& problem, const Quantised& x, int64_t /*band_rows*/, BlockShape /*shape*/,
                 Scratch& /*scratch*/)
      : base_(problem.quantised_y), x_(x.q), words_(x.words) {}

  void set_centre(Quantiser& quantiser) const { quantiser.set_centre(base_->centre()); }
  static bool takes(Range y) { return y.first % kPanelRows == 0; }
  RowBounds prepare(Quantiser& /*quantiser*/, Range y) const { return base_->bounds(y.first); }

  template <class Epilogue> void multiply(Range x, Range y, Epilogue epilogue) const {
    static constexpr auto kTiles = []<int... R>(std::integer_sequence<int, R...>) {
      return std::array{multiply_tile<R + 1>...};
    }
    (std::make_integer_sequence<int, kMaxRows>());
    const gemm::Heights heights(x.count, ceil_div(x.count, kMaxRows));
    // The strips share the prefetching of what follows their panel.
    const int64_t step = ceil_div(gemm::kPanelRowBytes, heights.count);
    for (int64_t column = 0; column < y.count; column += kPanelRows) {
      const int32_t* panel = base_->panel(y.first + column);
      const int64_t lead = heights.count == 1 ? kStreamDistance : words_ * gemm::kPanelRowBytes;
      gemm::Prefetch ahead = {reinterpret_cast<uintptr_t>(panel) + lead, step};
      gemm::for_each_tile(x, heights, [&](Range rows) {
        std::array<State, kMaxRows * gemm::kPanelVectors> tile;
        kTiles[rows.count - 1](x_ + rows.first * words_, panel, words_, ahead, tile.data());
        TOPS_ROLLED for (int64_t r = 0; r < rows.count; ++r)
            epilogue(rows.first - x.first + r, column, &tile[r * gemm::kPanelVectors]);
      });
    }
  }

 private:
  // Splitting the bytes takes registers.
  static constexpr int kMaxRows = std::is_same_v<Fold, SplitBytes> ? 4 : gemm::kTileRows;

  template <int Rows>
  [[gnu::flatten]] static void multiply_tile(const int32_t* x, const int32_t* panel, int64_t words,
                                             gemm::Prefetch& next, State* tile) {
    State sums[Rows][gemm::kPanelVectors];
    TOPS_UNROLL for (auto& row : sums) { TOPS_UNROLL for (State& sum : row) sum = gemm::zero_state<Fold>(); }
    uintptr_t ahead = next.address;
    for (int64_t word = 0, step = next.step; word < words; ++word, panel += kPanelRows, ahead += step) {
      prefetch<3>(nullptr,
                  Rows * 2 <= kMaxRows || step > gemm::kPanelRowBytes / 2 ? gemm::kPanelRowBytes
                                                                          : gemm::kPanelRowBytes / 2,
                  static_cast<int64_t>(ahead));
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
        TOPS_UNROLL for (int v = 0; v < gemm::kPanelVectors; ++v) sums[r][v] =
            Fold().step(sums[r][v], x[r * words + word], load(panel + v * kLanes<int32_t>));
      }
    }
    next.address = ahead;
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      TOPS_UNROLL for (int v = 0; v < gemm::kPanelVectors; ++v) tile[r * gemm::kPanelVectors + v] =
          sums[r][v];
    }
  }

  const QuantisedBase* base_;
  const int32_t* x_;
  int64_t words_;
};

}  // namespace tops::cpu::distance
