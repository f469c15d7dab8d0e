#include "backends/cuda/device.h"

#include "backends/cuda/compiler.h"
#include "base/error.h"

namespace tops::cuda {
namespace {

// Never destroyed: the host may release tensors while the process exits.
Device* devices = nullptr;

void pop_context(CUcontext ours) { api().cuCtxPopCurrent(&ours); }

}  // namespace

int Device::open_all() {
  open_libraries();
  int count = 0;
  check(api().cuDeviceGetCount(&count), "counting the devices");
  devices = new Device[count];
  for (int index = 0; index < count; ++index) devices[index].index_ = index;
  return count;
}

Device& Device::at(int index) { return devices[index]; }

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(api().cuDeviceGetAttribute(&value, which, device_), "asking about a device");
  return value;
}

// A step that has succeeded is not repeated after a later one has failed.
void Device::start() {
  const RelaxedCapture relaxed;
  check(api().cuDeviceGet(&device_, index_), "finding a device");
  architecture_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors_ = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  if (attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) {
    fail(TOPS_ERROR_DEVICE, "cuda:", index_, " has no stream-ordered memory pools");
  }
  if (context_ == nullptr) check(api().cuDevicePrimaryCtxRetain(&context_, device_), "starting a device");

  size_t total = 0;
  check(api().cuDeviceTotalMem(&total, device_), "asking about a device");
  check(api().cuCtxPushCurrent(context_), "choosing a device");
  const std::unique_ptr<CUctx_st, void (*)(CUcontext)> pushed(context_, pop_context);
  allocator_.start(index_, total);
}

// A host that uses the CUDA runtime has the context current already.
Device::Current::Current(Device& device) {
  if (!device.started_.load(std::memory_order_acquire)) {
    const std::lock_guard lock(device.mutex_);
    if (!device.started_) device.start();
    device.started_ = true;
  }
  CUcontext current = nullptr;
  if (api().cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == device.context_) return;
  check(api().cuCtxPushCurrent(device.context_), "choosing a device");
  has_pushed_ = true;
}

Device::Current::~Current() {
  if (has_pushed_) pop_context(nullptr);
}

// Compiling takes long, so no lock is held meanwhile. Two threads may then both build a kernel, and one is
// kept.
CUfunction Device::kernel(std::string_view variant) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = kernels_.find(variant); found != kernels_.end()) return found->second;
  }
  const RelaxedCapture relaxed;
  CUfunction function = build_kernel(variant, architecture_);
  const std::lock_guard lock(mutex_);
  return kernels_.emplace(variant, function).first->second;
}

CUevent Device::take_event() {
  const std::lock_guard lock(mutex_);
  CUevent event = nullptr;
  if (spare_events_ > 0) return events_[--spare_events_];
  check(api().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "making an event");
  return event;
}

void Device::give_back(CUevent event) {
  const std::lock_guard lock(mutex_);
  if (spare_events_ < events_.size()) {
    events_[spare_events_++] = event;
  } else {
    api().cuEventDestroy(event);
  }
}

}  // namespace tops::cuda
