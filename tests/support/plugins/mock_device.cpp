// Two devices whose memory is handles, and whose work runs only when something waits for it. So a missing
// wait, or memory released too early, shows. Its kernels are `copy` and `add`, for float32 and float64. One
// thread.
#include "mock_device.h"

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/call.h"
#include "layout/broadcast.h"

extern "C" {
TOPS_API constinit MockState mock_state;
}

namespace tops {
namespace {

const tops_host* host = nullptr;

// ---- Queues ----------------------------------------------------------------------------------------------

struct Work {
  int32_t device;
  void* native;
  std::deque<std::function<void()>> waiting{};
  int64_t done = 0;

  void run_to(int64_t mark) {
    for (; done < mark; ++done, --mock_state.queued) {
      waiting.front()();
      waiting.pop_front();
    }
  }
  int64_t mark() const { return done + std::ssize(waiting); }
};
using Queue = std::shared_ptr<Work>;

struct Event {
  Queue queue;
  int64_t mark;
};

Queue& queue_at(void* queue) { return *static_cast<Queue*>(queue); }
Event& event_at(void* event) { return *static_cast<Event*>(event); }

tops_error* submit(void* queue, std::function<void()> work) {
  queue_at(queue)->waiting.push_back(std::move(work));
  ++mock_state.queued;
  return nullptr;
}

tops_error* make_queue(int32_t device, void* native, void** queue) {
  *queue = new Queue(new Work{device, native});
  ++mock_state.live_queues;
  return nullptr;
}

tops_error* finish(Work& work, int64_t mark) {
  work.run_to(mark);
  return std::exchange(mock_state.fault, false) ? host->error(TOPS_ERROR_DEVICE, "the mock faulted")
                                                : nullptr;
}

// ---- Memory ----------------------------------------------------------------------------------------------

struct Buffer {
  int32_t device;
  std::vector<std::byte> bytes;
};

std::map<void*, Buffer>& buffers() {
  static auto* const all = new std::map<void*, Buffer>;
  return *all;
}

// Handles are consecutive numbers, so different buffers would overlap if they were taken for addresses.
tops_error* allocate(int32_t device, void*, int64_t bytes, void** memory) {
  static uintptr_t last = 0;
  if (bytes > mock_state.limit_bytes - mock_state.live_bytes) {
    return host->error(TOPS_ERROR_MEMORY, "the mock is full");
  }
  *memory = reinterpret_cast<void*>(++last);  // NOLINT(performance-no-int-to-ptr)
  buffers()[*memory] = {device, std::vector(bytes, std::byte{0x55})};
  mock_state.live_bytes += bytes;
  return nullptr;
}

void release(int32_t device, void* queue, void* memory) {
  if (queue != nullptr) return (void)submit(queue, [=] { release(device, nullptr, memory); });
  mock_state.live_bytes -= std::ssize(buffers().at(memory).bytes);
  buffers().erase(memory);
}

// Copies between the host and a buffer, or counts a violation.
void access(int32_t device, void* memory, int64_t offset, int64_t bytes, void* read, const void* written) {
  const auto found = buffers().find(memory);
  if (found == buffers().end() || found->second.device != device || offset < 0 ||
      offset + bytes > std::ssize(found->second.bytes)) {
    ++mock_state.violations;
    return;
  }
  std::byte* place = found->second.bytes.data() + offset;
  std::memcpy(read ? read : place, read ? place : written, bytes);
}

// ---- Kernels ---------------------------------------------------------------------------------------------

// An operand broadcast to the output's shape, and copied out of its call.
class Elements {
 public:
  Elements(Call call, const tops_operand& x, const Dims& shape)
      : device_(call->device_index), x_(x), shape_(shape), strides_(broadcast_strides(x, shape.rank())) {
    if (x.dtype != TOPS_FLOAT32 && x.dtype != TOPS_FLOAT64) fail(TOPS_ERROR_UNSUPPORTED, "floats only");
    if (is_scalar(x)) scalar_ = decode(address_of(x));
  }

  double load(int64_t index) const {
    if (scalar_) return *scalar_;
    uint64_t bits = 0;
    access(device_, x_.data, offset(index), dtype_size(x_.dtype), &bits, nullptr);
    return decode(&bits);
  }

  void store(int64_t index, double value) const {
    const auto narrow = static_cast<float>(value);
    access(device_, x_.data, offset(index), dtype_size(x_.dtype), nullptr,
           x_.dtype == TOPS_FLOAT32 ? static_cast<const void*>(&narrow) : &value);
  }

 private:
  double decode(const void* bits) const {
    float narrow = 0;
    double wide = 0;
    std::memcpy(x_.dtype == TOPS_FLOAT32 ? static_cast<void*>(&narrow) : &wide, bits, dtype_size(x_.dtype));
    return wide + narrow;
  }

  int64_t offset(int64_t index) const {
    int64_t elements = 0;
    for (int axis = shape_.rank() - 1; axis >= 0; index /= shape_[axis--]) {
      elements += index % shape_[axis] * strides_[axis];
    }
    return x_.byte_offset + elements * dtype_size(x_.dtype);
  }

  int32_t device_;
  tops_operand x_;
  Dims shape_;
  Dims strides_;
  std::optional<double> scalar_;
};

void queue_sum(Call call, std::span<const tops_operand* const> inputs, const tops_operand& output) {
  const Dims shape = shape_of(output);
  std::vector<Elements> terms;
  for (const tops_operand* input : inputs) terms.emplace_back(call, *input, shape);
  submit(call->queue, [terms, out = Elements(call, output, shape), count = element_count(shape)] {
    for (int64_t i = 0; i < count; ++i) {
      double sum = 0;
      for (const Elements& term : terms) sum += term.load(i);
      out.store(i, sum);
    }
  });
}

void sum_inputs(Call call) {
  queue_sum(call, {call->inputs, static_cast<size_t>(call->input_count)}, *call.output());
}

void pass_gradient(Call call) {
  for (int i = 0; i < call->input_count; ++i) {
    if (call.input_grad(i)) queue_sum(call, {call->output_grads, 1}, *call.input_grad(i));
  }
}

// ---- The description -------------------------------------------------------------------------------------

constexpr tops_driver driver(const char* type, int32_t dlpack_type, tops_error* (*open)(int32_t*)) {
  return {
      .size = sizeof(tops_driver),
      .flags = TOPS_DRIVER_HANDLES,
      .device_type = type,
      .dlpack_device_type = dlpack_type,
      .open = open,
      .allocate = allocate,
      .release = release,
      .queue_create = [](int32_t device, void** queue) { return make_queue(device, &mock_state, queue); },
      .queue_wrap = make_queue,
      .queue_native = [](void* queue) { return queue_at(queue)->native; },
      .queue_wait = [](void* queue) { return finish(*queue_at(queue), queue_at(queue)->mark()); },
      .queue_wait_event =
          [](void* queue, void* event) {
            return submit(queue, [awaited = event_at(event)] { awaited.queue->run_to(awaited.mark); });
          },
      .queue_release =
          [](void* queue) {
            delete &queue_at(queue);
            --mock_state.live_queues;
          },
      .event_record = [](void* queue, void** event) -> tops_error* {
        *event = new Event{queue_at(queue), queue_at(queue)->mark()};
        ++mock_state.live_events;
        return nullptr;
      },
      .event_query = [](void* event, int32_t* done) -> tops_error* {
        *done = event_at(event).queue->done >= event_at(event).mark ? 1 : 0;
        return nullptr;
      },
      .event_wait = [](void* event) { return finish(*event_at(event).queue, event_at(event).mark); },
      .event_release =
          [](void* event) {
            delete &event_at(event);
            --mock_state.live_events;
          },
      .upload =
          [](void* queue, void* memory, int64_t offset, const void* from, int64_t bytes) {
            const int32_t device = queue_at(queue)->device;
            return submit(queue, [=] { access(device, memory, offset, bytes, nullptr, from); });
          },
      .download =
          [](void* queue, void* to, void* memory, int64_t offset, int64_t bytes) {
            const int32_t device = queue_at(queue)->device;
            return submit(queue, [=] { access(device, memory, offset, bytes, to, nullptr); });
          },
      .allocate_pinned = nullptr,
      .release_pinned = nullptr,
      .library_at = nullptr,
      .memory_used = nullptr,
      .queue_is_captured = nullptr,
      .capture_notify = nullptr,
  };
}

tops_error* open_two(int32_t* count) {
  ++mock_state.opens;
  *count = 2;
  return nullptr;
}

tops_error* open_none(int32_t*) { return host->error(TOPS_ERROR_DEVICE, "no such hardware here"); }

constexpr int32_t kDlpackExtension = 12;
constexpr std::array kDrivers = {driver("mock", kDlpackExtension, open_two), driver("absent", 0, open_none)};
constexpr std::array<tops_kernel, 2> kKernels = {
    {{sizeof(tops_kernel), "copy", entry<sum_inputs>, entry<pass_gradient>, nullptr, nullptr, nullptr, 0, 0},
     {sizeof(tops_kernel), "add", entry<sum_inputs>, entry<pass_gradient>, nullptr, nullptr, nullptr, 0, 0}}};
constexpr tops_backend_def kBackend = {sizeof(tops_backend_def), 100, "mock", "mock", kKernels.data(), 2, 0};
constexpr tops_plugin kPlugin = {
    sizeof(tops_plugin), TOPS_ABI_VERSION, "mock", nullptr, &kBackend, kDrivers.data(), 0, 1, 2};

}  // namespace
}  // namespace tops

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  tops::host = host;
  *plugin = &tops::kPlugin;
  return nullptr;
}
