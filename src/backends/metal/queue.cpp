#include "backends/metal/queue.h"

#include <algorithm>
#include <limits>

#include "backends/metal/bindings.h"

namespace tops::metal {
namespace {

// Apple's limits on a kernel's arguments.
constexpr size_t kMaxInlineBytes = 4096;
constexpr int kMaxBindings = 31;
static_assert(gpu::kMaxArgBytes <= kMaxInlineBytes);
static_assert(int{gpu::kFirstBufferBinding} + gpu::kMaxBuffers <= kMaxBindings);

Ref require(Ref object, const char* what) {
  if (object == nullptr) fail(TOPS_ERROR_DEVICE, "Metal could not make ", what);
  return object;
}

bool has_ended(Id commands) { return MTLCommandBuffer::status(commands) >= CommandBufferStatus::Completed; }
bool has_failed(Id commands) { return MTLCommandBuffer::status(commands) == CommandBufferStatus::Error; }

void check_commands(Id commands) {
  if (!has_failed(commands)) return;
  fail(TOPS_ERROR_DEVICE,
       "Metal failed while running queued work: ", describe_error(MTLCommandBuffer::error(commands)));
}

// Every binding needs a buffer, so those that are left over get `spare`.
void bind_buffers(Id encoder, const gpu::BufferList& buffers, Id spare) {
  std::array<Id, gpu::kMaxBuffers> bound;
  bound.fill(spare);
  gpu::BindingTable table = {};
  auto end = bound.begin();
  for (size_t n = 0; n < buffers.size(); ++n) {
    if (buffers[n].data == nullptr) continue;
    const auto found = std::find(bound.begin(), end, buffers[n].data);
    if (found == end) *end++ = static_cast<Id>(buffers[n].data);
    table.bindings[n] = static_cast<int32_t>(found - bound.begin());
    table.offsets[n] = buffers[n].offset;
  }
  MTLComputeCommandEncoder::set_bytes(encoder, &table, sizeof(table), gpu::kTableBinding);
  for (size_t n = 0; n < bound.size(); ++n) {
    MTLComputeCommandEncoder::set_buffer(encoder, bound[n], 0, gpu::kFirstBufferBinding + n);
  }
}

}  // namespace

std::byte* host_address(void* buffer, int64_t offset) {
  if (MTLBuffer::storage_mode(static_cast<Id>(buffer)) != StorageMode::Shared) {
    fail(TOPS_ERROR_UNSUPPORTED, "the CPU cannot reach an MTLBuffer that is not in shared storage; ",
         "copy through a tensor that the library has made on the device");
  }
  return static_cast<std::byte*>(MTLBuffer::contents(static_cast<Id>(buffer))) + offset;
}

bool Event::is_done() const {
  const bool ended = has_ended(commands);
  check_commands(commands);
  return ended;
}

void Event::wait() const {
  MTLCommandBuffer::wait(commands);
  check_commands(commands);
}

Queue::Queue(Device& device, Id native)
    : device_(device),
      handle_(require(native != nullptr ? Ref::share(native) : Ref(MTLDevice::new_queue(device.handle())),
                      "a queue")),
      event_(require(Ref(MTLDevice::new_shared_event(device.handle())), "an event")),
      fault_(device.new_buffer(sizeof(uint32_t))),  // a new buffer holds zeros
      is_shared_(native != nullptr) {
  if (MTLCommandQueue::device(handle_) != device.handle()) {
    fail(TOPS_ERROR_ARGUMENT, "the queue to wrap is of another device");
  }
}

void Queue::share() {
  const std::lock_guard lock(mutex_);
  is_shared_ = true;
  if (commands_ != nullptr) commit();
}

Id Queue::open_commands() {
  if (commands_ == nullptr)
    commands_ = require(Ref::share(MTLCommandQueue::command_buffer(handle_)), "a command buffer");
  return commands_;
}

void Queue::end_encoding() {
  if (encoder_ != nullptr) MTLComputeCommandEncoder::end(encoder_);
  encoder_ = {};
}

Event Queue::commit() {
  forget_finished();
  end_encoding();
  running_.emplace_back(Ref::share(open_commands()));
  MTLCommandBuffer::encode_signal(commands_, event_, ++signals_);
  MTLCommandBuffer::commit(commands_);
  follows_earlier_ = false;
  return {event_, signals_, std::move(commands_)};
}

// Metal lets command buffers overlap unless it sees a hazard, and it does not look at a buffer that the
// caller made untracked or took from a heap, as MLX and PyTorch do.
void Queue::order_untracked(const gpu::BufferList& buffers) {
  const auto is_untracked = [](const gpu::Buffer& buffer) {
    return buffer.data != nullptr &&
           MTLBuffer::hazard_tracking(static_cast<Id>(buffer.data)) == HazardTrackingMode::Untracked;
  };
  if (follows_earlier_ || signals_ == 0 || std::ranges::none_of(buffers, is_untracked)) return;
  end_encoding();
  MTLCommandBuffer::encode_wait(open_commands(), event_, signals_);
  follows_earlier_ = true;
}

void Queue::forget_finished() {
  for (; !running_.empty() && has_ended(running_.front()); running_.pop_front()) {
    if (failed_ == nullptr && has_failed(running_.front())) failed_ = running_.front();
  }
}

Id Queue::prepare(const gpu::Launch& launch) {
  // Metal counts the threads along an axis in 32 bits.
  if (launch.blocks > std::numeric_limits<uint32_t>::max() / launch.threads) {
    fail(TOPS_ERROR_SHAPE, "the problem needs ", launch.blocks, " groups of ", launch.threads,
         " threads, and a kernel takes 2^32 - 1 threads at most");
  }
  return device_.pipeline(launch.variant, launch.threads);
}

void Queue::launch(const gpu::Launch& launch) {
  Id pipeline = prepare(launch);
  const std::lock_guard lock(mutex_);
  order_untracked(launch.buffers);
  // An encoder is serial by default: each dispatch sees all that the ones before it wrote.
  if (encoder_ == nullptr)
    encoder_ = require(Ref::share(MTLCommandBuffer::compute_encoder(open_commands())), "an encoder");
  MTLComputeCommandEncoder::set_pipeline(encoder_, pipeline);
  MTLComputeCommandEncoder::set_bytes(encoder_, launch.args, launch.arg_bytes, gpu::kArgsBinding);
  bind_buffers(encoder_, launch.buffers, fault_);
  MTLComputeCommandEncoder::dispatch(encoder_, {static_cast<UInteger>(launch.blocks), 1, 1},
                                     {static_cast<UInteger>(launch.threads), 1, 1});
  if (is_shared_) commit();
}

Event Queue::record() {
  const std::lock_guard lock(mutex_);
  return commit();
}

// It is committed at once, so that it also holds back what the owner of a wrapped queue commits next.
void Queue::wait_for(const Event& event) {
  const std::lock_guard lock(mutex_);
  end_encoding();
  MTLCommandBuffer::encode_wait(open_commands(), event.shared, event.value);
  commit();
}

// The empty command buffer also waits for what the owner of a wrapped queue has committed.
void Queue::drain() {
  std::unique_lock lock(mutex_);
  commit();
  const std::deque<Ref> waited = running_;
  lock.unlock();
  for (const Ref& commands : waited) MTLCommandBuffer::wait(commands);
}

void Queue::wait() {
  drain();
  const std::lock_guard lock(mutex_);
  forget_finished();
  if (const Ref failed = std::move(failed_); failed != nullptr) check_commands(failed);
  gpu::report_fault(*reinterpret_cast<uint32_t*>(host_address(fault_, 0)));
}

}  // namespace tops::metal

namespace tops::gpu {

using metal::AutoreleasePool;
using metal::queue_at;

void queue_kernel(Call call, const Launch& launch) {
  const AutoreleasePool pool;
  metal::Queue& queue = queue_at(call->queue);
  if (call.is_preparing()) {
    queue.prepare(launch);
  } else {
    queue.launch(launch);
  }
}

// The largest tiles take over 200 registers a thread on CUDA, and have not been tried on Apple's GPUs.
int64_t min_large_tiles(Call /*call*/) { return std::numeric_limits<int64_t>::max(); }

int64_t read_int64(Call call, Buffer from) {
  const AutoreleasePool pool;
  queue_at(call->queue).wait();
  return *reinterpret_cast<const int64_t*>(metal::host_address(from.data, from.offset));
}

Buffer fault_flag(Call call) { return {queue_at(call->queue).fault_flag(), 0}; }

}  // namespace tops::gpu
