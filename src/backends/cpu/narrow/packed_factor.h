// A constant b, encoded and packed once for a micro-kernel: a derived form.
//
// The form holds the panels, one after another, then each column's scale, then the sum of each column's int8.
// Columns of zeros fill up the last panel.
#pragma once

#include "backends/cpu/gemm/rows.h"
#include "backends/cpu/narrow/config.h"

namespace tops::cpu::narrow {

class PackedFactor {
 public:
  // `y` is b transposed, as in RowProduct. Whether it is one matrix, of a type and a shape that suit the
  // config.
  static bool suits(const Config& config, const View& y);

  // For a y that suits. It has only its sizes until `load` succeeds.
  PackedFactor(const Config& config, const View& y);

  // False unless y is a constant that has the form, or can be given it now.
  bool load(Call call);

  const Config& config() const { return *config_; }
  int64_t column_count() const { return plain_.count(); }
  // A float column's own elements, from a multiple of kMaxRead on, and no more than that.
  static constexpr int64_t kMaxRead = 512;
  void read(int64_t column, Range elements, float* to) const;
  int64_t panel_count() const { return ceil_div(plain_.count(), config_->panel_columns); }

  // Of a column that starts a panel, and those after it.
  const std::byte* panels(int64_t column) const { return data_ + column * column_bytes_; }
  const float* scales(int64_t column) const {
    return reinterpret_cast<const float*>(panels(columns_)) + column;
  }
  const int32_t* sums(int64_t column) const {
    return reinterpret_cast<const int32_t*>(scales(columns_)) + column;
  }

 private:
  void pack(Call call) const;

  const Config* config_;
  View matrix_;
  gemm::Rows plain_;  // b's columns, whose elements are dropped unless they are float32
  int64_t columns_;   // with the padding
  int64_t column_bytes_;
  const std::byte* data_ = nullptr;
};

}  // namespace tops::cpu::narrow
