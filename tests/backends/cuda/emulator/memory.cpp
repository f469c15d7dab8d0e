// The emulated driver's memory. An allocation lies between pages that cannot be touched, and can itself be
// touched only from when its stream reaches it until its stream reaches the free.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "backends/cuda/emulator/state.h"
#include "backends/gpu/emulator/counts.h"

struct CUmemPoolHandle_st {
  CUcontext context;
};

namespace {

using namespace emulator;

// All that the core asks for; the real driver aligns more. An access further past the end than this faults.
constexpr size_t kAlignment = 64;

struct Allocation {
  size_t size;
  CUcontext context;  // null for pinned memory
  char* pages = nullptr;
  size_t page_bytes = 0;
};

auto& allocations() {
  static auto* const all = new std::map<const char*, Allocation>();
  return *all;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr)
char* address(CUdeviceptr pointer) { return reinterpret_cast<char*>(pointer); }

// Whether the bytes lie in one allocation of that context.
bool is_inside(const void* first, size_t bytes, CUcontext context) {
  const auto* start = static_cast<const char*>(first);
  auto found = allocations().upper_bound(start);
  if (found == allocations().begin()) return false;
  --found;
  return start + bytes <= found->first + found->second.size && found->second.context == context;
}

// What the stream has freed is its own at once. What others have, only when they get there.
bool reserve(Timeline& timeline, size_t bytes) {
  Pool& pool = timeline.context->pool;
  const size_t own = std::reduce(timeline.freeing.begin(), timeline.freeing.end());
  if (bytes > kDeviceBytes - pool.used - pool.freeing + own) return false;
  size_t wanted = bytes;
  for (size_t& left : timeline.freeing) {
    const size_t taken = std::min(left, wanted);
    left -= taken;
    wanted -= taken;
  }
  pool.freeing -= bytes - wanted;
  pool.used += bytes;
  pool.reserved = std::max(pool.reserved, pool.used + pool.freeing);
  return true;
}

CUresult copy_when_reached(Timeline& timeline, void* to, const void* from, size_t bytes,
                           const char* device_side) {
  if (!is_inside(device_side, bytes, timeline.context)) return CUDA_ERROR_INVALID_VALUE;
  timeline.work.emplace_back([=, context = timeline.context] {
    if (!is_inside(device_side, bytes, context)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    std::memcpy(to, from, bytes);
    return CUDA_SUCCESS;
  });
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* poolProps) {
  if (poolProps->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      poolProps->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *pool = new CUmemPoolHandle_st{primary_context(poolProps->location.id)};
  const std::lock_guard lock(driver_mutex());
  return check_unsafe_call();
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void* value) {
  if (attr != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(driver_mutex());
  pool->context->pool.threshold = *static_cast<cuuint64_t*>(value);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t minBytesToKeep) {
  return unsafe_in_context([&] {
    pool->context->pool.trim_to(minBytesToKeep);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return in_context([&] {
    *total = kDeviceBytes;
    *free = kDeviceBytes - current_context()->pool.reserved;
    return CUDA_SUCCESS;
  });
}

// A graph's own allocations are not emulated.
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* dptr, size_t bytesize, CUmemoryPool pool, CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    if (timeline_of(hStream)->capture) return CUDA_ERROR_NOT_SUPPORTED;
    if (const CUresult allowed = check_unsafe_call(); allowed != CUDA_SUCCESS) return allowed;
    if (pool->context != timeline.context || bytesize == 0) return CUDA_ERROR_INVALID_VALUE;
    if (!reserve(timeline, bytesize)) return CUDA_ERROR_OUT_OF_MEMORY;
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t usable = (bytesize + page - 1) / page * page;
    void* mapping =
        mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    char* pages = static_cast<char*>(mapping);
    char* first = pages + page + (usable - bytesize) / kAlignment * kAlignment;
    allocations()[first] = {bytesize, pool->context, pages, usable + 2 * page};
    ++emulator_counts.allocations;
    timeline.work.emplace_back([=] {
      if (mprotect(pages + page, usable, PROT_READ | PROT_WRITE) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
      std::memset(first, 0xa5, std::min<size_t>(bytesize, 1 << 20));  // so that nothing can count on zeros
      return CUDA_SUCCESS;
    });
    *dptr = reinterpret_cast<CUdeviceptr>(first);
    return CUDA_SUCCESS;
  });
}

// On an idle stream it takes effect at once, which is the worst case for work on other streams.
CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    // In a capture it "must be passed the address of a graph allocation".
    if (const auto& capture = timeline_of(hStream)->capture)
      return capture->invalidate(CUDA_ERROR_INVALID_VALUE);
    if (const CUresult allowed = check_unsafe_call(); allowed != CUDA_SUCCESS) return allowed;
    const auto found = allocations().find(address(dptr));
    if (found == allocations().end() || found->second.context != timeline.context)
      return CUDA_ERROR_INVALID_VALUE;
    Pool& pool = timeline.context->pool;
    pool.used -= found->second.size;
    pool.freeing += timeline.freeing.emplace_back(found->second.size);
    timeline.work.emplace_back([dptr, &timeline, &pool] {
      pool.freeing -= timeline.freeing.front();
      timeline.freeing.pop_front();
      const auto freed = allocations().extract(address(dptr));
      if (freed.empty()) return CUDA_ERROR_INVALID_VALUE;
      munmap(freed.mapped().pages, freed.mapped().page_bytes);
      return CUDA_SUCCESS;
    });
    return timeline.work.size() == 1 ? timeline.run_to(timeline.mark()) : CUDA_SUCCESS;
  });
}

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned /*Flags*/) {
  return unsafe_in_context([&] {
    if (bytesize > kDeviceBytes || posix_memalign(pp, kAlignment, bytesize) != 0)
      return CUDA_ERROR_OUT_OF_MEMORY;
    allocations()[static_cast<char*>(*pp)] = {bytesize, nullptr};
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* p) {
  return unsafe_in_context([&] {
    if (allocations().erase(static_cast<char*>(p)) == 0) return CUDA_ERROR_INVALID_VALUE;
    std::free(p);
    return CUDA_SUCCESS;
  });
}

// The driver only may finish with pageable memory during the call, so here every copy is queued.
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount, CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    return copy_when_reached(timeline, address(dstDevice), srcHost, ByteCount, address(dstDevice));
  });
}

CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  return on_stream(hStream, [&](Timeline& timeline) {
    return copy_when_reached(timeline, dstHost, address(srcDevice), ByteCount, address(srcDevice));
  });
}
