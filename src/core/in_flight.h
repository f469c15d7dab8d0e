// Keeping memory until a queue's work is done with it.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "core/event.h"
#include "core/tensor.h"

namespace tops {

// The memory that one queued call uses.
struct Batch {
  std::vector<Ref<Storage>> storages;
  int64_t span = 0;                  // the bytes that its largest tensor reaches over
  std::unique_ptr<tops_event> done;  // may be null; it covers the batches before this one too
};
using Batches = std::list<Batch>;

// The memory that one queue's pending work uses. If the driver itself delays the reuse of released memory
// (`memory_used`), it is only told which of its blocks the work uses, and can hand them out again in queue
// order. All other memory is held here: until an event has completed or, for captured work, until the
// device's graph is destroyed.
//
// Batches are always dropped outside the lock, since a release callback may call the library.
class InFlight {
 public:
  InFlight(const tops_device& device, void* queue) : device_(device), queue_(queue) {}
  InFlight(const InFlight&) = delete;
  InFlight& operator=(const InFlight&) = delete;
  // Waits for the queue.
  ~InFlight();

  bool is_captured() const;

  // Follows the queueing of a call's work. `batch` has one node, so that this cannot fail.
  void keep(Batches& batch) noexcept;
  // Waits for the queue, and drops what its work used.
  void wait();

 private:
  void report_use_to_driver(std::vector<Ref<Storage>>& storages) const;
  void leave_to_graph(Batches& batches) const noexcept;
  // These two need the lock.
  void collect(Batches& finished) noexcept;
  void record_event() noexcept;

  const tops_device& device_;
  void* queue_;
  std::mutex mutex_;
  Batches batches_;
  std::atomic<bool> holds_any_ = false;
  // Since the last event.
  int calls_ = 0;
  int64_t bytes_ = 0;
};

// Drops what was held for graphs that have since been destroyed.
void drop_ended_graphs() noexcept;

}  // namespace tops
