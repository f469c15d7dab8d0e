// What the common GPU code needs of the plugin that it is linked into.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "backends/gpu/kernels/arguments.h"
#include "backends/gpu/kernels/fusion/arguments.h"
#include "base/call.h"

namespace tops::gpu {

struct Buffer {
  void* data = nullptr;
  int64_t offset = 0;  // in bytes
};

inline Buffer buffer_of(const tops_operand& x) {
  return is_scalar(x) ? Buffer{} : Buffer{x.data, x.byte_offset};
}

using BufferList = std::array<Buffer, kMaxBuffers>;

// The formulas and the kernels.
extern const std::string_view kKernelSource;

inline std::string source_of(std::string_view prelude, std::string_view variant, std::string_view entry) {
  return concat(prelude, kKernelSource, "namespace tops { namespace gpu {\n", variant, "} }\n", entry);
}

inline constexpr size_t kMaxArgBytes = 3072;

struct Launch {
  // Source text in namespace tops::gpu that defines `Kernel`. It holds types and sizes, never a scalar's
  // value.
  std::string_view variant;
  int64_t blocks;  // at least one
  int threads;
  const void* args;
  size_t arg_bytes;
  const BufferList& buffers;
};

// Queues a kernel on the call's stream, and compiles it first if need be. While the call is being prepared it
// only compiles, since the buffers are not real.
void queue_kernel(Call call, const Launch& launch);

// Declines the call if the device has no tensors of this type.
void check_type(tops_dtype dtype);

// How many of the largest tiles of pairs it takes to keep the device busy.
int64_t min_large_tiles(Call call);

// Waits for the call's stream, and reads one number.
int64_t read_int64(Call call, Buffer from);

// A 32-bit word. If a kernel leaves a Fault there, the stream's next wait reports it.
Buffer fault_flag(Call call);

inline void report_fault(uint32_t& flag) {
  const uint32_t fault = std::exchange(flag, kNoFault);
  if (fault == kIndexOutOfRange)
    fail(TOPS_ERROR_ARGUMENT, "an op that was queued on this stream was given an index that is out of range");
  if (fault == kBadStepNumber) {
    fail(TOPS_ERROR_ARGUMENT,
         "an optimiser that was queued on this stream wrote nothing: its lr must be finite and 0 or more, "
         "and its step must be finite and 1 or more");
  }
  if (fault == kBadWeights) {
    fail(TOPS_ERROR_ARGUMENT,
         "a multinomial that was queued on this stream was given a weight that is negative or not finite, or "
         "a "
         "row with too few weights above 0");
  }
}

}  // namespace tops::gpu
