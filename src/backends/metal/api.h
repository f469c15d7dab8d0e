// Every message and constant of Apple's that the plugin uses, in namespaces named after the receivers'
// classes. tests/metal/check_api.py compares each line with Apple's metal-cpp headers.
#pragma once

#include "backends/metal/objc.h"

namespace tops::metal {

struct Size {
  UInteger width;
  UInteger height;
  UInteger depth;
};

inline constexpr UInteger kUTF8StringEncoding = 4;
inline constexpr UInteger kGPUFamilyApple7 = 1007;
inline constexpr UInteger kResourceStorageModeShared = 0;
inline constexpr UInteger kLanguageVersion3_0 = 196608;
inline constexpr UInteger kMathModeSafe = 0;
inline constexpr UInteger kMathFloatingPointFunctionsPrecise = 1;
inline constexpr UInteger kCommandBufferStatusCompleted = 4;
inline constexpr UInteger kCommandBufferStatusError = 5;

// clang-format off
namespace NSObject {
inline constexpr Message<"alloc", Id()> alloc;
inline constexpr Message<"init", Id()> init;
inline constexpr Message<"retain", Id()> retain;
inline constexpr Message<"release", void()> release;
inline constexpr Message<"respondsToSelector:", bool(Selector)> responds_to;
}
namespace NSString {
inline constexpr Message<"initWithCString:encoding:", Id(const char*, UInteger)> init;
inline constexpr Message<"UTF8String", const char*()> utf8;
}
namespace NSArray {
inline constexpr Message<"count", UInteger()> count;
inline constexpr Message<"objectAtIndex:", Id(UInteger)> at;
}
namespace NSError {
inline constexpr Message<"localizedDescription", Id()> description;
}
namespace MTLDevice {
inline constexpr Message<"name", Id()> name;
inline constexpr Message<"supportsFamily:", bool(UInteger)> supports_family;
inline constexpr Message<"maxBufferLength", UInteger()> max_buffer_length;
inline constexpr Message<"maxThreadgroupMemoryLength", UInteger()> max_threadgroup_memory;
inline constexpr Message<"newBufferWithLength:options:", Id(UInteger, UInteger)> new_buffer;
inline constexpr Message<"newCommandQueue", Id()> new_queue;
inline constexpr Message<"newSharedEvent", Id()> new_shared_event;
inline constexpr Message<"newLibraryWithSource:options:error:", Id(Id, Id, Id*)> new_library;
inline constexpr Message<"newComputePipelineStateWithFunction:error:", Id(Id, Id*)> new_pipeline;
}
namespace MTLCompileOptions {
inline constexpr Message<"setLanguageVersion:", void(UInteger)> set_language_version;
inline constexpr Message<"setFastMathEnabled:", void(bool)> set_fast_math;
inline constexpr Message<"setMathMode:", void(UInteger)> set_math_mode;
inline constexpr Message<"setMathFloatingPointFunctions:", void(UInteger)> set_math_functions;
}
namespace MTLLibrary {
inline constexpr Message<"newFunctionWithName:", Id(Id)> new_function;
}
namespace MTLComputePipelineState {
inline constexpr Message<"maxTotalThreadsPerThreadgroup", UInteger()> max_threads;
inline constexpr Message<"threadExecutionWidth", UInteger()> simd_width;
inline constexpr Message<"staticThreadgroupMemoryLength", UInteger()> threadgroup_memory;
}
namespace MTLBuffer {
inline constexpr Message<"contents", void*()> contents;
}
namespace MTLCommandQueue {
inline constexpr Message<"device", Id()> device;
inline constexpr Message<"commandBuffer", Id()> command_buffer;
}
namespace MTLCommandBuffer {
inline constexpr Message<"computeCommandEncoder", Id()> compute_encoder;
inline constexpr Message<"encodeSignalEvent:value:", void(Id, uint64_t)> encode_signal;
inline constexpr Message<"encodeWaitForEvent:value:", void(Id, uint64_t)> encode_wait;
inline constexpr Message<"commit", void()> commit;
inline constexpr Message<"waitUntilCompleted", void()> wait;
inline constexpr Message<"status", UInteger()> status;
inline constexpr Message<"error", Id()> error;
}
namespace MTLComputeCommandEncoder {
inline constexpr Message<"setComputePipelineState:", void(Id)> set_pipeline;
inline constexpr Message<"setBuffer:offset:atIndex:", void(Id, UInteger, UInteger)> set_buffer;
inline constexpr Message<"setBytes:length:atIndex:", void(const void*, UInteger, UInteger)> set_bytes;
inline constexpr Message<"dispatchThreadgroups:threadsPerThreadgroup:", void(Size, Size)> dispatch;
inline constexpr Message<"endEncoding", void()> end;
}
// clang-format on

}  // namespace tops::metal
