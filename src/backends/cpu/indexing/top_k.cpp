// A running threshold keeps whatever beats the k-th best so far. Most vectors have nothing that does.
#include "backends/cpu/indexing/top_k.h"

#include "backends/cpu/indexing/radix_sort.h"
#include "backends/cpu/parallel/range.h"
#include "backends/cpu/parallel/tasks.h"

namespace tops::cpu {
namespace {

// How many entries select_best needs. Half of them are its spare buffer.
int64_t selection_capacity(int64_t k) { return 4 * (k + kBlock); }

// Leaves the first k of a part of a line in order.
template <class Key>
void select_best(const SortProblem<Key>& problem, int64_t line, Range part, Entry<Key>* best) {
  using V = Vec<Key>;
  constexpr int64_t kTile = 1024;
  const int64_t k = problem.k;
  const Matrix elements = problem.line_of_x(line);
  Entry<Key>* spare = best + selection_capacity(k) / 2;
  int64_t held = 0;
  Key threshold = 0;
  bool has_threshold = false;
  alignas(kCacheLine) std::array<Key, kTile> keys;
  for (int64_t first = part.first; first < part.end(); first += kTile) {
    const int64_t count = std::min(kTile, part.end() - first);
    problem.keys.read(keys.data(), 0, elements.at(0, first), 1, count);
    std::fill(keys.begin() + count, keys.begin() + round_up(count, V::kLanes), ~Key{0});
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const uint64_t all = (uint64_t{1} << std::min<int64_t>(V::kLanes, count - i)) - 1;
      for (uint64_t rest = has_threshold ? (load(&keys[i]) < threshold).bits() : all; rest != 0;
           rest &= rest - 1) {
        const int64_t n = i + std::countr_zero(rest);
        best[held++] = {keys[n], static_cast<Key>(first + n)};
      }
      if (held < 2 * k + V::kLanes) continue;
      threshold = keep_smallest(std::span(best, held), k, spare).key;
      has_threshold = true;
      held = k;
    }
  }
  if (k < kMinForRadix) return std::partial_sort(best, best + k, best + held);
  keep_smallest(std::span(best, held), k, spare);
  if (sort_entries(std::span(best, k), spare) != best) std::copy_n(spare, k, best);
}

template <class Key> void write(const SortProblem<Key>& problem, int64_t line, const Entry<Key>* sorted) {
  const Matrix to = problem.line_of_out(line);
  for (int64_t n = 0; n < problem.k; ++n)
    reinterpret_cast<int64_t*>(to.data)[n * to.col_stride] = static_cast<int64_t>(sorted[n].index);
}

// For a few long lines: each thread selects from a part of the line, and the parts' best are merged.
template <class Key> void share_each_line(const SortProblem<Key>& problem, int64_t parts) {
  const int64_t k = problem.k;
  const int64_t capacity = selection_capacity(k);
  auto* work = problem.call.template scratch<Entry<Key>>(parts * capacity);
  if (problem.call.is_preparing()) return;
  const auto start = [&](int64_t part) {
    return problem.length / parts * part + std::min(part, problem.length % parts);
  };
  for (int64_t line = 0; line < problem.lines.count(); ++line) {
    problem.call.parallel_for(parts, [&](int64_t part, int /*worker*/) {
      select_best(problem, line, {start(part), start(part + 1) - start(part)}, work + part * capacity);
    });
    for (int64_t part = 1; part < parts; ++part) {
      std::merge(work, work + k, work + part * capacity, work + part * capacity + k, work + k);
      std::copy_n(work + k, k, work);
    }
    write(problem, line, work);
  }
}

}  // namespace

template <class Key> void select_top_k(const SortProblem<Key>& problem) {
  constexpr int64_t kMinPart = 1 << 15;
  const Call call = problem.call;
  const int64_t lines = problem.lines.count();
  const int64_t parts = std::min<int64_t>(call->threads, problem.length / std::max(kMinPart, 8 * problem.k));
  if (parts > lines) return share_each_line(problem, parts);
  const int64_t bytes = selection_capacity(problem.k) * int64_t{sizeof(Entry<Key>)};
  share_lines(problem, 16, bytes, [&](int64_t line, std::byte* memory) {
    auto* entries = reinterpret_cast<Entry<Key>*>(memory);
    select_best(problem, line, {0, problem.length}, entries);
    write(problem, line, entries);
  });
}

template void select_top_k(const SortProblem<uint32_t>&);
template void select_top_k(const SortProblem<uint64_t>&);

}  // namespace tops::cpu
