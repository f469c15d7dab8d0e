// cdist: the matrix of distances between every row of x and every row of y, or a batch of such matrices.
#include "backends/common/cdist_call.h"
#include "backends/gpu/distance/gradient.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"

namespace tops::gpu {
namespace {

// An operand as a batch of matrices: itself if three strides can walk it, and else a row-major temporary.
class Matrices {
 public:
  // The axes of `given` are those of the batch, of the rows and of the columns, in that order.
  Matrices(Call call, const View& given, AxisSet batch, AxisSet columns)
      : first(given), call_(call), given_(given) {
    if (!merge(batch, columns)) {
      first = View(*(dense_ = call.temporary(given_.operand()->dtype, given.shape)));
      merge(batch, columns);
    }
    stride = first.strides[0];
    first.erase(0);
  }
  Matrices(Call call, const CdistOperand& x) : Matrices(call, x.view, x.batch_axes, x.slice_axes) {}

  static Matrices of_result(Call call, const tops_operand& result) {
    return {call, View(result), all_axes(result.rank - 2), last_axis(result)};
  }

  // Before an input is used.
  Matrices& read() {
    if (dense_ != nullptr) copy(call_, *dense_, *given_.operand());
    return *this;
  }
  // After an output has been written.
  void finish() {
    if (dense_ != nullptr) copy(call_, *given_.operand(), *dense_);
  }

  View first;
  int64_t stride;  // from one matrix to the next

 private:
  bool merge(AxisSet batch, AxisSet columns) {
    const View whole = first;
    first.shape = first.strides = {};
    for (const AxisSet axes : {batch, ~(batch | columns), columns}) {
      LoopNest nest(pick(whole.shape, axes));
      nest.add_operand(pick(whole.strides, axes));
      nest.merge();
      nest.pad_to(1);
      if (nest.rank() > 1 && element_count(whole.shape) != 0) return false;
      first.shape.push_back(nest.count());
      first.strides.push_back(nest.stride(0, 0));
    }
    return true;
  }

  Call call_;
  View given_;
  const tops_operand* dense_ = nullptr;
};

struct BatchedProblem {
  BatchedProblem(Call call, const tops_operand& result)
      : BatchedProblem(call, Matrices(call, {call, *call.input(0)}).read(),
                       Matrices(call, {call, *call.input(1)}).read(), cdist_batches(result)) {}

  BatchedProblem(Call call, const Matrices& x, const Matrices& y, int64_t count)
      : first(call, x.first, y.first), batches{count, x.stride, y.stride} {
    if (count <= 1) return;
    // Rows of bits may have become wider words, at which not every matrix need start.
    if (first.metric.counts_bits()) {
      for (auto [words, given] : {std::pair(&first.x, x.first), std::pair(&first.y, y.first)}) {
        given.reinterpret(unsigned_of_size(dtype_size(given.operand()->dtype)));
        *words = given;
      }
    }
    first.specialised = GemmProblem(first.x, first.y, first.metric, count).specialised;
  }

  void swap() {
    first = first.swapped();
    std::swap(batches.x, batches.y);
  }

  GemmProblem first;
  Batches batches;
};

void forward(Call call) {
  BatchedProblem problem(call, *call.output());
  Matrices result = Matrices::of_result(call, *call.output());
  View out = result.first;
  // Every metric is symmetric, to the bit, and the tiles for a few rows expect them in x.
  if (out.shape[1] <= kFewRows && out.shape[0] > out.shape[1]) {
    problem.swap();
    out = transposed(out);
  }
  if (problem.batches.count == 1) {
    GemmArgs args = {};
    args.out = matrix_format(out);
    BufferList buffers;
    buffers[kPairOut] = buffer_of(out);
    pairwise_gemm(call, problem.first,
                  instance("MatrixEpilogue", problem.first.specialised ? matrix_port(out) : kAnyPort), args,
                  buffers);
  } else {
    LoopNest nest({problem.batches.count});
    for (const int64_t stride : {problem.batches.x, problem.batches.y, result.stride})
      nest.add_operand({stride});
    batched_gemm(call, problem.first, out, nest);
  }
  result.finish();
}

void backward(Call call) {
  BatchedProblem problem(call, *call.output_grad());
  if (write_zero_gradients(call, problem.first.metric) || problem.batches.count == 0) return;
  const Matrices weights = Matrices::of_result(call, *call.output_grad()).read();
  problem.batches.weights = weights.stride;
  for (int slot = 0; slot < 2; ++slot, problem.swap()) {
    if (call.input_grad(slot) == nullptr) continue;
    Matrices out(call, {call, *call.input_grad(slot)});
    problem.batches.gradient = out.stride;
    write_matrix_gradient(call, problem.first, slot == 0 ? weights.first : transposed(weights.first),
                          out.first, problem.batches);
    out.finish();
  }
}

constexpr std::array kKernels = {gpu_kernel<forward, backward>("cdist")};

}  // namespace

void add_cdist(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
