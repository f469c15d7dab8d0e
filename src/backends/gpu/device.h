// What the common GPU code needs of the plugin that it is linked into.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "backends/gpu/kernels/arguments.h"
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

// The formulas and the kernels, which go between a target's prelude and a variant.
extern const std::string_view kKernelSource;

struct Launch {
  // Source text in namespace tops::gpu that defines `Kernel`. It holds types and sizes, never a scalar's
  // value.
  std::string_view variant;
  int64_t blocks;  // at least one
  int threads;
  const void* args;
  const BufferList& buffers;
};

// Queues a kernel on the call's stream, and compiles it first if need be.
void queue_kernel(Call call, const Launch& launch);

// How many multiprocessors, or cores, the call's device has.
int multiprocessors(Call call);

// Waits for the call's stream, and reads one number.
int64_t read_int64(Call call, Buffer from);

// A 32-bit word. If a kernel leaves a Fault there, the stream's next wait reports it.
Buffer fault_flag(Call call);

}  // namespace tops::gpu
