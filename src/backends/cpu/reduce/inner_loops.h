// The vector loops of a reduction, made from a formula M of the form that formula/metrics.h describes.
// driver.h defines slices and leaves.
#pragma once

#include <array>
#include <bit>

#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/gather.h"

namespace tops::cpu {

// The running sums of a group of slices: one array for each member of formula::Sums, padded to whole blocks.
struct Totals {
  std::byte* data = nullptr;
  int64_t pitch = 0;  // bytes from one array to the next

  template <class T> T* array(int sum) const { return reinterpret_cast<T*>(data + sum * pitch); }
};

// What is known of each slice before a pass starts.
struct SliceConstants {
  double parameter = 0;
  Totals units = {};    // for a rescaled pass
  Totals centres = {};  // for kCentreAsY
};

// The arguments of a loop: a piece of each of several slices. The matrices have a row for each slice, and a
// column for each element.
struct LeafArgs {
  Matrix x;
  Matrix y;
  int64_t slices;
  int64_t first;  // the index of its first column in a slice
  int64_t length;
  SliceConstants constants;
  bool prefetches;
  bool is_uncached;
};

// The loops that are compiled for one formula and one accumulator type.
struct ReduceLoops {
  using LeafLoop = void (*)(const LeafArgs& leaf, Totals totals);
  // No lane adds more than this many terms in a row. Longer slices are merged pairwise.
  static constexpr int64_t kLeafDepth = 32;
  static constexpr int64_t kAccumulators = 4;  // independent sums, which hide the latency of an addition
  // `along` takes up to this many leaves at once, and merges them in the same tree as its caller would.
  static constexpr uint64_t kMaxLeaves = 64;

  tops_dtype accumulator;
  int64_t lanes;
  int64_t short_slice;  // below this length, merging the lanes of each slice costs more than transposing it
  bool is_light;        // it keeps one sum of one operand
  // By element type; the accumulator's own is always there.
  std::array<LeafLoop, kDtypeCount> along;   // vectors run along a slice, whose elements are contiguous
  std::array<LeafLoop, kDtypeCount> across;  // each lane has a slice, and neighbouring slices are contiguous
  void (*start)(Totals totals, int64_t slices);
  void (*merge)(Totals into, Totals from, int64_t slices);
};

template <class M, class V> TOPS_INLINE formula::Sums<V> load_sums(Totals totals, int64_t i) {
  const auto sum = [&](int n) { return n < M::kSums ? load(totals.array<typename V::Lane>(n) + i) : V(0); };
  return {sum(0), sum(1), sum(2)};
}

template <class M, class V> TOPS_INLINE void store_sums(Totals totals, int64_t i, formula::Sums<V> sums) {
  const std::array<V, 3> members = {sums.a, sums.b, sums.c};
  for (int n = 0; n < M::kSums; ++n) store(totals.array<typename V::Lane>(n) + i, members[n]);
}

template <class V> TOPS_INLINE formula::Pair<V> load_units(Totals units, int64_t i) {
  if (units.data == nullptr) return {V(1), V(1)};
  return {load(units.array<typename V::Lane>(0) + i), load(units.array<typename V::Lane>(1) + i)};
}

namespace detail {

template <class M> inline constexpr bool kReadsUnits = false;
template <class M> inline constexpr bool kReadsUnits<formula::Rescaled<M>> = true;
template <class M> constexpr bool kReadsY = int{M::kY} == formula::kOperandAsY;
template <class M> constexpr bool kIsLight = M::kSums == 1 && !kReadsY<M>;

// The indices of argmax and argmin are carried in the bits of a lane, not in its value, so that a float32
// lane can count beyond 2^24. Read as floats, those bits have the same order.
template <class V>
using Indices =
    Vec<std::conditional_t<kIsReal<typename V::Lane>, BitsOf<typename V::Lane>, typename V::Lane>>;

// The y of one step, from whichever of the three sources the formula takes.
template <class M, class V, class Read, class Centre, class Index>
TOPS_INLINE V second_operand(Read read, Centre centre, Index index) {
  if constexpr (kReadsY<M>) return read();
  if constexpr (int{M::kY} == formula::kCentreAsY) return centre();
  if constexpr (int{M::kY} == formula::kIndexAsY) return reinterpret<typename V::Lane>(Indices<V>(index()));
  return V(0);
}

template <class M, int Distance, class V> TOPS_INLINE formula::Sums<V> merge_lanes(formula::Sums<V> s) {
  if constexpr (Distance == 0) {
    return s;
  } else {
    const auto other = [](V v) { return shuffle<Butterfly<Distance>>(v, v); };
    return merge_lanes<M, Distance / 2>(M::merge(s, formula::Sums<V>{other(s.a), other(s.b), other(s.c)}));
  }
}

// Zen 4 streams memory up to a tenth faster into a light loop by 256-bit loads than by 512-bit ones.
template <class M, class V, class T>
constexpr bool kReadsInHalves = (kIsLight<M> && sizeof(V) == 64 && std::is_same_v<T, typename V::Lane>);

template <class V> TOPS_INLINE V load_in_halves(const typename V::Lane* from) {
#ifdef TOPS_AVX512
  const auto* halves = reinterpret_cast<const __m256i*>(from);
  return std::bit_cast<V>(_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256(halves)),
                                             _mm256_loadu_si256(halves + 1), 1));
#else
  return load(from);
#endif
}

// Columns [begin, end) of a row, at most a leaf. Every lane has the result.
template <class M, class V, class T, bool InHalves>
formula::Sums<V> sum_along(const LeafArgs& leaf, int64_t row, int64_t begin, int64_t end) {
  using Lane = typename V::Lane;
  constexpr int64_t kStep = ReduceLoops::kAccumulators * V::kLanes;
  const T* x = reinterpret_cast<const T*>(leaf.x.data) + row * leaf.x.row_stride;
  const T* y = reinterpret_cast<const T*>(leaf.y.data) + row * leaf.y.row_stride;
  const SliceConstants& constants = leaf.constants;
  formula::Slice<V> slice{V(constants.parameter), V(0), {V(1), V(1)}};
  if constexpr (kReadsUnits<M>)
    slice.units = {constants.units.array<Lane>(0)[row], constants.units.array<Lane>(1)[row]};
  const auto centre = [&] { return V(constants.centres.array<Lane>(0)[row]); };
  Indices<V> indices = lane_numbers<typename Indices<V>::Lane>() + (leaf.first + begin) - V::kLanes;
  const auto next_indices = [&] { return indices = indices + V::kLanes; };
  const auto step = [&](formula::Sums<V>& accumulator, int64_t at) {
    const V second = second_operand<M, V>([&] { return load_as<V>(y + at); }, centre, next_indices);
    if constexpr (InHalves) {
      accumulator = M::step(accumulator, load_in_halves<V>(x + at), second, slice);
    } else {
      accumulator = M::step(accumulator, load_as<V>(x + at), second, slice);
    }
  };
  // As an array, GCC would store the accumulators' unused sums to the stack in every iteration.
  static_assert(ReduceLoops::kAccumulators == 4);
  formula::Sums<V> s0 = M::template start<V>();
  formula::Sums<V> s1 = s0;
  formula::Sums<V> s2 = s0;
  formula::Sums<V> s3 = s0;
  int64_t i = begin;
  for (; i + kStep <= end; i += kStep) {
    if (leaf.prefetches) prefetch_stream(x + i, kStep * sizeof(T));
    if (leaf.prefetches && kReadsY<M>) prefetch_stream(y + i, kStep * sizeof(T));
    step(s0, i);
    step(s1, i + V::kLanes);
    step(s2, i + 2 * V::kLanes);
    step(s3, i + 3 * V::kLanes);
  }
  formula::Sums<V> sums = M::merge(M::merge(s0, s1), M::merge(s2, s3));
  for (; i < end; i += V::kLanes) {
    const auto read = [&](const T* from) {
      return i + V::kLanes <= end ? load_as<V>(from + i) : load_first<V>(from + i, end - i);
    };
    const V second = second_operand<M, V>([&] { return read(y); }, centre, next_indices);
    const formula::Sums<V> next = M::step(sums, read(x), second, slice);
    const auto is_element = lane_numbers<Lane>() < std::min<int64_t>(end - i, V::kLanes);
    sums = {select(is_element, next.a, sums.a), select(is_element, next.b, sums.b),
            select(is_element, next.c, sums.c)};
  }
  return merge_lanes<M, V::kLanes / 2>(sums);
}

template <class M, class V, class T, bool InHalves = false>
[[gnu::flatten, gnu::noinline]] void along(const LeafArgs& leaf, Totals totals) {
  if constexpr (kReadsInHalves<M, V, T> && !InHalves) {
    if (leaf.is_uncached && !leaf.prefetches) return along<M, V, T, true>(leaf, totals);
  }
  using Lane = typename V::Lane;
  // argmax and argmin round nothing, so they have no use for a tree.
  constexpr int64_t kLeavesAsOne = int{M::kY} == formula::kIndexAsY ? ReduceLoops::kMaxLeaves : 1;
  constexpr int64_t kLeaf = kLeavesAsOne * ReduceLoops::kLeafDepth * ReduceLoops::kAccumulators * V::kLanes;
  const LeafArgs local = leaf;
  std::array<formula::Sums<V>, std::bit_width(ReduceLoops::kMaxLeaves)> subtrees;
  for (int64_t row = 0; row < local.slices; ++row) {
    int waiting = 0;
    for (int64_t done = 1; (done - 1) * kLeaf < local.length; ++done) {
      formula::Sums<V> sums =
          sum_along<M, V, T, InHalves>(local, row, (done - 1) * kLeaf, std::min(local.length, done * kLeaf));
      const int merges =
          done * kLeaf < local.length ? std::countr_zero(static_cast<uint64_t>(done)) : waiting;
      for (int n = 0; n < merges; ++n) sums = M::merge(subtrees[--waiting], sums);
      subtrees[waiting++] = sums;
    }
    const std::array<V, 3> members = {subtrees[0].a, subtrees[0].b, subtrees[0].c};
    for (int n = 0; n < M::kSums; ++n)
      totals.array<Lane>(n)[row] = std::bit_cast<Native<Lane>>(members[n])[0];
  }
}

template <class M, class V, class T> [[gnu::flatten]] void across(const LeafArgs& leaf, Totals totals) {
  constexpr int64_t kStreams = 8;  // as many as the hardware prefetches well at once
  const LeafArgs local = leaf;
  for (int64_t first = 0; first < local.length; first += kStreams) {
    const int64_t count = std::min(kStreams, local.length - first);
    const auto column = [&](int64_t i, auto read) {
      const T* x = reinterpret_cast<const T*>(local.x.data) + first * local.x.col_stride + i;
      const T* y = reinterpret_cast<const T*>(local.y.data) + first * local.y.col_stride + i;
      const SliceConstants& constants = local.constants;
      const formula::Slice<V> slice{V(constants.parameter), V(0),
                                    load_units<V>(kReadsUnits<M> ? constants.units : Totals{}, i)};
      const auto centre = [&] { return load(constants.centres.array<typename V::Lane>(0) + i); };
      formula::Sums<V> sums = first == 0 ? M::template start<V>() : load_sums<M, V>(totals, i);
      for (int64_t k = 0; k < count; ++k) {
        const V second = second_operand<M, V>([&] { return read(y + k * local.y.col_stride); }, centre,
                                              [&] { return local.first + first + k; });
        sums = M::step(sums, read(x + k * local.x.col_stride), second, slice);
      }
      store_sums<M>(totals, i, sums);
    };
    int64_t i = 0;
    for (; i + V::kLanes <= local.slices; i += V::kLanes)
      column(i, [](const T* from) { return load_as<V>(from); });
    if (i < local.slices) column(i, [&](const T* from) { return load_first<V>(from, local.slices - i); });
  }
}

template <class M, class V> void start(Totals totals, int64_t slices) {
  for (int64_t i = 0; i < slices; i += V::kLanes) store_sums<M>(totals, i, M::template start<V>());
}

template <class M, class V> void merge(Totals into, Totals from, int64_t slices) {
  for (int64_t i = 0; i < slices; i += V::kLanes) {
    store_sums<M>(into, i, M::merge(load_sums<M, V>(into, i), load_sums<M, V>(from, i)));
  }
}

}  // namespace detail

// The loops of formula M with accumulators of type `Lane`. `Narrow` lists further element types that they
// read directly, without a converted tile.
template <class M, class Lane, class... Narrow> constexpr ReduceLoops reduce_loops_of() {
  using V = Vec<Lane>;
  ReduceLoops loops{kDtypeOf<Lane>,
                    V::kLanes,
                    int{M::kY} == formula::kIndexAsY ? 64 : 32,
                    detail::kIsLight<M>,
                    {},
                    {},
                    detail::start<M, V>,
                    detail::merge<M, V>};
  loops.along[kDtypeOf<Lane>] = detail::along<M, V, Lane>;
  loops.across[kDtypeOf<Lane>] = detail::across<M, V, Lane>;
  [[maybe_unused]] const auto add = [&]<class T>(std::type_identity<T>) {
    if constexpr (is_enabled(kDtypeOf<T>)) loops.along[kDtypeOf<T>] = detail::along<M, V, T>;
    if constexpr (is_enabled(kDtypeOf<T>) && !detail::kReadsY<M>)
      loops.across[kDtypeOf<T>] = detail::across<M, V, T>;
  };
  (add(std::type_identity<Narrow>()), ...);
  return loops;
}

}  // namespace tops::cpu
