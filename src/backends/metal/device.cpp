#include "backends/metal/device.h"

#include "backends/gpu/device.h"
#include "base/error.h"

namespace tops::metal {

extern const std::string_view kPrelude;
extern const std::string_view kEntry;

namespace {

// Never destroyed: the host may release tensors while the process exits.
Device* devices = nullptr;

Ref exact_maths() {
  Ref options(NSObject::init(allocate("MTLCompileOptions")));
  MTLCompileOptions::set_language_version(options, kLanguageVersion3_0);
  // macOS 15 split the one switch in two.
  if (NSObject::responds_to(options, MTLCompileOptions::set_math_mode.selector())) {
    MTLCompileOptions::set_math_mode(options, kMathModeSafe);
    MTLCompileOptions::set_math_functions(options, kMathFloatingPointFunctionsPrecise);
  } else {
    MTLCompileOptions::set_fast_math(options, false);
  }
  return options;
}

}  // namespace

// The kernels need unified memory, 64-bit integers and SIMD groups of 32, which the M1 and its successors
// have.
int Device::open_all() {
  const Ref all(runtime().MTLCopyAllDevices());
  const UInteger found = all != nullptr ? NSArray::count(all) : 0;
  devices = new Device[found];
  int count = 0;
  for (UInteger n = 0; n < found; ++n) {
    Id device = NSArray::at(all, n);
    if (MTLDevice::supports_family(device, kGPUFamilyApple7)) devices[count++].handle_ = Ref::share(device);
  }
  if (count == 0) fail(TOPS_ERROR_DEVICE, "Metal has ", found, " GPUs, and none is an Apple M1 or later");
  return count;
}

Device& Device::at(int index) { return devices[index]; }

std::string Device::name() const { return NSString::utf8(MTLDevice::name(handle_)); }

Ref Device::new_buffer(int64_t bytes) const {
  const UInteger most = MTLDevice::max_buffer_length(handle_);
  if (static_cast<UInteger>(bytes) > most) {
    fail(TOPS_ERROR_MEMORY, "a buffer of ", bytes, " bytes is more than the ", most, " that Metal allows on ",
         name());
  }
  Ref buffer(MTLDevice::new_buffer(handle_, bytes, kResourceStorageModeShared));
  if (buffer == nullptr) fail(TOPS_ERROR_MEMORY, "Metal could not allocate ", bytes, " bytes on ", name());
  return buffer;
}

// Compiling takes long, so no lock is held meanwhile. Metal itself keeps what it has compiled on disk.
Id Device::pipeline(std::string_view variant, int threads) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = pipelines_.find(variant); found != pipelines_.end()) return found->second;
  }
  Ref compiled = compile(variant, threads);
  const std::lock_guard lock(mutex_);
  return pipelines_.emplace(variant, std::move(compiled)).first->second;
}

Ref Device::compile(std::string_view variant, int threads) const {
  const auto refuse = [&](const std::string& reason) {
    fail(TOPS_ERROR_DEVICE, "Metal could not build a kernel for ", name(), ": ", reason, " (",
         variant.substr(0, variant.rfind(';')), ")");
  };
  Id error = nullptr;
  const Ref library(MTLDevice::new_library(handle_, make_string(gpu::source_of(kPrelude, variant, kEntry)),
                                           exact_maths(), &error));
  if (library == nullptr) refuse(describe_error(error));
  const Ref function(MTLLibrary::new_function(library, make_string("run")));
  if (function == nullptr) refuse("it has no entry point");
  Ref pipeline(MTLDevice::new_pipeline(handle_, function, &error));
  if (pipeline == nullptr) refuse(describe_error(error));

  // A dispatch beyond these limits is undefined, and Metal's validation would abort.
  namespace State = MTLComputePipelineState;
  if (State::simd_width(pipeline) != gpu::kWarp) refuse("its SIMD groups do not have 32 threads");
  if (State::max_threads(pipeline) < static_cast<UInteger>(threads)) {
    refuse(concat("it needs ", threads, " threads in a group, and can have ", State::max_threads(pipeline)));
  }
  if (State::threadgroup_memory(pipeline) > MTLDevice::max_threadgroup_memory(handle_)) {
    refuse(concat("it needs ", State::threadgroup_memory(pipeline), " bytes of threadgroup memory"));
  }
  return pipeline;
}

}  // namespace tops::metal
