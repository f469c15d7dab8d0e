// FoldKernel, which builds a whole kernel from folds and an epilogue. It sends blocks to the macro-kernel,
// and a few rows or listed pairs to the unpacked kernel, and stores the epilogue's values.
//
// A Method says what it computes. dot.cpp has the simplest.
//
//   Lane       the type in which the epilogue works
//   PairFold   gives all that is needed of a pair; `sums` turns its state into the epilogue's input
//   TileFold   the same, or, if there is a RowFold, only the part that depends on both rows
//   RowFold    optional: what depends on one row alone, such as its norm. It runs once for each row, and
//              `assemble` makes a PairFold's state from the TileFold's and the two rows'.
//   Epilogue   turns sums into values
//
// The kernel holds one Epilogue, constructed from the problem. It defines:
//
//   Problem           gemm::Problem, or a class derived from it
//   constants         gives the Constants of a problem, such as a metric's parameter
//   make_fold         constructs a fold that has members, if the method has any such
//   Reduced           the sums of a vector of pairs, and their Constants
//   finish            gives the values of a Reduced
//   finish_in_range   the same, faster, for sums that were not recomputed
//   kChecksRange      whether sums can be unusable, as after an overflow. If so, there are three more:
//   in_range          says in which lanes the sums are usable
//   accepts           whether sums that are not in range are right all the same
//   recompute         replaces the sums that are not in range
#pragma once

#include <optional>

#include "backends/cpu/gemm/bfloat_kernel.h"
#include "backends/cpu/gemm/kernel.h"
#include "backends/cpu/gemm/macro_kernel.h"
#include "backends/cpu/gemm/unpacked_kernel.h"
#include "backends/cpu/simd/bytes.h"

namespace tops::cpu::gemm {

// A RowFold's sums for each row of a range.
template <class Fold> class RowSums {
  using Word = typename Fold::Word;
  using State = typename Fold::State;

 public:
  RowSums(int64_t rows, Scratch& scratch) : states_(scratch.take<State>(ceil_div(rows, kLanes<Word>))) {}

  void compute(UnpackedKernel& unpacked, const Rows& rows, Range range) {
    if (range == range_) return;
    range_ = range;
    for (int64_t n = 0; n < range.count; n += kLanes<Word>) {
      const RowSelection group = RowSelection::run(rows, range.first + n);
      states_[n / kLanes<Word>] =
          unpacked.fold(Fold{}, {group, group, std::min(kLanes<Word>, range.count - n)});
    }
  }

  // These count from the start of the range.
  TOPS_INLINE State from(uint64_t row) const { return states_[row / kLanes<Word>]; }
  TOPS_INLINE State of(uint64_t row) const {
    State state;
    TOPS_UNROLL for (size_t n = 0; n < std::tuple_size_v<State>; ++n) {
      state[n] = broadcast_lane(states_[row / kLanes<Word>][n], static_cast<int64_t>(row % kLanes<Word>));
    }
    return state;
  }

 private:
  State* states_;
  Range range_;
};

struct NoRowSums {
  NoRowSums(int64_t /*rows*/, Scratch& /*scratch*/) {}
};
template <class Method> struct RowSumsOf { using Type = NoRowSums; };
template <class Method>
requires requires { typename Method::RowFold; }
struct RowSumsOf<Method> {
  using Type = RowSums<typename Method::RowFold>;
};

template <class T, class Method> class FoldKernel final : public PairKernel<T> {
  using Epilogue = typename Method::Epilogue;
  using Problem = typename Epilogue::Problem;
  using Reduced = typename Epilogue::Reduced;
  using Lane = typename Method::Lane;
  using PairFold = typename Method::PairFold;
  using TileFold = typename Method::TileFold;
  using RowSumsType = typename RowSumsOf<Method>::Type;
  static constexpr int64_t kWidth = kLanes<Lane>;

 public:
  // Rows are read as `dtype`.
  FoldKernel(const Problem& problem, tops_dtype dtype, Scratch& scratch)
      : problem_(problem),
        unpacked_(RowLayout::of<typename PairFold::Word>(dtype, problem.width()), scratch),
        shape_(choose_block_shape(unpacked_.layout(), problem.x.count(), problem.y.count())),
        x_sums_(std::min(problem.x.count(), kMaxBandRows), scratch),
        y_sums_(shape_.columns, scratch),
        epilogue_(problem) {
    if (packs(shape_.rows)) macro_kernel_.emplace(unpacked_.layout(), shape_, scratch, problem.prepacked_y);
    if constexpr (BfloatMacroKernel::kServes<TileFold>) {
      if (macro_kernel_ && BfloatMacroKernel::applies(problem, unpacked_.layout()))
        bfloat_.emplace(unpacked_.layout(), shape_, scratch);
    }
  }

  BlockShape block_shape() const override { return shape_; }
  void set_band(Range band) override { band_ = band; }

  void compute_block(Range x, Range y, T* values, int64_t stride) override {
    if (packs(x.count) || problem_.prepacked_y != nullptr) return compute_packed(x, y, values, stride);
    for (int64_t column = 0; column < y.count; column += kWidth) {
      for (int64_t row = 0; row < x.count; ++row) {
        compute_unpacked(pairs_from(x, y, row, column), values + row * stride + column);
      }
    }
  }

  void compute_pairs(const int64_t* i, const int64_t* j, int64_t count, T* values) override {
    for (int64_t n = 0; n < count; n += kWidth) {
      compute_unpacked({RowSelection::listed(problem_.x, i + n), RowSelection::listed(problem_.y, j + n),
                        std::min(kWidth, count - n)},
                       values + n);
    }
  }

 private:
  using TileState = typename TileFold::State;

  // All that the epilogue needs for the tiles of one block.
  struct Block {
    Range x;
    Range y;
    T* values;
    int64_t stride;
    int64_t row_in_band;
    RowSumsType x_sums;
    RowSumsType y_sums;
    typename Epilogue::Constants constants;
  };

  // The unpacked kernel would transpose rows of one chain again for each row of x.
  bool packs(int64_t rows) const {
    const bool is_narrow =
        std::is_floating_point_v<typename PairFold::Word> && unpacked_.layout().chains == 1;
    return rows > (is_narrow ? 1 : kFewRows);
  }

  template <class Fold> Fold make_fold() const {
    if constexpr (std::is_empty_v<Fold>) {
      return {};
    } else {
      return Epilogue::template make_fold<Fold>(problem_);
    }
  }

  Pairs pairs_from(Range x, Range y, int64_t row, int64_t column) const {
    return {RowSelection::repeated(problem_.x, x.first + row),
            RowSelection::run(problem_.y, y.first + column), std::min(kWidth, y.count - column)};
  }

  [[gnu::noinline]] void compute_unpacked(const Pairs& pairs, T* values) {
    Reduced reduced = {Method::sums(unpacked_.fold(make_fold<PairFold>(), pairs)),
                       Epilogue::constants(problem_)};
    if constexpr (Epilogue::kChecksRange) {
      if (!all(Epilogue::in_range(reduced.sums))) Epilogue::recompute(unpacked_, pairs, reduced);
    }
    store_values(values, Epilogue::finish(reduced), pairs.count);
  }

  void compute_packed(Range x, Range y, T* values, int64_t stride) {
    if constexpr (!std::is_same_v<RowSumsType, NoRowSums>) {
      x_sums_.compute(unpacked_, problem_.x, band_);
      y_sums_.compute(unpacked_, problem_.y, y);
    }
    const Block block = {
        x, y, values, stride, x.first - band_.first, x_sums_, y_sums_, Epilogue::constants(problem_)};
    // The copy lets the compiler see that writing values cannot change it.
    const auto epilogue = [this, &block, copy = block](int64_t row, int64_t column, const TileState* states) {
      if (!finish_full_row(copy, row, column, states)) [[unlikely]]
        finish_any_row(block, row, column, states);
    };

    if constexpr (BfloatMacroKernel::kServes<TileFold>) {
      if (bfloat_ && bfloat_->fold(problem_.x, x, problem_.y, y, epilogue)) return;
    }
    // NOLINTNEXTLINE(*-optional-access)
    macro_kernel_->fold(make_fold<TileFold>(), problem_.x, x, problem_.y, y, epilogue);
  }

  TOPS_INLINE static auto sums_of(const Block& block, int64_t row, int64_t column, TileState state) {
    if constexpr (std::is_same_v<RowSumsType, NoRowSums>) {
      return Method::sums(state);
    } else {
      return Method::sums(
          Method::assemble(state, block.x_sums.of(block.row_in_band + row), block.y_sums.from(column)));
    }
  }

  // The epilogue's fast path, for a row of a tile that is full and whose sums are in range. False if it is
  // not.
  TOPS_INLINE static bool finish_full_row(const Block& block, int64_t row, int64_t column,
                                          const TileState* states) {
    if (column + kPanelVectors * kWidth > block.y.count) return false;
    T* to = block.values + row * block.stride + column;
    prefetch(to, kPanelVectors * kWidth * sizeof(T), kTileRows * block.stride * int64_t{sizeof(T)});
    Mask<Lane> in_range = Vec<Lane>(0) == 0;
    TOPS_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      const auto sums = sums_of(block, row, column + v * kWidth, states[v]);
      if constexpr (Epilogue::kChecksRange) in_range = in_range && Epilogue::in_range(sums);
      store_values(to + v * kWidth, Epilogue::finish_in_range(sums, block.constants), kWidth);
    }
    return !Epilogue::kChecksRange || all(in_range);
  }

  [[gnu::noinline]] void finish_any_row(const Block& block, int64_t row, int64_t column,
                                        const TileState* states) {
    const int64_t end = std::min(block.y.count, column + kPanelVectors * kWidth);
    TOPS_ROLLED for (; column < end; column += kWidth, ++states) {
      Reduced reduced = {sums_of(block, row, column, *states), block.constants};
      if constexpr (Epilogue::kChecksRange) {
        if (!all(Epilogue::in_range(reduced.sums)) &&
            !epilogue_.accepts(unpacked_, problem_, reduced.sums, band_, block.y)) {
          Epilogue::recompute(unpacked_, pairs_from(block.x, block.y, row, column), reduced);
        }
      }
      store_values(block.values + row * block.stride + column, Epilogue::finish(reduced), end - column);
    }
  }

  TOPS_INLINE static void store_values(T* to, Vec<Lane> value, int64_t count) {
    if constexpr (std::is_floating_point_v<typename PairFold::Word>) value = canonical(value);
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
  UnpackedKernel unpacked_;
  BlockShape shape_;
  std::optional<MacroKernel<TileFold>> macro_kernel_;
  std::optional<BfloatMacroKernel> bfloat_;
  Range band_;
  RowSumsType x_sums_;
  RowSumsType y_sums_;
  Epilogue epilogue_;
};

template <class T, class Method>
PairKernel<T>* make_fold_kernel(const typename Method::Epilogue::Problem& problem, tops_dtype dtype,
                                Scratch& scratch) {
  return scratch.make<FoldKernel<T, Method>>(problem, dtype, scratch);
}

}  // namespace tops::cpu::gemm
