#include "core/stream.h"

#include <algorithm>

#include "core/constant.h"
#include "core/error.h"
#include "platform/fork.h"
#include "platform/openmp.h"
#include "platform/thread_count.h"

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
  in_flight_.emplace(device_, queue_);
}

tops_stream::tops_stream(const tops_device& device, tops_graph& graph)
    : device_(device), threads_(default_stream().threads()), graph_(&graph) {}

tops_stream::~tops_stream() {
  if (queue_ == nullptr) return;
  in_flight_.reset();
  device_.driver->queue_release(queue_);
}

void tops_stream::wait() {
  if (in_flight_) in_flight_->wait();
  faults_.check_once();
}

void tops_stream::record_use(const tops_tensor& tensor) {
  // Of a constant, the caller's own work can only be using the copy that it was given.
  if (const Constant* constant = constant_of(tensor)) {
    if (const tops_tensor* copy = constant->exposed_copy()) record_use(*copy);
    return;
  }
  if (!tensor.storage || tensor.storage->allocated_on != &device_) return;
  if (device_.driver->memory_used == nullptr)
    fail(TOPS_ERROR_UNSUPPORTED, "the driver of ", device_.name, " cannot order its memory behind a stream");
  check(device_.driver->memory_used(device_.index, queue_, &tensor.storage->data, 1, 1));
}

void tops_stream::Hold::add_storage(const tops_tensor& tensor) {
  constexpr size_t kUsualOperands = 4;
  if (!tensor.storage) return;
  if (batch_.empty()) batch_.emplace_back().storages.reserve(kUsualOperands);
  Batch& batch = batch_.front();
  batch.span = std::max(batch.span, tensor.end - tensor.begin);
  if (batch.storages.empty() || batch.storages.back().get() != tensor.storage.get())
    batch.storages.push_back(tensor.storage);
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
    if (foreign.error->code != TOPS_ERROR_MEMORY || is_captured()) throw;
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
