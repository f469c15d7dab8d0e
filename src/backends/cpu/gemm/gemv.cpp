// Memory binds this, so y is read where it lies, in long runs, while the sums of a chain wait in the cache.
// The order of summation is that of fold.h.
#include "backends/cpu/gemm/gemv.h"

#include "backends/cpu/gemm/fold.h"

namespace tops::cpu::pairs {
namespace {

template <class Y> class TurnedScorer final : public BlockScorer<typename VectorOf<Y>::Lane> {
  using V = VectorOf<Y>;
  using T = typename V::Lane;
  using Fold = AddingFold<T, 1>;
  using State = typename Fold::State;
  static constexpr int64_t kColumns = 2048;
  static constexpr int64_t kVectors = kColumns / V::kLanes;
  static constexpr int kTogether = 4;

 public:
  TurnedScorer(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        layout_(Layout::of<T>(kDtypeOf<T>, problem.width())),
        x_(scratch.take<T>(kFewRows * layout_.slab_elements)),
        chain_(scratch.take<V>(kFewRows * kVectors)),
        total_(scratch.take<V>(kFewRows * kVectors)),
        waiting_(scratch.take<State>(layout_.levels() * kFewRows * kVectors)) {}

  BlockShape block_shape() const override {
    return {kFewRows, std::clamp<int64_t>(round_up(problem_.y.count() / 4, kBlock), 4 * kBlock, kColumns)};
  }

  void score_block(Range x, Range y, T* values, int64_t stride) override {
    const Matrix block = problem_.y.turned(y).value_or(Matrix{});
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
        total_[n] = merge_slab<Fold>(State{total_[n]}, slab, slab + 1 == layout_.slabs(), waiting_ + n,
                                     kFewRows * kVectors)[0];
      }
    }
    for (int64_t row = 0; row < x.count; ++row)
      std::memcpy(values + row * stride, total_ + row * vectors, y.count * sizeof(T));
  }

 private:
  void sum_chain(Matrix y, Range terms, int64_t rows, int64_t columns) {
    const int64_t vectors = ceil_div(columns, V::kLanes);
    std::fill_n(chain_, rows * vectors, V(0));
    for (int64_t k = terms.first; k < terms.end();) {
      const bool is_whole = k + (kTogether - 1) * layout_.chains < terms.end();
      for (int64_t row = 0; row < rows; ++row) {
        (is_whole ? add_terms<kTogether> : add_terms<1>)(chain_ + row * vectors,
                                                         x_ + row * layout_.slab_elements + k, layout_.chains,
                                                         reinterpret_cast<const Y*>(y.at(0, k).data),
                                                         layout_.chains * y.col_stride, columns);
      }
      k += (is_whole ? kTogether : 1) * layout_.chains;
    }
  }

  template <int Count>
  static void add_terms(V* sums, const T* x, int64_t x_step, const Y* y, int64_t y_step, int64_t columns) {
    V factors[Count];
    TOPS_UNROLL for (int n = 0; n < Count; ++n) factors[n] = x[n * x_step];
    const auto add = [&](auto read) {
      V sum = *sums;
      TOPS_UNROLL for (int n = 0; n < Count; ++n) sum = fma(factors[n], read(y + n * y_step), sum);
      *sums++ = sum;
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
  Layout layout_;
  T* x_;
  V* chain_;
  V* total_;
  State* waiting_;
};

template <class Y, class T> BlockScorer<T>* make(const Problem& problem, Scratch& scratch) {
  return scratch.make<TurnedScorer<Y>>(problem, scratch);
}

}  // namespace

template <class T> BlockScorerMaker<T> turned_scorer(const Problem& problem) {
  const tops_dtype dtype = problem.y.dtype();
  if (!problem.y.is_turned() || problem.width() == 0) return nullptr;
  if constexpr (std::is_same_v<T, float>) {
    if (dtype == TOPS_FLOAT16) return make<Float16, T>;
    if (dtype == TOPS_BFLOAT16) return make<BFloat16, T>;
  }
  return dtype == kDtypeOf<T> ? make<T, T> : nullptr;
}

template BlockScorerMaker<float> turned_scorer(const Problem&);
template BlockScorerMaker<double> turned_scorer(const Problem&);

}  // namespace tops::cpu::pairs
