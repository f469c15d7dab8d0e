// This has the panels and the order of summation of macro_kernel.h. It adds what a layer of a network needs,
// which would be too much code for every fold: a micro-kernel for each height and width of tile, and the
// prefetching of a constant's next panels, so that a short batch overlaps its arithmetic with reading them.
#include "backends/cpu/gemm/float_gemm.h"

#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/prepacked.h"
#include "backends/cpu/gemm/register_tile.h"

namespace tops::cpu::gemm {
namespace {

template <class T, int Rows, int Vectors> struct ChainedTile {
  [[gnu::flatten]] static void run(const std::byte* const* strip, const Panel& panel, Prefetch ahead,
                                   T* tile) {
    constexpr int64_t kWidth = kPanelColumns<T>;
    const T* x[Rows];
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) x[r] = reinterpret_cast<const T*>(strip[r]);
    const int64_t words = panel.words;
    const int64_t chains = panel.chains;
    for (int64_t chain = 0; chain < chains; ++chain) {
      RegisterTile<T, Rows, Vectors> sums;
      const T* y = reinterpret_cast<const T*>(panel.data + chain * panel.chain_bytes);
      int64_t at = chain;
      const auto add = [&] {
        sums.add(y, [&](int r, int /*v*/) { return Vec<T>(x[r][at]); });
        at += chains;
        y += kWidth;
      };
      TOPS_ROLLED while (at + chains < words) {
        ahead.next<2 * kPanelRowBytes / kCacheLine / (Rows > 4 ? 2 : 1)>();
        add();
        add();
      }
      if (at < words) add();
      sums.write(tile, kWidth, chain > 0);
    }
  }
};

template <class T> class FloatGemm final : public BlockKernel<T> {
  using V = Vec<T>;
  using Fold = AddingFold<T, 1>;
  using State = typename Fold::State;
  static constexpr int64_t kWidth = kPanelColumns<T>;

 public:
  FloatGemm(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        layout_(RowLayout::of<T>(kDtypeOf<T>, problem.width())),
        shape_(choose_block_shape(layout_, problem.x.count(), problem.y.count())),
        strips_(layout_, scratch),
        packed_(layout_, shape_.columns, scratch, problem.prepacked_y),
        level_size_(shape_.rows * ceil_div(shape_.columns, kWidth) * kPanelVectors),
        pending_(scratch.take<State>(layout_.levels() * level_size_)) {}

  // A thread's first block is not prefetched, so a short batch has narrow ones.
  BlockShape block_shape() const override {
    const int64_t strips = ceil_div(shape_.rows, kTileRows);
    return {shape_.rows,
            problem_.prepacked_y != nullptr ? std::min(shape_.columns, strips * kWidth) : shape_.columns};
  }
  void set_band(Range band) override { band_ = band; }

  void compute_block(Range x, Range y, T* values, int64_t stride) override {
    static constexpr auto kKernels = tile_kernels<ChainedTile, T>();
    const int64_t slabs = layout_.slabs();
    const int64_t panels = ceil_div(y.count, kWidth);
    for (int64_t slab = 0; slab < slabs; ++slab) {
      packed_.pack(problem_.y, y, slab);
      Prefetch ahead = next_panels(x, y, slab);
      State* pending = pending_;
      for_each_tile(x, [&](Range rows) {
        const std::byte* const* strip =
            strips_.read(RowSelection::run(problem_.x, rows.first), rows.count, slab);
        const Split next = Split::into(panels, std::min<int64_t>(kTileRows, x.end() - rows.end()));
        for (int64_t panel = 0; panel < panels; ++panel, pending += rows.count * kPanelVectors) {
          const int64_t columns = std::min(kWidth, y.count - panel * kWidth);
          const Strided<T> to = {values + (rows.first - x.first) * stride + panel * kWidth, stride};
          if (panel * next.size < next.extent)
            strips_.prefetch(problem_.x, {rows.end() + next[panel].first, next[panel].count}, slab);
          for (int64_t r = 0; slab + 1 == slabs && r < rows.count; ++r)
            prefetch(to.row(r), kPanelRowBytes, 0);
          alignas(kCacheLine) std::array<T, kTileRows * kWidth> tile;
          kKernels.of(rows.count, columns)(strip, packed_.panel(panel), ahead, tile.data());
          ahead.address += ahead.step * (layout_.words(slab) / 2);
          finish(tile.data(), rows.count, columns, slab, pending, to);
        }
      });
    }
  }

 private:
  // Spread over this slab of the block: the panels of the next slab, or those of the columns that follow.
  Prefetch next_panels(Range x, Range y, int64_t slab) const {
    const PrepackedY* packed = problem_.prepacked_y;
    const Prefetch none = {reinterpret_cast<uintptr_t>(this), 0};
    if (packed == nullptr) return none;
    const int64_t next_slab = slab + 1 < layout_.slabs() ? slab + 1 : 0;
    const int64_t column = next_slab == 0 && x.end() == band_.end() ? y.end() : y.first;
    if (next_slab == slab && column == y.first) return none;
    const int64_t steps = ceil_div(x.count, kTileRows) * std::max<int64_t>(layout_.words(slab) / 2, 1);
    return {reinterpret_cast<uintptr_t>(packed->panel(column % problem_.y.count(), next_slab)),
            ceil_div(packed->layout().panel_bytes(next_slab), steps)};
  }

  TOPS_INLINE void finish(const T* tile, int64_t rows, int64_t columns, int64_t slab, State* pending,
                          Strided<T> to) const {
    const bool is_last = slab + 1 == layout_.slabs();
    TOPS_ROLLED for (int64_t r = 0; r < rows; ++r) {
      TOPS_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        const int64_t count = columns - v * V::kLanes;
        if (count <= 0) break;
        State sum = {load(tile + r * kWidth + v * V::kLanes)};
        if (slab > 0 || !is_last)
          sum = merge_slab<Fold>(sum, slab, is_last, pending + r * kPanelVectors + v, level_size_);
        if (!is_last) continue;
        T* at = to.row(r) + v * V::kLanes;
        count >= V::kLanes ? store(at, canonical(sum[0])) : store_first(at, canonical(sum[0]), count);
      }
    }
  }

  const Problem& problem_;
  RowLayout layout_;
  BlockShape shape_;
  RowReader strips_;
  PackedBlock packed_;
  int64_t level_size_;
  State* pending_;
  Range band_;
};

}  // namespace

template <class T> BlockKernel<T>* make_float_gemm(const Problem& problem, Scratch& scratch) {
  return scratch.make<FloatGemm<T>>(problem, scratch);
}

template BlockKernel<float>* make_float_gemm(const Problem&, Scratch&);
template BlockKernel<double>* make_float_gemm(const Problem&, Scratch&);

}  // namespace tops::cpu::gemm
