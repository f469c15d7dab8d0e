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

#include "backends/common/metric_call.h"
#include "backends/cpu/distance/metric_fold.h"
#include "backends/cpu/gemm/bfloat_kernel.h"
#include "backends/cpu/gemm/kernel.h"
#include "backends/cpu/simd/bytes.h"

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
    TOPS_UNROLL for (size_t n = 0; n < std::tuple_size_v<State>; ++n) {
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
    fold_.tiny = underflow_bound<T>(problem.metric, problem.parameter);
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
  using TileState = typename TileFold::State;

  // All that turns the states of a block's tiles into values.
  struct Block {
    Range x;
    Range y;
    T* values;
    int64_t stride;
    int64_t place_in_band;
    Own x_own;
    Own y_own;
    Slice<Lane> slice;
  };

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
    put(values, finish(reduced), pairs.count);
  }

  void score_tiles(Range x, Range y, T* values, int64_t stride) {
    if constexpr (!std::is_same_v<Own, NoOwnSums>) {
      x_own_.cover(list_, problem_.x, band_);
      y_own_.cover(list_, problem_.y, y);
    }
    const Block block = {
        x, y, values, stride, x.first - band_.first, x_own_, y_own_, slice_of<Lane>(problem_)};
    // The copy lets the compiler see that writing values cannot change it.
    const auto sink = [this, &block, copy = block](int64_t row, int64_t column, const TileState* states) {
      if (!put_whole(copy, row, column, states)) [[unlikely]]
        put_carefully(block, row, column, states);
    };

    if constexpr (BfloatTiles::kServes<TileFold>) {
      if (bfloat_ && bfloat_->fold(problem_.x, x, problem_.y, y, sink)) return;
    }
    tiles_->fold(make_fold<TileFold>(), problem_.x, x, problem_.y, y, sink);  // NOLINT(*-optional-access)
  }

  TOPS_INLINE static Sums<Lane> sums_of(const Block& block, int64_t row, int64_t column, TileState state) {
    if constexpr (std::is_same_v<Own, NoOwnSums>) {
      return Method::sums(state);
    } else {
      return Method::sums(
          Method::assemble(state, block.x_own.of(block.place_in_band + row), block.y_own.from(column)));
    }
  }

  // The usual case for a row of a tile: it is full, and its sums are in range. False if not.
  TOPS_INLINE static bool put_whole(const Block& block, int64_t row, int64_t column,
                                    const TileState* states) {
    if (column + kPanelVectors * kWidth > block.y.count) return false;
    T* to = block.values + row * block.stride + column;
    prefetch(to, kPanelVectors * kWidth * sizeof(T), kTileRows * block.stride * int64_t{sizeof(T)});
    Mask<Lane> in_range = Vec<Lane>(0) == 0;
    TOPS_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      const Sums<Lane> sums = sums_of(block, row, column + v * kWidth, states[v]);
      if constexpr (Metric::kRescales) in_range = in_range && Metric::in_range(sums);
      put(to + v * kWidth, Metric::finish(sums, {block.slice.parameter, block.slice.length, {1, 1}}), kWidth);
    }
    return !Metric::kRescales || all(in_range);
  }

  [[gnu::noinline]] void put_carefully(const Block& block, int64_t row, int64_t column,
                                       const TileState* states) {
    const int64_t end = std::min(block.y.count, column + kPanelVectors * kWidth);
    TOPS_ROLLED for (; column < end; column += kWidth, ++states) {
      Reduced<Lane> reduced = {sums_of(block, row, column, *states), block.slice};
      if constexpr (Metric::kRescales) {
        if (!all(Metric::in_range(reduced.sums)) && !are_true_zeros(reduced.sums, block.y)) {
          rescale<typename Method::General>(list_, pairs_from(block.x, block.y, row, column), reduced);
        }
      }
      put(block.values + row * block.stride + column, finish(reduced), end - column);
    }
  }

  // Whether the sums are out of range only where they are zero, and rightly so.
  bool are_true_zeros(Sums<Lane> sums, Range y) {
    return all(Metric::in_range(formula::ones_for_zeros(sums))) &&
           x_zeros_.trusts(list_, problem_.x, band_) && y_zeros_.trusts(list_, problem_.y, y);
  }

  static Vec<Lane> finish(const Reduced<Lane>& reduced) {
    return Metric::finish(reduced.sums, reduced.slice);
  }

  // Which NaN comes out, and the sign of a sum that underflowed to zero, differ between the two kernels.
  TOPS_INLINE static void put(T* to, Vec<Lane> value, int64_t count) {
    if constexpr (std::is_floating_point_v<typename PairFold::Word>) {
      value = select(isnan(value), Vec<Lane>(std::numeric_limits<Lane>::quiet_NaN()), value + 0);
    }
    const auto lanes = __builtin_convertvector(std::bit_cast<Native<Lane>>(value), Native<T, kWidth>);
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
  ZeroCheck<FloatOf<Lane>> x_zeros_;
  ZeroCheck<FloatOf<Lane>> y_zeros_;
};

template <class T, class Method>
Scorer<T>* engine_scorer(const Problem& problem, tops_dtype dtype, Scratch& scratch) {
  return scratch.make<EngineScorer<T, Method>>(problem, dtype, scratch);
}

}  // namespace tops::cpu::pairs
