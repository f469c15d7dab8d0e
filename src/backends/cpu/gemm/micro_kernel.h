// Every row of a block of x against every row of a block of y, with one pair in each lane.
//
// The block of y is packed once into panels that stay in the L2 cache. A strip of x stays in L1, and its
// words are broadcast against each panel in turn while a tile of states stays in registers.
#pragma once

#include "backends/cpu/gemm/row_reader.h"
#include "backends/cpu/simd/bytes.h"

namespace tops::cpu::pairs {

// Three quarters of the registers hold the tile, and the rest its operands.
#if defined(TOPS_AVX512) || defined(TOPS_NEON)
inline constexpr int kPanelVectors = 4;
#else
inline constexpr int kPanelVectors = 2;
#endif
inline constexpr int kTileRows = 6;

template <class Fold> constexpr int strip_rows() {
  const int rows = kPanelVectors == 2 && kHasConstants<Fold> ? 4 : kTileRows;
  return kIsCostly<Fold> ? 1 : rows / std::tuple_size_v<typename Fold::State>;
}

// A panel holds, chain after chain, a row of kPanelVectors vectors for each word.
struct Panel {
  const std::byte* data;
  int64_t words;
  int64_t chains;
  int64_t chain_bytes;
};
inline constexpr int64_t kPanelRowBytes = kPanelVectors * kVectorBytes;

// The first chain touches every line of a strip, too fast for the hardware to fetch them. Asking for the next
// strip all at once stalls an Intel core, so where there are enough chains and a spare slot, they ask.
inline constexpr bool kFetchesInTile = kVectorBytes == kCacheLine;

// The micro-kernel, for the first `Vectors` vectors of a panel. The rows of `tile` are kPanelVectors apart.
// With kFetchesInTile, chain n asks for the memory `ahead` bytes on from row n.
template <int Vectors, class Fold>
[[gnu::noinline, gnu::flatten]] void fold_tile(const Fold fold, const std::byte* const* strip, int64_t ahead,
                                               const Panel panel, typename Fold::State* __restrict tile) {
  using Word = typename Fold::Word;
  constexpr int kRows = strip_rows<Fold>();
  const int64_t end = panel.words * int64_t{sizeof(Word)};
  const int64_t step = panel.chains * int64_t{sizeof(Word)};
  for (int64_t chain = 0; chain < std::min(panel.chains, panel.words); ++chain) {
    typename Fold::State states[kRows][Vectors];
    TOPS_UNROLL for (auto& row : states) { TOPS_UNROLL for (auto& state : row) state = zero_state<Fold>(); }
    const std::byte* words = panel.data + chain * panel.chain_bytes;
    int64_t at = chain * int64_t{sizeof(Word)};
    [[maybe_unused]] const std::byte* asked = strip[chain];
    do {
      if constexpr (kFetchesInTile && std::is_floating_point_v<Word>) prefetch(asked, 1, at + ahead);
      Vec<Word> y[Vectors];
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) y[v] = read_vector<Word>(words + v * kVectorBytes);
      TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec<Word> x = read_word<Word>(strip[r] + at);
        TOPS_UNROLL for (int v = 0; v < Vectors; ++v) states[r][v] = fold.step(states[r][v], x, y[v]);
      }
      words += kPanelRowBytes;
      at += step;
    } while (at < end);
    TOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
        auto& total = tile[r * kPanelVectors + v];
        total = chain == 0 ? states[r][v] : Fold::merge(total, states[r][v]);
      }
    }
  }
}

// The shape that suits the caches, for at most so many rows of x and y.
BlockShape fitting_block(const Layout& layout, int64_t x_rows, int64_t y_rows);

// One slab of a block of y, as panels.
class PackedBlock {
 public:
  PackedBlock(const Layout& layout, int64_t columns, Scratch& scratch);

  // Does nothing if it holds that already.
  void pack(const Rows& y, Range range, int64_t slab);
  // For when the rows themselves have changed.
  void forget() { range_ = {}; }
  bool all_arranged() const { return reader_.all_arranged(); }

  Panel panel(int64_t index) const {
    return {data_ + index * panel_bytes_, words_, layout_.chains, chain_bytes_};
  }

 private:
  // Returns how many rows it has packed: whole panels, or none.
  int64_t pack_turned(const Rows& y);
  template <class Element> void copy_turned(Matrix from, int64_t panels);
  template <class Element> void pack_words(const Rows& y, int64_t done);

  Layout layout_;
  Reader reader_;
  int64_t panel_bytes_;
  std::byte* data_;
  Range range_;
  int64_t slab_ = 0;
  int64_t words_ = 0;
  int64_t chain_bytes_ = 0;
};

template <class Fold> class Tiles {
  using State = typename Fold::State;
  static constexpr int64_t kWidth = kLanes<typename Fold::Word>;
  static constexpr int kRows = strip_rows<Fold>();

 public:
  Tiles(const Layout& layout, BlockShape shape, Scratch& scratch)
      : slabs_(layout.slabs()),
        strips_(layout, scratch),
        packed_(layout, shape.columns, scratch),
        level_size_(shape.rows * ceil_div(shape.columns, kWidth)),
        waiting_(scratch.take<State>(layout.levels() * level_size_)) {}

  void forget() { packed_.forget(); }
  bool all_arranged() const { return strips_.all_arranged() && packed_.all_arranged(); }

  // Calls sink(row, column, states) for each row of each tile, counting from the corner of the block. Each
  // row's columns come in rising order. There are always kPanelVectors states: past the last column, lanes
  // repeat it and whole states are zero.
  template <class Sink>
  void fold(const Fold& fold, const Rows& x, Range rows, const Rows& y, Range columns, Sink sink) {
    const int64_t vectors = ceil_div(columns.count, kWidth);
    const int64_t ahead = kFetchesInTile && strips_.reads_chains_in_place(x) ? kRows * x.row_bytes() : 0;
    for (int64_t slab = 0; slab < slabs_; ++slab) {
      const bool last = slab + 1 == slabs_;
      packed_.pack(y, columns, slab);
      for (int64_t row = 0; row < rows.count; row += kRows) {
        const int64_t height = std::min<int64_t>(kRows, rows.count - row);
        const std::byte* const* strip = strips_.read(Picks::run(x, rows.first + row), height, slab);
        if (ahead == 0) strips_.prefetch(x, Range{0, x.count()}.part(rows.first + row + kRows, kRows), slab);
        for (int64_t vector = 0; vector < vectors; vector += kPanelVectors) {
          const int64_t width = std::min<int64_t>(kPanelVectors, vectors - vector);

          State tile[kRows * kPanelVectors];
          fold_panel(fold, strip, ahead, packed_.panel(vector / kPanelVectors), width, tile);
          if (slabs_ > 1) merge_tile(tile, height, width, slab, waiting_ + row * vectors + vector, vectors);
          if (!last) continue;
          TOPS_ROLLED for (int64_t r = 0; r < height; ++r) {
            sink(row + r, vector * kWidth, tile + r * kPanelVectors);
          }
        }
      }
    }
  }

 private:
  static void fold_panel(const Fold& fold, const std::byte* const* strip, int64_t ahead, Panel panel,
                         int64_t width, State* tile) {
    if (width == kPanelVectors) return fold_tile<kPanelVectors>(fold, strip, ahead, panel, tile);
    std::fill_n(tile, kRows * kPanelVectors, zero_state<Fold>());
    TOPS_ROLLED for (int64_t v = 0; v < width; ++v, panel.data += kVectorBytes) {
      fold_tile<1>(fold, strip, ahead, panel, tile + v);
    }
  }

  [[gnu::noinline]] void merge_tile(State* tile, int64_t height, int64_t width, int64_t slab, State* waiting,
                                    int64_t stride) const {
    TOPS_ROLLED for (int64_t r = 0; r < height; ++r) {
      TOPS_ROLLED for (int64_t v = 0; v < width; ++v) {
        State& state = tile[r * kPanelVectors + v];
        state = merge_slab<Fold>(state, slab, slab + 1 == slabs_, waiting + r * stride + v, level_size_);
      }
    }
  }

  int64_t slabs_;
  Reader strips_;
  PackedBlock packed_;
  int64_t level_size_;
  State* waiting_;
};

}  // namespace tops::cpu::pairs
