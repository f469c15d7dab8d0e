// The Row of formula/normalise.h for rows that are too short to fill vectors: each lane has a row of its own.
// It adds in the order of ContiguousRow, so a row has the same bits either way.
#pragma once

#include "backends/cpu/nn/contiguous_row.h"

namespace tops::cpu {

// Element i of every operand is `i * pitch` past its pointer. The output is none of the inputs.
template <class T> struct LaneRows {
  using V = Vec<T>;
  static constexpr int64_t kMaxWidth = ContiguousRow<T>::kChains * V::kLanes - 1;

  int64_t width;
  int64_t pitch;
  const T* x;
  const T* g;
  const T* weight;
  const T* bias;
  T* out;
  // A vector for each element, or null.
  V* kept;
  V* weight_sums;
  V* bias_sums;
  uint64_t* unusual;  // gets a bit for each lane whose result must be computed again
  int64_t x_pitch = pitch;

  V length() const { return width; }
  bool writes() const { return out != nullptr; }

  template <class Pass> formula::Sums<V> sum(Pass pass) const {
    std::array<std::array<V, Pass::kSums>, V::kLanes> chains;
    int64_t count = std::min<int64_t>(width, V::kLanes);
    TOPS_ROLLED for (int64_t chain = 0; chain < count; ++chain) {
      formula::Sums<V> s = formula::Metric::start<V>();
      TOPS_ROLLED for (int64_t i = chain; i < width; i += V::kLanes) s = pass.step(s, terms(i));
      chains[chain].back() = s.b;
      chains[chain].front() = s.a;
    }
    TOPS_ROLLED for (auto half = static_cast<int64_t>(std::bit_ceil<uint64_t>(count)) / 2; half > 0;
                     count = half, half /= 2) {
      TOPS_ROLLED for (int64_t chain = half; chain < count; ++chain) {
        for (int n = 0; n < Pass::kSums; ++n)
          chains[chain - half][n] = chains[chain - half][n] + chains[chain][n];
      }
    }
    return {chains[0].front() + 0, Pass::kSums > 1 ? chains[0].back() + 0 : V(0), 0};
  }

  template <class Function> V greatest(Function function) const {
    V best = V::lowest();
    TOPS_ROLLED for (int64_t i = 0; i < width; ++i) best = max_unordered(best, function(terms(i)));
    return best;
  }

  template <class Function> formula::Pair<V> front(Function function) const { return function(terms(0)); }

  template <class Function> void rarely(Function /*function*/) const {}

  template <class Function> LaneRows with(Function function) const {
    TOPS_ROLLED for (int64_t i = 0; i < width; ++i) kept[i] = function(terms(i));
    LaneRows changed = *this;
    changed.x = reinterpret_cast<const T*>(kept);
    changed.x_pitch = V::kLanes;
    return changed;
  }

  template <class Function> void share(Function function) const {
    TOPS_ROLLED for (int64_t i = 0; i < width; ++i) {
      if (weight_sums != nullptr) weight_sums[i] = weight_sums[i] + function(terms(i));
      if (bias_sums != nullptr) bias_sums[i] = bias_sums[i] + terms(i).g;
    }
  }

  template <class Function> void write(Function function) const {
    TOPS_ROLLED for (int64_t i = 0; i < width; ++i) store(out + i * pitch, function(terms(i)));
  }

  // Every lane takes the usual way.
  friend bool usually(const LaneRows& rows, Mask<T> holds) {
    *rows.unusual |= (!holds).bits();
    return true;
  }

  formula::Terms<V> terms(int64_t i) const {
    return {load(x + i * x_pitch), load(g + i * pitch), load(weight + i * pitch), load(bias + i * pitch)};
  }
};

}  // namespace tops::cpu
