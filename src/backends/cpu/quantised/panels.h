// Quantised weights as the micro-kernels read them. A panel has a lane of two vectors for each of some rows
// of the matrix, which are columns of the result. For each block in turn it holds word 0 of every row's body,
// then word 1 and so on, and then the heads. No bit changes, so panels take no more memory than the blocks
// did.
#pragma once

#include "backends/cpu/gemm/register_tile.h"
#include "backends/cpu/gemm/rows.h"

namespace tops::cpu::quantised {

inline constexpr int kLanes = Vec<float>::kLanes;
inline constexpr int kVectors = 2;
inline constexpr int64_t kPanelColumns = int64_t{kVectors} * kLanes;
inline constexpr int64_t kWordStride = 4 * kPanelColumns;

// As in formula/blocks.h.
struct BlockLayout {
  int64_t bytes;
  int64_t head_at;

  int64_t head_bytes() const { return bytes % 4; }
  int64_t body_at() const { return head_at == 0 ? head_bytes() : 0; }
  int64_t words() const { return bytes / 4; }
};

// Packs some blocks of one panel. Whatever the matrix lacks of those becomes zeros. `buffer` has room for the
// result. It prefetches a step for each four words of each vector, and no step may be longer than those.
void pack_panel(std::byte* to, const gemm::Rows& matrix, BlockLayout layout, int64_t panel, Range blocks,
                std::byte* buffer, gemm::Prefetch ahead);

// All the panels of a constant, which replace its plain elements. Null if it has no such form.
const std::byte* panels_form(Call call, const tops_operand& matrix, BlockLayout layout);

// The same for a plain format's scales or zero points, [rows, groups]. A panel holds each group's in turn, in
// their own type.
const std::byte* groups_form(Call call, const tops_operand& matrix);

}  // namespace tops::cpu::quantised
