// Puts a short table on the device. Unlike a copy, this needs no host memory to outlive the call.
#pragma once

namespace tops {
namespace gpu {

struct WriteWords {
  using Args = WordArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.index < args.count) array_at<uint64_t>(buffers, 0)[self.index] = args.words[self.index];
  }
};

}  // namespace gpu
}  // namespace tops
