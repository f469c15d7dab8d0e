// Streams: a device, its threads or queue, and the memory that its work uses.
#pragma once

#include <atomic>
#include <optional>

#include "core/event.h"
#include "core/in_flight.h"
#include "core/memory.h"
#include "core/tensor.h"
#include "platform/parallel.h"

struct tops_graph;

// A plan shares ownership of its stream.
struct tops_stream : tops::Counted {
 public:
  explicit tops_stream(const tops_stream_options& options);
  // One that has no queue, and whose calls the C API hands to the graph.
  tops_stream(const tops_device& device, tops_graph& graph);
  ~tops_stream();

  const tops_device& device() const { return device_; }
  const tops::Threads& threads() const { return threads_; }
  void* queue() const { return queue_; }  // null on the CPU
  void* native() const { return queue_ ? device_.driver->queue_native(queue_) : nullptr; }

  tops_graph* graph() const { return graph_; }

  tops_progress_fn progress() const { return progress_; }
  void* progress_context() const { return progress_context_; }
  bool is_cancelled() const { return is_cancelled_.load(std::memory_order_relaxed); }
  void set_cancelled(bool cancelled) { is_cancelled_.store(cancelled); }

  // Whether the host is capturing the queue's work into a graph of the device's. It cannot be waited for
  // then.
  bool is_captured() const { return in_flight_ && in_flight_->is_captured(); }

  const tops::FaultWatch& faults() const { return faults_; }

  void wait();
  void wait_for(const tops_event& event);
  void record_use(const tops_tensor& tensor);

  // A tensor for the caller to keep.
  tops::TensorRef create(tops_dtype dtype, const tops::Dims& shape);
  // A tensor for this stream's work alone. It may be dropped as soon as that is queued, and before the
  // stream.
  tops::TensorRef temporary(tops_dtype dtype, const tops::Dims& shape);

  // Keeps tensors' memory for the work that is queued during its own life. Does nothing on the CPU.
  class Hold {
   public:
    explicit Hold(tops_stream& stream) : stream_(stream) {}
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      if (!batch_.empty()) stream_.in_flight_->keep(batch_);  // NOLINT(bugprone-unchecked-optional-access)
    }

    void add(const tops_tensor* tensor) {
      if (stream_.queue_ != nullptr && tensor != nullptr) add_storage(*tensor);
    }

   private:
    void add_storage(const tops_tensor& tensor);

    tops_stream& stream_;
    tops::Batches batch_;  // one node, made beforehand so that the destructor cannot fail
  };

 private:
  tops::Ref<tops::Storage> device_memory(int64_t bytes, void* release_on);

  const tops_device& device_;
  tops::FaultWatch faults_{device_};
  tops::Threads threads_;
  tops_progress_fn progress_ = nullptr;
  void* progress_context_ = nullptr;
  std::atomic<bool> is_cancelled_ = false;
  void* queue_ = nullptr;
  tops_graph* graph_ = nullptr;
  tops::BlockCache cache_;
  std::optional<tops::InFlight> in_flight_;  // if it has a queue
};

namespace tops {

// What a null stream stands for.
tops_stream& default_stream();

inline tops_stream& stream_or_default(tops_stream* stream) { return stream ? *stream : default_stream(); }

}  // namespace tops
