// One stage of the cell of lstm or gru. A thread has one unit of one sample.
#pragma once

namespace tops {
namespace gpu {

// How many steps a sample has. Its length is in buffer `Args::kLengths`, if the call has lengths.
template <class Args>
TOPS_INLINE int64_t length_of(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              int64_t sample) {
  const int64_t steps = args.steps;
  const int64_t given =
      args.has_lengths ? int64_t(array_at<int64_t>(buffers, Args::kLengths)[sample]) : steps;
  return given < 0 ? 0 : least<int64_t>(given, steps);
}

template <class W> struct RecurrentStage {
  using Args = CellArgs;
  using V = Lane<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  struct OwnUnit {
    TOPS_CONSTANT const Args* args;
    TOPS_THREAD const Buffers* buffers;
    int64_t sample;
    int64_t unit;

    TOPS_INLINE TOPS_GLOBAL W* at(int array, int part) const {
      return array_at<W>(*buffers, array) + sample * args->sample_strides[array] +
             args->step * args->step_strides[array] + part * args->units + unit;
    }
    TOPS_INLINE V get(int array, int part) const { return W(*at(array, part)); }
    TOPS_INLINE void set(int array, int part, V x) const { *at(array, part) = x.value; }
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const int64_t sample = self.in_grid() / args.units;
    const int64_t length = length_of(args, buffers, sample);
    const RecurrentCell<V, OwnUnit> cell = {{&args, &buffers, sample, self.in_grid() - sample * args.units},
                                            parameter_in<W>(args.limit),
                                            args.has_peephole != 0,
                                            args.saves != 0,
                                            args.step >= 0 && args.step < length,
                                            args.earlier >= 0 && args.earlier < length};
    cell.run(args.stage);
  }
};

}  // namespace gpu
}  // namespace tops
