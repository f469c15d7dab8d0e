// The stand-in driver's modules and launches.
#include <dlfcn.h>

#include <cstring>
#include <fstream>
#include <string_view>

#include "cuda/emulator/grid.h"
#include "cuda/emulator/image.h"
#include "cuda/emulator/state.h"
#include "support/scratch_folder.h"

struct CUfunc_st {
  const EmulatedModule* module;
  CUcontext context;
};

struct CUmod_st {
  CUfunc_st run;
};

using namespace emulator;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&] {
    ImageHeader header;
    std::memcpy(&header, image, sizeof(header));
    if (header.magic != ImageHeader::kMagic) return CUDA_ERROR_INVALID_IMAGE;
    if (header.architecture != current_context()->architecture) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    const tops::test::ScratchFolder folder;
    const std::string file = folder / "kernel.so";
    std::ofstream(file, std::ios::binary)
        .write(static_cast<const char*>(image) + sizeof(header), static_cast<std::streamsize>(header.size));
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return CUDA_ERROR_INVALID_IMAGE;
    *module = new CUmod_st{
        {static_cast<const EmulatedModule*>(dlsym(library, "emulated_module")), current_context()}};
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  *hfunc = &hmod->run;
  return std::string_view(name) == "run" ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes,
                        CUstream hStream, void** kernelParams, void** extra) {
  constexpr size_t kMostParameterBytes = 4096;
  constexpr int64_t kMostSharedBytes = 48 << 10;
  return on_stream(hStream, [&](Timeline& timeline) {
    if (f->context != timeline.context) return CUDA_ERROR_INVALID_HANDLE;
    const EmulatedModule& module = *f->module;
    const bool is_flat = gridDimY == 1 && gridDimZ == 1 && blockDimY == 1 && blockDimZ == 1;
    const bool fits = module.parameter_sizes[0] + module.parameter_sizes[1] <= kMostParameterBytes &&
                      module.shared_end - module.shared_begin <= kMostSharedBytes;
    if (!is_flat || !fits || gridDimX == 0 || blockDimX != module.threads || sharedMemBytes != 0 ||
        extra != nullptr) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    std::array<std::vector<char>, 2> copies;
    for (size_t n = 0; n < copies.size(); ++n) {
      const char* bytes = static_cast<const char*>(kernelParams[n]);
      copies[n].assign(bytes, bytes + module.parameter_sizes[n]);
    }
    timeline.work.emplace_back([&module, gridDimX, copies]() mutable {
      std::array<void*, 2> parameters = {copies[0].data(), copies[1].data()};
      return run_grid(module, gridDimX, parameters.data());
    });
    return CUDA_SUCCESS;
  });
}
