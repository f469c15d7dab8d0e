// quantile. A line's keys are partitioned only as far as it takes to put the wanted ranks in their places.
// The backward pass first tries a shorter way: the elements that it wants lie on either side of the result.
#include "ops/indexing/geometry/quantile.h"
#include "backends/common/quantile_call.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/indexing/quicksort.h"
#include "backends/cpu/indexing/short_lines.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/formula_loop.h"
#include "backends/cpu/simd/lanes.h"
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

// For each lane: how many elements are at most a value, the last of those in a stable sort, and the first of
// the others. An index is -1 if none was found. NaNs are passed over, and a value that is one finds nothing.
struct Neighbours {
  using V = Vec<double>;

  // Element n of a lane is in vector n of the tile, and has the index at + n * step.
  void add(const double* tile, int64_t vectors, V at, V step) {
    Neighbours own = *this;
    for (int64_t n = 0; n < vectors; ++n, at = at + step) {
      const V x = load(tile + n * V::kLanes);
      const auto is_below = x <= own.value;
      const V above = select(x > own.value, x, V(HUGE_VAL));
      own.count = select(is_below, own.count + 1, own.count);
      own.lower_at = select(is_below && x >= own.lower, at, own.lower_at);
      own.upper_at = select(above < own.upper, at, own.upper_at);
      own.lower = at_least(own.lower, select(is_below, x, V(-HUGE_VAL)));
      own.upper = at_most(own.upper, above);
    }
    *this = own;
  }

  // For lanes that have shared one line.
  void merge_lanes() {
    const auto greatest = [](V x) { return across_lanes(x, [](V a, V b) { return at_least(a, b); }); };
    count = across_lanes(count, std::plus<>());
    lower_at = greatest(select(lower == greatest(lower), lower_at, V(-1)));
    upper_at = -greatest(select(-upper == greatest(-upper), -upper_at, V(-HUGE_VAL)));
  }

  // -1 unless the rank is next to the value.
  V index_at(int64_t rank) const {
    const V own = static_cast<double>(rank);
    return select(count == own + 1, lower_at, select(count == own, upper_at, V(-1)));
  }

  V value;
  V count = 0;
  V lower = -HUGE_VAL;
  V lower_at = -1;
  V upper = HUGE_VAL;
  V upper_at = -1;
};

// Finds indices from the forward pass's results, in one pass over a line. It leaves -1 where ties or a NaN
// are in the way.
struct Locator {
  static constexpr int64_t kLanes = Vec<double>::kLanes;
  static constexpr int64_t kVectors = 256;

  // Either each lane takes one line, or they all share one.
  int64_t lines_at_once(int64_t count) const {
    const bool is_across = length <= kVectors / 2 || std::abs(lines.row_stride) < std::abs(lines.col_stride);
    return is_across && 2 * count > kLanes ? kLanes : 1;
  }

  void locate(int64_t first, int64_t count, Neighbours* found) const {
    using V = Vec<double>;
    const int64_t quantiles = std::ssize(ranks) / 2;
    for (int64_t n = 0; n < quantiles; ++n) {
      const double* values = results + n * line_count + first;
      found[n] = {count == 1 ? V(*values) : load_first<V>(values, count)};
    }
    alignas(kCacheLine) std::array<double, (kVectors + 1) * kLanes> tile;
    const int64_t step = count == 1 ? kLanes : 1;
    for (int64_t start = 0; start < length; start += step * kVectors) {
      const int64_t part = std::min(step * kVectors, length - start);
      const Matrix to = row_major(tile.data(), TOPS_FLOAT64, kLanes);
      if (count == 1) {
        transfer(to, lines.at(first, start), 1, part);
        store(&tile[part], V(std::numeric_limits<double>::quiet_NaN()));
      } else {
        if (count < kLanes) std::fill_n(tile.data(), part * kLanes, 0);
        transfer(to, lines.at(first, start).transposed(), part, count);
      }
      const V at = (count == 1 ? lane_numbers<double>() : V(0)) + static_cast<double>(start);
      for (int64_t n = 0; n < quantiles; ++n)
        found[n].add(tile.data(), ceil_div(part, step), at, static_cast<double>(step));
    }
    for (int64_t n = 0; n < 2 * quantiles; ++n) {
      if (count == 1 && n < quantiles) found[n].merge_lanes();
      store(tile.data(), found[n < quantiles ? n : n - quantiles].index_at(ranks[n]));
      for (int64_t i = 0; i < count; ++i)
        indices[(first + i) * 2 * quantiles + n] = static_cast<int64_t>(tile[i]);
    }
  }

  Matrix lines;
  int64_t line_count;
  int64_t length;
  std::span<const int64_t> ranks;
  const double* results;  // [quantiles, lines]
  int64_t* indices;
};

template <class Key>
void pick_by_selecting(Call call, const tops_operand& given, const tops_operand& ranks,
                       const tops_operand& picks, Picked picked) {
  constexpr int64_t kCost = 32;
  const bool locates = picked == Picked::Indices && is_float(given.dtype);
  const tops_operand& lines = locates ? given : row_major_as(call, given, given.dtype);
  const int64_t count = lines.shape[0];
  const int64_t length = lines.shape[1];
  const tops_operand* sorted = nested_result(call, "sort", {&ranks}, TOPS_INT64, shape_of(ranks));
  const auto all_of = [](const tops_operand* x) {
    return std::span<const int64_t>(int64s_of(x), x->shape[0]);
  };
  const Selector<Key> selector = {
      SortKeys<Key>(lines.dtype),
      {address_of(lines), lines.dtype, lines.strides[0], length == 1 ? 1 : lines.strides[1]},
      row_major(address_of(picks), picks.dtype, ranks.shape[0]),
      length,
      all_of(&ranks),
      all_of(sorted),
      picked};
  const int64_t bytes = selector.memory_count() * int64_t{sizeof(Key)};
  if (!locates) {
    return share_lines(call, count, length, kCost, bytes, [&](int64_t line, std::byte* memory) {
      selector.pick(line, reinterpret_cast<Key*>(memory));
    });
  }
  const auto* results =
      reinterpret_cast<const double*>(address_of(row_major_as(call, *call.output(), TOPS_FLOAT64)));
  const Locator locator = {selector.lines, count, length, selector.ranks, results, int64s_of(&picks)};
  const int64_t each = locator.lines_at_once(count);
  const int64_t own_bytes = round_up(ranks.shape[0] / 2 * int64_t{sizeof(Neighbours)}, kCacheLine);
  share_lines(call, ceil_div(count, each), each * length, kCost, std::max(bytes, own_bytes),
              [&](int64_t group, std::byte* memory) {
                const int64_t end = std::min((group + 1) * each, count);
                locator.locate(group * each, end - group * each, reinterpret_cast<Neighbours*>(memory));
                for (int64_t line = group * each; line < end; ++line) {
                  const std::span indices(locator.indices + line * ranks.shape[0], ranks.shape[0]);
                  if (std::ranges::min(indices) < 0) selector.pick(line, reinterpret_cast<Key*>(memory));
                }
              });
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
    if (picked == Picked::Indices ? ranks.shape[0] > kMaxSearchedRanks : lines.shape[1] <= kMaxShortLine)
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
