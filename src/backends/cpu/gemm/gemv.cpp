// GEMV is bound by memory, so y is read in place, in long runs, while the accumulators of a chain stay in the
// cache. The order of summation is that of fold.h.
#include "backends/cpu/gemm/gemv.h"

#include "backends/cpu/gemm/fold.h"

namespace tops::cpu::gemm {
namespace {

template <class Y> class GemvKernel final : public BlockKernel<typename VectorOf<Y>::Lane> {
  using V = VectorOf<Y>;
  using T = typename V::Lane;
  using Fold = AddingFold<T, 1>;
  using State = typename Fold::State;
  static constexpr int64_t kColumns = 2048;
  static constexpr int64_t kVectors = kColumns / V::kLanes;
  static constexpr int kUnroll = 4;

 public:
  GemvKernel(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        layout_(RowLayout::of<T>(kDtypeOf<T>, problem.width())),
        x_(scratch.take<T>(kFewRows * layout_.slab_elements)),
        chain_(scratch.take<V>(kFewRows * kVectors)),
        total_(scratch.take<V>(kFewRows * kVectors)),
        pending_(scratch.take<State>(layout_.levels() * kFewRows * kVectors)) {}

  BlockShape block_shape() const override {
    return {kFewRows, std::clamp<int64_t>(round_up(problem_.y.count() / 4, kBlock), 4 * kBlock, kColumns)};
  }

  void compute_block(Range x, Range y, T* values, int64_t stride) override {
    const Matrix block = problem_.y.as_transposed(y).value_or(Matrix{});
    const int64_t vectors = ceil_div(y.count, V::kLanes);
    for (int64_t slab = 0; slab < layout_.slabs(); ++slab) {
      const Range terms = layout_.elements(slab);
      problem_.x.read(x, terms, kDtypeOf<T>, x_, layout_.slab_elements);
      std::fill_n(total_, x.count * vectors, V(0));
      for (int64_t chain = 0; chain < std::min(layout_.chains, terms.count); ++chain) {
        sum_chain(block.at(0, terms.first), {chain, terms.count - chain}, x.count, y.count);
        for (int64_t n = 0; n < x.count * vectors; ++n) total_[n] = total_[n] + chain_[n];
      }
      for (int64_t n = 0; n < x.count * vectors; ++n) {
        total_[n] = merge_slab<Fold>(State{total_[n]}, slab, slab + 1 == layout_.slabs(), pending_ + n,
                                     kFewRows * kVectors)[0];
      }
    }
    for (int64_t n = 0; n < x.count * vectors; ++n) total_[n] = canonical(total_[n]);
    for (int64_t row = 0; row < x.count; ++row)
      std::memcpy(values + row * stride, total_ + row * vectors, y.count * sizeof(T));
  }

 private:
  void sum_chain(Matrix y, Range terms, int64_t rows, int64_t columns) {
    const int64_t vectors = ceil_div(columns, V::kLanes);
    std::fill_n(chain_, rows * vectors, V(0));
    for (int64_t k = terms.first; k < terms.end();) {
      const bool is_whole = k + (kUnroll - 1) * layout_.chains < terms.end();
      for (int64_t row = 0; row < rows;) {
        // Two rows share each load of y. One row of a complex product is such a pair.
        const bool is_pair = is_whole && row + 1 < rows;
        const auto add = is_pair ? add_terms<kUnroll, 2> : is_whole ? add_terms<kUnroll> : add_terms<1>;
        add(chain_ + row * vectors, x_ + row * layout_.slab_elements + k, layout_,
            reinterpret_cast<const Y*>(y.at(0, k).data), layout_.chains * y.col_stride, columns);
        row += is_pair ? 2 : 1;
      }
      k += (is_whole ? kUnroll : 1) * layout_.chains;
    }
  }

  template <int Count, int Rows = 1>
  static void add_terms(V* sums, const T* x, const RowLayout& layout, const Y* y, int64_t y_step,
                        int64_t columns) {
    const int64_t vectors = ceil_div(columns, V::kLanes);
    V factors[Rows][Count];
    TOPS_UNROLL for (int n = 0; n < Rows * Count; ++n) factors[n / Count][n % Count] =
        x[n / Count * layout.slab_elements + n % Count * layout.chains];
    const auto add = [&](auto read) {
      V terms[Count];
      TOPS_UNROLL for (int n = 0; n < Count; ++n) terms[n] = read(y + n * y_step);
      TOPS_UNROLL for (int row = 0; row < Rows; ++row) {
        V sum = sums[row * vectors];
        TOPS_UNROLL for (int n = 0; n < Count; ++n) sum = fma(factors[row][n], terms[n], sum);
        sums[row * vectors] = sum;
      }
      ++sums;
    };
    for (; columns >= V::kLanes; columns -= V::kLanes, y += V::kLanes) {
      add([&](const Y* from) {
        prefetch(from, 1, Count * y_step * int64_t{sizeof(Y)});
        return load(from);
      });
    }
    if (columns > 0) add([&](const Y* from) { return load_first<V>(from, columns); });
  }

  const Problem& problem_;
  RowLayout layout_;
  T* x_;
  V* chain_;
  V* total_;
  State* pending_;
};

template <class Y, class T> BlockKernel<T>* make(const Problem& problem, Scratch& scratch) {
  return scratch.make<GemvKernel<Y>>(problem, scratch);
}

}  // namespace

template <class T> GemvMaker<T> find_gemv(const Problem& problem) {
  const tops_dtype dtype = problem.y.dtype();
  if (!problem.y.is_transposed() || problem.width() == 0) return nullptr;
  if constexpr (std::is_same_v<T, float>) {
    if (dtype == TOPS_FLOAT16) return make<Float16, T>;
    if (dtype == TOPS_BFLOAT16) return make<BFloat16, T>;
  }
  return dtype == kDtypeOf<T> ? make<T, T> : nullptr;
}

template GemvMaker<float> find_gemv(const Problem&);
template GemvMaker<double> find_gemv(const Problem&);

}  // namespace tops::cpu::gemm
