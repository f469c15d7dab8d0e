#include "backends/cpu/quantised/panels.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/lanes.h"

namespace tops::cpu::quantised {
namespace {

using Words = Vec<uint32_t>;

constexpr int kSide = kSegmentLanes<uint32_t>;

// One block of as many rows as a vector has lanes. Its body has at least kSide words.
template <int HeadBytes>
TOPS_INLINE void pack_block(std::byte* body, std::byte* heads, const std::byte* from, int64_t stride,
                            BlockLayout layout, gemm::Prefetch& ahead) {
  const auto columns_at = [=](int64_t at) {
    return load_columns<uint32_t>([=](int row) { return from + at + row * stride; });
  };
  for (int64_t next = 0; next < layout.words(); next += kSide) {
    ahead.next<kSide * sizeof(Words) / kCacheLine, 3>();
    const int64_t first = std::min(next, layout.words() - kSide);
    const std::array<Words, kSide> words = columns_at(layout.body_at() + 4 * first);
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i)
      store(reinterpret_cast<uint32_t*>(body + (first + i) * kWordStride), words[i]);
  }
  if constexpr (HeadBytes == 2) {
    detail::store_narrowed(heads, layout.head_at == 0 ? columns_at(0).front() & 0xffff
                                                      : columns_at(layout.bytes - 4 * kSide).back() >> 16);
  } else if constexpr (HeadBytes == 1) {
    for (int row = 0; row < kLanes; ++row) heads[row] = from[layout.head_at + row * stride];
  }
}

template <int HeadBytes>
[[gnu::flatten]] void pack_blocks(std::byte* to, const std::byte* from, int64_t stride, BlockLayout layout,
                                  int64_t count, gemm::Prefetch ahead) {
  for (int64_t lane = 0; lane < kPanelColumns; lane += kLanes) {
    for (int64_t n = 0; n < count; ++n) {
      std::byte* block = to + n * layout.bytes * kPanelColumns;
      pack_block<HeadBytes>(block + 4 * lane, block + layout.words() * kWordStride + HeadBytes * lane,
                            from + lane * stride + n * layout.bytes, stride, layout, ahead);
    }
  }
}

// Enough for a few of the largest blocks, and little for a stack.
constexpr int64_t kPieceBytes = 512;

enum Parameter { kColumns, kBlockBytes, kHeadAt, kParameters };

void unpack(const tops_operand* form, const int64_t* parameters, const tops_operand* matrix) {
  const gemm::Rows rows = gemm::Rows::along_last_axis(*matrix);
  const BlockLayout layout = {parameters[kBlockBytes], parameters[kHeadAt]};
  const int64_t blocks = ceil_div(rows.width(), layout.bytes);
  const Split pieces = {blocks, kPieceBytes / layout.bytes};
  for (int64_t row = 0; row < rows.count(); ++row) {
    const int64_t lane = row % kPanelColumns;
    const std::byte* from = address_of(*form) + (row - lane) * blocks * layout.bytes;
    for (int64_t piece = 0; piece < pieces.count(); ++piece) {
      std::array<std::byte, kPieceBytes> buffer;
      for (int64_t n = 0; n < pieces[piece].count; ++n, from += layout.bytes * kPanelColumns) {
        std::byte* block = &buffer[n * layout.bytes];
        for (int64_t word = 0; word < layout.words(); ++word)
          std::memcpy(block + layout.body_at() + 4 * word, from + word * kWordStride + 4 * lane, 4);
        std::copy_n(from + layout.words() * kWordStride + layout.head_bytes() * lane, layout.head_bytes(),
                    block + layout.head_at);
      }
      const Range bytes =
          Range{0, rows.width()}.part(pieces[piece].first * layout.bytes, pieces.size * layout.bytes);
      rows.write({row, 1}, bytes, rows.dtype(), buffer.data(), 0);
    }
  }
}

// Calls visit(rows, their panel) for each panel of a groups_form.
template <class Visit>
void for_each_group_panel(const tops_operand& form, const gemm::Rows& matrix, Visit visit) {
  const Split panels = {matrix.count(), kPanelColumns};
  const Matrix all = row_major(address_of(form), matrix.dtype(), kPanelColumns);
  for (int64_t panel = 0; panel < panels.count(); ++panel)
    visit(panels[panel], all.at(panel * matrix.width(), 0).transposed());
}

void unpack_groups(const tops_operand* form, const int64_t* /*parameters*/, const tops_operand* matrix) {
  const gemm::Rows rows = gemm::Rows::along_last_axis(*matrix);
  for_each_group_panel(*form, rows, [&](Range some, Matrix panel) {
    rows.write(some, {0, rows.width()}, panel);
  });
}

// A smaller matrix would be mostly padding, and only a broadcast one can be so large that a size overflows.
bool suits_form(const gemm::Rows& rows) {
  return 2 * rows.count() >= kPanelColumns && rows.count() <= (int64_t{1} << 50) / rows.width();
}

}  // namespace

void pack_panel(std::byte* to, const gemm::Rows& matrix, BlockLayout layout, int64_t panel, Range blocks,
                std::byte* buffer, gemm::Prefetch ahead) {
  constexpr std::array kPackers = {pack_blocks<0>, pack_blocks<1>, pack_blocks<2>};
  const auto pack = kPackers[layout.head_bytes()];
  const int64_t size = blocks.count * layout.bytes;
  const Range rows = Split{matrix.count(), kPanelColumns}[panel];
  const Range bytes = Range{0, matrix.width()}.part(blocks.first * layout.bytes, size);
  const bool is_whole = rows.count == kPanelColumns && bytes.count == size;
  if (is_whole && matrix.is_plain(matrix.dtype()))
    return pack(to, matrix.row(rows.first) + bytes.first, matrix.row_stride(), layout, blocks.count, ahead);
  if (!is_whole) std::fill_n(buffer, size * kPanelColumns, std::byte{0});
  matrix.read(rows, bytes, matrix.dtype(), buffer, size);
  pack(to, buffer, size, layout, blocks.count, ahead);
}

const std::byte* panels_form(Call call, const tops_operand& matrix, BlockLayout layout) {
  const gemm::Rows rows = gemm::Rows::along_last_axis(matrix);
  if (!suits_form(rows)) return nullptr;
  const int64_t panels = ceil_div(rows.count(), kPanelColumns);
  const Split pieces = {ceil_div(rows.width(), layout.bytes), kPieceBytes / layout.bytes};
  const int64_t block_bytes = layout.bytes * kPanelColumns;
  const int64_t bytes = panels * pieces.extent * block_bytes;
  const auto make = [&](const tops_operand& form) {
    parallel_ranges(call, panels, 2 * bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
      std::array<std::byte, kPieceBytes * kPanelColumns> buffer;
      for (int64_t panel = begin; panel < end; ++panel) {
        for (int64_t piece = 0; piece < pieces.count(); ++piece) {
          pack_panel(address_of(form) + (panel * pieces.extent + pieces[piece].first) * block_bytes, rows,
                     layout, panel, pieces[piece], buffer.data(), {});
        }
      }
    });
  };
  const std::array<int64_t, kParameters> parameters = {kPanelColumns, layout.bytes, layout.head_at};
  const tops_operand* form =
      derived_form(call, matrix, {TOPS_BUILT_IN "cpu.quantised_panels", parameters, bytes, unpack}, make);
  return form != nullptr ? address_of(*form) : nullptr;
}

const std::byte* groups_form(Call call, const tops_operand& matrix) {
  const gemm::Rows rows = gemm::Rows::along_last_axis(matrix);
  if (!suits_form(rows) || rows.width() == 1 || matrix.strides[0] == 0 || matrix.strides[1] == 0)
    return nullptr;
  const int64_t bytes = round_up(rows.count(), kPanelColumns) * rows.width() * dtype_size(matrix.dtype);
  const auto make = [&](const tops_operand& form) {
    std::fill_n(address_of(form), bytes, std::byte{0});
    for_each_group_panel(form, rows, [&](Range some, Matrix panel) {
      rows.read(some, {0, rows.width()}, panel);
    });
  };
  const std::array parameters = {kPanelColumns};
  const tops_operand* form = derived_form(
      call, matrix, {TOPS_BUILT_IN "cpu.quantised_groups", parameters, bytes, unpack_groups}, make);
  return form != nullptr ? address_of(*form) : nullptr;
}

}  // namespace tops::cpu::quantised
