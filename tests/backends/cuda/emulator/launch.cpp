// The emulated driver's modules and launches.
#include <cstring>
#include <string_view>

#include "backends/cuda/emulator/image.h"
#include "backends/cuda/emulator/state.h"
#include "backends/gpu/emulator/counts.h"
#include "backends/gpu/emulator/grid.h"
#include "backends/gpu/emulator/source.h"

struct CUfunc_st {
  const EmulatedModule* module;
  CUcontext context;
};

struct CUmod_st {
  CUfunc_st run;
};

using namespace emulator;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return unsafe_in_context([&] {
    ImageHeader header;
    std::memcpy(&header, image, sizeof(header));
    if (header.magic != ImageHeader::kMagic) return CUDA_ERROR_INVALID_IMAGE;
    if (header.architecture != current_context()->architecture) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    const EmulatedModule* loaded =
        load_library(std::string(static_cast<const char*>(image) + sizeof(header), header.size));
    if (loaded == nullptr) return CUDA_ERROR_INVALID_IMAGE;
    ++emulator_counts.compilations;
    *module = new CUmod_st{{loaded, current_context()}};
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
  constexpr size_t kMaxParameterBytes = 4096;
  constexpr int64_t kMaxSharedBytes = 48 << 10;
  return on_stream(hStream, [&](Timeline& timeline) {
    if (f->context != timeline.context) return CUDA_ERROR_INVALID_HANDLE;
    const EmulatedModule& module = *f->module;
    const bool is_flat = gridDimY == 1 && gridDimZ == 1 && blockDimY == 1 && blockDimZ == 1;
    const bool fits = module.parameter_sizes[0] + module.parameter_sizes[1] <= kMaxParameterBytes &&
                      module.shared_end - module.shared_begin <= kMaxSharedBytes;
    if (!is_flat || !fits || gridDimX == 0 || blockDimX != module.threads || sharedMemBytes != 0 ||
        extra != nullptr) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    std::array<std::vector<char>, 2> copies;
    for (size_t n = 0; n < copies.size(); ++n) {
      const char* bytes = static_cast<const char*>(kernelParams[n]);
      copies[n].assign(bytes, bytes + module.parameter_sizes[n]);
    }
    ++emulator_counts.launches;
    timeline.work.emplace_back([&module, gridDimX, copies]() mutable {
      std::array<void*, 2> parameters = {copies[0].data(), copies[1].data()};
      constexpr std::array kErrors = {CUDA_SUCCESS, CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                                      CUDA_ERROR_LAUNCH_FAILED};
      return kErrors[static_cast<int>(run_grid(module, gridDimX, parameters.data()))];
    });
    return CUDA_SUCCESS;
  });
}
