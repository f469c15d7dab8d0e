// A few rows of x times a prepacked y. The micro-kernel would waste most of its tile on them, so here the
// tile is as many panels wide as there are rows to spare. Memory is the bound, so 16-bit floats are converted
// in the loop. The order of summation is that of fold.h.
#include "backends/cpu/gemm/gemv.h"
#include "backends/cpu/gemm/prepacked.h"
#include "backends/cpu/gemm/row_reader.h"

namespace tops::cpu::gemm {
namespace {

template <class Y> class PrepackedGemv final : public BlockKernel<typename VectorOf<Y>::Lane> {
  using V = VectorOf<Y>;
  using T = typename V::Lane;
  using Fold = AddingFold<T, 1>;
  using State = typename Fold::State;
  static constexpr int64_t kPanelColumns = kPanelVectors * V::kLanes;
  // Of a block.
  static constexpr int64_t kPanels = 2 * kFewRows;
  static constexpr int64_t kVectors = kPanels * kPanelVectors;

 public:
  PrepackedGemv(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        layout_(RowLayout::of<T>(kDtypeOf<T>, problem.width())),
        x_(layout_, scratch),
        states_(scratch.take<State>((1 + layout_.levels()) * kFewRows * kVectors)) {}

  BlockShape block_shape() const override { return {kFewRows, kPanels * kPanelColumns}; }

  void compute_block(Range x, Range y, T* values, int64_t stride) override {
    static constexpr std::array kByRows = {fold_slab<1>, fold_slab<2>, fold_slab<3>, fold_slab<4>};
    static_assert(kByRows.size() == kFewRows);
    const PrepackedY& packed = *problem_.prepacked_y;
    const int64_t vectors = ceil_div(y.count, V::kLanes);
    for (int64_t slab = 0, slabs = layout_.slabs(); slab < slabs; ++slab) {
      const Slab panels = {packed.panel(y.first, slab), ceil_div(y.count, kPanelColumns),
                           packed.layout().panel_bytes(slab), layout_.words(slab), layout_.chains};
      kByRows[x.count - 1](x_.read(RowSelection::run(problem_.x, x.first), x.count, slab), panels, states_);
      for (int64_t row = 0; slabs > 1 && row < x.count; ++row) {
        for (State& state : std::span(states_ + row * kVectors, vectors))
          state = merge_slab<Fold>(state, slab, slab + 1 == slabs, &state + kFewRows * kVectors,
                                   kFewRows * kVectors);
      }
    }
    for (int64_t row = 0; row < x.count; ++row) {
      for (State& state : std::span(states_ + row * kVectors, vectors)) state[0] = canonical(state[0]);
      std::memcpy(values + row * stride, states_ + row * kVectors, y.count * sizeof(T));
    }
  }

 private:
  struct Slab {
    const std::byte* panels;
    int64_t count;
    int64_t panel_bytes;
    int64_t words;
    int64_t chains;
  };

  template <int Rows> static void fold_slab(const std::byte* const* x, const Slab& slab, State* states) {
    constexpr int kWidth = kFewRows / Rows;
    for (int64_t first = 0; first < slab.count; first += kWidth) {
      // A tile that is too wide repeats the last panel.
      std::array<const std::byte*, kWidth> panels;
      for (int p = 0; p < kWidth; ++p)
        panels[p] = slab.panels + std::min(first + p, slab.count - 1) * slab.panel_bytes;
      fold_tile<Rows, kWidth>(x, panels, slab, states + first * kPanelVectors);
    }
  }

  template <int Rows, int Width>
  [[gnu::noinline, gnu::flatten]] static void fold_tile(const std::byte* const* x,
                                                        const std::array<const std::byte*, Width> panels,
                                                        const Slab slab, State* __restrict tile) {
    constexpr int64_t kWordBytes = kPanelColumns * sizeof(Y);
    constexpr int64_t kAhead = 4096 / Width;
    for (int64_t chain = 0; chain < std::min(slab.chains, slab.words); ++chain) {
      V sums[Rows][Width * kPanelVectors];
      TOPS_UNROLL for (auto& row : sums) { TOPS_UNROLL for (V& sum : row) sum = 0; }
      int64_t at = chain * (slab.panel_bytes / slab.chains);
      for (int64_t word = chain; word < slab.words; word += slab.chains, at += kWordBytes) {
        TOPS_UNROLL for (int p = 0; p < Width; ++p) prefetch(panels[p] + at, kWordBytes, kAhead);
        TOPS_UNROLL for (int v = 0; v < Width * kPanelVectors; ++v) {
          const V y = load(reinterpret_cast<const Y*>(panels[v / kPanelVectors] + at) +
                           v % kPanelVectors * V::kLanes);
          TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
            sums[r][v] = fma(V(read_word<T>(x[r] + word * int64_t{sizeof(T)})), y, sums[r][v]);
          }
        }
      }
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
        TOPS_UNROLL for (int v = 0; v < Width * kPanelVectors; ++v) {
          V& total = tile[r * kVectors + v][0];
          total = chain == 0 ? sums[r][v] : total + sums[r][v];
        }
      }
    }
  }

  const Problem& problem_;
  RowLayout layout_;
  RowReader x_;
  State* states_;  // the block's, and then the pending ones of each level
};

}  // namespace

template <class T> BlockKernel<T>* make_prepacked_gemv(const Problem& problem, Scratch& scratch) {
  if constexpr (std::is_same_v<T, float>) {
    if (problem.y.dtype() == TOPS_FLOAT16) return scratch.make<PrepackedGemv<Float16>>(problem, scratch);
    if (problem.y.dtype() == TOPS_BFLOAT16) return scratch.make<PrepackedGemv<BFloat16>>(problem, scratch);
  }
  return scratch.make<PrepackedGemv<T>>(problem, scratch);
}

template BlockKernel<float>* make_prepacked_gemv(const Problem&, Scratch&);
template BlockKernel<double>* make_prepacked_gemv(const Problem&, Scratch&);

}  // namespace tops::cpu::gemm
