// The order of many short lines, one in each lane. An element's rank is the number of elements that sort
// before it, which vectors count without branching.
#pragma once

#include "backends/cpu/indexing/sort_keys.h"
#include "backends/cpu/parallel/tasks.h"

namespace tops::cpu {

inline constexpr int64_t kMaxShortLine = 32;

// Calls visit(ranks, pitch, lines, offsets, strides) for groups of lines. Element i of line n has the rank
// ranks[i * pitch + n]. The offsets are those of the first line in each operand of `nest`, the first of which
// must be x, and the strides lead from one line to the next.
template <class Key, class Visit>
void rank_short_lines(const SortProblem<Key>& problem, LoopNest nest, Visit visit) {
  using V = Vec<std::make_signed_t<Key>>;
  constexpr int64_t kTile = 32 * kMaxShortLine;
  const int last = nest.rank() - 1;
  for (int axis = last - 1; axis >= 0 && nest.extent(last) < V::kLanes; --axis) {
    if (nest.extent(axis) > nest.extent(last)) nest.move_axis(axis, last);
  }
  const int64_t length = problem.length;
  const int64_t row = nest.extent(last);
  const int64_t pitch = std::min(kTile / length / V::kLanes * V::kLanes, round_up(row, V::kLanes));
  const int64_t rows = nest.count() / row;
  LoopNest::Offsets strides = {};
  for (int n = 0; n < nest.operand_count(); ++n) strides[n] = nest.stride(n, last);
  const auto rank_groups = [&](int64_t begin, int64_t end, int /*worker*/) {
    alignas(kCacheLine) std::array<Key, kTile> keys;
    alignas(kCacheLine) std::array<Key, kTile> ranks;
    std::fill_n(keys.data(), length * pitch, 0);
    const auto key_at = [&](int64_t at) {
      return reinterpret<typename V::Lane>(load(&keys[at]) ^ SortKeys<Key>::kMiddle);
    };
    for (int64_t group = begin; group < end; ++group) {
      // A thread takes the same part of every row, since the rows may be interleaved in memory.
      const int64_t first = group / rows * pitch;
      const int64_t lines = std::min(pitch, row - first);
      const LoopNest::Offsets offsets = nest.offsets(group % rows * row + first);
      const tops_operand& x = problem.x;
      problem.keys.read(
          keys.data(), pitch,
          {address_of(x) + offsets[0] * dtype_size(x.dtype), x.dtype, problem.lines.steps[0], strides[0]},
          length, lines);
      for (int64_t lane = 0; lane < lines; lane += V::kLanes) {
        for (int64_t i = 0; i < length; ++i) {
          const V own = key_at(i * pitch + lane);
          V rank = i;
          for (int64_t other = 0; other < i; ++other)
            rank = select(key_at(other * pitch + lane) > own, rank - 1, rank);
          for (int64_t other = i + 1; other < length; ++other)
            rank = select(own > key_at(other * pitch + lane), rank + 1, rank);
          store(&ranks[i * pitch + lane], reinterpret<Key>(rank));
        }
      }
      visit(ranks.data(), pitch, lines, offsets, strides);
    }
  };
  parallel_ranges(problem.call, rows * ceil_div(row, pitch), bytes_of(nest.count() * length, 64),
                  rank_groups);
}

}  // namespace tops::cpu
