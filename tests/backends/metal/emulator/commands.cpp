// The emulator's queues, command buffers, encoders and events, with the rules of Metal's validation layer.
//
// Commands run only when something waits for them, so that a missing wait reads stale memory. With
// EMULATOR_DROP_WAITS they never wait for an event.
#include <xmmintrin.h>

#include <deque>
#include <functional>
#include <vector>

#include "backends/gpu/emulator/counts.h"
#include "backends/gpu/emulator/grid.h"
#include "backends/metal/emulator/resources.h"

namespace emulator {
namespace {

enum Status : UInteger { kNotEnqueued = 0, kCommitted = 2, kCompleted = 4, kError = 5 };

struct Size {
  UInteger width;
  UInteger height;
  UInteger depth;
};

struct Commands;

struct Queue : Object {
  explicit Queue(Object& owner);
  Object* its_device() { return &device; }
  Object* new_commands();
  void run_until(const std::function<bool()>& is_enough);

  Object& device;
  std::deque<Held<Commands>> committed;
};

struct Event : Object {
  Event();
  uint64_t value = 0;
  Held<Queue> signaller;
};

struct Commands : Object {
  explicit Commands(Queue& owner);
  Object* new_encoder();

  void signal(Object* given, uint64_t value) {
    check_open();
    const Held<Event> event(as<Event>(given));
    event->signaller = queue;
    steps.emplace_back([event, value] { event->value = value; });
  }

  void wait_for(Object* given, uint64_t value) {
    check_open();
    has_waited = true;
    if (setting("EMULATOR_DROP_WAITS", 0) != 0) return;
    steps.emplace_back([event = Held<Event>(as<Event>(given)), value] {
      event->signaller->run_until([&] { return event->value >= value; });
    });
  }

  void commit() {
    check_open();
    state = kCommitted;
    queue->committed.emplace_back(*this);
  }

  void wait() {
    require(state != kNotEnqueued, "a wait for commands that were not committed would never end");
    queue->run_until([this] { return state >= kCompleted; });
  }

  // A caller that keeps asking gets there in the end.
  UInteger status() {
    constexpr int kPatience = 256;
    if (state == kCommitted && ++polls > kPatience) wait();
    return state;
  }

  Object* error() {
    return state == kError ? make_error(fault == Fault::Address ? "GPU address fault" : "GPU fault")
                           : nullptr;
  }

  void check_open() const {
    require(state == kNotEnqueued, "commands were changed after they were committed");
    require(!is_encoding, "an encoder is still open");
  }

  Held<Queue> queue;
  std::vector<std::function<void()>> steps;
  Status state = kNotEnqueued;
  Fault fault = Fault::None;
  bool is_encoding = false;
  bool has_waited = false;
  int polls = 0;
};

struct Argument {
  Held<Buffer> buffer;
  size_t offset = 0;
  std::vector<char> bytes;  // if there is no buffer
};

// Apple's GPUs take subnormal float32 operands and results as zero.
Fault run_flushing(const Program& program, unsigned groups, std::vector<Argument>& arguments) {
  constexpr unsigned kFlushing = 0x9fc0;
  std::vector<void*> parameters(arguments.size());
  std::ranges::transform(arguments, parameters.begin(), [](Argument& argument) {
    return argument.buffer.get() != nullptr ? argument.buffer->first + argument.offset
                                            : argument.bytes.data();
  });
  const unsigned modes = _mm_getcsr();
  _mm_setcsr(kFlushing);
  const Fault fault = run_grid(*program.module, groups, parameters.data());
  _mm_setcsr(modes);
  return fault;
}

struct Encoder : Object {
  explicit Encoder(Commands& owner);
  ~Encoder() override { require(!is_open, "an encoder was released without endEncoding"); }

  void set_pipeline(Object* given) {
    pipeline = Held<Pipeline>(as<Pipeline>(given));
    require(&pipeline->device == &commands->queue->device, "a pipeline is of another device");
  }

  void set_buffer(Object* given, UInteger offset, UInteger index) {
    Buffer& buffer = as<Buffer>(given);
    require(offset < buffer.length && offset % 4 == 0, "a buffer's offset is misaligned or past its end");
    require(&buffer.device == &commands->queue->device, "a buffer is of another device");
    slot(index) = {Held<Buffer>(buffer), offset, {}};
  }

  void set_bytes(const char* bytes, UInteger length, UInteger index) {
    require(length > 0 && length <= 4096, "inline bytes are none, or more than 4096");
    slot(index) = {{}, 0, {bytes, bytes + length}};
  }

  void dispatch(Size groups, Size threads) {
    require(is_open && pipeline.get() != nullptr, "a dispatch has no pipeline, or comes after endEncoding");
    require(groups.width > 0 && groups.height * groups.depth * threads.height * threads.depth == 1,
            "a grid is empty, or is not flat");
    require(threads.width == pipeline->max_threads(), "a threadgroup does not have the pipeline's size");
    require(pipeline->threadgroup_memory() <= kThreadgroupBytes, "a kernel has too much threadgroup memory");
    require(groups.width * threads.width <= UINT32_MAX, "a grid has 2^32 threads or more along an axis");
    ++emulator_counts.launches;
    commands->steps.emplace_back(
        [&fault = commands->fault, state = pipeline, groups, arguments = bound_arguments()]() mutable {
          if (fault == Fault::None) fault = run_flushing(state->program, groups.width, arguments);
        });
  }

  void end() {
    require(is_open, "an encoder was ended twice");
    is_open = commands->is_encoding = false;
    slots.clear();
  }

  Argument& slot(UInteger index) {
    require(is_open && index < slots.size(), "a binding index is too large, or comes after endEncoding");
    return slots[index];
  }

  // Only a fence or an event orders two encoders' uses of an untracked buffer.
  void check_hazard(Buffer& buffer) {
    if (buffer.is_tracked()) return;
    const auto* last = static_cast<const Encoder*>(buffer.last_encoder.get());
    require(last == nullptr || last == this || last->commands->state >= kCompleted ||
                (last->commands.get() != commands.get() && commands->has_waited),
            "two encoders use an untracked buffer with nothing to order them");
    buffer.last_encoder = Held<Object>(*this);
  }

  std::vector<Argument> bound_arguments() {
    std::vector<Argument> arguments;
    const unsigned long* size = pipeline->program.module->parameter_sizes;
    for (const Binding binding : pipeline->program.bindings) {
      const Argument& given = arguments.emplace_back(slot(binding.index));
      if (given.buffer.get() != nullptr) check_hazard(*given.buffer.get());
      if (binding.is_constant ? given.bytes.size() == *size++ : given.buffer.get() != nullptr) continue;
      violation("what is bound at index " + std::to_string(binding.index) +
                " is not what the kernel takes there");
    }
    return arguments;
  }

  Held<Commands> commands;
  Held<Pipeline> pipeline;
  std::vector<Argument> slots = std::vector<Argument>(31);
  bool is_open = true;
};

// clang-format off
const Class& kEvent = *new Class("MTLSharedEvent", {});
const Class& kQueue = *new Class("MTLCommandQueue", {
    {"device", method<&Queue::its_device>()},
    {"commandBuffer", method<&Queue::new_commands>()}});
const Class& kCommands = *new Class("MTLCommandBuffer", {
    {"computeCommandEncoder", method<&Commands::new_encoder>()},
    {"encodeSignalEvent:value:", method<&Commands::signal>()},
    {"encodeWaitForEvent:value:", method<&Commands::wait_for>()},
    {"commit", method<&Commands::commit>()},
    {"waitUntilCompleted", method<&Commands::wait>()},
    {"status", method<&Commands::status>()},
    {"error", method<&Commands::error>()}});
const Class& kEncoder = *new Class("MTLComputeCommandEncoder", {
    {"setComputePipelineState:", method<&Encoder::set_pipeline>()},
    {"setBuffer:offset:atIndex:", method<&Encoder::set_buffer>()},
    {"setBytes:length:atIndex:", method<&Encoder::set_bytes>()},
    {"dispatchThreadgroups:threadsPerThreadgroup:", method<&Encoder::dispatch>()},
    {"endEncoding", method<&Encoder::end>()}});
// clang-format on

Queue::Queue(Object& owner) : Object(kQueue), device(owner) {}
Event::Event() : Object(kEvent) {}
Commands::Commands(Queue& owner) : Object(kCommands), queue(owner) {}
Encoder::Encoder(Commands& owner) : Object(kEncoder), commands(owner) {}

// It blocks while the queue has as many unfinished command buffers as `newCommandQueue` allows.
Object* Queue::new_commands() {
  constexpr size_t kMaxUnfinished = 64;
  run_until([this] { return committed.size() < kMaxUnfinished; });
  return autorelease(new Commands(*this));
}

void Queue::run_until(const std::function<bool()>& is_enough) {
  while (!is_enough()) {
    require(!committed.empty(), "a wait would never end");
    const Held<Commands> next = committed.front();
    committed.pop_front();
    for (const auto& step : std::exchange(next->steps, {})) step();
    next->state = next->fault == Fault::None ? kCompleted : kError;
  }
}

Object* Commands::new_encoder() {
  check_open();
  is_encoding = true;
  return autorelease(new Encoder(*this));
}

}  // namespace

Object* new_queue(Object& device) { return new Queue(device); }
Object* new_shared_event() { return new Event(); }

}  // namespace emulator
