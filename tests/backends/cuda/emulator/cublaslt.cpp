// The emulator of cuBLASLt.
#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

#include <cstring>

#include "backends/cuda/emulator/vendor.h"

struct cublasLtContext {
  CUcontext context;
};

namespace {

using namespace emulator;

struct Layout {
  // Of the matrix after the operation.
  int64_t extent(int axis, cublasOperation_t operation) const {
    return (axis == 0) == (operation == CUBLAS_OP_N) ? rows : columns;
  }
  int64_t at(int64_t batch, int64_t row, int64_t column, cublasOperation_t operation) const {
    return batch * step + (operation == CUBLAS_OP_N ? row + column * leading : column + row * leading);
  }

  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int32_t count = 1;
  int64_t step = 0;
};

struct Product {
  cublasComputeType_t compute;
  cudaDataType scale;
  cublasOperation_t on_a = CUBLAS_OP_N;
  cublasOperation_t on_b = CUBLAS_OP_N;
};

using Alignments = std::array<uint32_t, 4>;

struct Preference {
  uint64_t workspace = 0;
  uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  Alignments alignments = {256, 256, 256, 256};
};

template <class T> T& as(void* handle) { return *static_cast<T*>(handle); }

template <class Handle, class T> cublasStatus_t create(Handle* handle, T value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T> cublasStatus_t destroy(void* handle) {
  delete &as<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T> cublasStatus_t assign(T& to, const void* from, size_t bytes) {
  insist(bytes == sizeof(T), "an attribute has its documented size");
  std::memcpy(&to, from, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  if (vendor_is("fail")) return CUBLAS_STATUS_NOT_INITIALIZED;
  return create(lightHandle, cublasLtContext{current_context()});
}

const char* cublasLtGetStatusName(cublasStatus_t /*status*/) { return "an error"; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
  insist(rows > 0 && cols > 0 && ld >= static_cast<int64_t>(rows),
         "columns have elements, and do not overlap");
  return create(matLayout, Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  return destroy<Layout>(matLayout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr, const void* buf,
                                                size_t sizeInBytes) {
  if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return assign(as<Layout>(matLayout).count, buf, sizeInBytes);
  insist(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "the attribute is emulated");
  return assign(as<Layout>(matLayout).step, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
  insist(scaleType == (computeType == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F),
         "the scale has the type of the sum");
  return create(matmulDesc, Product{computeType, scaleType});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  return destroy<Product>(matmulDesc);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void* buf,
                                              size_t sizeInBytes) {
  insist(attr == CUBLASLT_MATMUL_DESC_TRANSA || attr == CUBLASLT_MATMUL_DESC_TRANSB,
         "the attribute is emulated");
  auto& product = as<Product>(matmulDesc);
  return assign(attr == CUBLASLT_MATMUL_DESC_TRANSA ? product.on_a : product.on_b, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  return create(pref, Preference{});
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  return destroy<Preference>(pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void* buf, size_t sizeInBytes) {
  auto& wishes = as<Preference>(pref);
  if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(wishes.workspace, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(wishes.schemes, buf, sizeInBytes);
  return assign(wishes.alignments.at(attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), buf, sizeInBytes);
}

// The algorithm counts on all the alignment that it is promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*lightHandle*/, cublasLtMatmulDesc_t /*operationDesc*/, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int /*requestedAlgoCount*/,
    cublasLtMatmulHeuristicResult_t* heuristicResultsArray, int* returnAlgoCount) {
  const cudaDataType factors = as<Layout>(Adesc).type;
  const cudaDataType result = as<Layout>(Ddesc).type;
  insist(as<Layout>(Bdesc).type == factors && as<Layout>(Cdesc).type == result &&
             (result == factors || (result == CUDA_R_32F && factors != CUDA_R_64F)),
         "the types go together");
  const auto& wishes = as<Preference>(preference);
  insist(wishes.schemes == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, "partial sums keep their digits");
  *returnAlgoCount = vendor_is("refuse") ? 0 : 1;
  heuristicResultsArray->workspaceSize = std::min<size_t>(kWorkspaceBytes, wishes.workspace);
  std::memcpy(heuristicResultsArray->algo.data, wishes.alignments.data(), sizeof(Alignments));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc, const void* B,
                              cublasLtMatrixLayout_t Bdesc, const void* beta, const void* C,
                              cublasLtMatrixLayout_t Cdesc, void* D, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t* algo, void* workspace, size_t workspaceSizeInBytes,
                              cudaStream_t stream) {
  const auto product = as<Product>(computeDesc);
  const auto a = as<Layout>(Adesc);
  const auto b = as<Layout>(Bdesc);
  const auto d = as<Layout>(Ddesc);
  const int64_t terms = a.extent(1, product.on_a);
  insist(C == D && Cdesc == Ddesc, "only a product in place is emulated");
  insist(a.extent(0, product.on_a) == d.rows && b.extent(0, product.on_b) == terms &&
             b.extent(1, product.on_b) == d.columns && a.count == d.count && b.count == d.count,
         "the shapes fit");
  Alignments promised = {};
  std::memcpy(promised.data(), algo->data, sizeof(promised));
  insist(is_aligned(A, promised[0]) && is_aligned(B, promised[1]) && is_aligned(C, promised[2]) &&
             is_aligned(D, promised[3]),
         "the matrices are aligned as promised");
  const bool rounds = product.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  const Elements left = {A, a.type, rounds};
  const Elements right = {B, b.type, rounds};
  const Blend blend(alpha, beta, product.scale);
  queue_vendor_work(lightHandle->context, stream, workspace, workspaceSizeInBytes, [=] {
    for (int64_t n = 0; n < d.count * d.rows * d.columns; ++n) {
      const int64_t batch = n / d.columns / d.rows;
      const int64_t row = n / d.columns % d.rows;
      const int64_t column = n % d.columns;
      long double sum = 0;
      for (int64_t k = 0; k < terms; ++k)
        sum += left.get(a.at(batch, row, k, product.on_a)) * right.get(b.at(batch, k, column, product.on_b));
      blend({D, d.type}, d.at(batch, row, column, CUBLAS_OP_N), sum);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
#endif
