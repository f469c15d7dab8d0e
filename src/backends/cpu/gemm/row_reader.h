// Hands the kernels one slab of a few rows at a time: in place if possible, else as a converted, padded copy.
#pragma once

#include "backends/cpu/gemm/fold.h"
#include "backends/cpu/gemm/rows.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu::gemm {

class RowReader {
 public:
  static constexpr int kMaxRows = std::max<int>(kLanes<float>, 8);

  RowReader(const RowLayout& layout, Scratch& scratch);

  // The addresses of `count` rows, valid until the next call. Each row is filled up to whole vectors with
  // zeros. All kMaxRows entries can be read, so that kernels need no edge case: the last row is repeated.
  const std::byte* const* read(const RowSelection& selection, int64_t count, int64_t slab);

  // The same for rows in their own type, or null unless they are plain and need no padding.
  const std::byte* const* read_in_place(const RowSelection& selection, int64_t count, int64_t slab) {
    return needs_padding_ ? nullptr : read_unpadded(selection, count, slab);
  }
  // Likewise, for a caller that reads nothing past a row's end.
  const std::byte* const* read_unpadded(const RowSelection& selection, int64_t count, int64_t slab);

  bool reads_chains_in_place(const Rows& rows) const {
    return layout_.chains > 1 && !needs_padding_ && layout_.permute == nullptr &&
           rows.is_plain(layout_.dtype);
  }

  void prefetch(const Rows& rows, Range range, int64_t slab) const;

  // Whether RowLayout::permute has accepted every row so far.
  bool all_accepted() const { return all_accepted_; }

 private:
  void read_copies(const RowSelection& selection, int64_t count, int64_t slab);
  void copy(const Rows& rows, Range range, int64_t slab, int64_t slot);

  RowLayout layout_;
  bool needs_padding_;
  int64_t stride_;
  std::byte* buffer_;
  std::array<const std::byte*, kMaxRows> pointers_ = {};
  bool all_accepted_ = true;

  // What `pointers_` holds.
  RowSelection selection_;
  int64_t count_ = 0;
  int64_t slab_ = 0;
};

}  // namespace tops::cpu::gemm
