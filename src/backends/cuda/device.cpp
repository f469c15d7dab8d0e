#include "backends/cuda/device.h"

#include "backends/cuda/compiler.h"
#include "base/error.h"

namespace tops::cuda {
namespace {

// Never destroyed: the host may release tensors while the process exits.
Device* devices = nullptr;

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
  check(api().cuDeviceGet(&device_, index_), "finding a device");
  architecture_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors_ = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  if (attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) {
    fail(TOPS_ERROR_DEVICE, "cuda:", index_, " has no stream-ordered memory pools");
  }
  if (context_ == nullptr) check(api().cuDevicePrimaryCtxRetain(&context_, device_), "starting a device");

  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = index_;
  if (pool_ == nullptr) check(api().cuMemPoolCreate(&pool_, &properties), "making a memory pool");
  // At each wait the pool gives back what it holds beyond this, so that other libraries can have it.
  size_t total = 0;
  check(api().cuDeviceTotalMem(&total, device_), "asking about a device");
  cuuint64_t kept = total / 8;
  check(api().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept), "making a memory pool");
}

Device::Use::Use(Device& device) {
  if (!device.started_.load(std::memory_order_acquire)) {
    const std::lock_guard lock(device.mutex_);
    if (!device.started_) device.start();
    device.started_ = true;
  }
  check(api().cuCtxPushCurrent(device.context_), "choosing a device");
}

Device::Use::~Use() {
  CUcontext ours = nullptr;
  api().cuCtxPopCurrent(&ours);
}

CUdeviceptr Device::allocate(int64_t bytes, CUstream stream) {
  CUdeviceptr memory = 0;
  CUresult result = api().cuMemAllocFromPoolAsync(&memory, bytes, pool_, stream);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    // Released tensors go back to the pool in the order of the default stream.
    check(api().cuStreamSynchronize(CU_STREAM_LEGACY), "waiting for memory");
    check(api().cuMemPoolTrimTo(pool_, 0), "waiting for memory");
    result = api().cuMemAllocFromPoolAsync(&memory, bytes, pool_, stream);
  }
  if (result != CUDA_SUCCESS) check(result, concat("allocating ", bytes, " bytes on cuda:", index_).c_str());
  return memory;
}

CUdeviceptr Device::allocate_now(int64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    if (idle_ == nullptr) check(api().cuStreamCreate(&idle_, CU_STREAM_NON_BLOCKING), "making a stream");
  }
  const CUdeviceptr memory = allocate(bytes, idle_);
  check(api().cuStreamSynchronize(idle_), "allocating");
  return memory;
}

// Compiling takes long, so no lock is held meanwhile. Two threads may then both build a kernel, and one is
// kept.
CUfunction Device::kernel(std::string_view variant) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = kernels_.find(variant); found != kernels_.end()) return found->second;
  }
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
