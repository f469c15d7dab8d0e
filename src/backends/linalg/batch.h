// Runs a job on each matrix of a batch. Many matrices are shared between the threads, and a few each have
// them all.
#pragma once

#include <array>

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/parallel/workers.h"
#include "backends/linalg/transfer.h"
#include "layout/loop_nest.h"

namespace tops::blas {

using cpu::Scratch;

// The operands as stacks of matrices: the inputs, and then the outputs. Vectors are columns.
class Batch {
 public:
  static constexpr int kMaxOperands = 4;
  using Offsets = std::array<int64_t, kMaxOperands>;

  // Neighbouring matrices.
  struct Run {
    Offsets at;
    Offsets step;
    int64_t count;
  };

  Batch(Call given, Method method);

  template <class T> Matrix<T> matrix(int operand, const Offsets& at = {}) const {
    const Matrix<std::byte>& x = matrices_[operand];
    return {reinterpret_cast<T*>(x.data) + at[operand], x.rows, x.columns, x.row_stride, x.column_stride};
  }

  // Of the first input.
  int64_t rows() const { return matrices_[0].rows; }
  int64_t columns() const { return matrices_[0].columns; }
  int64_t least() const { return std::min(rows(), columns()); }

  void fill_with_nan(const Offsets& at) const;

  Call call;
  LoopNest nest;  // the axes along which the first input is broadcast are the innermost

 private:
  std::array<Matrix<std::byte>, kMaxOperands> matrices_ = {};
};

// One thread's work on the matrices, and its memory for that.
class Job {
 public:
  // False if the matrix cannot be factorised.
  virtual bool run(Context& context, const Batch::Offsets& at) = 0;

  // Tries up to `group_size` matrices at once. Those whose bits are not set in the result go to `run`.
  virtual uint64_t run_group(Context& /*context*/, const Batch::Run& /*matrices*/) { return 0; }

  int64_t group_size = 1;
  double terms = 0;             // roughly what one matrix costs
  int64_t panel_bytes = 0;      // for Context::panel
  int64_t workspace_bytes = 0;  // for Context::workspace

 protected:
  Job() = default;
  Job(const Job&) = default;
  Job& operator=(const Job&) = default;
  ~Job() = default;
};

using MakeJob = Job* (*)(const Batch& batch, Scratch& scratch);

void run_batch(const Batch& batch, const Tier& tier, MakeJob make);

// Makes the Kind<T> that is for the call's type.
template <template <class> class Kind> Job* make_job(const Batch& batch, Scratch& scratch) {
  const tops_dtype type = batch.call.input(0)->dtype;
  if constexpr (is_enabled(TOPS_COMPLEX64) || is_enabled(TOPS_COMPLEX128)) {
    if (type == TOPS_COMPLEX64) return scratch.make<Kind<Complex<float>>>(batch, scratch);
    if (type == TOPS_COMPLEX128) return scratch.make<Kind<Complex<double>>>(batch, scratch);
  }
  if (type == TOPS_FLOAT64) return scratch.make<Kind<double>>(batch, scratch);
  return scratch.make<Kind<float>>(batch, scratch);
}

MakeJob elimination_job(Method method);
MakeJob orthogonal_job(Method method);

template <class T> Matrix<T> take_matrix(Scratch& scratch, int64_t rows, int64_t columns) {
  return {scratch.take<T>(padded<T>(rows) * columns), rows, columns, 1, padded<T>(rows)};
}

template <class T> double terms_of_job(const Batch& batch, double factor) {
  // Small matrices are far from the speed of a product.
  const auto side = [](int64_t extent) { return static_cast<double>(extent + 12); };
  return factor * kParts<T> * side(batch.rows()) * side(batch.columns()) * side(batch.least());
}

template <class T> void rescale(const Matrix<T>& x, Real<T> factor) {
  if (factor != 1) for_each_element(x, [factor](T& element) { element = element * factor; });
}

// Loads a matrix, times an even power of 2 if it is near either end of the type's range. Returns that factor,
// or 0 if the matrix is not finite.
template <class T>
Real<T> load_scaled(Context& context, const Matrix<T>& to, const Matrix<T>& from, Part part = Part::All) {
  using R = Real<T>;
  // Scaling down may flush small elements, so it leaves only as much room as elements are likely to grow.
  constexpr R kDown = 0x1p-16;
  constexpr auto kUp = static_cast<R>(sizeof(R) == 4 ? 0x1p64 : 0x1p512);
  const R largest = load(context, to, from, part);
  if (!std::isfinite(largest)) return 0;
  const R factor = largest > std::numeric_limits<R>::max() * kDown ? kDown : largest < 1 / kUp ? kUp : 1;
  rescale(to, factor);
  return factor;
}

}  // namespace tops::blas
