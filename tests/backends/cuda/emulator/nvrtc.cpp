// Emulates NVRTC, by building the source with the host's compiler.
// If EMULATOR_REAL_NVRTC names a library, the source must also compile with that, for sm_80 or sm_90.
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "backends/cuda/emulator/image.h"
#include "backends/gpu/emulator/source.h"
#include "support/scratch_folder.h"

struct _nvrtcProgram {
  std::string source;
  std::string log;
  std::string image;
};

namespace {

using tops::test::read_file;

constexpr std::array kArchitectures = {75, 80, 90};
const std::string kArchitectureOption = "--gpu-architecture=sm_";

bool real_nvrtc_accepts(_nvrtcProgram& program, std::vector<const char*> options) {
  const char* file = std::getenv("EMULATOR_REAL_NVRTC");
  if (file == nullptr) return true;
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    program.log = dlerror();
    return false;
  }
#define REAL(function) reinterpret_cast<decltype(&::function)>(dlsym(library, #function))
  std::erase_if(options, [](std::string_view option) { return option.starts_with(kArchitectureOption); });
  // From 12.9 it would look for a cache in the driver, and find this library.
  std::pair<int, int> version;
  REAL(nvrtcVersion)(&version.first, &version.second);
  if (version >= std::pair(12, 9)) options.push_back("--no-cache");
  // The source is the same for both architectures, so each variant is given one of them.
  const bool is_odd = std::hash<std::string>()(program.source) % 2 == 1;
  options.push_back(is_odd ? "--gpu-architecture=sm_80" : "--gpu-architecture=sm_90");
  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)(&real, program.source.c_str(), "tensorops.cu", 0, nullptr, nullptr);
  REAL(nvrtcCompileProgram)(real, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  REAL(nvrtcGetProgramLogSize)(real, &size);
  program.log.resize(size);
  REAL(nvrtcGetProgramLog)(real, program.log.data());
  size = 0;
  REAL(nvrtcGetCUBINSize)(real, &size);
  REAL(nvrtcDestroyProgram)(&real);
  return size != 0;
}

bool build(_nvrtcProgram& program, int architecture) {
  const std::optional<std::string> library = emulator::build_library(
      {"'" EMULATOR_COMPILER "' -x c++ -std=c++14 -w -nostdinc", "-c -x c++-header"},
      "#include \"" EMULATOR_TARGET "\"\n" + program.source + "\nEMULATED_MODULE\n", program.log);
  if (!library) return false;
  const emulator::ImageHeader header = {emulator::ImageHeader::kMagic, library->size(), architecture};
  program.image = std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + *library;
  return true;
}

nvrtcResult give_size(const std::string& bytes, size_t* size) {
  *size = bytes.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& bytes, char* to) {
  std::copy_n(bytes.c_str(), bytes.size() + 1, to);
  return NVRTC_SUCCESS;
}

}  // namespace

// The minor version follows target.h, so that a change there makes the cached kernels stale.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  static const auto checksum = static_cast<int>(std::hash<std::string>()(read_file(EMULATOR_TARGET)) >> 33);
  *major = 0;
  *minor = checksum;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INVALID_OPTION";
}

nvrtcResult nvrtcGetNumSupportedArchs(int* numArchs) {
  *numArchs = kArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* supportedArchs) {
  std::ranges::copy(kArchitectures, supportedArchs);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* prog, const char* src, const char* /*name*/, int /*numHeaders*/,
                               const char* const* /*headers*/, const char* const* /*includeNames*/) {
  *prog = new _nvrtcProgram{src, {}, {}};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* prog) {
  delete *prog;
  *prog = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char* const* options) {
  const std::vector<const char*> given(options, options + numOptions);
  const auto target = std::ranges::find_if(
      given, [](std::string_view option) { return option.starts_with(kArchitectureOption); });
  if (target == given.end()) return NVRTC_ERROR_INVALID_OPTION;
  const bool is_built = emulator::plant_fault(prog->source, prog->log) && real_nvrtc_accepts(*prog, given) &&
                        build(*prog, std::stoi(*target + kArchitectureOption.size()));
  return is_built ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t* logSizeRet) {
  return give_size(prog->log, logSizeRet);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char* log) { return give(prog->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t* cubinSizeRet) {
  return give_size(prog->image, cubinSizeRet);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char* cubin) { return give(prog->image, cubin); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram /*prog*/, size_t* /*ptxSizeRet*/) {
  return NVRTC_ERROR_INVALID_OPTION;
}
nvrtcResult nvrtcGetPTX(nvrtcProgram /*prog*/, char* /*ptx*/) { return NVRTC_ERROR_INVALID_OPTION; }
