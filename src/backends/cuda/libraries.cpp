#include "backends/cuda/libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/error.h"

namespace tops::cuda {
namespace {

constexpr int kOldestMajor = 12;
// The functions, constants and structs that the plugin uses are the same in cuBLASLt 12 and 13.
constexpr int kNewestCublasLt = 13;
// The first with Xgeev and XsyevBatched.
constexpr int kOldestCusolver = 11701;

Libraries libraries;
int driver_major = 0;

template <class Function> void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(find_symbol(library, name));
}

// The second level gives a function's name after cuda.h has renamed it.
#define TOPS_TEXT(name) #name
#define TOPS_FIND(function) find(library.handle, TOPS_TEXT(function), libraries.function);

template <class Open> Library explained(const char* what, Open open) {
  try {
    return open();
  } catch (const Error& error) {
    fail(error.code(), what, " (", error.what(), ")");
  }
}

// `open` runs until it has succeeded. Never destroyed: other threads may still call while the process exits.
template <class Open> const Library& once(Open open) {
  static const Library* const library = new Library(open());
  return *library;
}

// A driver runs what was built for its own major version, or for an earlier one.
std::vector<std::string> versions_of(const char* file, int newest) {
  std::vector<std::string> names;
  for (int major = std::min(driver_major, newest); major >= kOldestMajor; --major)
    names.push_back(concat(file, ".", major));
  return names;
}

Library find_optional(const char* variable, const std::vector<std::string>& names,
                      const std::vector<std::string>& siblings = {}) {
  return explained("its library was not found", [&] { return find_library(variable, names, siblings); });
}

// Its major version is one less than CUDA's.
Library find_cusolver() {
  std::vector<std::string> names;
  for (int major = std::min(driver_major, kNewestCublasLt); major >= kOldestMajor; --major)
    names.push_back(concat("libcusolver.so.", major - 1));
  const auto open = [&] { return find_optional("TENSOROPS_CUSOLVER", names); };
  try {
    return open();
  } catch (const Error&) {
    // Its run path leads to the libraries that it needs only if pip has put them in the same site.
    for (const auto& needed : {versions_of("libnvJitLink.so", kNewestCublasLt),
                               versions_of("libcublasLt.so", kNewestCublasLt),
                               versions_of("libcublas.so", kNewestCublasLt),
                               {"libcusparse.so.12"}}) {
      try {
        find_library("", needed);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the loader names it below
      }
    }
  }
  return open();
}

// cuBLASLt, cuDNN and NCCL all give their version as 10,000 major + 100 minor + patch.
std::string dotted(size_t version) {
  return concat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

// 0 if the library lacks the function.
size_t ask(const Library& library, const char* function) {
  const auto found = reinterpret_cast<size_t (*)()>(dlsym(library.handle, function));
  return found != nullptr ? found() : 0;
}

}  // namespace

void* find_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr)
    fail(TOPS_ERROR_DEVICE, "the installed CUDA lacks ", name, "; it must be 12.0 or later");
  return symbol;
}

const Library& open_driver() {
  return once([] {
    Library library = explained("there is no NVIDIA driver", [] { return open_file("libcuda.so.1"); });
    TOPS_DRIVER_FUNCTIONS(TOPS_FIND)
    find(library.handle, "cuStreamGetCaptureInfo_v2", libraries.get_capture_info);
    check(libraries.cuInit(0), "starting the driver");
    int version = 0;
    check(libraries.cuDriverGetVersion(&version), "asking for the driver's version");
    driver_major = version / 1000;
    library.version = concat(driver_major, ".", version % 1000 / 10);
    if (driver_major < kOldestMajor)
      fail(TOPS_ERROR_DEVICE, "the driver is for CUDA ", library.version, "; it must be 12.0 or later");
    return library;
  });
}

const Library& open_nvrtc() {
  return once([] {
    open_driver();
    Library library = explained("NVRTC was not found: install it, or name its file in TENSOROPS_NVRTC", [] {
      return find_library("TENSOROPS_NVRTC", versions_of("libnvrtc.so", driver_major));
    });
    TOPS_NVRTC_FUNCTIONS(TOPS_FIND)
    int major = 0;
    int minor = 0;
    check(libraries.nvrtcVersion(&major, &minor), "giving its version");
    library.version = concat(major, ".", minor);
    // NVRTC asks the loader for this by name, and has no run path that leads to its own folder. If the file
    // is not there it may be on the loader's path, and NVRTC says so itself if it is not.
    const auto builtins = library.file.parent_path() / ("libnvrtc-builtins.so." + library.version);
    dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
    return library;
  });
}

void open_libraries() { open_nvrtc(); }

const Library& open_cublaslt() {
  return once([] {
    open_driver();
    Library library = find_optional("TENSOROPS_CUBLASLT", versions_of("libcublasLt.so", kNewestCublasLt));
    if (const size_t version = ask(library, "cublasLtGetVersion")) library.version = dotted(version);
    return library;
  });
}

const Library& open_cudnn() {
  return once([] {
    // Some of its engines ask the loader for these two by name. It does without those that need cuBLASLt.
    open_nvrtc();
    try {
      open_cublaslt();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
    Library library = find_optional(
        "TENSOROPS_CUDNN", {"libcudnn_graph.so.9"},
        {"libcudnn_graph.so.9", "libcudnn_engines_precompiled.so.9", "libcudnn_engines_runtime_compiled.so.9",
         "libcudnn_heuristic.so.9", "libcudnn_ops.so.9", "libcudnn.so.9"});
    if (const size_t version = ask(library, "cudnnGetVersion")) library.version = dotted(version);
    // Its builds for CUDA 12 and 13 have the same names.
    if (const auto major = static_cast<int>(ask(library, "cudnnGetCudartVersion") / 1000);
        major > driver_major) {
      fail(TOPS_ERROR_DEVICE, library.file.native(), " is for CUDA ", major, ", but the driver is for CUDA ",
           driver_major);
    }
    return library;
  });
}

const Library& open_cusolver() {
  return once([] {
    open_driver();
    Library library = find_cusolver();
    const auto get_version = reinterpret_cast<int (*)(int*)>(dlsym(library.handle, "cusolverGetVersion"));
    int version = 0;
    if (get_version != nullptr && get_version(&version) == 0)
      library.version = concat(version / 1000, ".", version / 100 % 10, ".", version % 100);
    if (version < kOldestCusolver) {
      fail(TOPS_ERROR_DEVICE, library.file.native(), " is cuSOLVER ", library.version,
           "; it must be 11.7.1 or later, which comes with CUDA 12.6 Update 2");
    }
    return library;
  });
}

const Library& open_nccl() {
  return once([] {
    open_driver();
    Library library = find_optional("TENSOROPS_NCCL", {"libnccl.so.2"});
    const auto get_version = reinterpret_cast<int (*)(int*)>(dlsym(library.handle, "ncclGetVersion"));
    if (int version = 0; get_version != nullptr && get_version(&version) == 0)
      library.version = dotted(version);
    return library;
  });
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
