// A list of entries for each row. Threads append in any order, and a block then sorts each list, so that the
// results are reproducible.
#pragma once

namespace tops {
namespace gpu {

template <class Word> struct alignas(2 * sizeof(Word)) Entry {
  Word major;
  Word minor;
};

template <class Word> bool precedes(Entry<Word> a, Entry<Word> b) {
  return a.major < b.major || (a.major == b.major && a.minor < b.minor);
}

// Returns how many entries the row's list had.
inline uint32_t count_entry(TOPS_THREAD const Buffers& buffers, int64_t row) {
  return native::atomic_add(array_at<uint32_t>(buffers, kCounts) + row, 1);
}

// For lists that lie end to end.
template <class Word> TOPS_GLOBAL Entry<Word>* list_of(TOPS_THREAD const Buffers& buffers, int64_t row) {
  return array_at<Entry<Word>>(buffers, kEntries) + array_at<int64_t>(buffers, kStarts)[row];
}

// A bitonic network whose every exchange moves the lesser entry down, so missing entries need no padding.
template <class Pointer> TOPS_INLINE void sort_in_block(Thread self, Pointer entries, uint32_t count) {
  for (uint32_t span = 1; span < count; span *= 2) {
    for (uint32_t distance = span; distance > 0; distance /= 2) {
      for (uint32_t n = self.index; n < count; n += kListThreads) {
        const uint32_t low = 2 * n - (n & (distance - 1));
        if (low >= count) break;
        const uint32_t high = low ^ (distance == span ? 2 * span - 1 : distance);
        if (high >= count) continue;
        const auto a = entries[low];
        const auto b = entries[high];
        if (!precedes(b, a)) continue;
        entries[low] = b;
        entries[high] = a;
      }
      native::barrier();
    }
  }
}

template <class Word> struct SharedList { Entry<Word> entries[kSharedEntries]; };

// Leaves the `kept` least entries at the front, in order. A whole block of kListThreads must call.
template <class Word>
TOPS_INLINE void sort_list(Thread self, TOPS_GLOBAL Entry<Word>* list, uint32_t count, uint32_t kept,
                           TOPS_SHARED SharedList<Word>& shared) {
  if (count > kSharedEntries) return sort_in_block(self, list, count);
  for (uint32_t n = self.index; n < count; n += kListThreads) shared.entries[n] = list[n];
  native::barrier();
  sort_in_block(self, &shared.entries[0], count);
  for (uint32_t n = self.index; n < kept; n += kListThreads) list[n] = shared.entries[n];
  native::barrier();
}

struct SortLists {
  using Args = ListArgs;
  using Shared = SharedList<uint64_t>;
  enum { kThreads = kListThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args&, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const uint32_t count = array_at<uint32_t>(buffers, kCounts)[self.block];
    if (count > 1) sort_list(self, list_of<uint64_t>(buffers, self.block), count, count, shared);
  }
};

// One block turns the counts into starts, with the total after the last, and clears them.
struct ScanListCounts {
  using Args = ListArgs;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };
  struct Shared {
    int64_t totals[kThreads];
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    TOPS_GLOBAL uint32_t* counts = array_at<uint32_t>(buffers, kCounts);
    TOPS_GLOBAL int64_t* starts = array_at<int64_t>(buffers, kStarts);
    const int64_t share = (args.rows + kThreads - 1) / kThreads;
    const int64_t end = least((self.index + 1) * share, args.rows);
    int64_t total = 0;
    for (int64_t row = self.index * share; row < end; ++row) total += counts[row];
    shared.totals[self.index] = total;
    native::barrier();
    int64_t start = 0;
    for (int earlier = 0; earlier < self.index; ++earlier) start += shared.totals[earlier];
    for (int64_t row = self.index * share; row < end; ++row) {
      starts[row] = start;
      start += counts[row];
      counts[row] = 0;
    }
    if (self.index == kThreads - 1) starts[args.rows] = start;
  }
};

}  // namespace gpu
}  // namespace tops
