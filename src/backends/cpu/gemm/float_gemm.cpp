// This has the panels and the order of summation of macro_kernel.h. It adds what a layer of a network needs,
// which would be too much code for every fold: a micro-kernel for each height and width of tile, and the
// prefetching of a constant's next panels, so that a short batch overlaps its arithmetic with reading them.
#include "backends/cpu/gemm/float_gemm.h"

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/prepacked.h"
#include "backends/cpu/gemm/register_tile.h"
#include "platform/cpu_features.h"

namespace tops::cpu::gemm {
namespace {

// With two vectors to a row, a tile of four rows has just enough sums to hide an FMA's latency of four
// cycles. Zen 3 runs it faster than one of six, whose chains end with no register to spare.
bool prefers_low_tiles() { return kPanelVectors == 2 && cpu_features().is_zen3_or_later; }
constexpr int kLowRows = 4;

// One slab of a strip of x, against some panels of one width.
template <class T> struct Pass {
  const std::byte* const* strip;
  Panel panel;
  int64_t panel_bytes;
  int64_t panels;
  int64_t slab;
  bool is_last;
  T* pending;  // the first tile's, at the first level
  int64_t level_size;
  Strided<T> to;
  // If there is one, the last slab ends in it. Its target is `to`.
  const Epilogue<T>* epilogue;
  typename Epilogue<T>::Target target;
  std::array<int64_t, kTileRows> rows;
  int64_t column;
  Prefetch next_panels;
  int64_t next_strip;  // in bytes, from each row
  int64_t next_lines;  // how many of those to prefetch
};

template <class T, int Rows, int Vectors> struct MicroKernel {
  using V = Vec<T>;
  using Sums = RegisterTile<T, Rows, Vectors>;
  static constexpr int64_t kWidth = kPanelColumns<T>;
  static constexpr bool kIsLow = kPanelVectors == 2 && Rows <= kLowRows;

  [[gnu::flatten]] static void run(Pass<T>& pass) {
    const T* x[Rows];
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) x[r] = reinterpret_cast<const T*>(pass.strip[r]);
    const int64_t chains = pass.panel.chains;
    alignas(kCacheLine) std::array<T, Rows * kWidth> total;
    int64_t line = 0;
    for (int64_t n = 0; n < pass.panels; ++n) {
      T* to = pass.to.data + n * kWidth;
      TOPS_UNROLL for (int r = 0; r < Rows; ++r)
          prefetch(to + r * pass.to.row_stride, Vectors * sizeof(V), 0);
      for (int64_t chain = 0;; ++line) {
        if (line < pass.next_lines) {
          TOPS_UNROLL for (const T* row : x) prefetch(row, 1, pass.next_strip + line * kCacheLine);
        }
        Sums sums;
        add_chain(sums, x, pass.panel.data + n * pass.panel_bytes + chain * pass.panel.chain_bytes, chain,
                  pass);
        if (chain > 0) sums.accumulate(total.data(), kWidth);
        if (++chain < chains) {
          sums.store_to(total.data(), kWidth);
          continue;
        }
        finish(sums, pass, n, to);
        break;
      }
    }
  }

  TOPS_INLINE static void add_chain(Sums& sums, const T* const* x, const std::byte* words, int64_t at,
                                    Pass<T>& pass) {
    const int64_t step = pass.panel.chains;
    const int64_t end = pass.panel.words;
    const T* y = reinterpret_cast<const T*>(words);
    Prefetch ahead = pass.next_panels;
    const auto add = [&](int64_t n, int64_t word) {
      // A low tile takes its panel from the second-level cache faster than the processor would fetch it
      // unasked.
      if constexpr (kIsLow) prefetch<3>(y + n * kWidth, kPanelRowBytes, 16 * kPanelRowBytes);
      sums.add(y + n * kWidth, [&](int r, int /*v*/) { return V(x[r][word]); });
    };
    const auto add_pair = [&](int64_t n) {
      ahead.next<ceil_div(kPanelRowBytes, kCacheLine)>();
      add(n, at + n * V::kLanes);
      add(n + 1, at + (n + 1) * V::kLanes);
    };
    // The step is a constant here, so that it is a part of each address.
    constexpr int64_t kWords = kIsLow ? 4 : 2;
    const int64_t last = step > 1 ? end - (kWords - 1) * V::kLanes : 0;
    TOPS_ROLLED for (; at < last; at += kWords * V::kLanes, y += kWords * kWidth) {
      add_pair(0);
      if constexpr (kIsLow) add_pair(2);
    }
    TOPS_ROLLED for (; at < end; at += step, y += kWidth) add(0, at);
    pass.next_panels.address = ahead.address;
  }

  TOPS_INLINE static void finish(Sums& sums, const Pass<T>& pass, int64_t panel, T* to) {
    T* pending = pass.pending + panel * Rows * kWidth;
    const int level = merge_pending(pass.slab, pass.is_last,
                                    [&](int at) { sums.accumulate(pending + at * pass.level_size, kWidth); });
    if (!pass.is_last) return sums.store_to(pending + level * pass.level_size, kWidth);
    sums.for_each([](V& sum, int, int) { sum = canonical(sum); });
    if constexpr (std::is_same_v<T, float> && Vectors == kPanelVectors) {
      if (pass.epilogue != nullptr)
        return void(pass.epilogue->finish(sums, pass.rows.data(), pass.column + panel * kWidth, pass.target));
    }
    sums.store_to(to, pass.to.row_stride);
  }
};

template <class T> class FloatGemm final : public BlockKernel<T> {
  static constexpr int64_t kWidth = kPanelColumns<T>;

 public:
  FloatGemm(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        layout_(RowLayout::of<T>(kDtypeOf<T>, problem.width())),
        shape_(choose_block_shape(layout_, problem.x.count(), problem.y.count())),
        strips_(layout_, scratch),
        packed_(layout_, shape_.columns, scratch, problem.prepacked_y),
        level_size_(shape_.rows * round_up(shape_.columns, kWidth)),
        pending_(scratch.take<T>(layout_.levels() * level_size_)) {}

  // A thread's first block is not prefetched, so a short batch has narrow ones.
  BlockShape block_shape() const override {
    if (problem_.prepacked_y == nullptr) return shape_;
    constexpr int64_t kColumns = 256 / sizeof(T);  // whole panels in every tier
    constexpr int64_t kRowsForThose = 8 * int64_t{kTileRows};
    return {shape_.rows,
            std::min(shape_.columns, std::max<int64_t>(problem_.x.count() / kRowsForThose, 1) * kColumns)};
  }
  void set_band(Range band) override { band_ = band; }

  void compute_block(Range x, Range y, T* values, int64_t stride) override {
    Pass<T> pass;
    pass.epilogue = nullptr;
    compute(pass, x, y, values, stride);
  }

  bool compute_finished(Range x, Range y, const Epilogue<T>& epilogue, Range columns, T* values,
                        int64_t stride) override {
    if (!std::is_same_v<T, float> || y.count % kWidth != 0 || !epilogue.has_simple_bounds()) return false;
    Pass<T> pass;
    pass.epilogue = &epilogue;
    pass.target = epilogue.open(x, columns, {values, stride});
    pass.column = columns.first;
    compute(pass, x, y, values, stride);
    return true;
  }

 private:
  Heights strips_of(Range x) const {
    return {x.count, has_low_tiles_ ? std::max(x.count / kLowRows, ceil_div(x.count, kTileRows))
                                    : ceil_div(x.count, kTileRows)};
  }

  void compute(Pass<T>& pass, Range x, Range y, T* values, int64_t stride) {
    pass.level_size = level_size_;
    const bool is_in_place = problem_.x.is_plain(kDtypeOf<T>);
    for (pass.slab = 0; pass.slab < layout_.slabs(); ++pass.slab) {
      packed_.pack(problem_.y, y, pass.slab);
      pass.is_last = pass.slab + 1 == layout_.slabs();
      pass.panel = packed_.panel(0);
      pass.panel_bytes = packed_.panel(1).data - pass.panel.data;
      pass.next_panels = next_panels(x, y, pass.slab);
      for_each_tile(x, strips_of(x), [&](Range rows) {
        for (int r = 0; r < kTileRows; ++r) pass.rows[r] = rows.first + r;
        pass.strip = strips_.read(RowSelection::run(problem_.x, rows.first), rows.count, pass.slab);
        if (!is_in_place)
          strips_.prefetch(problem_.x, Range{0, problem_.x.count()}.part(rows.end(), kTileRows), pass.slab);
        pass.next_strip = rows.count * problem_.x.row_bytes();
        pass.next_lines = is_in_place && rows.end() < band_.end() ? layout_.bytes(pass.slab) / kCacheLine : 0;
        pass.pending = pending_ + (rows.first - x.first) * round_up(y.count, kWidth);
        pass.to.data = values + (rows.first - x.first) * stride;
        pass.to.row_stride = stride;
        run_strip(pass, rows.count, y.count);
      });
    }
  }

  // A last panel that is not full goes through a buffer.
  static void run_strip(Pass<T>& pass, int64_t rows, int64_t columns) {
    static constexpr auto kKernels = tile_kernels<MicroKernel, T>();
    const int64_t whole = columns / kWidth;
    pass.panels = whole;
    if (whole > 0) kKernels.of(rows, kWidth)(pass);
    if (columns == whole * kWidth) return;
    alignas(kCacheLine) std::array<T, kTileRows * kWidth> tile;
    Pass<T> last = pass;
    last.panel.data += whole * pass.panel_bytes;
    last.pending += whole * rows * kWidth;
    last.panels = 1;
    last.to = {tile.data(), kWidth};
    kKernels.of(rows, columns % kWidth)(last);
    if (pass.is_last)
      transfer(matrix_of(pass.to.at(0, whole * kWidth)), matrix_of(last.to), rows, columns % kWidth);
  }

  // Spread over this slab of the block: the panels of the next slab, or those of the columns that follow.
  Prefetch next_panels(Range x, Range y, int64_t slab) const {
    const PrepackedY* packed = problem_.prepacked_y;
    const Prefetch none = {reinterpret_cast<uintptr_t>(this), 0};
    if (packed == nullptr) return none;
    const int64_t next_slab = slab + 1 < layout_.slabs() ? slab + 1 : 0;
    const int64_t column = next_slab == 0 && x.end() == band_.end() ? y.end() : y.first;
    if (next_slab == slab && column == y.first) return none;
    const int64_t steps = strips_of(x).count * std::max<int64_t>(layout_.words(slab) / 2, 1);
    return {reinterpret_cast<uintptr_t>(packed->panel(column % problem_.y.count(), next_slab)),
            ceil_div(packed->layout().panel_bytes(next_slab), steps)};
  }

  const Problem& problem_;
  RowLayout layout_;
  BlockShape shape_;
  RowReader strips_;
  PackedBlock packed_;
  int64_t level_size_;
  T* pending_;
  Range band_;
  bool has_low_tiles_ = prefers_low_tiles();
};

}  // namespace

template <class T> BlockKernel<T>* make_float_gemm(const Problem& problem, Scratch& scratch) {
  return scratch.make<FloatGemm<T>>(problem, scratch);
}

template BlockKernel<float>* make_float_gemm(const Problem&, Scratch&);
template BlockKernel<double>* make_float_gemm(const Problem&, Scratch&);

}  // namespace tops::cpu::gemm
