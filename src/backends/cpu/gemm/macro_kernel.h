// The GEMM macro-kernel: every row of a block of x against every row of a block of y.
//
// One slab of the block of y is packed into panels, which stay in the L2 cache. A strip of x stays in L1
// while the micro-kernel takes it through each panel in turn. Finished tiles go to an epilogue.
#pragma once

#include "backends/cpu/gemm/packing.h"

namespace tops::cpu::gemm {

template <class Fold> class MacroKernel {
  using State = typename Fold::State;
  static constexpr int64_t kWidth = kLanes<typename Fold::Word>;
  static constexpr int kRows = strip_rows<Fold>();

 public:
  MacroKernel(const RowLayout& layout, BlockShape shape, Scratch& scratch,
              const PrepackedY* prepacked = nullptr)
      : slabs_(layout.slabs()),
        strips_(layout, scratch),
        packed_(layout, shape.columns, scratch, prepacked),
        level_size_(shape.rows * ceil_div(shape.columns, kWidth)),
        pending_(scratch.take<State>(layout.levels() * level_size_)) {}

  void invalidate() { packed_.invalidate(); }
  bool all_accepted() const { return strips_.all_accepted() && packed_.all_accepted(); }

  // Calls epilogue(row, column, states) for each row of each tile, counting from the corner of the block.
  // Each row's columns come in rising order. There are always kPanelVectors states: past the last column,
  // lanes repeat it and whole states are zero.
  template <class Epilogue>
  void fold(const Fold& fold, const Rows& x, Range rows, const Rows& y, Range columns, Epilogue epilogue) {
    const int64_t vectors = ceil_div(columns.count, kWidth);
    const int64_t ahead = kPrefetchesInKernel && strips_.reads_chains_in_place(x) ? kRows * x.row_bytes() : 0;
    for (int64_t slab = 0; slab < slabs_; ++slab) {
      const bool last = slab + 1 == slabs_;
      packed_.pack(y, columns, slab);
      for (int64_t row = 0; row < rows.count; row += kRows) {
        const int64_t height = std::min<int64_t>(kRows, rows.count - row);
        const std::byte* const* strip = strips_.read(RowSelection::run(x, rows.first + row), height, slab);
        if (ahead == 0) strips_.prefetch(x, Range{0, x.count()}.part(rows.first + row + kRows, kRows), slab);
        for (int64_t vector = 0; vector < vectors; vector += kPanelVectors) {
          const int64_t width = std::min<int64_t>(kPanelVectors, vectors - vector);

          State tile[kRows * kPanelVectors];
          fold_panel(fold, strip, ahead, packed_.panel(vector / kPanelVectors), width, tile);
          if (slabs_ > 1) merge_tile(tile, height, width, slab, pending_ + row * vectors + vector, vectors);
          if (!last) continue;
          TOPS_ROLLED for (int64_t r = 0; r < height; ++r) {
            epilogue(row + r, vector * kWidth, tile + r * kPanelVectors);
          }
        }
      }
    }
  }

 private:
  static void fold_panel(const Fold& fold, const std::byte* const* strip, int64_t ahead, Panel panel,
                         int64_t width, State* tile) {
    if (width == kPanelVectors) return micro_kernel<kPanelVectors>(fold, strip, ahead, panel, tile);
    std::fill_n(tile, kRows * kPanelVectors, zero_state<Fold>());
    TOPS_ROLLED for (int64_t v = 0; v < width; ++v, panel.data += kVectorBytes) {
      micro_kernel<1>(fold, strip, ahead, panel, tile + v);
    }
  }

  [[gnu::noinline]] void merge_tile(State* tile, int64_t height, int64_t width, int64_t slab, State* pending,
                                    int64_t stride) const {
    TOPS_ROLLED for (int64_t r = 0; r < height; ++r) {
      TOPS_ROLLED for (int64_t v = 0; v < width; ++v) {
        State& state = tile[r * kPanelVectors + v];
        state = merge_slab<Fold>(state, slab, slab + 1 == slabs_, pending + r * stride + v, level_size_);
      }
    }
  }

  int64_t slabs_;
  RowReader strips_;
  PackedBlock packed_;
  int64_t level_size_;
  State* pending_;
};

}  // namespace tops::cpu::gemm
