// write_gradient (gradient.h) for narrow rows, and what its two methods share.
#pragma once

#include "backends/cpu/distance/gradient.h"
#include "backends/cpu/distance/lane_fold.h"

namespace tops::cpu::distance {

// A compensated sum of many rows. A few are added up in `recent`, which is then added to the total, and the
// rounding error of that addition is kept in `lost`.
template <class T> struct CompensatedSum {
  Vec<T>* total;
  Vec<T>* lost;

  [[gnu::noinline]] void add(const Vec<T>* recent, Range vectors) const {
    for (int64_t k = vectors.first; k < vectors.end(); ++k) {
      const formula::Wide<Vec<T>> sum = formula::two_sum(total[k], recent[k - vectors.first]);
      lost[k] = lost[k] + sum.low;
      total[k] = sum.high;
    }
  }

  const T* finish(int64_t vectors) const {
    for (int64_t k = 0; k < vectors; ++k) total[k] = select(isfinite(lost[k]), total[k] + lost[k], total[k]);
    return reinterpret_cast<const T*>(total);
  }
};

// Calls visit(the formula that has the metric's gradient), unless it is a counting metric.
template <class Visit> void with_differentiable_metric(MetricId metric, Visit visit) {
  using namespace formula;
  [&]<class... Metrics>(Metrics... metrics) {
    int id = 0;
    ((id++ == static_cast<int>(metric) ? visit(metrics) : void()), ...);
  }
  // In the order of MetricId.
  (Dot(), Manhattan(), Euclidean(), SqEuclidean(), ChebyshevTies(), Minkowski(), CosineSimilarity(),
   CosineDistance(), Jaccard());
}

// The widest rows that get a lane each, if they share their partners.
inline constexpr int64_t kMaxSharedWidth = 128;

// The partners whose terms are added plainly, before their sum joins the compensated one.
inline constexpr int64_t kMaxSteps = 16;

// A batch of steps. Element k of step n's partners is a number that all lanes share, or else a vector.
template <class T> struct Steps {
  const Vec<T>* x;
  int64_t width;
  const T* y;
  int64_t y_stride;
  const Vec<T>* weights;
  Vec<T> counts;  // of the steps in which each lane has a partner
  int64_t count;
  Slice<T> slice;
};

// Adds their terms to the recent sum of each element. Null for the counting metrics.
template <class T> using AddSteps = void (*)(const Steps<T>&, Vec<T>* recent);
template <class T> AddSteps<T> steps_adder(MetricId metric, bool is_shared);

template <class T>
void write_gradient_by_lanes(Call call, const Problem& problem, const Rows& rows, const Partners<T>& partners,
                             const Rows& gradient);

}  // namespace tops::cpu::distance
