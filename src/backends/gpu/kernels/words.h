// Puts a short table on the device. Unlike a copy, this needs no host memory to outlive the call.
#pragma once

namespace tops {
namespace gpu {

struct WriteWords : KernelDefaults {
  using Args = WordArgs;

  static TOPS_INLINE void run(Thread thread, TOPS_CONSTANT const Args& args,
                              TOPS_CONSTANT const Buffers& buffers, TOPS_SHARED Shared&) {
    if (thread.index < args.count) array_at<uint64_t>(buffers, 0)[thread.index] = args.words[thread.index];
  }
};

}  // namespace gpu
}  // namespace tops
