#include "backends/cuda/linalg/solver.h"

#include <cusolverDn.h>

#include <limits>
#include <vector>

// clang-format off
#define TOPS_SOLVER_FUNCTIONS(F) \
  F(cusolverDnCreate) F(cusolverDnSetStream) F(cusolverDnCreateParams) F(cusolverDnCreateGesvdjInfo) \
  F(cusolverDnXpotrf_bufferSize) F(cusolverDnXpotrf) F(cusolverDnXgetrf_bufferSize) F(cusolverDnXgetrf) \
  F(cusolverDnXgeqrf_bufferSize) F(cusolverDnXgeqrf) F(cusolverDnXgesvd_bufferSize) F(cusolverDnXgesvd) \
  F(cusolverDnXsyevBatched_bufferSize) F(cusolverDnXsyevBatched) F(cusolverDnXgeev_bufferSize) \
  F(cusolverDnXgeev) F(cublasCreate_v2) F(cublasSetStream_v2)

// The routines that have a name for each element type.
#define TOPS_TYPED_FUNCTIONS(F, T, ORGQR) \
  F(potrf_batched, cusolverDn##T##potrfBatched) F(getrf_batched, cublas##T##getrfBatched) \
  F(geqrf_batched, cublas##T##geqrfBatched) F(trsm, cublas##T##trsm_v2_64) \
  F(trsm_batched, cublas##T##trsmBatched) F(orgqr_size, cusolverDn##T##ORGQR##_bufferSize) \
  F(orgqr, cusolverDn##T##ORGQR) F(gesvdj_size, cusolverDn##T##gesvdjBatched_bufferSize) \
  F(gesvdj, cusolverDn##T##gesvdjBatched)
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TOPS_NAMED_POINTER(name, function) \
  decltype(&::function) name = reinterpret_cast<decltype(&::function)>(find_symbol(library, #function));
#define TOPS_TYPED_TABLE(Name, Element, T, ORGQR)      \
  struct Name {                                        \
    void* library = open_cusolver().handle;            \
    Element one = {1};                                 \
    TOPS_TYPED_FUNCTIONS(TOPS_NAMED_POINTER, T, ORGQR) \
  };
// NOLINTEND(bugprone-macro-parentheses)

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"  // a complex one has no imaginary part

namespace tops::cuda {
namespace {

// cuSOLVER is linked to cuBLAS, so its handle finds the very version that it uses itself.
struct Functions {
  void* library = open_cusolver().handle;
  TOPS_SOLVER_FUNCTIONS(TOPS_FOUND_POINTER)
};

TOPS_TYPED_TABLE(ForFloat32, float, S, orgqr)
TOPS_TYPED_TABLE(ForFloat64, double, D, orgqr)
TOPS_TYPED_TABLE(ForComplex64, cuComplex, C, ungqr)
TOPS_TYPED_TABLE(ForComplex128, cuDoubleComplex, Z, ungqr)

const Functions& dn() { return opened<Functions>(); }

// Success is 0 in both libraries.
template <class Status> void require(Status status) {
  constexpr bool kIsBlas = std::is_same_v<Status, cublasStatus_t>;
  if (status == Status{}) return;
  const bool is_memory =
      int{status} == (kIsBlas ? int{CUBLAS_STATUS_ALLOC_FAILED} : int{CUSOLVER_STATUS_ALLOC_FAILED});
  fail(is_memory ? TOPS_ERROR_MEMORY : TOPS_ERROR_DEVICE, kIsBlas ? "cuBLAS" : "cuSOLVER",
       is_memory ? " ran out of memory, with status " : " failed with status ", static_cast<int>(status));
}

// Calls run(the type's table), which returns a status.
template <class Run> void typed(tops_dtype dtype, Run run) {
  require(dtype == TOPS_FLOAT32     ? run(opened<ForFloat32>())
          : dtype == TOPS_FLOAT64   ? run(opened<ForFloat64>())
          : dtype == TOPS_COMPLEX64 ? run(opened<ForComplex64>())
                                    : run(opened<ForComplex128>()));
}

// An address that becomes whichever pointer a typed routine takes.
struct Any {
  template <class T> operator T*() const {
    return static_cast<T*>(address);
  }  // NOLINT(google-explicit-constructor)
  void* address;
};

cudaDataType type_of(const Stack& x) {
  const bool is_wide = part_type(x.dtype) == TOPS_FLOAT64;
  return is_complex(x.dtype) ? (is_wide ? CUDA_C_64F : CUDA_C_32F) : (is_wide ? CUDA_R_64F : CUDA_R_32F);
}

cusolverEigMode_t job(bool with_vectors) {
  return with_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

// Inference keeps the sides of the factorised matrices far below 2^31.
int side(int64_t extent) { return static_cast<int>(extent); }

// Some batched routines refuse more than about 32,000 matrices.
constexpr int64_t kMaxBatch = 1 << 14;
// The most rows or columns that gesvdjBatched takes.
constexpr int64_t kMaxJacobiSide = 32;

// cuBLAS's batched factorisations give each matrix one block of threads, which is too little for a large one.
bool suits_batched(const Stack& a) {
  return a.count > 1 && std::max(a.rows, a.columns) <= std::min<int64_t>(32 * a.count, 512);
}

}  // namespace

// Those that could not be made, as when the card is full, are tried again.
struct Solver::Handles {
  std::mutex mutex;
  cusolverDnHandle_t solver = nullptr;
  cublasHandle_t blas = nullptr;
  cusolverDnParams_t params = nullptr;
  gesvdjInfo_t jacobi = nullptr;
  std::vector<std::byte> host_memory;
};

struct Solver::Memory {
  void* device;
  size_t device_bytes;
  void* host;
  size_t host_bytes;
};

Solver::Solver(Call call)
    : call_(call),
      use_(queue_at(call->queue).device),
      handles_(for_device<Handles>(call)),
      lock_(handles_.mutex),
      workspace_(call) {
  CUstream stream = queue_at(call->queue).stream;
  // Some routines wait for the stream, and NVIDIA does not say which.
  refuse_if_captured(stream, "cuSOLVER cannot use a stream");
  const auto make = []<class Handle>(Handle& handle, auto create) {
    Handle made = nullptr;
    if (handle == nullptr) require(create(&made));
    if (handle == nullptr) handle = made;
  };
  make(handles_.solver, dn().cusolverDnCreate);
  make(handles_.blas, dn().cublasCreate_v2);
  make(handles_.params, dn().cusolverDnCreateParams);
  make(handles_.jacobi, dn().cusolverDnCreateGesvdjInfo);
  require(dn().cusolverDnSetStream(handles_.solver, stream));
  require(dn().cublasSetStream_v2(handles_.blas, stream));
}

// query(bytes on the device, bytes on the host)
template <class Query> Solver::Memory Solver::memory_for(Query query) {
  size_t device = 0;
  size_t host = 0;
  require(query(&device, &host));
  if (host > handles_.host_memory.size()) handles_.host_memory.resize(host);
  return {workspace_.of(std::max<size_t>(device, 1)), device, handles_.host_memory.data(), host};
}

// run(first, count)
template <class Run> void Solver::for_pieces(int64_t count, int64_t size, Run run) const {
  for (int64_t first = 0; first < count && !call_.is_preparing(); first += size) {
    call_.stop_if_cancelled(static_cast<double>(first) / static_cast<double>(count));
    run(first, side(std::min(size, count - first)));
  }
}

void Solver::cholesky(const Factored& a) {
  const Handles& h = handles_;
  constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
  if (a.count > 1) {
    void** list = a.addresses(call_, a.batch);
    return for_pieces(a.count, kMaxBatch, [&](int64_t first, int count) {
      typed(a.dtype, [&](const auto& f) {
        return f.potrf_batched(h.solver, kLower, side(a.rows), Any{list + first}, side(a.rows), a.info(first),
                               count);
      });
    });
  }
  const cudaDataType type = type_of(a);
  const Memory m = memory_for([&](auto... sizes) {
    return dn().cusolverDnXpotrf_bufferSize(h.solver, h.params, kLower, a.rows, type, a.at(0), a.rows, type,
                                            sizes...);
  });
  if (call_.is_preparing()) return;
  require(dn().cusolverDnXpotrf(h.solver, h.params, kLower, a.rows, type, a.at(0), a.rows, type, m.device,
                                m.device_bytes, m.host, m.host_bytes, a.info(0)));
}

Stack Solver::lu(const Factored& a) {
  const Handles& h = handles_;
  const bool is_batched = a.rows == a.columns && suits_batched(a);
  const Stack pivots(call_, is_batched ? TOPS_INT32 : TOPS_INT64, a.batch, std::min(a.rows, a.columns), 1);
  if (is_batched) {
    void** list = a.addresses(call_, a.batch);
    for_pieces(a.count, kMaxBatch, [&](int64_t first, int count) {
      typed(a.dtype, [&](const auto& f) {
        return f.getrf_batched(h.blas, side(a.rows), Any{list + first}, side(a.rows), Any{pivots.at(first)},
                               a.info(first), count);
      });
    });
    return pivots;
  }
  const cudaDataType type = type_of(a);
  const Memory m = memory_for([&](auto... sizes) {
    return dn().cusolverDnXgetrf_bufferSize(h.solver, h.params, a.rows, a.columns, type, a.at(0), a.rows,
                                            type, sizes...);
  });
  for_pieces(a.count, 1, [&](int64_t n, int) {
    require(dn().cusolverDnXgetrf(h.solver, h.params, a.rows, a.columns, type, a.at(n), a.rows,
                                  Any{pivots.at(n)}, type, m.device, m.device_bytes, m.host, m.host_bytes,
                                  a.info(n)));
  });
  return pivots;
}

void Solver::substitute(const Stack& a, bool is_upper, bool has_unit_diagonal, const Stack& b) {
  const auto solve = [&](auto routine, auto... rest) {
    return routine(handles_.blas, CUBLAS_SIDE_LEFT,
                   is_upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N,
                   has_unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, side(a.rows), rest...);
  };
  if (a.count == 1) {
    // All of b's matrices, side by side, are one.
    if (call_.is_preparing()) return;
    return typed(a.dtype, [&](const auto& f) {
      return solve(f.trsm, b.count * b.columns, &f.one, Any{a.at(0)}, a.rows, Any{b.at(0)}, b.rows);
    });
  }
  if (b.columns > std::numeric_limits<int>::max()) decline("a batch of systems has 2^31 columns or more");
  void** triangles = a.addresses(call_, b.batch);
  void** sides = b.addresses(call_, b.batch);
  for_pieces(b.count, kMaxBatch, [&](int64_t first, int count) {
    typed(a.dtype, [&](const auto& f) {
      return solve(f.trsm_batched, side(b.columns), &f.one, Any{triangles + first}, side(a.rows),
                   Any{sides + first}, side(b.rows), count);
    });
  });
}

Stack Solver::qr(const Factored& a, int64_t q_columns) {
  const Handles& h = handles_;
  const int rows = side(a.rows);
  const int steps = side(std::min(a.rows, a.columns));
  const Stack tau(call_, a.dtype, a.batch, steps, 1);
  const Stack q(call_, a.dtype, a.batch, rows, q_columns);
  // A thread forms each column of Q, which takes long in a large one.
  constexpr int64_t kMaxReflectedRows = 128;
  if (suits_batched(a) && rows <= kMaxReflectedRows) {
    void** list = a.addresses(call_, a.batch);
    void** taus = tau.addresses(call_, a.batch);
    for_pieces(a.count, kMaxBatch, [&](int64_t first, int count) {
      int bad_parameter = 0;  // this routine's info is on the host, and its status says the same
      typed(a.dtype, [&](const auto& f) {
        return f.geqrf_batched(h.blas, rows, side(a.columns), Any{list + first}, rows, Any{taus + first},
                               &bad_parameter, count);
      });
    });
    launch_each(call_, "ReflectColumn", a.dtype, a.count * q_columns,
                {a.count, rows, a.columns, q_columns, is_complex(a.dtype) ? 2 : 1, 0},
                {q.buffer(), a.buffer(), tau.buffer()});
    return q;
  }
  const cudaDataType type = type_of(a);
  const Memory m = memory_for([&](auto... sizes) {
    return dn().cusolverDnXgeqrf_bufferSize(h.solver, h.params, rows, a.columns, type, a.at(0), rows, type,
                                            tau.at(0), type, sizes...);
  });
  for_pieces(a.count, 1, [&](int64_t n, int) {
    require(dn().cusolverDnXgeqrf(h.solver, h.params, rows, a.columns, type, a.at(n), rows, type, tau.at(n),
                                  type, m.device, m.device_bytes, m.host, m.host_bytes, a.info(n)));
  });
  // orgqr reads the reflectors, which are below the diagonal. Columns past a's own become zeros.
  const Move reflectors = {.kept = gpu::kKeepsLower};
  if (q_columns > steps) a.load(q.view(), q.view(), {.kept = gpu::kKeepsNothing});
  a.load(q.view().slice(a.batch.rank() + 1, 0, steps), a.view(), reflectors);
  int length = 0;
  typed(a.dtype, [&](const auto& f) {
    return f.orgqr_size(h.solver, rows, side(q_columns), steps, Any{q.at(0)}, rows, Any{tau.at(0)}, &length);
  });
  void* work = workspace_.of(static_cast<size_t>(std::max(length, 1)) * dtype_size(a.dtype));
  for_pieces(a.count, 1, [&](int64_t n, int) {
    typed(a.dtype, [&](const auto& f) {
      return f.orgqr(h.solver, rows, side(q_columns), steps, Any{q.at(n)}, rows, Any{tau.at(n)}, Any{work},
                     length, a.info(n));
    });
  });
  return q;
}

Stack Solver::hermitian_eigen(const Factored& a, bool with_vectors) {
  const Handles& h = handles_;
  const Stack values(call_, part_type(a.dtype), a.batch, a.rows, 1);
  const auto run = [&](auto routine, int64_t first, auto... rest) {
    return routine(h.solver, h.params, job(with_vectors), CUBLAS_FILL_MODE_UPPER, a.rows, type_of(a),
                   a.at(first), a.rows, type_of(values), values.at(first), type_of(a), rest...);
  };
  // It takes 2^31 - 1 elements at most, and its workspace may be far larger than the matrices.
  int64_t size = std::min<int64_t>({a.count, kMaxBatch, std::numeric_limits<int>::max() / (a.rows * a.rows)});
  for (size_t device = 0, host = 0; size > 1; size /= 2) {
    if (run(dn().cusolverDnXsyevBatched_bufferSize, 0, &device, &host, size) == CUSOLVER_STATUS_SUCCESS &&
        device <= gpu::kScratchBytes)
      break;
  }
  const auto memory_of = [&](int64_t count) {
    return memory_for(
        [&](auto... sizes) { return run(dn().cusolverDnXsyevBatched_bufferSize, 0, sizes..., count); });
  };
  memory_of(size);  // for a plan
  for_pieces(a.count, size, [&](int64_t first, int count) {
    const Memory m = memory_of(count);
    require(run(dn().cusolverDnXsyevBatched, first, m.device, m.device_bytes, m.host, m.host_bytes,
                a.info(first), count));
  });
  return values;
}

std::pair<Stack, Stack> Solver::eigen(const Factored& a, bool with_vectors) {
  const Stack values(call_, complex_type(a.dtype), a.batch, a.rows, 1);
  const Stack vectors(call_, a.dtype, a.batch, a.rows, with_vectors ? a.rows : 1);
  const cudaDataType type = type_of(a);
  const auto run = [&](auto routine, int64_t n, auto... rest) {
    return routine(handles_.solver, handles_.params, job(false), job(with_vectors), a.rows, type, a.at(n),
                   a.rows, type_of(values), values.at(n), type, nullptr, a.rows, type,
                   with_vectors ? vectors.at(n) : nullptr, a.rows, type, rest...);
  };
  const Memory m =
      memory_for([&](auto... sizes) { return run(dn().cusolverDnXgeev_bufferSize, 0, sizes...); });
  for_pieces(a.count, 1, [&](int64_t n, int) {
    require(run(dn().cusolverDnXgeev, n, m.device, m.device_bytes, m.host, m.host_bytes, a.info(n)));
  });
  return {values, vectors};
}

Solver::Singular Solver::svd(const Factored& a, int64_t u_columns) {
  const Handles& h = handles_;
  const int rows = side(a.rows);
  const int columns = side(a.columns);
  // The Jacobi routine always has whole square factors, and needs their memory even if they are not wanted.
  const bool is_jacobi = a.count > 1 && rows <= kMaxJacobiSide;
  const Singular x = {{call_, a.dtype, a.batch, rows, is_jacobi ? rows : std::max<int64_t>(u_columns, 1)},
                      {call_, part_type(a.dtype), a.batch, columns, 1},
                      {call_, a.dtype, a.batch, columns, is_jacobi || u_columns > 0 ? columns : 1},
                      !is_jacobi};
  if (is_jacobi) {
    const auto run = [&](auto routine, int64_t first, auto... rest) {
      return routine(h.solver, job(u_columns > 0), rows, columns, Any{a.at(first)}, rows,
                     Any{x.values.at(first)}, Any{x.u.at(first)}, rows, Any{x.v.at(first)}, columns, rest...);
    };
    int length = 0;
    const auto work_for = [&](int count) {
      typed(a.dtype, [&](const auto& f) { return run(f.gesvdj_size, 0, &length, h.jacobi, count); });
      return workspace_.of(static_cast<size_t>(std::max(length, 1)) * dtype_size(a.dtype));
    };
    work_for(side(std::min(a.count, kMaxBatch)));  // for a plan
    for_pieces(a.count, kMaxBatch, [&](int64_t first, int count) {
      void* work = work_for(count);
      typed(a.dtype, [&](const auto& f) {
        return run(f.gesvdj, first, Any{work}, length, a.info(first), h.jacobi, count);
      });
    });
    return x;
  }
  const cudaDataType type = type_of(a);
  const signed char wanted = u_columns == 0 ? 'N' : u_columns > columns ? 'A' : 'S';
  const auto run = [&](auto routine, int64_t n, auto... rest) {
    return routine(h.solver, h.params, wanted, wanted, rows, columns, type, a.at(n), rows, type_of(x.values),
                   x.values.at(n), type, x.u.at(n), rows, type, x.v.at(n), columns, type, rest...);
  };
  const Memory m =
      memory_for([&](auto... sizes) { return run(dn().cusolverDnXgesvd_bufferSize, 0, sizes...); });
  for_pieces(a.count, 1, [&](int64_t n, int) {
    require(run(dn().cusolverDnXgesvd, n, m.device, m.device_bytes, m.host, m.host_bytes, a.info(n)));
  });
  return x;
}

}  // namespace tops::cuda
