// The GEMM epilogue of the metrics. It finishes their sums, and rescales the pairs whose sums left the range.
#pragma once

#include "backends/common/metric_call.h"
#include "backends/cpu/distance/metric_fold.h"

namespace tops::cpu::distance {

// Whether a sum of zero from these rows can be believed. It can if no element is so near zero that a power of
// it, or of its difference from another, could underflow. Knowing that spares duplicates and rows of zeros a
// second pass.
template <class T> class ZeroCheck {
 public:
  explicit ZeroCheck(const Problem& problem) {
    fold_.tiny = underflow_bound<T>(problem.metric, problem.parameter);
  }

  bool trusts(gemm::UnpackedKernel& unpacked, const Rows& rows, Range range) {
    if (range == range_) return trusted_;
    range_ = range;
    trusted_ = true;
    for (int64_t n = 0; trusted_ && n < range.count; n += kLanes<T>) {
      const RowSelection group = RowSelection::run(rows, range.first + n);
      trusted_ = all(unpacked.fold(fold_, {group, group, std::min(kLanes<T>, range.count - n)})[0] == 0);
    }
    return trusted_;
  }

 private:
  struct FindTiny : gemm::AddingFold<T, 1> {
    TOPS_INLINE std::array<Vec<T>, 1> step(std::array<Vec<T>, 1> s, Vec<T> x, Vec<T> /*y*/) const {
      return {select(x != 0 && abs(x) < tiny, Vec<T>(1), s[0])};
    }
    T tiny;
  };

  FindTiny fold_;
  Range range_;
  bool trusted_ = false;
};

// gemm/fold_kernel.h lists the members. `General` is the metric whose passes rescale a pair for `Metric`.
template <class Metric, class Lane, class General = Metric> class MetricEpilogue {
 public:
  using Problem = distance::Problem;
  using Constants = Slice<Lane>;
  using Reduced = distance::Reduced<Lane>;
  static constexpr bool kChecksRange = Metric::kRescales != 0;

  explicit MetricEpilogue(const Problem& problem) : x_zeros_(problem), y_zeros_(problem) {}

  TOPS_INLINE static Constants constants(const Problem& problem) { return slice_of<Lane>(problem); }

  template <class Fold> TOPS_INLINE static Fold make_fold(const Problem& problem) {
    if constexpr (std::is_floating_point_v<typename Fold::Word>) {
      return {slice_of<typename Fold::Word>(problem)};
    } else {
      return {};
    }
  }

  static Vec<Lane> finish(const Reduced& reduced) { return Metric::finish(reduced.sums, reduced.slice); }

  // With units that are known to be 1, the products with them go away.
  TOPS_INLINE static Vec<Lane> finish_in_range(Sums<Lane> sums, const Constants& slice) {
    return Metric::finish(sums, {slice.parameter, slice.length, {1, 1}});
  }

  TOPS_INLINE static Mask<Lane> in_range(Sums<Lane> sums) { return Metric::in_range(sums); }

  // Whether the sums are out of range only where they are zero, and rightly so.
  bool accepts(gemm::UnpackedKernel& unpacked, const Problem& problem, Sums<Lane> sums, Range x, Range y) {
    return all(Metric::in_range(formula::ones_for_zeros(sums))) && x_zeros_.trusts(unpacked, problem.x, x) &&
           y_zeros_.trusts(unpacked, problem.y, y);
  }

  TOPS_INLINE static void recompute(gemm::UnpackedKernel& unpacked, const gemm::Pairs& pairs,
                                    Reduced& reduced) {
    rescale<General>(unpacked, pairs, reduced);
  }

 private:
  ZeroCheck<Lane> x_zeros_;
  ZeroCheck<Lane> y_zeros_;
};

}  // namespace tops::cpu::distance
