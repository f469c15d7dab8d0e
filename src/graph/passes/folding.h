// Folds constants: commands that read only constants and fixed scalars run once, and their results become
// constants, which can have derived forms. Compiling reads no element, so they run at the plan's first run.
#pragma once

#include <atomic>
#include <thread>

#include "graph/ir/recording.h"

namespace tops::graph {

class Folding {
 public:
  // Takes such commands out of a pruned recording for the CPU. Those of their results that other commands
  // read become bound tensors, whose elements are undefined until `run` has succeeded.
  void take_from(Recording& recording, tops_stream& stream);

  // Runs the commands, unless that has been done. If another thread is at it, this waits.
  void run(tops_stream& stream) const {
    if (state_.load(std::memory_order_acquire) != kDone) run_once(stream);
  }

  // Of the new constants.
  int64_t bytes() const { return bytes_; }

 private:
  // Any other state is the fork generation in which a thread is running them.
  static constexpr int kDone = -1;
  static constexpr int kPending = -2;

  void keep_results(Recording& recording, tops_stream& stream);
  void run_once(tops_stream& stream) const;
  void run_commands(tops_stream& stream) const;

  std::vector<Node> commands_;
  Values values_;                // as they were recorded
  std::vector<TensorRef> kept_;  // by buffer: the new constant, if it has one
  int64_t bytes_ = 0;
  mutable std::atomic<int> state_ = kDone;
  mutable std::atomic<std::thread::id> thread_;  // that is running them
};

}  // namespace tops::graph
