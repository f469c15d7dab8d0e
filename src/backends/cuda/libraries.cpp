#include "backends/cuda/libraries.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.h"

namespace tops::cuda {
namespace {

constexpr int kOldestMajor = 12;

Libraries libraries;

// The first of the files that opens. It stays open for good.
void* open_any(const std::vector<std::string>& files, const char* what) {
  std::string reason;
  for (const std::string& file : files) {
    if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    const char* error = dlerror();
    if (reason.empty() && error != nullptr) reason = error;
  }
  fail(TOPS_ERROR_DEVICE, what, " (", reason, ")");
}

template <class Function> void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(find_symbol(library, name));
}

// The second level gives a function's name after cuda.h has renamed it.
#define TOPS_TEXT(name) #name
#define TOPS_FIND(function) find(library, TOPS_TEXT(function), libraries.function);

// The file that the environment variable names, or else each of `names` wherever it may be.
std::vector<std::string> files_to_try(const char* variable, const std::vector<std::string>& names) {
  if (const char* chosen = secure_getenv(variable); chosen != nullptr && *chosen != '\0') return {chosen};
  std::vector<std::string> files;
  for (const std::string& name : names) files.insert(files.end(), {name, "/usr/local/cuda/lib64/" + name});
  return files;
}

// A driver runs what NVRTC of its own major version, or of an earlier one, makes.
std::vector<std::string> nvrtc_files(int driver_major) {
  std::vector<std::string> names;
  for (int major = driver_major; major >= kOldestMajor; --major)
    names.push_back(concat("libnvrtc.so.", major));
  return files_to_try("TENSOROPS_NVRTC", names);
}

}  // namespace

void* open_optional(const char* variable, const std::string& file) {
  return open_any(files_to_try(variable, {file}), "its library was not found");
}

void* find_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr)
    fail(TOPS_ERROR_DEVICE, "the installed CUDA lacks ", name, "; it must be 12.0 or later");
  return symbol;
}

void open_libraries() {
  void* library = open_any({"libcuda.so.1"}, "there is no NVIDIA driver");
  TOPS_DRIVER_FUNCTIONS(TOPS_FIND)
  check(libraries.cuInit(0), "starting the driver");
  int version = 0;
  check(libraries.cuDriverGetVersion(&version), "asking for the driver's version");
  if (version / 1000 < kOldestMajor) {
    fail(TOPS_ERROR_DEVICE, "the driver is for CUDA ", version / 1000, ".", version % 1000 / 10,
         "; it must be 12.0 or later");
  }
  library = open_any(nvrtc_files(version / 1000),
                     "NVRTC was not found: install it, or name its file in TENSOROPS_NVRTC");
  TOPS_NVRTC_FUNCTIONS(TOPS_FIND)
}

const Libraries& api() { return libraries; }

void check(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  libraries.cuGetErrorName(result, &name);
  libraries.cuGetErrorString(result, &meaning);
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TOPS_ERROR_MEMORY : TOPS_ERROR_DEVICE, "CUDA failed while ",
       doing, ": ", meaning != nullptr ? meaning : "unknown error", " (",
       name != nullptr ? name : concat(int{result}), ")");
}

void check(nvrtcResult result, const char* doing) {
  if (result == NVRTC_SUCCESS) return;
  fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? TOPS_ERROR_MEMORY : TOPS_ERROR_DEVICE, "NVRTC failed while ",
       doing, ": ", libraries.nvrtcGetErrorString(result));
}

}  // namespace tops::cuda
