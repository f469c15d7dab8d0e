#include "runtime/stream.h"

#include "runtime/error.h"
#include "runtime/fork.h"
#include "runtime/openmp.h"
#include "runtime/thread_count.h"

namespace tops {
namespace {

class CachedStorage final : public Storage {
 public:
  CachedStorage(BlockCache& cache, int64_t bytes) : cache_(cache), block_(cache.take(bytes)) {
    data = block_.data();
  }
  ~CachedStorage() override { cache_.give_back(std::move(block_)); }

 private:
  BlockCache& cache_;
  HostBlock block_;
};

Threads threads_for(const tops_stream_options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(TOPS_ERROR_ARGUMENT, "a stream's threads must be between 0 and ", kMaxThreads, ", not ",
         options.threads);
  }
  prepare_openmp();
  return {options.threads > 0 ? options.threads : default_thread_count(), options.pool, options.pool_context};
}

// An error here is left for the next wait to report.
bool has_passed(const tops_event* event) noexcept {
  bool done = false;
  const OwnedError ignored(guard(make_error, [&] { done = event != nullptr && event->done(); }));
  return done;
}

}  // namespace

tops_stream& default_stream() {
  // Never destroyed: other threads, and the host's own destructors, may still call while the process exits.
  return *made_once([] { return new tops_stream({}); });
}

}  // namespace tops

using namespace tops;

tops_stream::tops_stream(const tops_stream_options& options)
    : device_(device_or_cpu(options.device)),
      threads_(threads_for(options)),
      progress_(options.progress),
      progress_context_(options.progress_context) {
  const bool wraps = options.wrap_native != 0;
  if (!wraps && options.native != nullptr) fail(TOPS_ERROR_ARGUMENT, "native is set but wrap_native is 0");
  if (device_.driver == nullptr) {
    if (wraps) fail(TOPS_ERROR_ARGUMENT, "the CPU has no native streams to wrap");
    return;
  }
  check(wraps ? device_.driver->queue_wrap(device_.index, options.native, &queue_)
              : device_.driver->queue_create(device_.index, &queue_));
  if (queue_ == nullptr) fail(TOPS_ERROR_INTERNAL, "the driver of ", device_.name, " gave a null queue");
}

tops_stream::tops_stream(const tops_device& device, tops_graph& graph)
    : device_(device), threads_(threads_for({})), graph_(&graph) {}

tops_stream::~tops_stream() {
  if (queue_ == nullptr) return;
  const OwnedError unreported(device_.driver->queue_wait(queue_));
  in_flight_.clear();
  device_.driver->queue_release(queue_);
}

// Batches are always dropped outside the lock, since a release callback may call the library.
void tops_stream::wait() {
  if (queue_ == nullptr) return;
  Batches finished;
  {
    const std::lock_guard lock(mutex_);
    finished.swap(in_flight_);
  }
  check(device_.driver->queue_wait(queue_));
}

void tops_stream::keep(Batches& batch) noexcept {
  const OwnedError ignored(
      guard(make_error, [&] { batch.front().done = std::make_unique<tops_event>(device_, queue_); }));
  Batches finished;
  const std::lock_guard lock(mutex_);
  while (!in_flight_.empty() && has_passed(in_flight_.front().done.get())) {
    finished.splice(finished.end(), in_flight_, in_flight_.begin());
  }
  in_flight_.splice(in_flight_.end(), batch);
}

void tops_stream::Hold::add_storage(const Ref<Storage>& storage) {
  if (!storage) return;
  if (batch_.empty()) batch_.emplace_back();
  batch_.front().storages.push_back(storage);
}

void tops_stream::wait_for(const tops_event& event) {
  if (queue_ == nullptr || event.driver() != device_.driver) return event.wait();
  check(device_.driver->queue_wait_event(queue_, event.handle()));
}

// Queued work may be all that still holds memory which the caller has released.
Ref<Storage> tops_stream::device_memory(int64_t bytes, void* release_on) {
  try {
    return device_storage(device_, bytes, queue_, release_on);
  } catch (const ForeignError& foreign) {
    if (foreign.error->code != TOPS_ERROR_MEMORY) throw;
    const OwnedError handled(foreign.error);
  }
  wait();
  return device_storage(device_, bytes, queue_, release_on);
}

TensorRef tops_stream::create(tops_dtype dtype, const Dims& shape) {
  if (queue_ == nullptr) return create_tensor(device_, dtype, shape);
  return tensor_in(device_memory(dense_bytes(dtype, shape), nullptr), device_, dtype, shape);
}

TensorRef tops_stream::temporary(tops_dtype dtype, const Dims& shape) {
  const int64_t bytes = dense_bytes(dtype, shape);
  return tensor_in(queue_ ? device_memory(bytes, queue_) : Ref<Storage>(new CachedStorage(cache_, bytes)),
                   device_, dtype, shape);
}
