// The emulator of cuSOLVER, and of the routines of cuBLAS that go with it. The rules that it insists on are
// those of NVIDIA's manuals. Where they leave something undefined, such as the triangle that is not used, it
// spoils it.
#ifdef TOPS_HAS_CUSOLVER
#include <cusolverDn.h>

#include "backends/cuda/emulator/lapack.h"

struct cusolverDnContext {
  CUcontext context;
  CUstream stream = nullptr;
};
struct cublasContext {
  CUcontext context;
  CUstream stream = nullptr;
};
struct cusolverDnParams {};
struct gesvdjInfo {};

namespace {

using namespace emulator;

constexpr cusolverStatus_t kDone = CUSOLVER_STATUS_SUCCESS;
constexpr size_t kHostBytes = 24;

template <class T>
constexpr cudaDataType kType = std::is_same_v<T, float>       ? CUDA_R_32F
                               : std::is_same_v<T, double>    ? CUDA_R_64F
                               : std::is_same_v<T, cuComplex> ? CUDA_C_32F
                                                              : CUDA_C_64F;

// For the routines that take no workspace.
template <class Handle, class Work> void queue(Handle handle, Work work) {
  alignas(256) static std::array<char, kWorkspaceBytes> unused;
  queue_vendor_work(handle->context, handle->stream, unused.data(), unused.size(), work);
}

struct Memory {
  void* device;
  size_t device_bytes;
  void* host = nullptr;
  size_t host_bytes = 0;
};

template <class Work> cusolverStatus_t queue(cusolverDnHandle_t handle, const Memory& memory, Work work) {
  if (memory.host != nullptr) std::fill_n(static_cast<char*>(memory.host), memory.host_bytes, 1);
  queue_vendor_work(handle->context, handle->stream, memory.device, memory.device_bytes, work);
  return kDone;
}

// Of a routine of the 64-bit API.
Memory both(void* device, size_t device_bytes, void* host, size_t host_bytes) {
  insist(host != nullptr && host_bytes >= kHostBytes, "the host's workspace is as asked for");
  return {device, device_bytes, host, host_bytes};
}

cusolverStatus_t ask(size_t* device, size_t* host) {
  *device = kWorkspaceBytes;
  *host = kHostBytes;
  return kDone;
}

Strided computed_in(cudaDataType compute, const Strided& a) {
  insist(compute == a.type, "the routine computes in the matrix's type");
  return a;
}

template <class T> Strided typed(const T* data, int64_t rows, int64_t columns, int64_t leading) {
  return {const_cast<T*>(data), kType<T>, rows, columns, leading};
}

template <class T>
cusolverStatus_t potrf_batched(cusolverDnHandle_t handle, cublasFillMode_t uplo, int n, T** a, int lda,
                               int* info, int count) {
  insist(uplo == CUBLAS_FILL_MODE_LOWER && count > 0,
         "only the lower triangle is emulated, of at least one matrix");
  queue(handle, [=] {
    for (int k = 0; k < count; ++k) info[k] = potrf(typed(a[k], n, n, lda));
  });
  return kDone;
}

template <class T>
cublasStatus_t getrf_batched(cublasHandle_t handle, int n, T* const* a, int lda, int* pivots, int* info,
                             int count) {
  queue(handle, [=] {
    for (int k = 0; k < count; ++k)
      info[k] = getrf(typed(a[k], n, n, lda),
                      [&](int64_t i, int64_t row) { pivots[k * n + i] = static_cast<int>(row); });
  });
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t geqrf_batched(cublasHandle_t handle, int m, int n, T* const* a, int lda, T* const* tau,
                             int* info, int count) {
  *info = 0;  // it is on the host
  queue(handle, [=] {
    for (int k = 0; k < count; ++k) geqrf(typed(a[k], m, n, lda), typed(tau[k], std::min(m, n), 1, m));
  });
  return CUBLAS_STATUS_SUCCESS;
}

struct Triangle {
  cublasSideMode_t side;
  cublasFillMode_t uplo;
  cublasOperation_t operation;
  cublasDiagType_t diagonal;
};

// matrices(k) gives a and b.
template <class T, class Matrices>
cublasStatus_t substitute(cublasHandle_t handle, Triangle how, const T* alpha, int count, Matrices matrices) {
  insist(how.side == CUBLAS_SIDE_LEFT && how.operation == CUBLAS_OP_N &&
             typed(alpha, 1, 1, 1).read()(0) == Number(1),
         "only a x = b is emulated");
  queue(handle, [=] {
    for (int k = 0; k < count; ++k) {
      const auto [a, b] = matrices(k);
      trsm(a, how.uplo == CUBLAS_FILL_MODE_UPPER, how.diagonal == CUBLAS_DIAG_UNIT, b);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

// Its matrices follow one another. It gives V, and not its adjoint, and uses the factors' memory in any mode.
cusolverStatus_t gesvdj(cusolverDnHandle_t handle, cusolverEigMode_t job, const Strided& a, void* s,
                        const Strided& u, const Strided& v, const Memory& memory, int* info, int count) {
  insist(a.rows <= 32 && a.columns <= 32, "gesvdjBatched takes 32 rows and columns at most");
  return queue(handle, memory, [=] {
    for (int k = 0; k < count; ++k) {
      const lapack::Matrices found = gesvd(a.next(k));
      a.values(s).next(k).write(found[1]);
      job == CUSOLVER_EIG_MODE_VECTOR ? u.next(k).write(found[0]) : u.next(k).spoil();
      job == CUSOLVER_EIG_MODE_VECTOR ? v.next(k).write(adjoint(found[2])) : v.next(k).spoil();
      info[k] = iteration_info();
    }
  });
}

}  // namespace

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
cusolverStatus_t cusolverGetVersion(int* version) {
  *version = CUSOLVER_VERSION;
  return kDone;
}
cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  if (vendor_is("fail")) return CUSOLVER_STATUS_NOT_INITIALIZED;
  *handle = new cusolverDnContext{current_context()};
  return kDone;
}
cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{current_context()};
  return CUBLAS_STATUS_SUCCESS;
}
cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t* params) {
  *params = new cusolverDnParams;
  return kDone;
}
cusolverStatus_t cusolverDnCreateGesvdjInfo(gesvdjInfo_t* params) {
  *params = new gesvdjInfo;
  return kDone;
}
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return kDone;
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

#define TOPS_START cusolverDnHandle_t handle, cusolverDnParams_t /*params*/
#define TOPS_END \
  cudaDataType compute, void *device, size_t device_bytes, void *host, size_t host_bytes, int *info
#define TOPS_MEMORY both(device, device_bytes, host, host_bytes)
#define TOPS_SIZE(name, ...)                                                                           \
  cusolverStatus_t cusolverDnX##name##_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, __VA_ARGS__, \
                                                  cudaDataType, size_t* device, size_t* host) {        \
    return ask(device, host);                                                                          \
  }
#define TOPS_VECTOR cudaDataType, const void*
#define TOPS_MATRIX TOPS_VECTOR, int64_t
TOPS_SIZE(potrf, cublasFillMode_t, int64_t, TOPS_MATRIX)
TOPS_SIZE(getrf, int64_t, int64_t, TOPS_MATRIX)
TOPS_SIZE(geqrf, int64_t, int64_t, TOPS_MATRIX, TOPS_VECTOR)
TOPS_SIZE(gesvd, signed char, signed char, int64_t, int64_t, TOPS_MATRIX, TOPS_VECTOR, TOPS_MATRIX,
          TOPS_MATRIX)
TOPS_SIZE(geev, cusolverEigMode_t, cusolverEigMode_t, int64_t, TOPS_MATRIX, TOPS_VECTOR, TOPS_MATRIX,
          TOPS_MATRIX)

// The real one refuses tens of thousands of matrices. This refuses far fewer, so that small tests cut a
// batch.
constexpr int64_t kMaxEigenBatch = 4;

cusolverStatus_t cusolverDnXsyevBatched_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, cusolverEigMode_t,
                                                   cublasFillMode_t, int64_t, TOPS_MATRIX, TOPS_VECTOR,
                                                   cudaDataType, size_t* device, size_t* host,
                                                   int64_t count) {
  return count > kMaxEigenBatch ? CUSOLVER_STATUS_INVALID_VALUE : ask(device, host);
}

cusolverStatus_t cusolverDnXpotrf(TOPS_START, cublasFillMode_t uplo, int64_t n, cudaDataType type, void* data,
                                  int64_t lda, TOPS_END) {
  insist(uplo == CUBLAS_FILL_MODE_LOWER, "only the lower triangle is emulated");
  return queue(handle, TOPS_MEMORY,
               [info, a = computed_in(compute, {data, type, n, n, lda})] { *info = potrf(a); });
}

cusolverStatus_t cusolverDnXgetrf(TOPS_START, int64_t m, int64_t n, cudaDataType type, void* data,
                                  int64_t lda, int64_t* pivots, TOPS_END) {
  const Strided a = computed_in(compute, {data, type, m, n, lda});
  return queue(handle, TOPS_MEMORY,
               [=] { *info = getrf(a, [&](int64_t i, int64_t row) { pivots[i] = row; }); });
}

cusolverStatus_t cusolverDnXgeqrf(TOPS_START, int64_t m, int64_t n, cudaDataType type, void* data,
                                  int64_t lda, cudaDataType tau_type, void* tau, TOPS_END) {
  const Strided a = computed_in(compute, {data, type, m, n, lda});
  const Strided factors = computed_in(compute, {tau, tau_type, std::min(m, n), 1, m});
  return queue(handle, TOPS_MEMORY, [=] {
    geqrf(a, factors);
    *info = 0;
  });
}

cusolverStatus_t cusolverDnXgesvd(TOPS_START, signed char job_u, signed char job_vt, int64_t m, int64_t n,
                                  cudaDataType type, void* data, int64_t lda, cudaDataType s_type, void* s,
                                  cudaDataType u_type, void* u, int64_t ldu, cudaDataType vt_type, void* vt,
                                  int64_t ldvt, TOPS_END) {
  const Strided a = computed_in(compute, {data, type, m, n, lda});
  insist(m >= n && s_type == a.values(s).type, "gesvd takes no wide matrix, and its values are real");
  const Strided left = computed_in(compute, {u, u_type, m, job_u == 'A' ? m : n, ldu});
  const Strided right = computed_in(compute, {vt, vt_type, n, n, ldvt});
  return queue(handle, TOPS_MEMORY, [=] {
    const lapack::Matrices found = gesvd(a);
    a.values(s).write(found[1]);
    if (job_u != 'N') left.write(found[0]);
    if (job_vt != 'N') right.write(found[2]);
    *info = iteration_info();
  });
}

cusolverStatus_t cusolverDnXsyevBatched(TOPS_START, cusolverEigMode_t job, cublasFillMode_t uplo, int64_t n,
                                        cudaDataType type, void* data, int64_t lda, cudaDataType w_type,
                                        void* w, TOPS_END, int64_t count) {
  const Strided a = computed_in(compute, {data, type, n, n, lda});
  insist(uplo == CUBLAS_FILL_MODE_UPPER, "only the upper triangle is emulated");
  insist(w_type == a.values(w).type && count <= kMaxEigenBatch,
         "the values are real, and the batch was accepted");
  return queue(handle, TOPS_MEMORY, [=] {
    for (int64_t k = 0; k < count; ++k) {
      syev(a.next(k), a.values(w).next(k));
      if (job != CUSOLVER_EIG_MODE_VECTOR) a.next(k).spoil();
      info[k] = iteration_info();
    }
  });
}

cusolverStatus_t cusolverDnXgeev(TOPS_START, cusolverEigMode_t job_left, cusolverEigMode_t job_right,
                                 int64_t n, cudaDataType type, void* data, int64_t lda, cudaDataType w_type,
                                 void* w, cudaDataType vl_type, void* /*vl*/, int64_t ldvl,
                                 cudaDataType vr_type, void* vr, int64_t ldvr, TOPS_END) {
  const Strided a = computed_in(compute, {data, type, n, n, lda});
  const Strided values = {w, w_type, n, 1, n};
  const Strided vectors = computed_in(compute, {vr, vr_type, n, n, ldvr});
  insist(job_left == CUSOLVER_EIG_MODE_NOVECTOR && ldvl >= 1 && vl_type == type, "geev has no left vectors");
  insist(values.is_complex() && values.values(w).type == a.values(w).type,
         "only complex values are emulated");
  return queue(handle, TOPS_MEMORY, [=] {
    const lapack::Matrices found = geev(a);
    values.write(found[0]);
    if (job_right == CUSOLVER_EIG_MODE_VECTOR) vectors.write(found[1]);
    *info = iteration_info();
  });
}

#define TOPS_TRIANGLE                                                                               \
  cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo, cublasOperation_t operation, \
      cublasDiagType_t diagonal
#define TOPS_TYPED(L, T, Part, ORGQR)                                                                        \
  cusolverStatus_t cusolverDn##L##potrfBatched(cusolverDnHandle_t handle, cublasFillMode_t uplo, int n,      \
                                               T** a, int lda, int* info, int count) {                       \
    return potrf_batched(handle, uplo, n, a, lda, info, count);                                              \
  }                                                                                                          \
  cublasStatus_t cublas##L##getrfBatched(cublasHandle_t handle, int n, T* const* a, int lda, int* pivots,    \
                                         int* info, int count) {                                             \
    return getrf_batched(handle, n, a, lda, pivots, info, count);                                            \
  }                                                                                                          \
  cublasStatus_t cublas##L##geqrfBatched(cublasHandle_t handle, int m, int n, T* const* a, int lda,          \
                                         T* const* tau, int* info, int count) {                              \
    return geqrf_batched(handle, m, n, a, lda, tau, info, count);                                            \
  }                                                                                                          \
  cublasStatus_t cublas##L##trsm_v2_64(TOPS_TRIANGLE, int64_t m, int64_t n, const T* alpha, const T* a,      \
                                       int64_t lda, T* b, int64_t ldb) {                                     \
    return substitute(handle, {side, uplo, operation, diagonal}, alpha, 1,                                   \
                      [=](int) { return std::pair(typed(a, m, m, lda), typed(b, m, n, ldb)); });             \
  }                                                                                                          \
  cublasStatus_t cublas##L##trsmBatched(TOPS_TRIANGLE, int m, int n, const T* alpha, const T* const* a,      \
                                        int lda, T* const* b, int ldb, int count) {                          \
    return substitute(handle, {side, uplo, operation, diagonal}, alpha, count,                               \
                      [=](int k) { return std::pair(typed(a[k], m, m, lda), typed(b[k], m, n, ldb)); });     \
  }                                                                                                          \
  cusolverStatus_t cusolverDn##L##ORGQR##_bufferSize(cusolverDnHandle_t, int, int, int, const T*, int,       \
                                                     const T*, int* length) {                                \
    *length = kWorkspaceBytes;                                                                               \
    return kDone;                                                                                            \
  }                                                                                                          \
  cusolverStatus_t cusolverDn##L##ORGQR(cusolverDnHandle_t handle, int m, int n, int k, T* a, int lda,       \
                                        const T* tau, T* work, int length, int* info) {                      \
    insist(m >= n && n >= k && k >= 0, "orgqr has m >= n >= k >= 0");                                        \
    return queue(handle, {work, length * sizeof(T)}, [=] {                                                   \
      orgqr(typed(a, m, n, lda), typed(tau, k, 1, k));                                                       \
      *info = 0;                                                                                             \
    });                                                                                                      \
  }                                                                                                          \
  cusolverStatus_t cusolverDn##L##gesvdjBatched_bufferSize(cusolverDnHandle_t, cusolverEigMode_t, int, int,  \
                                                           const T*, int, const Part*, const T*, int,        \
                                                           const T*, int, int* length, gesvdjInfo_t, int) {  \
    *length = kWorkspaceBytes;                                                                               \
    return kDone;                                                                                            \
  }                                                                                                          \
  cusolverStatus_t cusolverDn##L##gesvdjBatched(cusolverDnHandle_t handle, cusolverEigMode_t job, int m,     \
                                                int n, T* a, int lda, Part* s, T* u, int ldu, T* v, int ldv, \
                                                T* work, int length, int* info, gesvdjInfo_t, int count) {   \
    return gesvdj(handle, job, typed(a, m, n, lda), s, typed(u, m, m, ldu), typed(v, n, n, ldv),             \
                  {work, length * sizeof(T)}, info, count);                                                  \
  }
TOPS_TYPED(S, float, float, orgqr)
TOPS_TYPED(D, double, double, orgqr)
TOPS_TYPED(C, cuComplex, float, ungqr)
TOPS_TYPED(Z, cuDoubleComplex, double, ungqr)
// NOLINTEND(*-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
#endif
