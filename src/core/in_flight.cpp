#include "core/in_flight.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace tops {
namespace {

// Recording an event and querying it costs about as much as a small launch. Where the driver orders the reuse
// of its own memory, only the caller's is held, and small calls share an event.
constexpr int kMaxCallsPerEvent = 16;
constexpr int64_t kMaxBytesPerEvent = int64_t{4} << 20;

struct GraphMemory {
  Batches batches;
  GraphMemory* next = nullptr;
};

// A graph ends on a thread that may not call the driver, so its memory waits here for the next call.
constinit std::atomic<GraphMemory*> ended_graphs = nullptr;

void end_graph(void* context) {
  auto* memory = static_cast<GraphMemory*>(context);
  memory->next = ended_graphs.load();
  while (!ended_graphs.compare_exchange_weak(memory->next, memory)) {
  }
}

// An error here is left for the next wait to report.
bool is_complete(const tops_event& event) noexcept {
  bool done = false;
  const OwnedError ignored(guard(make_error, [&] { done = event.done(); }));
  return done;
}

}  // namespace

void drop_ended_graphs() noexcept {
  if (ended_graphs.load(std::memory_order_relaxed) == nullptr) return;
  for (GraphMemory* memory = ended_graphs.exchange(nullptr); memory != nullptr;)
    delete std::exchange(memory, memory->next);
}

InFlight::~InFlight() {
  if (is_captured()) {
    leave_to_graph(batches_);
  } else {
    const OwnedError unreported(device_.driver->queue_wait(queue_));
  }
}

bool InFlight::is_captured() const {
  return device_.driver->queue_is_captured != nullptr && device_.driver->queue_is_captured(queue_) != 0;
}

void InFlight::wait() {
  drop_ended_graphs();
  Batches finished;
  if (holds_any_ && !is_captured()) {
    const std::lock_guard lock(mutex_);
    finished.swap(batches_);
    holds_any_ = false;
  }
  check(device_.driver->queue_wait(queue_));
}

// Removes the storages that the driver has taken note of.
void InFlight::report_use_to_driver(std::vector<Ref<Storage>>& storages) const {
  std::array<void*, 16> memory;
  const auto own = std::ranges::partition(
      storages, [&](const Ref<Storage>& storage) { return storage->allocated_on != &device_; });
  for (auto next = own.begin(); next != own.end();) {
    int32_t count = 0;
    while (next != own.end() && count < std::ssize(memory)) memory[count++] = (*next++)->data;
    if (OwnedError(device_.driver->memory_used(device_.index, queue_, memory.data(), count, 0))) return;
  }
  storages.erase(own.begin(), own.end());
}

// If that fails the batches stay where they are.
void InFlight::leave_to_graph(Batches& batches) const noexcept {
  if (batches.empty()) return;
  auto* memory = new (std::nothrow) GraphMemory;
  if (memory == nullptr) return;
  memory->batches.swap(batches);
  if (!OwnedError(device_.driver->capture_notify(queue_, end_graph, memory))) return;
  memory->batches.swap(batches);
  delete memory;
}

void InFlight::collect(Batches& finished) noexcept {
  for (auto next = batches_.begin(); next != batches_.end();) {
    const Batch& batch = *next++;
    if (!batch.done) continue;
    if (!is_complete(*batch.done)) return;
    finished.splice(finished.end(), batches_, batches_.begin(), next);
  }
}

// If no event can be recorded, the batches stay until a later one or a wait.
void InFlight::record_event() noexcept {
  calls_ = 0;
  bytes_ = 0;
  if (batches_.empty() || batches_.back().done) return;
  const OwnedError ignored(
      guard(make_error, [&] { batches_.back().done = std::make_unique<tops_event>(device_, queue_); }));
}

void InFlight::keep(Batches& batch) noexcept {
  drop_ended_graphs();
  const bool orders_releases = device_.driver->memory_used != nullptr;
  const int64_t bytes = std::min(batch.front().span, kMaxBytesPerEvent);
  if (orders_releases) report_use_to_driver(batch.front().storages);
  if (batch.front().storages.empty()) batch.clear();
  if (batch.empty() && !holds_any_) return;

  const bool captured = is_captured();
  if (captured) leave_to_graph(batch);
  Batches finished;
  const std::lock_guard lock(mutex_);
  calls_ = std::min(calls_ + 1, kMaxCallsPerEvent);
  bytes_ = std::min(bytes_ + bytes, kMaxBytesPerEvent);
  const bool is_due =
      !captured && (!orders_releases || calls_ == kMaxCallsPerEvent || bytes_ == kMaxBytesPerEvent);
  if (is_due) collect(finished);
  batches_.splice(batches_.end(), batch);
  if (is_due) record_event();
  holds_any_ = !batches_.empty();
}

}  // namespace tops
