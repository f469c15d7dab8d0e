#include "backends/cuda/compiler.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "backends/cuda/disk_cache.h"
#include "backends/gpu/device.h"

namespace tops::cuda {

extern const std::string_view kPrelude;
extern const std::string_view kEntry;

namespace {

struct Target {
  std::string option;
  bool is_native;  // else the driver finishes the compiling, for a card that is newer than NVRTC
};

Target target_for(int architecture) {
  int count = 0;
  check(api().nvrtcGetNumSupportedArchs(&count), "listing its architectures");
  std::vector<int> known(count);
  check(api().nvrtcGetSupportedArchs(known.data()), "listing its architectures");
  const auto above = std::ranges::upper_bound(known, architecture);  // they come in rising order
  if (above == known.begin()) {
    fail(TOPS_ERROR_DEVICE, "the installed NVRTC no longer compiles for compute capability ",
         architecture / 10, ".", architecture % 10);
  }
  const bool is_native = above[-1] == architecture;
  return {concat("--gpu-architecture=", is_native ? "sm_" : "compute_", above[-1]), is_native};
}

// Contraction is off, as on the CPU: the formulas say where they want an FMA.
std::vector<const char*> options_for(const Target& target) {
  return {target.option.c_str(), "--std=c++14", "--device-as-default-execution-space",
          "--fmad=false",        "--ftz=false", "--prec-div=true",
          "--prec-sqrt=true"};
}

std::string text_of(nvrtcProgram program, decltype(&nvrtcGetPTXSize) measure, decltype(&nvrtcGetPTX) read) {
  size_t size = 0;
  check(measure(program, &size), "giving its result");
  std::string text(size, '\0');
  check(read(program, text.data()), "giving its result");
  return text;
}

std::string compile(std::string_view variant, const Target& target) {
  const Libraries& nvrtc = api();
  const std::string source = gpu::source_of(kPrelude, variant, kEntry);
  nvrtcProgram program = nullptr;
  check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "tensorops.cu", 0, nullptr, nullptr), "starting");
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtc.nvrtcDestroyProgram);
  const std::vector<const char*> options = options_for(target);
  const nvrtcResult result =
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (result != NVRTC_SUCCESS) {
    constexpr size_t kMaxLog = 2000;
    std::string log =
        concat(variant, ": ", text_of(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
            .substr(0, kMaxLog);
    std::ranges::replace_if(
        log, [](char c) { return c < ' '; }, ' ');
    check(result, concat("compiling ", log).c_str());
  }
  return target.is_native ? text_of(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
                          : text_of(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
}

// All that the image depends on.
std::string cache_key(std::string_view variant, const Target& target) {
  static const uint64_t source = checksum(gpu::source_of(kPrelude, "", kEntry));
  int major = 0;
  int minor = 0;
  check(api().nvrtcVersion(&major, &minor), "giving its version");
  std::string key = concat("source ", source, ", NVRTC ", major, ".", minor);
  for (const char* option : options_for(target)) key += concat(" ", option);
  return concat(key, "\n", variant);
}

}  // namespace

CUfunction build_kernel(std::string_view variant, int architecture) {
  const Target target = target_for(architecture);
  const std::string key = cache_key(variant, target);
  CUmodule module = nullptr;
  const std::optional<std::string> cached = read_cached(key);
  if (!cached || api().cuModuleLoadData(&module, cached->data()) != CUDA_SUCCESS) {
    const std::string image = compile(variant, target);
    write_cached(key, image);
    check(api().cuModuleLoadData(&module, image.data()), "loading a kernel");
  }
  CUfunction function = nullptr;
  check(api().cuModuleGetFunction(&function, module, "run"), "loading a kernel");
  return function;
}

}  // namespace tops::cuda
