// The kernels of the factorisations. They pass each call to the linalg module, with this tier's vector
// kernels.
#include <atomic>

#include "backends/cpu/kernels.h"
#include "backends/cpu/linalg/lanes.h"
#include "ops/linalg/geometry/matrices.h"
#include "platform/shared_library.h"

namespace tops::cpu {
namespace {

using enum blas::Method;

// The baseline tier is in the library, and the others are in the folder of modules.
#if defined(TOPS_SSE2) || defined(TOPS_NEON)
constexpr const char* kModule = "/tensorops/libraries/linalg.so";
#else
constexpr const char* kModule = "/libraries/linalg.so";
#endif

// It is loaded by the first call that needs it. Threads that race load the same file.
blas::Factorise module_entry() {
  static constinit std::atomic<blas::Factorise> entry = nullptr;
  if (const blas::Factorise found = entry.load(std::memory_order_acquire)) return found;
  const std::string path = own_folder() + kModule;
  try {
    entry = reinterpret_cast<decltype(&tops_linalg_open)>(load_symbol(path, "tops_linalg_open"))();
  } catch (const Error& error) {
    fail(error.code() == TOPS_ERROR_MEMORY ? error.code() : TOPS_ERROR_DEVICE, "the module ", path,
         ", which has LAPACK, cannot be opened: ", error.what());
  }
  return entry;
}

template <blas::Method Method> const char* factorise(Call call) {
  if (const char* reason = why_not_factorisable(call)) return reason;
  check(module_entry()(call.get(), Method, *static_cast<const blas::Tier*>(call->data)));
  return nullptr;
}

constinit blas::Tier tier;

template <blas::Method Method> constexpr tops_kernel by(const char* op) {
  return taking_complex(kernel(op, or_declines<factorise<Method>>, nullptr, &tier));
}

}  // namespace

void add_factorisations(KernelList& kernels) {
  static constexpr std::array kKernels = {
      by<Cholesky>("cholesky"), by<Qr>("qr"),       by<Lu>("lu"),
      by<Svd>("svd"),           by<Svd>("svdvals"), by<Eigh>("eigh"),
      by<Eigh>("eigvalsh"),     by<Eig>("eig"),     by<Eig>("eigvals"),
      by<Solve>("solve"),       by<Inv>("inv"),     by<SolveTriangular>("solve_triangular"),
      by<Slogdet>("slogdet")};
  linalg::add_vector_kernels(tier);
  linalg::add_product_kernels(tier);
  linalg::add_group_kernels(tier);
  kernels.add(kKernels);
}

}  // namespace tops::cpu
