// How a kernel's buffers are bound. Both sides compile this file.
#pragma once

namespace tops {
namespace gpu {

enum { kArgsBinding, kTableBinding, kFirstBufferBinding };

// Metal assumes that two bindings never overlap. So a buffer is bound once, and operands that share it say so
// here. Their offsets then need no alignment either.
struct BindingTable {
  int64_t offsets[kMaxBuffers];
  int32_t bindings[kMaxBuffers];  // counted from the first buffer's
};

}  // namespace gpu
}  // namespace tops
