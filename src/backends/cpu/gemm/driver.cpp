#include "backends/cpu/gemm/driver.h"

#include "backends/cpu/gemm/grid.h"

namespace tops::cpu::gemm {
namespace {

// One thread's kernel, with a buffer for blocks that need a bias or a conversion on their way out.
template <class T> class BlockWriter {
  static constexpr tops_dtype kType = std::is_integral_v<T> ? TOPS_INT32 : kNumberType<T>;

 public:
  BlockWriter(const Output& output, BlockKernel<T>* kernel, Scratch& scratch)
      : out_(&output.out), bias_(output.bias), kernel_(kernel), shape_(kernel_->block_shape()) {
    if (!out_->is_plain(kType) || bias_ != nullptr) values_ = scratch.take<T>(shape_.rows * shape_.columns);
    if (bias_ != nullptr) bias_row_ = scratch.take<T>(shape_.columns);
  }

  int64_t columns() const { return shape_.columns; }

  void write(Range band, Range y, Range columns) {
    kernel_->set_band(band);
    for (int64_t i = band.first; i < band.end(); i += shape_.rows) {
      const Range x = band.part(i, shape_.rows);
      if (values_ == nullptr) {
        kernel_->compute_block(x, y, reinterpret_cast<T*>(out_->row(i)) + columns.first, out_->row_stride());
        continue;
      }
      kernel_->compute_block(x, y, values_, y.count);
      if (bias_ != nullptr) add_bias(x, columns);
      out_->write(x, columns, kType, values_, y.count);
    }
  }

 private:
  void add_bias(Range rows, Range columns) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint32_t, T>;
    for (int64_t row = 0; row < rows.count; ++row) {
      if (row == 0 || !bias_->is_broadcast())
        bias_->read({rows.first + row, 1}, columns, kType, bias_row_, 0);
      T* values = values_ + row * columns.count;
      for (int64_t n = 0; n < columns.count; ++n)
        values[n] = static_cast<T>(static_cast<Wrapping>(values[n]) + static_cast<Wrapping>(bias_row_[n]));
    }
  }

  const Rows* out_;
  const Rows* bias_;
  BlockKernel<T>* kernel_;
  BlockShape shape_;
  T* values_ = nullptr;  // null if the kernel can write to the output itself
  T* bias_row_ = nullptr;
};

}  // namespace

template <class T> void run(Call call, const Problem& problem, KernelFactory<T> make, const Output& output) {
  const int64_t rows = problem.x.count() / output.batches;
  const int64_t columns = problem.y.count() / output.batches;
  Workers<BlockWriter<T>> writers(
      call, useful_threads(call, problem.terms() / static_cast<double>(output.batches)),
      [&](Scratch& scratch) { return BlockWriter<T>(output, make(scratch), scratch); });
  const Grid grid = Grid::cut(rows, kMaxBandRows, {columns, writers[0].columns()},
                              ceil_div(writers.size(), output.batches));
  writers.run(output.batches * grid.count(), [&](BlockWriter<T>& writer, int64_t task) {
    const int64_t batch = task / grid.count();
    const Range x = grid.x(task % grid.count());
    const Range y = grid.y(task % grid.count());
    writer.write({batch * rows + x.first, x.count}, {batch * columns + y.first, y.count}, y);
  });
}

template void run(Call, const Problem&, KernelFactory<float>, const Output&);
template void run(Call, const Problem&, KernelFactory<double>, const Output&);
template void run(Call, const Problem&, KernelFactory<int32_t>, const Output&);

}  // namespace tops::cpu::gemm
