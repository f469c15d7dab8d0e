// matmul by cuBLASLt.
#include "backends/cuda/vendor.h"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

#include <limits>
#include <optional>

#include "backends/common/kernel.h"
#include "backends/gpu/gemm/batched.h"
#include "layout/broadcast.h"

// clang-format off
#define TOPS_CUBLASLT_FUNCTIONS(F) \
  F(cublasLtCreate) F(cublasLtGetStatusName) F(cublasLtMatmul) F(cublasLtMatmulAlgoGetHeuristic) \
  F(cublasLtMatmulDescCreate) F(cublasLtMatmulDescSetAttribute) F(cublasLtMatmulDescDestroy) \
  F(cublasLtMatrixLayoutCreate) F(cublasLtMatrixLayoutSetAttribute) F(cublasLtMatrixLayoutDestroy) \
  F(cublasLtMatmulPreferenceCreate) F(cublasLtMatmulPreferenceSetAttribute) F(cublasLtMatmulPreferenceDestroy)
// clang-format on

namespace tops::cuda {
namespace {

using gpu::BatchedMatrices;

struct CublasLt {
  void* library = open_cublaslt().handle;
  TOPS_CUBLASLT_FUNCTIONS(TOPS_FOUND_POINTER)
};

const CublasLt& lt() { return opened<CublasLt>(); }

void require(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) decline("it answers ", lt().cublasLtGetStatusName(status));
}

template <class Handle, class Name, class Value>
void set(cublasStatus_t (*setter)(Handle, Name, const void*, size_t), Handle on, Name name, Value value) {
  require(setter(on, name, &value, sizeof(value)));
}

cudaDataType type_of(tops_dtype dtype) {
  switch (dtype) {
    case TOPS_FLOAT16:
      return CUDA_R_16F;
    case TOPS_BFLOAT16:
      return CUDA_R_16BF;
    case TOPS_FLOAT32:
      return CUDA_R_32F;
    case TOPS_FLOAT64:
      return CUDA_R_64F;
    default:
      decline("it takes no ", dtype_name(dtype));
  }
}

// The step between columns, if the matrix is column-major.
std::optional<int64_t> leading_extent(const View& matrix) {
  const int64_t rows = matrix.shape[0];
  const int64_t step = matrix.shape[1] == 1 ? rows : matrix.strides[1];
  return (rows == 1 || matrix.strides[0] == 1) && step >= rows ? std::optional(step) : std::nullopt;
}

// A batch of column-major matrices, each the given one or its transpose.
struct Layout {
  Layout(View matrix, int64_t count, int64_t step) : descriptor(lt().cublasLtMatrixLayoutDestroy) {
    if (!leading_extent(matrix)) {
      matrix.transpose(0, 1);
      operation = CUBLAS_OP_T;
    }
    const std::optional<int64_t> leading = leading_extent(matrix);
    if (!leading || step < 0 ||
        std::max({*leading, matrix.shape[1], count}) > std::numeric_limits<int32_t>::max())
      decline("it does not take these strides or extents");
    const tops_operand& x = *matrix.operand();
    data = address_of(x);
    const uintptr_t bits = reinterpret_cast<uintptr_t>(data) | step * dtype_size(x.dtype) | kVendorAlignment;
    alignment = static_cast<uint32_t>(bits & -bits);
    require(lt().cublasLtMatrixLayoutCreate(&descriptor.handle, type_of(x.dtype), x.shape[0], x.shape[1],
                                            *leading));
    const auto setter = lt().cublasLtMatrixLayoutSetAttribute;
    set(setter, descriptor.handle, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(count));
    set(setter, descriptor.handle, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, step);
  }

  Descriptor<cublasLtMatrixLayout_t, cublasStatus_t> descriptor;
  cublasOperation_t operation = CUBLAS_OP_N;
  void* data;
  uint32_t alignment;
};

// out = x y^T, where out is column-major.
struct Problem {
  explicit Problem(Call call) : matrices(RowProduct(call, 0)), count(matrices.batches.count()) {
    if (matrices.batches.rank() > 1) decline("no one stride walks the batch");
    if (matrices.x.shape[1] == 0) decline("there are no terms");
    for (int operand = 0; count > 1 && operand < 3; ++operand)
      steps[operand] = matrices.batches.stride(operand, 0);
    if (count > 1 && steps[BatchedMatrices::kY] == 0) fold_batch_into_rows();
    if (leading_extent(matrices.out)) return;
    std::swap(matrices.x, matrices.y);
    std::swap(steps[BatchedMatrices::kX], steps[BatchedMatrices::kY]);
    if (!leading_extent(matrices.out.transpose(0, 1))) decline("it does not take the result's strides");
  }

  // Where the whole batch shares y, as it does a layer's weights, its rows become one matrix. That allows
  // larger tiles.
  void fold_batch_into_rows() {
    const int64_t rows = matrices.out.shape[0];
    if (rows == 1) {
      matrices.x.strides[0] = steps[BatchedMatrices::kX];
      matrices.out.strides[0] = steps[BatchedMatrices::kOut];
    }
    if (steps[BatchedMatrices::kX] != rows * matrices.x.strides[0] ||
        steps[BatchedMatrices::kOut] != rows * matrices.out.strides[0])
      return;
    matrices.x.shape[0] = matrices.out.shape[0] = rows * std::exchange(count, 1);
    steps = {};
  }

  BatchedMatrices matrices;
  int64_t count;
  std::array<int64_t, 3> steps = {};
};

cublasComputeType_t compute_type(Call call) {
  const tops_dtype factors = call.input(ProductLayout::kA)->dtype;
  const tops_dtype result = call.output()->dtype;
  const tops_operand* bias = call.input(ProductLayout::kBias);
  if (!is_float(factors) || call.input(ProductLayout::kB)->dtype != factors ||
      (result != factors && result != compute_float(factors)) ||
      (bias != nullptr && (is_scalar(*bias) || bias->dtype != result))) {
    decline("it does not take these types");
  }
  if (factors == TOPS_FLOAT64) return CUBLAS_COMPUTE_64F;
  return factors == TOPS_FLOAT32 && call.flag("allow_tf32") ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                            : CUBLAS_COMPUTE_32F;
}

cublasLtMatmulHeuristicResult_t choose(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const Layout& a,
                                       const Layout& b, const Layout& out) {
  constexpr uint64_t kMaxWorkspace = 32 << 20;  // what NVIDIA advises for Hopper
  Descriptor preference(lt().cublasLtMatmulPreferenceDestroy);
  require(lt().cublasLtMatmulPreferenceCreate(&preference.handle));
  const auto prefer = [&](auto name, auto value) {
    set(lt().cublasLtMatmulPreferenceSetAttribute, preference.handle, name, value);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspace);
  // The other schemes round partial sums to a 16-bit result's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, out.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, out.alignment);
  cublasLtMatmulHeuristicResult_t best = {};
  int found = 0;
  require(lt().cublasLtMatmulAlgoGetHeuristic(handle, product, a.descriptor.handle, b.descriptor.handle,
                                              out.descriptor.handle, out.descriptor.handle, preference.handle,
                                              1, &best, &found));
  if (found == 0) decline("it has no algorithm for this problem");
  return best;
}

void forward(Call call) {
  const cublasComputeType_t computed_in = compute_type(call);
  const tops_operand& result = *call.output();
  const Problem problem(call);
  const Layout a(problem.matrices.x, problem.count, problem.steps[BatchedMatrices::kX]);
  const Layout b(transposed_matrices(problem.matrices.y), problem.count, problem.steps[BatchedMatrices::kY]);
  const Layout out(problem.matrices.out, problem.count, problem.steps[BatchedMatrices::kOut]);

  Queue& queue = queue_at(call->queue);
  const Device::Use use(queue.device);
  auto* const handle = handle_for(call, lt().cublasLtCreate);
  Descriptor product(lt().cublasLtMatmulDescDestroy);
  require(lt().cublasLtMatmulDescCreate(&product.handle, computed_in, type_of(compute_float(result.dtype))));
  set(lt().cublasLtMatmulDescSetAttribute, product.handle, CUBLASLT_MATMUL_DESC_TRANSA, a.operation);
  set(lt().cublasLtMatmulDescSetAttribute, product.handle, CUBLASLT_MATMUL_DESC_TRANSB, b.operation);
  const cublasLtMatmulHeuristicResult_t best = choose(handle, product.handle, a, b, out);
  void* workspace_memory = Workspace(call).of(best.workspaceSize);

  // The product is added to the bias. A refusal after this copy is harmless, since it changes no input.
  const tops_operand* bias = call.input(ProductLayout::kBias);
  if (bias != nullptr && address_of(*bias) != address_of(result))
    call.run("cast", {broadcast_view(*bias, shape_of(result)).operand()}, &result);
  if (call.is_preparing()) return;
  const cublasStatus_t status = lt().cublasLtMatmul(
      handle, product.handle, factor(true, result.dtype), a.data, a.descriptor.handle, b.data,
      b.descriptor.handle, factor(bias != nullptr, result.dtype), out.data, out.descriptor.handle, out.data,
      out.descriptor.handle, &best.algo, workspace_memory, best.workspaceSize, queue.stream);
  if (status == CUBLAS_STATUS_EXECUTION_FAILED) fail(TOPS_ERROR_DEVICE, "cuBLASLt failed to launch a kernel");
  require(status);
}

}  // namespace

std::span<const tops_kernel> cublaslt_kernels() {
  static constexpr std::array kKernels = {kernel<forward>("matmul")};
  return kKernels;
}

}  // namespace tops::cuda
#else
std::span<const tops_kernel> tops::cuda::cublaslt_kernels() { return {}; }
#endif
