// Packing: a block of y is copied into panels, in the order in which the micro-kernel reads it.
#pragma once

#include "backends/cpu/gemm/micro_kernel.h"
#include "backends/cpu/gemm/problem.h"
#include "backends/cpu/gemm/row_reader.h"

namespace tops::cpu::gemm {

// The block shape that suits the caches, for at most so many rows of x and y.
BlockShape choose_block_shape(const RowLayout& layout, int64_t x_rows, int64_t y_rows);

// One slab of a block of y, as panels.
class PackedBlock {
 public:
  // With `prepacked`, the panels come from there and not from the rows that `pack` is given.
  PackedBlock(const RowLayout& layout, int64_t columns, Scratch& scratch, const PrepackedY* prepacked);

  // Does nothing if it holds that already.
  void pack(const Rows& y, Range range, int64_t slab);
  // Call this when the contents of the rows have changed.
  void invalidate() { range_ = {}; }
  bool all_accepted() const { return reader_.all_accepted(); }

  Panel panel(int64_t index) const {
    return {panels_ + index * panel_bytes_, words_, layout_.chains, chain_bytes_};
  }

 private:
  void use_prepacked();
  // Returns how many rows it has packed: whole panels, or none.
  int64_t pack_transposed(const Rows& y);
  template <class Element> void copy_transposed(Matrix from, int64_t panels);
  template <class Element> void pack_words(const Rows& y, int64_t done);

  RowLayout layout_;
  RowReader reader_;
  int64_t panel_bytes_;
  std::byte* data_;
  const std::byte* panels_;  // `data_`, or a part of the prepacked ones
  const PrepackedY* prepacked_;
  Range range_;
  int64_t slab_ = 0;
  int64_t words_ = 0;
  int64_t chain_bytes_ = 0;
};

}  // namespace tops::cpu::gemm
