// A Metal command queue, as the core's queue. Kernels share a command buffer until the core records an event
// or waits. It does neither after a call that has only the caller's memory, so where the caller has the
// native queue too, each kernel is committed at once.
#pragma once

#include <deque>
#include <mutex>

#include "backends/gpu/device.h"
#include "backends/metal/device.h"

namespace tops::metal {

// Other queues wait for the shared event to reach the value. The host waits for the commands that set it,
// since only those can tell of an error.
struct Event {
  Ref shared;
  uint64_t value;
  Ref commands;

  // Both fail if the commands did.
  bool is_done() const;
  void wait() const;
};

// Whoever makes, uses or destroys one holds an AutoreleasePool.
class Queue {
 public:
  // With no `native` it makes one.
  Queue(Device& device, Id native);

  Id handle() const { return handle_; }
  // Call it before the caller gets the handle.
  void share();
  // A word that kernels can write.
  Id fault_flag() const { return fault_; }

  // Checks the grid, and gives the pipeline, which it compiles if need be. It does not look at the buffers.
  Id prepare(const gpu::Launch& launch);
  void launch(const gpu::Launch& launch);
  Event record();
  void wait_for(const Event& event);

  // Blocks until the work so far has ended, and leaves its errors to `wait`.
  void drain();
  void wait();

 private:
  // These need the lock.
  Id open_commands();
  void end_encoding();
  Event commit();
  void order_untracked(const gpu::BufferList& buffers);
  void forget_finished();

  Device& device_;
  Ref handle_;
  Ref event_;
  Ref fault_;

  std::mutex mutex_;
  bool is_shared_;
  Ref commands_;  // not yet committed
  Ref encoder_;
  bool follows_earlier_ = false;  // whether `commands_` waits for all that came before it
  uint64_t signals_ = 0;
  std::deque<Ref> running_;
  Ref failed_;  // the first commands to fail since the last wait
};

inline Queue& queue_at(void* queue) { return *static_cast<Queue*>(queue); }

// Where the CPU finds an offset in a buffer. Fails for a caller's buffer that is not in shared storage.
std::byte* host_address(void* buffer, int64_t offset);

}  // namespace tops::metal
