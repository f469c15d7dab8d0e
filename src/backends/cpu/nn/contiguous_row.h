// This folder holds the layers of a network other than matmul and conv, and the optimisers.
// docs/internals/network.md describes the methods.
//
//   contiguous_row.h            passes over one contiguous row, for softmax, the norms and attention
//   lane_rows.h                 the same passes over short rows, one in each lane
//   normalise.cpp               softmax and the norms, with norm_job.h and lane_worker.h
//   batch_norm.cpp              batch_norm, on the passes of channel_passes.h over channel_tiles.h
//   attention.cpp               attention, forward and backward
//   attention_head.h            its operands, and its packed keys and values
//   attention_weights.h         the weights of a block of queries, on the passes of attention_softmax.h
//   attention_products.h        its GEMMs, also for an operand that is not finite
//   optimise.cpp                the optimisers
//   rope.cpp, rotate_half.cpp   rotary embeddings, on the driver in row_driver.h
//
// ContiguousRow is the Row that the formulas of formula/normalise.h work on; that file says what each member
// does. For the softmax of `width` floats, in place:
//
//   const ContiguousRow<float> row = {.width = width, .x = data, .out = data, .kept = data};
//   formula::Softmax<Vec<float>>::normalise(row);
#pragma once

#include "backends/cpu/gemm/fold.h"
#include "backends/cpu/simd/lanes.h"

namespace tops::cpu {

// Calls visit(i, count) for each vector of [begin, end). For all but the last, the count is a constant.
template <class T, class Visit> TOPS_INLINE void for_each_vector(int64_t begin, int64_t end, Visit visit) {
  for (; begin + Vec<T>::kLanes <= end; begin += Vec<T>::kLanes) visit(begin, Vec<T>::kLanes);
  if (begin < end) visit(begin, end - begin);
}

template <class T> TOPS_INLINE Vec<T> load_part(const T* from, int64_t count) {
  return count == Vec<T>::kLanes ? load(from) : load_first<Vec<T>>(from, count);
}

template <class T> TOPS_INLINE void store_part(T* to, Vec<T> x, int64_t count) {
  count == Vec<T>::kLanes ? store(to, x) : store_first(to, x, count);
}

template <class T> struct ContiguousRow {
  using V = Vec<T>;

  int64_t width;
  const T* x;
  T* out;   // may be x or g
  T* kept;  // a buffer for the result of `with`; may be x
  const T* g = x;
  const T* weight = x;
  const T* bias = x;
  T* weight_sums = nullptr;
  T* bias_sums = nullptr;
  // For work that does not fit the cache: the rows to prefetch, and whether to use non-temporal stores. In
  // the cache, prefetching would only hold up the loads, so there they are null.
  const T* next_x = nullptr;
  const T* next_g = nullptr;
  const T* next_out = nullptr;
  bool streams = false;

  V length() const { return width; }
  bool writes() const { return out != nullptr; }

  template <class Pass> formula::Sums<V> sum(Pass pass) const {
    using Fold = gemm::AddingFold<T, 2>;
    constexpr int64_t kLeaf = 16 * kChains * V::kLanes;
    typename Fold::State pending[64];
    for (int64_t leaf = 0;; ++leaf) {
      const Range range = Range{0, width}.part(leaf * kLeaf, kLeaf);
      const auto step = [&](formula::Sums<V> s, int64_t i, int64_t count) {
        const formula::Sums<V> t = pass.step(s, terms(i, count));
        return formula::Sums<V>{inside(count, t.a, s.a), Pass::kSums > 1 ? inside(count, t.b, s.b) : s.b,
                                s.c};
      };
      const formula::Sums<V> s = fold(range, formula::Metric::start<V>(), step, formula::Metric::merge<V>);
      const auto total =
          gemm::merge_slab<Fold>(typename Fold::State{s.a, s.b}, leaf, range.end() == width, pending, 1);
      if (range.end() == width)
        return {across_lanes(total[0], std::plus()), across_lanes(total[1], std::plus()), 0};
    }
  }

  template <class Function> V greatest(Function function) const {
    const auto greater = [](V a, V b) { return max_unordered(a, b); };
    const auto step = [&](V best, int64_t i, int64_t count) {
      return greater(best, inside(count, function(terms(i, count)), best));
    };
    return across_lanes(fold({0, width}, V::lowest(), step, greater), greater);
  }

  template <class Function> formula::Pair<V> front(Function function) const {
    return function(formula::Terms<V>{*x, *g, *weight, *bias});
  }

  template <class Function> void rarely(Function function) const { call_out_of_line(*this, function); }

  template <class Function> ContiguousRow with(Function function) const {
    store_range(function, kept, 0, width);
    ContiguousRow changed = *this;
    changed.x = kept;
    return changed;
  }

  template <class Function> void share(Function function) const {
    const auto add = [this](T* sums, auto term) {
      if (sums == nullptr) return;
      for_each_vector<T>(0, width, [&, self = *this](int64_t i, int64_t count) {
        store_part(sums + i, load_part(sums + i, count) + term(self.terms(i, count)), count);
      });
    };
    add(weight_sums, function);
    add(bias_sums, [](formula::Terms<V> t) { return t.g; });
  }

  template <class Function> void write(Function function) const {
    constexpr int64_t kPerLine = kCacheLine / sizeof(T);
    int64_t done = 0;
    if (streams) {
      const ContiguousRow self = *this;
      done = bytes_to_line(out) / int64_t{sizeof(T)};
      store_range(function, out, 0, done);
      for (const int64_t end = width - (width - done) % kPerLine; done < end; done += V::kLanes) {
        self.prefetch_next(done, V::kLanes);
        xsimd::store(self.out + done, function(self.terms(done, V::kLanes)).raw, xsimd::stream_mode());
      }
    }
    store_range(function, out, done, width);
  }

  // ---- Helpers, which formulas do not call

  static constexpr int64_t kChains = 4;

  template <class Function>
  [[gnu::noinline, gnu::flatten]] static void call_out_of_line(ContiguousRow self, Function function) {
    function(self);
  }

  formula::Terms<V> terms(int64_t i, int64_t count) const {
    return {load_part(x + i, count), load_part(g + i, count), load_part(weight + i, count),
            load_part(bias + i, count)};
  }

  static V inside(int64_t count, V a, V outside) {
    return count == V::kLanes ? a : select(lane_numbers<T>() < V(count), a, outside);
  }

  // Inlined by force: GCC drops the call of a function that only prefetches.
  TOPS_INLINE static void prefetch_row(const T* row, int64_t i, int64_t count) {
    if (row != nullptr) prefetch<3>(row + i, count * int64_t{sizeof(T)}, 0);
  }

  TOPS_INLINE void prefetch_next(int64_t i, int64_t count) const {
    prefetch_row(next_x, i, count);
    prefetch_row(next_g, i, count);
    prefetch_row(next_out, i, count);
  }

  // Several vectors are computed before any is stored, so that their steps overlap although `to` may be an
  // input.
  template <class Function> void store_range(Function function, T* to, int64_t begin, int64_t end) const {
    constexpr int64_t kStep = kChains * V::kLanes;
    const ContiguousRow self = *this;  // lets the compiler see that no store changes the pointers
    for (; begin + kStep <= end; begin += kStep) {
      self.prefetch_next(begin, kStep);
      std::array<V, kChains> values;
      TOPS_UNROLL for (int n = 0; n < kChains; ++n) {
        values[n] = function(self.terms(begin + n * V::kLanes, V::kLanes));
      }
      TOPS_UNROLL for (int n = 0; n < kChains; ++n) store(to + begin + n * V::kLanes, values[n]);
    }
    self.prefetch_next(begin, end - begin);
    for_each_vector<T>(begin, end, [&](int64_t i, int64_t count) {
      store_part(to + i, function(self.terms(i, count)), count);
    });
  }

  template <class State, class Step, class Merge>
  static State fold(Range range, State start, Step step, Merge merge) {
    std::array<State, kChains> chains = {start, start, start, start};
    int64_t i = range.first;
    for (; i + kChains * V::kLanes <= range.end(); i += kChains * V::kLanes) {
      TOPS_UNROLL for (int n = 0; n < kChains; ++n) chains[n] = step(chains[n], i + n * V::kLanes, V::kLanes);
    }
    for_each_vector<T>(i, range.end(), [&](int64_t at, int64_t count) { start = step(start, at, count); });
    return merge(merge(merge(chains[0], chains[1]), merge(chains[2], chains[3])), start);
  }
};

}  // namespace tops::cpu
