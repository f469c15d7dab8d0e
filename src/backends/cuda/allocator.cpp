#include "backends/cuda/allocator.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iterator>
#include <limits>
#include <utility>

#include "base/error.h"

namespace tops::cuda {
namespace {

// As shares of the card: what the pool keeps beyond the live memory, and by how much that may be off.
constexpr int64_t kCacheDivisor = 8;
constexpr int64_t kSlackDivisor = 64;

constexpr uint64_t kLastUse = std::numeric_limits<uint64_t>::max();

}  // namespace

void Allocator::start(int index, size_t card_bytes) {
  index_ = index;
  card_bytes_ = static_cast<int64_t>(card_bytes);
  constexpr const char* kDoing = "making a memory pool";
  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = index;
  if (pool_ == nullptr) check(api().cuMemPoolCreate(&pool_, &properties), kDoing);
  for (CUstream* stream : {&idle_, &follower_}) {
    if (*stream == nullptr) check(api().cuStreamCreate(stream, CU_STREAM_NON_BLOCKING), kDoing);
  }
  if (event_ == nullptr) check(api().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING), kDoing);
  live_at_threshold_ = -card_bytes_;
  count(0);
}

// At any wait, the host's own too, the pool gives back what it holds beyond its threshold, so that other
// libraries can have it. Live memory counts toward that, so the threshold follows it.
void Allocator::count(int64_t bytes) {
  live_bytes_ += bytes;
  if (std::abs(live_bytes_ - live_at_threshold_) <= card_bytes_ / kSlackDivisor) return;
  live_at_threshold_ = live_bytes_;
  cuuint64_t threshold = live_bytes_ + card_bytes_ / kCacheDivisor;
  api().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
}

CUdeviceptr Allocator::from_pool(int64_t bytes, CUstream stream) {
  CUdeviceptr memory = 0;
  CUresult result = api().cuMemAllocFromPoolAsync(&memory, bytes, pool_, stream);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    // The pool need not see memory whose free is still queued.
    {
      const std::lock_guard lock(mutex_);
      for (const ProgressRef& each : freeing_) {
        if (!is_captured(each->stream)) follow(each->stream);
      }
    }
    for (CUstream each : {follower_, idle_}) check(api().cuStreamSynchronize(each), "waiting for memory");
    check(api().cuMemPoolTrimTo(pool_, 0), "waiting for memory");
    result = api().cuMemAllocFromPoolAsync(&memory, bytes, pool_, stream);
  }
  if (result != CUDA_SUCCESS) check(result, concat("allocating ", bytes, " bytes on cuda:", index_).c_str());
  return memory;
}

CUdeviceptr Allocator::allocate(int64_t bytes, const ProgressRef& user) {
  const bool captured = user && is_captured(user->stream);
  if (!captured) collect();
  if (const CUdeviceptr spare = captured ? take_spare(bytes, user->stream) : 0) return spare;

  CUstream stream = user && !captured ? user->stream : idle_;
  const CUdeviceptr memory = from_pool(bytes, stream);
  try {
    if (stream == idle_) check(api().cuStreamSynchronize(idle_), "allocating");
    const std::lock_guard lock(mutex_);
    Block block = {bytes, captured ? graph_of(user->stream) : nullptr};
    if (user && (captured || user->is_same_on_all_threads())) add_use(block, user, captured, false);
    blocks_.emplace(memory, std::move(block));
    count(bytes);
  } catch (...) {
    api().cuMemFreeAsync(memory, stream);
    throw;
  }
  return memory;
}

// A much larger block is left for the request that it was made for.
CUdeviceptr Allocator::take_spare(int64_t bytes, CUstream stream) {
  const std::lock_guard lock(mutex_);
  auto& spare = graph_of(stream)->spare;
  const auto found = spare.lower_bound({stream, bytes});
  if (found == spare.end() || found->first.first != stream || found->first.second / 2 > bytes) return 0;
  return spare.extract(found).mapped();
}

const Allocator::GraphRef& Allocator::graph_of(CUstream stream) {
  const Capture capture(stream);
  if (const auto found = graphs_.find(capture.id); found != graphs_.end()) return found->second;
  const auto entry = graphs_.emplace(capture.id, std::make_shared<Graph>()).first;
  entry->second->any_has_ended = &can_collect_;
  const auto end = [](void* context) {
    Graph& graph = *static_cast<Graph*>(context);
    std::atomic<bool>& any = *graph.any_has_ended;
    graph.has_ended = true;  // after which another thread may destroy it
    any = true;
  };
  try {
    capture.notify(end, entry->second.get());
  } catch (...) {
    graphs_.erase(entry);
    throw;
  }
  return entry->second;
}

void Allocator::add_use(Block& block, const ProgressRef& user, bool captured, bool until_released) {
  if (captured) {
    std::erase_if(block.captured_uses, [](const auto& each) { return each.first->has_ended.load(); });
    const std::pair use(graph_of(user->stream), user->stream);
    if (std::ranges::count(block.captured_uses, use) == 0) block.captured_uses.push_back(use);
    return;
  }
  const uint64_t next = ++user->queued;
  const uint64_t number = until_released ? kLastUse : next;
  if (const auto own = std::ranges::find(block.uses, user, &Use::user); own != block.uses.end()) {
    own->number = std::max(own->number, number);
    return;
  }
  std::erase_if(block.uses, std::mem_fn(&Use::is_finished));
  block.uses.push_back({user, number});
}

void Allocator::record_use(const ProgressRef& user, std::span<void* const> memory, bool until_released) {
  const bool captured = user && is_captured(user->stream);
  const std::lock_guard lock(mutex_);
  for (void* each : memory) {
    add_use(blocks_.at(reinterpret_cast<CUdeviceptr>(each)), user ? user : default_stream_, captured,
            until_released);
  }
}

void Allocator::keep_for_graph(CUstream stream, std::shared_ptr<void> object) {
  const std::lock_guard lock(mutex_);
  auto& kept = graph_of(stream)->kept;
  if (kept.empty() || kept.back() != object) kept.push_back(std::move(object));
}

// Captured work has been recorded by now: a temporary is released by the call that allocated it.
void Allocator::release(CUdeviceptr memory, const ProgressRef& user) {
  const std::lock_guard lock(mutex_);
  Block& block = blocks_.at(memory);
  if (user && !block.made_in) add_use(block, user, false, false);
  dispose(memory);
}

void Allocator::dispose(CUdeviceptr memory) {
  const auto entry = blocks_.find(memory);
  Block& block = entry->second;
  std::erase_if(block.captured_uses, [](const auto& each) { return each.first->has_ended.load(); });
  if (!block.captured_uses.empty()) {
    const auto& [graph, stream] = block.captured_uses.front();
    if (block.made_in == graph && block.captured_uses.size() == 1) {
      graph->spare.emplace(std::pair(stream, block.bytes), memory);
    } else {
      graph->released.push_back(memory);
    }
    return;
  }
  std::erase_if(block.uses, std::mem_fn(&Use::is_finished));
  if (std::ranges::any_of(block.uses, [](const Use& use) { return is_captured(use.user->stream); })) {
    deferred_.push_back(memory);
    can_collect_ = true;
    return;
  }
  free_behind(memory, block.uses);
  count(-block.bytes);
  blocks_.erase(entry);
}

void Allocator::free_behind(CUdeviceptr memory, std::vector<Use>& uses) {
  const auto has_other_stream = [&] {
    return std::ranges::any_of(uses,
                               [&](const Use& use) { return use.user->stream != uses[0].user->stream; });
  };
  if (has_other_stream())
    std::erase_if(uses, [](const Use& use) { return api().cuStreamQuery(use.user->stream) == CUDA_SUCCESS; });
  // The caller's own work is most often on the default stream.
  if (uses.empty() && !is_captured(nullptr)) uses.push_back({default_stream_, kLastUse});
  CUstream stream = idle_;
  if (has_other_stream()) {
    for (const Use& use : uses) follow(use.user->stream);
    stream = follower_;
  } else if (!uses.empty()) {
    const ProgressRef& user = uses[0].user;
    if (std::ranges::find(freeing_, user) == freeing_.end()) freeing_.push_back(user);
    stream = user->stream;
  }
  api().cuMemFreeAsync(memory, stream);
}

void Allocator::follow(CUstream stream) {
  check(api().cuEventRecord(event_, stream), "recording an event");
  check(api().cuStreamWaitEvent(follower_, event_, CU_EVENT_WAIT_DEFAULT), "queueing a wait for an event");
}

void Allocator::collect() {
  if (!can_collect_.load(std::memory_order_relaxed) || !can_collect_.exchange(false)) return;
  std::vector<std::shared_ptr<void>> unneeded;  // freed outside the lock, since that can wait for the card
  const std::lock_guard lock(mutex_);
  for (const CUdeviceptr memory : std::exchange(deferred_, {})) dispose(memory);
  for (auto next = graphs_.begin(); next != graphs_.end();) {
    const auto entry = next++;
    if (!entry->second->has_ended) continue;
    Graph& graph = *entry->second;
    for (const CUdeviceptr memory : std::exchange(graph.released, {})) dispose(memory);
    for (const auto& [key, memory] : std::exchange(graph.spare, {})) dispose(memory);
    std::ranges::move(std::exchange(graph.kept, {}), std::back_inserter(unneeded));
    graphs_.erase(entry);
  }
}

void Allocator::forget(const ProgressRef& user) {
  const std::lock_guard lock(mutex_);
  std::erase(freeing_, user);
  const bool has_work = user->queued > user->finished.exchange(kLastUse);
  if (!has_work || !is_captured(user->stream)) return;
  // Nothing will tell when the work from before the capture is done, so its memory lasts as the graph does.
  for (auto& [memory, block] : blocks_) {
    if (std::ranges::find(block.uses, user, &Use::user) != block.uses.end())
      add_use(block, user, true, false);
  }
}

}  // namespace tops::cuda
