#include "backends/cuda/library_list.h"

#include <array>
#include <mutex>
#include <string>

#include "backends/cuda/libraries.h"
#include "base/error.h"

namespace tops::cuda {
namespace {

struct Known {
  const char* name;
  const char* backend;
  const Library& (*open)();
};

// Only those that this build calls.
constexpr std::array kKnown = {
    Known{"driver", "cuda", open_driver},
    Known{"NVRTC", "cuda", open_nvrtc},
#if __has_include(<cublasLt.h>)
    Known{"cuBLASLt", "cublaslt", open_cublaslt},
#endif
#if __has_include(<cudnn.h>)
    Known{"cuDNN", "cudnn", open_cudnn},
#endif
#ifdef TOPS_HAS_CUSOLVER
    Known{"cuSOLVER", "cusolver", open_cusolver},
#endif
#ifdef TOPS_HAS_NCCL
    Known{"NCCL", "", open_nccl},
#endif
};

struct Report {
  void fill(const Known& known) {
    try {
      const Library& library = known.open();
      info = {sizeof(info), 1, known.name, known.backend, library.version.c_str(), library.file.c_str()};
    } catch (const Error& error) {
      reason = error.what();
      info = {sizeof(info), 0, known.name, known.backend, "", reason.c_str()};
    }
  }

  std::mutex mutex;
  std::string reason;
  tops_library_info info = {};
};

}  // namespace

const tops_library_info* library_at(int32_t index) noexcept try {
  if (index < 0 || index >= std::ssize(kKnown)) return nullptr;
  // Never destroyed: other threads may still be calling while the process exits.
  static auto* const reports = new std::array<Report, kKnown.size()>;
  Report& report = (*reports)[index];
  const std::lock_guard lock(report.mutex);
  if (report.info.size == 0) report.fill(kKnown[index]);
  return &report.info;
} catch (const std::exception&) {
  return nullptr;
}

}  // namespace tops::cuda
