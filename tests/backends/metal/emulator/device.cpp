// The emulator's devices, buffers and pipelines. One of its three GPUs is not Apple's, and the others can be
// changed:
//
//   EMULATOR_FAMILY       the last Apple family that they support
//   EMULATOR_MACOS        before 15 there is no mathMode
//   EMULATOR_THREADS      the most that a pipeline allows in a group
//   EMULATOR_SIMD_WIDTH   what a pipeline reports
//   EMULATOR_THREADGROUP  their bytes of threadgroup memory
//   EMULATOR_LISTED       0: MTLCopyAllDevices gives none
//   EMULATOR_DEFAULT      0: there is no default device
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "backends/gpu/emulator/counts.h"
#include "backends/metal/emulator/resources.h"

namespace emulator {
namespace {

constexpr UInteger kMaxBufferBytes = 1 << 30;

struct Options : Object {
  Options();
  void set_version(UInteger value) { version = value; }
  void set_fast_math(bool on) { is_safe = is_precise = !on; }
  void set_mode(UInteger mode) { is_safe = mode == 0; }
  void set_functions(UInteger functions) { is_precise = functions == 1; }

  UInteger version = 0;
  bool is_safe = false;
  bool is_precise = false;
};

struct Function : Object {
  explicit Function(Program compiled);
  Program program;
};

struct Library : Object {
  explicit Library(Program compiled);
  Object* new_function(Object* name) {
    return as<String>(name).text == program.entry ? new Function(program) : nullptr;
  }

  Program program;
};

struct Device : Object {
  explicit Device(UInteger last_family);

  Object* name() { return autorelease(new String(family > 0 ? "an emulated GPU" : "another maker's GPU")); }
  bool supports(UInteger asked) { return asked > 1000 && asked <= 1000 + family; }
  UInteger max_buffer_length() { return kMaxBufferBytes; }
  UInteger max_threadgroup_memory() { return setting("EMULATOR_THREADGROUP", kThreadgroupBytes); }
  Object* make_queue() { return new_queue(*this); }
  Object* make_event() { return new_shared_event(); }

  Object* new_buffer(UInteger length, UInteger options) {
    require(length > 0 && length <= kMaxBufferBytes, "a buffer's length is zero or too large");
    constexpr UInteger kPrivate = 2 << 4;
    constexpr UInteger kUntracked = 1 << 8;
    require((options & ~(kPrivate | kUntracked)) == 0, "a buffer has options that are not emulated");
    ++emulator_counts.allocations;
    return new Buffer(*this, length, options);
  }

  Object* new_library(Object* source, Object* given, Object** error) {
    const Options& options = as<Options>(given);
    require(options.is_safe && options.is_precise, "fast maths is on");
    require(options.version == 3 << 16, "the language version is not the one that is emulated");
    ++emulator_counts.compilations;
    Program program = compile(as<String>(source).text);
    if (program.module != nullptr) return new Library(std::move(program));
    // Apple's log has the warnings too, in the source's order.
    std::string warnings;
    for (int line = 0; line < 100; ++line) warnings += "program_source:1:1: warning: unused function\n";
    *error =
        make_error(program.log.find(" error: ") != std::string::npos ? warnings + program.log : program.log);
    return nullptr;
  }

  Object* new_pipeline(Object* function, Object** /*error*/) {
    return new Pipeline(*this, as<Function>(function).program);
  }

  UInteger family;
};

struct DeviceArray : Object {
  DeviceArray();
  UInteger count() { return setting("EMULATOR_LISTED", devices.size()); }
  Object* at(UInteger index) {
    require(index < count(), "an index is past the end of an array");
    return devices[index];
  }

  std::array<Device*, 3> devices;
};

std::map<std::string, Method> option_methods() {
  std::map<std::string, Method> methods = {{"setLanguageVersion:", method<&Options::set_version>()},
                                           {"setFastMathEnabled:", method<&Options::set_fast_math>()}};
  if (setting("EMULATOR_MACOS", 15) < 15) return methods;
  methods["setMathMode:"] = method<&Options::set_mode>();
  methods["setMathFloatingPointFunctions:"] = method<&Options::set_functions>();
  return methods;
}

// clang-format off
const Class& kOptions = *new Class("MTLCompileOptions", option_methods(), []() -> Object* { return new Options(); });
const Class& kFunction = *new Class("MTLFunction", {});
const Class& kLibrary = *new Class("MTLLibrary", {{"newFunctionWithName:", method<&Library::new_function>()}});
const Class& kBuffer = *new Class("MTLBuffer", {
    {"contents", method<&Buffer::contents>()},
    {"storageMode", method<&Buffer::storage_mode>()},
    {"hazardTrackingMode", method<&Buffer::hazard_tracking>()}});
const Class& kArray = *new Class("NSArray", {
    {"count", method<&DeviceArray::count>()},
    {"objectAtIndex:", method<&DeviceArray::at>()}});
const Class& kPipeline = *new Class("MTLComputePipelineState", {
    {"maxTotalThreadsPerThreadgroup", method<&Pipeline::max_threads>()},
    {"threadExecutionWidth", method<&Pipeline::simd_width>()},
    {"staticThreadgroupMemoryLength", method<&Pipeline::threadgroup_memory>()}});
const Class& kDevice = *new Class("MTLDevice", {
    {"name", method<&Device::name>()},
    {"supportsFamily:", method<&Device::supports>()},
    {"maxBufferLength", method<&Device::max_buffer_length>()},
    {"maxThreadgroupMemoryLength", method<&Device::max_threadgroup_memory>()},
    {"newCommandQueue", method<&Device::make_queue>()},
    {"newSharedEvent", method<&Device::make_event>()},
    {"newBufferWithLength:options:", method<&Device::new_buffer>()},
    {"newLibraryWithSource:options:error:", method<&Device::new_library>()},
    {"newComputePipelineStateWithFunction:error:", method<&Device::new_pipeline>()}});
// clang-format on

Options::Options() : Object(kOptions) {}
Function::Function(Program compiled) : Object(kFunction), program(std::move(compiled)) {}
Library::Library(Program compiled) : Object(kLibrary), program(std::move(compiled)) {}
Device::Device(UInteger last_family) : Object(kDevice, true), family(last_family) {}

const std::array<Device*, 3>& all_devices() {
  static const UInteger family = setting("EMULATOR_FAMILY", 9);
  static const std::array all = {new Device(family), new Device(0), new Device(family)};
  return all;
}

DeviceArray::DeviceArray() : Object(kArray), devices(all_devices()) {}

}  // namespace

UInteger setting(const char* name, UInteger usual) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoul(value) : usual;
}

Buffer::Buffer(Object& owner, size_t bytes, UInteger its_options)
    : Object(kBuffer), device(owner), options(its_options), length(bytes) {
  constexpr size_t kAlignment = 16;  // of the widest access; the real ones align more
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = (bytes + page - 1) / page * page;
  mapped = usable + 2 * page;
  pages = static_cast<char*>(mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  require(pages != MAP_FAILED && mprotect(pages + page, usable, PROT_READ | PROT_WRITE) == 0,
          "the host is out of memory");
  first = pages + page + (usable - bytes) / kAlignment * kAlignment;
}

Buffer::~Buffer() { munmap(pages, mapped); }

// The plugin keeps its pipelines for good.
Pipeline::Pipeline(Object& owner, Program compiled)
    : Object(kPipeline, true), device(owner), program(std::move(compiled)) {}

UInteger Pipeline::max_threads() {
  return std::min<UInteger>(program.module->threads, setting("EMULATOR_THREADS", 1024));
}

UInteger Pipeline::simd_width() { return setting("EMULATOR_SIMD_WIDTH", 32); }

UInteger Pipeline::threadgroup_memory() { return program.module->shared_end - program.module->shared_begin; }

}  // namespace emulator

extern "C" [[gnu::visibility("default")]] emulator::Object* MTLCopyAllDevices() {
  const std::lock_guard lock(emulator::runtime_mutex());
  return new emulator::DeviceArray();
}

// Apple's reference for this function says that it needs Core Graphics.
extern "C" [[gnu::visibility("default")]] emulator::Object* MTLCreateSystemDefaultDevice() {
  const std::lock_guard lock(emulator::runtime_mutex());
  const bool has_graphics = dlopen("libcore_graphics_emulator.so", RTLD_NOW | RTLD_NOLOAD) != nullptr;
  if (!has_graphics || emulator::setting("EMULATOR_DEFAULT", 1) == 0) return nullptr;
  return emulator::retain(emulator::all_devices()[0]);
}
