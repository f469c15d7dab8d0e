// quantile. A line's keys are partitioned only as far as it takes to put the wanted ranks in their places.
#include "ops/indexing/geometry/quantile.h"
#include "backends/common/quantile_call.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/indexing/quicksort.h"
#include "backends/cpu/indexing/short_lines.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/formula_loop.h"
// It needs the primitives.
#include "formula/quantile.h"

namespace tops::cpu {
namespace {

// The index of a key's occurrence that has `skipped` others before it. `keys` has room for whole vectors.
template <class Key> int64_t index_of(const Key* keys, Key key, int64_t skipped) {
  for (int64_t i = 0;; i += Vec<Key>::kLanes) {
    uint64_t ties = (load(keys + i) == Vec<Key>(key)).bits();
    for (; ties != 0; ties &= ties - 1) {
      if (skipped-- == 0) return i + std::countr_zero(ties);
    }
  }
}

template <class Key> struct Selector {
  using Word = std::make_signed_t<Key>;
  static constexpr Key kMiddle = SortKeys<Key>::kMiddle;

  int64_t pitch() const { return round_up(std::max<int64_t>(length, std::ssize(ranks)), kBlock); }
  // The words, as many spare ones, and for indices the keys in their own order.
  int64_t memory_count() const { return pitch() * (picked == Picked::Indices ? 3 : 2); }

  void pick(int64_t line, Key* memory) const {
    Key* words = memory;
    Key* spare = memory + pitch();
    Key* keys = picked == Picked::Indices ? spare + pitch() : words;
    const std::span<const Key> all(keys, length);
    const int64_t nans =
        reader.read(keys, 0, lines.at(line, 0), 1, length) ? 0 : std::ranges::count(all, ~Key{0});
    const std::span selected(reinterpret_cast<Word*>(words), length);
    if (nans == 0) {
      std::ranges::transform(all, words, [](Key key) { return key ^ kMiddle; });
      quickselect(selected, reinterpret_cast<Word*>(spare), sorted_ranks);
    }
    for (size_t n = 0; n < ranks.size(); ++n) spare[n] = nans > 0 ? ~Key{0} : words[ranks[n]] ^ kMiddle;
    if (picked == Picked::Elements) return reader.write(picks.at(line, 0), spare, std::ssize(ranks));
    auto* indices = reinterpret_cast<int64_t*>(picks.at(line, 0).data);
    for (size_t n = 0; n < ranks.size(); ++n) {
      // A selection leaves the words that equal a selected one beside it.
      int64_t first_tie = ranks[n];
      while (nans == 0 && first_tie > 0 && selected[first_tie - 1] == selected[ranks[n]]) --first_tie;
      indices[n] = index_of(keys, spare[n], nans > 0 ? nans - 1 : ranks[n] - first_tie);
    }
  }

  SortKeys<Key> reader;
  Matrix lines;
  Matrix picks;
  int64_t length;
  std::span<const int64_t> ranks;
  std::span<const int64_t> sorted_ranks;
  Picked picked;
};

template <class Key>
void pick_by_selecting(Call call, const tops_operand& lines, const tops_operand& ranks,
                       const tops_operand& picks, Picked picked) {
  constexpr int64_t kCost = 32;
  const int64_t count = lines.shape[0];
  const int64_t length = lines.shape[1];
  const tops_operand* sorted = nested_result(call, "sort", {&ranks}, TOPS_INT64, shape_of(ranks));
  const auto all_of = [](const tops_operand* x) {
    return std::span<const int64_t>(int64s_of(x), x->shape[0]);
  };
  const Selector<Key> selector = {SortKeys<Key>(lines.dtype),
                                  row_major(address_of(lines), lines.dtype, length),
                                  row_major(address_of(picks), picks.dtype, ranks.shape[0]),
                                  length,
                                  all_of(&ranks),
                                  all_of(sorted),
                                  picked};
  share_lines(call, count, length, kCost, selector.memory_count() * int64_t{sizeof(Key)},
              [&](int64_t line, std::byte* memory) { selector.pick(line, reinterpret_cast<Key*>(memory)); });
}

struct Quantiles {
  static Places place(Call call, int64_t length) {
    const tops_operand& q = row_major_as(call, *call.input(1), TOPS_FLOAT64);
    const int64_t count = contiguous_count(q);
    const Places places = {call.temporary(TOPS_INT64, {checked_mul(2, count, "the number of ranks")}),
                           call.temporary(TOPS_FLOAT64, {count})};
    const auto method = static_cast<int>(call.attr("method").integer);
    for (int64_t n = 0; n < count && !call.is_preparing(); ++n) {
      const double own = reinterpret_cast<const double*>(address_of(q))[n];
      check_quantile(own);
      const auto found = formula::QuantilePlace::of(own, length, method);
      int64s_of(places.ranks)[n] = found.lower;
      int64s_of(places.ranks)[count + n] = found.upper;
      reinterpret_cast<double*>(address_of(*places.fractions))[n] = found.fraction;
    }
    return places;
  }

  static void pick(Call call, View lines, const tops_operand& ranks, const tops_operand& picks,
                   Picked picked) {
    // Each index costs a search of its line.
    constexpr int64_t kMaxSearchedRanks = 64;
    if (lines.shape[1] <= kMaxShortLine || (picked == Picked::Indices && ranks.shape[0] > kMaxSearchedRanks))
      return pick_by_sorting(call, lines, ranks, picks, picked);
    const tops_operand& x = *lines.operand();
    (dtype_size(x.dtype) <= 4 ? pick_by_selecting<uint32_t> : pick_by_selecting<uint64_t>)(call, x, ranks,
                                                                                           picks, picked);
  }

  template <class V> static auto bind(const double* /*attrs*/) {
    return [](V lower, V upper, V fraction) { return formula::between_ranks(lower, upper, fraction); };
  }

  static void interpolate(Call call, std::span<const tops_operand* const> inputs) {
    run_elementwise(call, formula_loop<Quantiles, double, 3>(), inputs, *call.output());
  }
};

}  // namespace

void add_quantile(KernelList& kernels) {
  static constexpr std::array kKernels = {
      kernel<quantile<Quantiles>, quantile_backward<Quantiles>>("quantile")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
