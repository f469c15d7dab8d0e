#include "backends/cpu/gemm/driver.h"

#include "backends/cpu/gemm/grid.h"
#include "backends/cpu/gemm/register_tile.h"
#include "backends/cpu/parallel/stealing_loop.h"

namespace tops::cpu::gemm {
namespace {

template <class T> constexpr tops_dtype kValueType = std::is_integral_v<T> ? TOPS_INT32 : kNumberType<T>;

// What all threads share of one product.
template <class T> struct Destination {
  Destination(Call call, const Output& its_output) : output(&its_output), bias(output->bias) {
    if constexpr (std::is_floating_point_v<T>) {
      Stages stages = output->stages;
      // A bias of one row may be the output itself.
      if (bias != nullptr && bias->is_broadcast() && bias->is_plain(bias->dtype()) &&
          bias->row(0) != output->out.row(0))
        stages.bias = row_major(std::exchange(bias, nullptr)->row(0), output->bias->dtype(), 0);
      epilogue = Scratch(call).make<Epilogue<T>>(call, output->out, stages);
    }
  }

  const Output* output;
  const Rows* bias;  // if the epilogue does not add it
  const Epilogue<std::conditional_t<std::is_integral_v<T>, float, T>>* epilogue = nullptr;
};

// One thread's kernel, with a buffer for blocks that cannot be computed in the output itself.
template <class T> class BlockWriter {
 public:
  BlockWriter(const Destination<T>& to, BlockKernel<T>* kernel, Scratch& scratch)
      : to_(to), kernel_(kernel), shape_(kernel_->block_shape()) {
    const bool has_tail = to.output->stages.tail != nullptr;
    if (!to.output->out.is_plain(kValueType<T>) || to.bias != nullptr || has_tail)
      values_ = scratch.take<T>(shape_.rows * shape_.columns);
    if (to.bias != nullptr) bias_row_ = scratch.take<T>(shape_.columns);
  }

  int64_t columns() const { return shape_.columns; }

  void write(Range band, Range y, Range columns) {
    const Rows& out = to_.output->out;
    kernel_->set_band(band);
    const Split blocks = Split::into(ceil_div(band.count, shape_.rows), band.count);
    const int64_t height = std::min(round_up(blocks.size, 2 * kTileRows), shape_.rows);
    for (int64_t i = band.first; i < band.end(); i += height) {
      const Range x = band.part(i, height);
      const Strided<T> values =
          values_ != nullptr ? Strided<T>{values_, y.count}
                             : Strided<T>{reinterpret_cast<T*>(out.row(i)) + columns.first, out.row_stride()};
      write_block(x, y, columns, values);
    }
  }

 private:
  void write_block(Range x, Range y, Range columns, Strided<T> values) {
    if constexpr (std::is_floating_point_v<T>) {
      const Epilogue<T>& epilogue = *to_.epilogue;
      if (!epilogue.is_empty() && to_.bias == nullptr &&
          kernel_->compute_finished(x, y, epilogue, columns, values.data, values.row_stride))
        return epilogue.close(x, columns, values);
    }
    kernel_->compute_block(x, y, values.data, values.row_stride);
    if (to_.bias != nullptr) add_bias(x, columns);
    if constexpr (std::is_floating_point_v<T>) {
      if (!to_.epilogue->is_empty()) return void(to_.epilogue->write(x, columns, values));
      if (to_.output->stages.tail != nullptr) return to_.epilogue->close(x, columns, values);
    }
    if (values_ != nullptr) to_.output->out.write(x, columns, kValueType<T>, values_, y.count);
  }

  void add_bias(Range rows, Range columns) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint32_t, T>;
    for (int64_t row = 0; row < rows.count; ++row) {
      if (row == 0 || !to_.bias->is_broadcast())
        to_.bias->read({rows.first + row, 1}, columns, kValueType<T>, bias_row_, 0);
      T* values = values_ + row * columns.count;
      for (int64_t n = 0; n < columns.count; ++n)
        values[n] = static_cast<T>(static_cast<Wrapping>(values[n]) + static_cast<Wrapping>(bias_row_[n]));
    }
  }

  Destination<T> to_;
  BlockKernel<T>* kernel_;
  BlockShape shape_;
  T* values_ = nullptr;  // null if the kernel can write to the output itself
  T* bias_row_ = nullptr;
};

// One product's tasks.
struct Tasks {
  int64_t count() const { return batches * grid.count(); }

  int64_t batches = 0;
  Grid grid = {{0, 1}, {0, 1}};
};

// A short batch is cut by columns alone, so that each part of y is read once. Blocks are whole panels. The
// threads have so many products to share.
template <class T>
Tasks tasks_of(const Product& product, int64_t max_columns, int64_t threads, int64_t products) {
  const int64_t batches = product.output->batches;
  const int64_t rows = product.problem->x.count() / batches;
  Split columns = {product.problem->y.count() / batches, max_columns};
  const int64_t own = ceil_div(threads, batches * products);
  if (threads > batches && rows <= columns.extent) {
    const int64_t count = round_up(columns.count(), std::max<int64_t>(own, 2));
    columns.size = std::min(round_up(ceil_div(columns.extent, count), kPanelColumns<T>), max_columns);
  }
  Grid grid =
      Grid::cut(rows, kMaxBandRows, columns, std::max(own, std::min<int64_t>(ceil_div(threads, batches), 2)));
  // With nothing to pack again, shorter bands cost little, and leave less for the last thread to finish
  // alone.
  constexpr int64_t kAmpleRows = 16 * int64_t{kTileRows};
  if (product.problem->prepacked_y != nullptr && threads > 1 && grid.bands.size > 2 * kAmpleRows)
    grid.bands.size = kAmpleRows;
  return {batches, grid};
}

}  // namespace

template <class T> void run(Call call, std::span<const Product> products, KernelsFactory<T> make) {
  using Writers = std::array<BlockWriter<T>*, kMaxProducts>;
  std::array<std::optional<Destination<T>>, kMaxProducts> destinations;
  double terms = 0;
  for (size_t n = 0; n < products.size(); ++n) {
    const Problem& problem = *products[n].problem;
    destinations[n].emplace(call, *products[n].output);
    // Fewer rows than a tile take as long as a tile, since they wait for memory.
    const auto batches = static_cast<double>(products[n].output->batches);
    terms += problem.terms() * std::max(1 / batches, kTileRows / static_cast<double>(problem.x.count()));
  }
  StealingLoop loop(call, useful_threads(call, terms), [&](Scratch& scratch) {
    Writers writers = {};
    for (size_t n = 0; n < products.size(); ++n)
      writers[n] = scratch.make<BlockWriter<T>>(*destinations[n], make(n, scratch), scratch);
    return writers;
  });
  std::array<Tasks, kMaxProducts> all;
  int64_t count = 0;
  for (size_t n = 0; n < products.size(); ++n) {
    all[n] = tasks_of<T>(products[n], loop.first()[n]->columns(), loop.size(), std::ssize(products));
    count += all[n].count();
  }
  loop.run(count, [&](const Writers& writers, int64_t task) {
    size_t n = 0;
    while (task >= all[n].count()) task -= all[n++].count();
    const Grid& grid = all[n].grid;
    const int64_t batch = task / grid.count();
    const Range x = grid.x(task % grid.count());
    const Range y = grid.y(task % grid.count());
    writers[n]->write({batch * grid.bands.extent + x.first, x.count},
                      {batch * grid.columns.extent + y.first, y.count}, y);
  });
}

template void run(Call, std::span<const Product>, KernelsFactory<float>);
template void run(Call, std::span<const Product>, KernelsFactory<double>);
template void run(Call, std::span<const Product>, KernelsFactory<int32_t>);

}  // namespace tops::cpu::gemm
