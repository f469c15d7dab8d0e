#include "backends/metal/device.h"

#include <vector>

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
  MTLCompileOptions::set_language_version(options, LanguageVersion::Version3_0);
  // macOS 15 split the one switch in two.
  if (NSObject::responds_to(options, MTLCompileOptions::set_math_mode.selector())) {
    MTLCompileOptions::set_math_mode(options, MathMode::Safe);
    MTLCompileOptions::set_math_functions(options, MathFloatingPointFunctions::Precise);
  } else {
    MTLCompileOptions::set_fast_math(options, false);
  }
  return options;
}

std::string name_of(Id device) { return NSString::utf8(MTLDevice::name(device)); }

// The list can be empty in a sandbox, and there may be no default without a display.
std::vector<Ref> find_gpus() {
  std::vector<Ref> found;
  const Ref all(runtime().MTLCopyAllDevices());
  for (UInteger n = 0; all != nullptr && n < NSArray::count(all); ++n)
    found.push_back(Ref::share(NSArray::at(all, n)));
  if (!found.empty()) return found;
  if (Ref usual = system_default_device(); usual != nullptr) return {std::move(usual)};
  fail(TOPS_ERROR_DEVICE,
       "Metal lists no GPU and has no default one; a sandbox or a virtual machine may hide it");
}

}  // namespace

// Apple3 is the first family with 64-bit integers, and only Apple's own GPUs always have SIMD groups of 32. A
// virtual Mac reports Apple5 whatever its chip, so the rest is asked of each pipeline.
int Device::open_all() {
  const std::vector<Ref> found = find_gpus();
  devices = new Device[found.size()];
  int count = 0;
  std::string names;
  for (const Ref& gpu : found) {
    if (MTLDevice::supports_family(gpu, GPUFamily::Apple3)) devices[count++].handle_ = gpu;
    names += concat(names.empty() ? "" : ", ", name_of(gpu));
  }
  if (count > 0) return count;
  fail(TOPS_ERROR_DEVICE,
       "the kernels need Apple silicon, for its 64-bit integers and SIMD groups of 32 threads, ",
       "but Metal has only: ", names);
}

Device& Device::at(int index) { return devices[index]; }

std::string Device::name() const { return name_of(handle_); }

Ref Device::new_buffer(int64_t bytes) const {
  const UInteger most = MTLDevice::max_buffer_length(handle_);
  if (static_cast<UInteger>(bytes) > most) {
    fail(TOPS_ERROR_MEMORY, "a buffer of ", bytes, " bytes is more than the ", most, " that Metal allows on ",
         name());
  }
  Ref buffer(MTLDevice::new_buffer(handle_, bytes, ResourceOptions::StorageModeShared));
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
  if (State::simd_width(pipeline) != gpu::kWarp)
    refuse(concat("it needs SIMD groups of ", int{gpu::kWarp}, " threads, and would have ",
                  State::simd_width(pipeline)));
  if (State::max_threads(pipeline) < static_cast<UInteger>(threads)) {
    refuse(concat("it needs ", threads, " threads in a group, and can have ", State::max_threads(pipeline)));
  }
  if (State::threadgroup_memory(pipeline) > MTLDevice::max_threadgroup_memory(handle_)) {
    refuse(concat("it needs ", State::threadgroup_memory(pipeline),
                  " bytes of threadgroup memory, and can have ", MTLDevice::max_threadgroup_memory(handle_)));
  }
  return pipeline;
}

}  // namespace tops::metal
