// nms, on scores that have been sorted. A block has one line of them, and a thread one candidate at a time.
// The candidates are first compared with the boxes that have been kept, and then, in order, with one another.
#pragma once

namespace tops {
namespace gpu {

template <class W> struct SuppressBoxes {
  using Args = NmsArgs;
  using V = Lane<W>;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };
  struct Shared {
    int32_t is_standing[kThreads];
  };

  static TOPS_INLINE Rectangle<V> box_at(TOPS_CONSTANT const Args& args, TOPS_GLOBAL const W* boxes,
                                         int64_t index) {
    TOPS_GLOBAL const W* at = boxes + 4 * index;
    return rectangle_of<V>(W(at[0]), W(at[1]), W(at[2]), W(at[3]), args.is_centred != 0);
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const int64_t line = self.block;
    TOPS_GLOBAL const W* boxes = array_at<W>(buffers, Args::kBoxes) + line / args.classes * args.count * 4;
    TOPS_GLOBAL const W* scores = array_at<W>(buffers, Args::kScores) + line * args.count;
    TOPS_GLOBAL const int64_t* order = array_at<int64_t>(buffers, Args::kOrder) + line * args.count;
    TOPS_GLOBAL const int64_t* classes = array_at<int64_t>(buffers, Args::kClasses);
    TOPS_GLOBAL int64_t* indices = array_at<int64_t>(buffers, Args::kKept) + line * args.limit;
    const V threshold = parameter_in<W>(args.iou_threshold);
    const V least_score = parameter_in<W>(args.score_threshold);
    int64_t kept = 0;
    TOPS_ROLLED for (int64_t first = 0; first < args.count && kept < args.limit; first += kThreads) {
      if (args.has_score_threshold && V(W(scores[first])) <= least_score) break;
      const int64_t place = least<int64_t>(first + self.index, args.count - 1);
      const int64_t index = order[place];
      const Rectangle<V> box = box_at(args, boxes, index);
      bool stands =
          first + self.index < args.count && (!args.has_score_threshold || V(W(scores[place])) > least_score);
      TOPS_ROLLED for (int64_t n = 0; stands && n < kept; ++n) {
        const int64_t other = indices[n];
        stands = (args.has_classes && classes[other] != classes[index]) ||
                 !overlap_exceeds(box_at(args, boxes, other), box, threshold);
      }
      shared.is_standing[self.index] = stands ? 1 : 0;
      native::barrier();
      // Every thread takes the same path, as an entry is final once those before it have been passed.
      TOPS_ROLLED for (int n = 0; n < kThreads && kept < args.limit; ++n) {
        if (shared.is_standing[n] == 0) continue;
        const int64_t other = order[first + n];
        if (self.index == n) indices[kept] = index;
        ++kept;
        if (self.index > n && (!args.has_classes || classes[other] == classes[index]) &&
            overlap_exceeds(box_at(args, boxes, other), box, threshold))
          shared.is_standing[self.index] = 0;
        native::barrier();
      }
      native::barrier();
    }
    if (self.index == 0) array_at<int64_t>(buffers, Args::kCounts)[line] = kept;
  }
};

// A thread has one place in a line's list of kept boxes.
struct WriteKeptBoxes {
  using Args = NmsArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t line = self.in_grid() / args.limit;
    if (line >= args.lines) return;
    const int64_t from_end = array_at<int64_t>(buffers, Args::kCounts)[line] - self.in_grid() % args.limit;
    if (from_end <= 0) return;
    const int64_t row = array_at<int64_t>(buffers, Args::kEnds)[line] - from_end;
    TOPS_GLOBAL int64_t* out = array_at<int64_t>(buffers, Args::kOut) + (args.is_batched ? 3 * row + 2 : row);
    out[0] = array_at<int64_t>(buffers, Args::kKept)[self.in_grid()];
    if (!args.is_batched) return;
    out[-2] = line / args.classes;
    out[-1] = line % args.classes;
  }
};

}  // namespace gpu
}  // namespace tops
