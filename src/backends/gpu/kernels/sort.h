// A merge sort in which each thread finds where one entry belongs. An entry is a key and a place, so no two
// are equal.
#pragma once

namespace tops {
namespace gpu {

using SortEntry = Entry<uint64_t>;

// Makes the first runs from the keys, by counting those that come before.
struct SortRuns {
  using Args = SortArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t item = self.in_grid();
    if (item >= args.lines * args.length) return;
    const int64_t place = item % args.length;
    const int32_t own = int32_t(place % kFirstRun);
    const int32_t count = int32_t(least<int64_t>(kFirstRun, args.length - (place - own)));
    TOPS_GLOBAL const uint64_t* keys = array_at<uint64_t>(buffers, Args::kFrom) + (item - own);
    const uint64_t key = keys[own] ^ args.flip;
    int32_t rank = 0;
    for (int32_t n = 0; n < count; ++n)
      rank += (keys[n] ^ args.flip) < key || ((keys[n] ^ args.flip) == key && n < own);
    array_at<SortEntry>(buffers, Args::kTo)[item - own + rank] = SortEntry{key, uint64_t(place)};
  }
};

// Joins the runs in pairs.
struct MergeRuns {
  using Args = SortArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t own = self.in_grid() % args.kept;
    const int64_t number = self.in_grid() / args.kept % args.runs;
    const int64_t line = self.in_grid() / args.kept / args.runs;
    if (line >= args.lines || number * args.span + own >= args.length) return;
    TOPS_GLOBAL const SortEntry* from = array_at<SortEntry>(buffers, Args::kFrom) + line * args.length;
    const SortEntry entry = from[number * args.span + own];
    const int64_t other = (number ^ 1) * args.span;
    int64_t before = 0;
    for (int64_t end = least<int64_t>(args.kept, args.length - other); before < end;) {
      const int64_t middle = (before + end) / 2;
      const bool is_before = precedes(SortEntry(from[other + middle]), entry);
      before = is_before ? middle + 1 : before;
      end = is_before ? end : middle;
    }
    const int64_t first = line * args.length + (number & ~int64_t(1)) * args.span;
    if (own + before < args.k) array_at<SortEntry>(buffers, Args::kTo)[first + own + before] = entry;
  }
};

}  // namespace gpu
}  // namespace tops
