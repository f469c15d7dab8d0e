// One card's memory: a stream-ordered pool, and which streams and graphs use each block of it.
//
// A released block is freed behind the work that uses it, so the host neither waits nor watches events:
//
//  - With one stream, in that stream's order. Its next allocation can have the block at once.
//  - With several, on a stream of the allocator's that waits for them all, so that none waits for another.
//  - With a captured graph, once that is destroyed. Until then only the same capture reuses the block.
//
// Captured work gets ordinary memory, and the graph no allocation nodes. With those it could not be cloned,
// nor launched twice while a result is alive.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/cuda/capture.h"

namespace tops::cuda {

// How far a stream's work has come. It outlasts the stream if a block still names it.
struct StreamProgress {
  explicit StreamProgress(CUstream of) : stream(of) {}

  // Memory is released on any thread, so the per-thread default stream can free only temporaries.
  bool is_same_on_all_threads() const { return stream != CU_STREAM_PER_THREAD; }

  CUstream stream;
  // Uses of memory are numbered as they are queued.
  std::atomic<uint64_t> queued = 0;
  std::atomic<uint64_t> finished = 0;
};
using ProgressRef = std::shared_ptr<StreamProgress>;

// Its device's context must be current, and for all but `record_use` captures must be relaxed.
class Allocator {
 public:
  // May be called again if it fails.
  void start(int index, size_t card_bytes);

  // With a stream, the memory is ready in its order. With null, for any stream at once.
  CUdeviceptr allocate(int64_t bytes, const ProgressRef& user);
  void release(CUdeviceptr memory, const ProgressRef& user);

  // The work that is queued so far uses the blocks, or with `until_released` any that is queued before their
  // release. A null user is the legacy default stream.
  void record_use(const ProgressRef& user, std::span<void* const> memory, bool until_released);
  // Keeps an object for as long as the graph into which the stream is being captured.
  void keep_for_graph(CUstream stream, std::shared_ptr<void> object);

  // Frees what had to wait for a capture or a graph to end.
  void collect();
  // The stream will not be touched again. It has been waited for, unless it is being captured.
  void forget(const ProgressRef& user);

 private:
  struct Graph {
    std::atomic<bool> has_ended = false;
    std::atomic<bool>* any_has_ended = nullptr;
    std::vector<CUdeviceptr> released;
    // Those that only one stream of the capture has used, by that stream and their size.
    std::multimap<std::pair<CUstream, int64_t>, CUdeviceptr> spare;
    std::vector<std::shared_ptr<void>> kept;
  };
  using GraphRef = std::shared_ptr<Graph>;

  struct Use {
    bool is_finished() const { return number <= user->finished; }

    ProgressRef user;
    uint64_t number;
  };

  struct Block {
    int64_t bytes;
    GraphRef made_in = nullptr;  // only that capture may reuse it: to any other it is an input
    std::vector<Use> uses = {};
    std::vector<std::pair<GraphRef, CUstream>> captured_uses = {};
  };

  CUdeviceptr from_pool(int64_t bytes, CUstream stream);
  CUdeviceptr take_spare(int64_t bytes, CUstream stream);

  // These need the lock.
  const GraphRef& graph_of(CUstream stream);
  void add_use(Block& block, const ProgressRef& user, bool captured, bool until_released);
  void dispose(CUdeviceptr memory);
  void free_behind(CUdeviceptr memory, std::vector<Use>& uses);
  void follow(CUstream stream);
  void count(int64_t bytes);

  int index_ = 0;
  int64_t card_bytes_ = 0;
  CUmemoryPool pool_ = nullptr;
  CUstream idle_ = nullptr;      // waits for nothing, so that waiting for it takes no time
  CUstream follower_ = nullptr;  // waits for other streams
  CUevent event_ = nullptr;
  const ProgressRef default_stream_ = std::make_shared<StreamProgress>(nullptr);

  std::mutex mutex_;
  std::unordered_map<CUdeviceptr, Block> blocks_;  // until they are freed
  int64_t live_bytes_ = 0;
  int64_t live_at_threshold_ = 0;
  std::vector<ProgressRef> freeing_;  // the streams that have been given a block to free
  std::map<cuuint64_t, GraphRef> graphs_;
  std::vector<CUdeviceptr> deferred_;  // work from before a capture uses these, and its stream takes no free
  std::atomic<bool> can_collect_ = false;
};

}  // namespace tops::cuda
