// The scorer that joins the engine's two kernels to a metric.
//
// Its Method says how the metric's sums come about:
//
//   Metric     the formula; General is the one whose passes rescale a pair for it
//   Lane       the float type in which it finishes
//   PairFold   gives all that is needed of a pair; `sums` turns its state into the metric's
//   TileFold   the same, or, if there is an OwnFold, only the part that depends on both rows
//   OwnFold    optional: what depends on one row alone; `assemble` makes a PairFold's state of the three
#pragma once

#include <cmath>
#include <limits>
#include <optional>

#include "backends/cpu/all_pairs/bfloat_tiles.h"
#include "backends/cpu/all_pairs/metric_fold.h"
#include "backends/cpu/all_pairs/scorer.h"
#include "backends/cpu/moves.h"

namespace tops::cpu::pairs {

// An OwnFold's sums for each row of a range.
template <class Fold> class OwnSums {
  using Word = typename Fold::Word;
  using State = typename Fold::State;

 public:
  OwnSums(int64_t rows, Scratch& scratch) : states_(scratch.take<State>(ceil_div(rows, kLanes<Word>))) {}

  void cover(PairList& list, const Rows& rows, Range range) {
    if (range == range_) return;
    range_ = range;
    for (int64_t n = 0; n < range.count; n += kLanes<Word>) {
      const Picks group = Picks::run(rows, range.first + n);
      states_[n / kLanes<Word>] = list.fold(Fold{}, {group, group, std::min(kLanes<Word>, range.count - n)});
    }
  }

  // These count from the start of the range.
  TOPS_INLINE State from(uint64_t row) const { return states_[row / kLanes<Word>]; }
  TOPS_INLINE State of(uint64_t row) const {
    State state;
    TOPS_UNROLL for (size_t n = 0; n < state.size(); ++n) {
      state[n] = spread(states_[row / kLanes<Word>][n], static_cast<int64_t>(row % kLanes<Word>));
    }
    return state;
  }

 private:
  State* states_;
  Range range_;
};

struct NoOwnSums {
  NoOwnSums(int64_t /*rows*/, Scratch& /*scratch*/) {}
};
template <class Method> struct OwnSumsOf { using Type = NoOwnSums; };
template <class Method>
requires requires { typename Method::OwnFold; }
struct OwnSumsOf<Method> {
  using Type = OwnSums<typename Method::OwnFold>;
};

// Whether a sum of zero from these rows can be believed. It can if no element is so near zero that a power of
// it, or of its difference from another, could underflow. Knowing that spares duplicates and rows of zeros a
// second pass.
template <class T> class ZeroCheck {
 public:
  explicit ZeroCheck(const Problem& problem) {
    const double power = problem.metric == MetricId::Minkowski ? problem.parameter : 2;
    fold_.tiny = 2 * std::pow(std::numeric_limits<T>::min(), 1 / power) / std::numeric_limits<T>::epsilon();
  }

  bool trusts(PairList& list, const Rows& rows, Range range) {
    if (range == range_) return trusted_;
    range_ = range;
    trusted_ = true;
    for (int64_t n = 0; trusted_ && n < range.count; n += kLanes<T>) {
      const Picks group = Picks::run(rows, range.first + n);
      trusted_ = all(list.fold(fold_, {group, group, std::min(kLanes<T>, range.count - n)})[0] == 0);
    }
    return trusted_;
  }

 private:
  struct FindTiny : AddingFold<T, 1> {
    TOPS_INLINE std::array<Vec<T>, 1> step(std::array<Vec<T>, 1> s, Vec<T> x, Vec<T> /*y*/) const {
      return {select(x != 0 && abs(x) < tiny, Vec<T>(1), s[0])};
    }
    T tiny;
  };

  FindTiny fold_;
  Range range_;
  bool trusted_ = false;
};

template <class T, class Method> class EngineScorer final : public Scorer<T> {
  using Metric = typename Method::Metric;
  using Lane = typename Method::Lane;
  using PairFold = typename Method::PairFold;
  using TileFold = typename Method::TileFold;
  using Own = typename OwnSumsOf<Method>::Type;
  static constexpr int64_t kWidth = kLanes<Lane>;

 public:
  // Rows are read as `dtype`.
  EngineScorer(const Problem& problem, tops_dtype dtype, Scratch& scratch)
      : problem_(problem),
        list_(Layout::of<typename PairFold::Word>(dtype, problem.width()), scratch),
        shape_(fitting_block(list_.layout(), problem.x.count(), problem.y.count())),
        x_own_(std::min(problem.x.count(), kMaxBandRows), scratch),
        y_own_(shape_.columns, scratch),
        x_zeros_(problem),
        y_zeros_(problem) {
    if (shape_.rows > kFewRows) tiles_.emplace(list_.layout(), shape_, scratch);
    if constexpr (BfloatTiles::kServes<TileFold>) {
      if (tiles_ && BfloatTiles::applies(problem, list_.layout()))
        bfloat_.emplace(list_.layout(), shape_, scratch);
    }
  }

  BlockShape block_shape() const override { return shape_; }
  void set_band(Range band) override { band_ = band; }

  void score_block(Range x, Range y, T* values, int64_t stride) override {
    if (x.count > kFewRows) return score_tiles(x, y, values, stride);
    for (int64_t column = 0; column < y.count; column += kWidth) {
      for (int64_t row = 0; row < x.count; ++row) {
        score_group(pairs_from(x, y, row, column), values + row * stride + column);
      }
    }
  }

  void score_pairs(const int64_t* i, const int64_t* j, int64_t count, T* values) override {
    for (int64_t n = 0; n < count; n += kWidth) {
      score_group(
          {Picks::listed(problem_.x, i + n), Picks::listed(problem_.y, j + n), std::min(kWidth, count - n)},
          values + n);
    }
  }

 private:
  // Up to here packing y costs more than tiles save.
  static constexpr int64_t kFewRows = 4;

  template <class Fold> Fold make_fold() const {
    if constexpr (std::is_floating_point_v<typename Fold::Word>) {
      return {slice_of<typename Fold::Word>(problem_)};
    } else {
      return {};
    }
  }

  Pairs pairs_from(Range x, Range y, int64_t row, int64_t column) const {
    return {Picks::repeated(problem_.x, x.first + row), Picks::run(problem_.y, y.first + column),
            std::min(kWidth, y.count - column)};
  }

  [[gnu::noinline]] void score_group(const Pairs& pairs, T* values) {
    Reduced<Lane> reduced = {Method::sums(list_.fold(make_fold<PairFold>(), pairs)),
                             slice_of<Lane>(problem_)};
    if constexpr (Metric::kRescales) {
      if (!all(Metric::in_range(reduced.sums))) rescale<typename Method::General>(list_, pairs, reduced);
    }
    put(values, Metric::finish(reduced.sums, reduced.slice), pairs.count);
  }

  void score_tiles(Range x, Range y, T* values, int64_t stride) {
    if constexpr (!std::is_same_v<Own, NoOwnSums>) {
      x_own_.cover(list_, problem_.x, band_);
      y_own_.cover(list_, problem_.y, y);
    }
    const auto sink = [=, this, slice = slice_of<Lane>(problem_), x_own = x_own_, y_own = y_own_,
                       skipped = x.first - band_.first](int64_t row, int64_t column,
                                                        typename TileFold::State state) {
      const Sums<Lane> sums = sums_of(state, x_own, skipped + row, y_own, column);
      T* to = values + row * stride + column;
      if constexpr (Metric::kRescales) {
        if (!all(Metric::in_range(sums))) [[unlikely]]
          return put_mended(to, sums, x, y, row, column);
      }
      put(to, Metric::finish(sums, {slice.parameter, slice.length, {1, 1}}), y.count - column);
    };
    if constexpr (BfloatTiles::kServes<TileFold>) {
      if (bfloat_ && bfloat_->fold(problem_.x, x, problem_.y, y, sink)) return;
    }
    tiles_->fold(make_fold<TileFold>(), problem_.x, x, problem_.y, y, sink);
  }

  TOPS_INLINE static Sums<Lane> sums_of(typename TileFold::State state, const Own& x_own, int64_t row,
                                        const Own& y_own, int64_t column) {
    if constexpr (std::is_same_v<Own, NoOwnSums>) {
      return Method::sums(state);
    } else {
      return Method::sums(Method::assemble(state, x_own.of(row), y_own.from(column)));
    }
  }

  [[gnu::noinline]] void put_mended(T* to, Sums<Lane> sums, Range x, Range y, int64_t row, int64_t column) {
    const auto unless_zero = [](Vec<Lane> sum) { return select(sum == 0, Vec<Lane>(1), sum); };
    const bool only_zeros =
        all(Metric::in_range(Sums<Lane>{unless_zero(sums.a), unless_zero(sums.b), unless_zero(sums.c)}));
    Reduced<Lane> reduced = {sums, slice_of<Lane>(problem_)};
    if (!only_zeros || !x_zeros_.trusts(list_, problem_.x, band_) || !y_zeros_.trusts(list_, problem_.y, y)) {
      rescale<typename Method::General>(list_, pairs_from(x, y, row, column), reduced);
    }
    put(to, Metric::finish(reduced.sums, reduced.slice), y.count - column);
  }

  // Which NaN comes out, and the sign of a sum that underflowed to zero, differ between the two kernels.
  TOPS_INLINE static void put(T* to, Vec<Lane> value, int64_t count) {
    const Vec<Lane> tidy = select(isnan(value), Vec<Lane>(std::numeric_limits<Lane>::quiet_NaN()), value + 0);
    const auto lanes = __builtin_convertvector(std::bit_cast<Native<Lane>>(tidy), Native<T, kWidth>);
    if (count >= kWidth) [[likely]] {
      std::memcpy(to, &lanes, sizeof(lanes));
    } else {
      const auto spilled = lanes;
      copy_bytes(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(&spilled),
                 count * int64_t{sizeof(T)});
    }
  }

  const Problem& problem_;
  PairList list_;
  BlockShape shape_;
  std::optional<Tiles<TileFold>> tiles_;
  std::optional<BfloatTiles> bfloat_;
  Range band_;
  Own x_own_;
  Own y_own_;
  ZeroCheck<Lane> x_zeros_;
  ZeroCheck<Lane> y_zeros_;
};

template <class T, class Method>
std::unique_ptr<Scorer<T>> engine_scorer(const Problem& problem, tops_dtype dtype, Scratch& scratch) {
  return std::make_unique<EngineScorer<T, Method>>(problem, dtype, scratch);
}

}  // namespace tops::cpu::pairs
