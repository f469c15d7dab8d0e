// Every message, enum and struct of Apple's that the plugin uses. Messages are in namespaces named after the
// receivers' classes. tests/backends/metal/check_api.py compares all of it with Apple's metal-cpp headers.
#pragma once

#include "backends/metal/objc.h"

namespace tops::metal {

struct Size {
  UInteger width;
  UInteger height;
  UInteger depth;
};

enum class StringEncoding : UInteger { UTF8 = 4 };
enum class GPUFamily : Integer { Apple3 = 1003 };
enum class ResourceOptions : UInteger { StorageModeShared = 0 };
enum class StorageMode : UInteger { Shared = 0 };
enum class HazardTrackingMode : UInteger { Untracked = 1 };
enum class LanguageVersion : UInteger { Version3_0 = 196608 };
enum class MathMode : Integer { Safe = 0 };
enum class MathFloatingPointFunctions : Integer { Precise = 1 };
enum class CommandBufferStatus : UInteger { Completed = 4, Error = 5 };

// clang-format off
namespace NSObject {
inline constexpr Message<"alloc", Id()> alloc;
inline constexpr Message<"init", Id()> init;
inline constexpr Message<"retain", Id()> retain;
inline constexpr Message<"release", void()> release;
inline constexpr Message<"respondsToSelector:", bool(Selector)> responds_to;
}
namespace NSString {
inline constexpr Message<"initWithCString:encoding:", An<"NSString">(const char*, StringEncoding)> init;
inline constexpr Message<"UTF8String", const char*()> utf8;
}
namespace NSArray {
inline constexpr Message<"count", UInteger()> count;
inline constexpr Message<"objectAtIndex:", Id(UInteger)> at;
}
namespace NSError {
inline constexpr Message<"localizedDescription", An<"NSString">()> description;
}
namespace MTLDevice {
inline constexpr Message<"name", An<"NSString">()> name;
inline constexpr Message<"supportsFamily:", bool(GPUFamily)> supports_family;
inline constexpr Message<"maxBufferLength", UInteger()> max_buffer_length;
inline constexpr Message<"maxThreadgroupMemoryLength", UInteger()> max_threadgroup_memory;
inline constexpr Message<"newBufferWithLength:options:", An<"MTLBuffer">(UInteger, ResourceOptions)> new_buffer;
inline constexpr Message<"newCommandQueue", An<"MTLCommandQueue">()> new_queue;
inline constexpr Message<"newSharedEvent", An<"MTLSharedEvent">()> new_shared_event;
inline constexpr Message<"newLibraryWithSource:options:error:",
                         An<"MTLLibrary">(An<"NSString">, An<"MTLCompileOptions">, An<"NSError">*)> new_library;
inline constexpr Message<"newComputePipelineStateWithFunction:error:",
                         An<"MTLComputePipelineState">(An<"MTLFunction">, An<"NSError">*)> new_pipeline;
}
namespace MTLCompileOptions {
inline constexpr Message<"setLanguageVersion:", void(LanguageVersion)> set_language_version;
inline constexpr Message<"setFastMathEnabled:", void(bool)> set_fast_math;
inline constexpr Message<"setMathMode:", void(MathMode)> set_math_mode;
inline constexpr Message<"setMathFloatingPointFunctions:", void(MathFloatingPointFunctions)> set_math_functions;
}
namespace MTLLibrary {
inline constexpr Message<"newFunctionWithName:", An<"MTLFunction">(An<"NSString">)> new_function;
}
namespace MTLComputePipelineState {
inline constexpr Message<"maxTotalThreadsPerThreadgroup", UInteger()> max_threads;
inline constexpr Message<"threadExecutionWidth", UInteger()> simd_width;
inline constexpr Message<"staticThreadgroupMemoryLength", UInteger()> threadgroup_memory;
}
namespace MTLBuffer {
inline constexpr Message<"contents", void*()> contents;
inline constexpr Message<"storageMode", StorageMode()> storage_mode;
inline constexpr Message<"hazardTrackingMode", HazardTrackingMode()> hazard_tracking;
}
namespace MTLCommandQueue {
inline constexpr Message<"device", An<"MTLDevice">()> device;
inline constexpr Message<"commandBuffer", An<"MTLCommandBuffer">()> command_buffer;
}
namespace MTLCommandBuffer {
inline constexpr Message<"computeCommandEncoder", An<"MTLComputeCommandEncoder">()> compute_encoder;
inline constexpr Message<"encodeSignalEvent:value:", void(An<"MTLEvent">, uint64_t)> encode_signal;
inline constexpr Message<"encodeWaitForEvent:value:", void(An<"MTLEvent">, uint64_t)> encode_wait;
inline constexpr Message<"commit", void()> commit;
inline constexpr Message<"waitUntilCompleted", void()> wait;
inline constexpr Message<"status", CommandBufferStatus()> status;
inline constexpr Message<"error", An<"NSError">()> error;
}
namespace MTLComputeCommandEncoder {
inline constexpr Message<"setComputePipelineState:", void(An<"MTLComputePipelineState">)> set_pipeline;
inline constexpr Message<"setBuffer:offset:atIndex:", void(An<"MTLBuffer">, UInteger, UInteger)> set_buffer;
inline constexpr Message<"setBytes:length:atIndex:", void(const void*, UInteger, UInteger)> set_bytes;
inline constexpr Message<"dispatchThreadgroups:threadsPerThreadgroup:", void(Size, Size)> dispatch;
inline constexpr Message<"endEncoding", void()> end;
}
// clang-format on

}  // namespace tops::metal
