// A constant y, packed once: the derived form that holds all its panels.
//
// The panels are those of micro_kernel.h, but of y's own type, so 16-bit floats stay 16 bits and nothing is
// lost. They lie matrix after matrix, and within a matrix slab after slab. Zeros fill up the last panel and
// the last vector of each row.
#pragma once

#include <optional>

#include "backends/cpu/gemm/micro_kernel.h"
#include "backends/cpu/gemm/rows.h"
#include "layout/loop_nest.h"

namespace tops::cpu::gemm {

// Where the panels of a stack of matrices [..., rows, width] lie.
struct PanelLayout {
  explicit PanelLayout(const tops_operand& y);

  int64_t panel_bytes(int64_t slab) const { return rows_of_y.vectors(slab) * lanes * word_bytes; }
  int64_t offset(int64_t matrix, int64_t slab, int64_t panel) const {
    return matrix * matrix_bytes + slab * panels * panel_bytes(0) + panel * panel_bytes(slab);
  }

  tops_dtype dtype;
  RowLayout rows_of_y;
  int64_t lanes;
  int64_t columns;     // of a panel
  int64_t word_bytes;  // of one word of each of those columns
  int64_t rows;        // of a matrix
  int64_t panels;      // of a slab
  int64_t matrix_bytes;
};

class PrepackedY {
 public:
  // `y` is a stack of matrices of floats, which may be broadcast. Empty unless it is a constant that has the
  // form, or can be given it now.
  static std::optional<PrepackedY> of(Call call, const View& y);

  const PanelLayout& layout() const { return layout_; }

  // The panel that starts at a row of the whole stack. The matrix's later panels follow it.
  const std::byte* panel(int64_t row, int64_t slab) const {
    return data_ + layout_.offset(matrices_.offsets(row / layout_.rows)[0], slab,
                                  row % layout_.rows / layout_.columns);
  }

 private:
  PrepackedY(const View& y, const PanelLayout& layout, const std::byte* data);

  PanelLayout layout_;
  const std::byte* data_;
  LoopNest matrices_;  // from a matrix of the stack to its number in the form
};

// Another derived form: a row-major copy of a constant. Null if it cannot be had.
std::byte* rows_form(Call call, const tops_operand& x);

}  // namespace tops::cpu::gemm
