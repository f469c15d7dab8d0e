#include "backends/cpu/nn/row_driver.h"

#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/bytes.h"
#include "base/checked.h"
#include "layout/broadcast.h"
#include "layout/loop_nest.h"

namespace tops::cpu {
namespace {

constexpr int64_t kRunBytes = 64 << 10;
constexpr int64_t kMaxStreamedRow = 4 * kStreamBurst;

// Rewrites a few rows at a time into a buffer, and streams its whole cache lines out.
void stream_rows(RowBatch rows, int64_t row_bytes, FunctionRef<void(const RowBatch&)> rewrite) {
  alignas(kCacheLine) std::array<std::byte, kMaxStreamedRow + 2 * kCacheLine> buffer;
  std::byte* to = rows.data[0];
  const int64_t burst = std::max<int64_t>(kStreamBurst / row_bytes, 1);
  int64_t pending = 0;
  for (int64_t left = rows.count; left > 0; left -= burst) {
    rows.count = std::min(burst, left);
    rows.data[0] = buffer.data() + pending;
    for (int64_t i = 0; i < rows.count; ++i) prefetch(rows.row<std::byte>(1, i), row_bytes);
    rewrite(rows);
    const int64_t ready = pending + rows.count * row_bytes;
    pending = left <= burst ? 0 : static_cast<int64_t>(reinterpret_cast<uintptr_t>(to + ready) % kCacheLine);
    stream_bytes(to, buffer.data(), ready - pending);
    to += ready - pending;
    copy_bytes(buffer.data(), buffer.data() + ready - pending, pending);
    for (int i = 1; i < RowBatch::kMaxOperands; ++i) rows.data[i] += rows.count * rows.strides[i];
  }
}

}  // namespace

void for_each_row(Call call, std::span<const tops_operand* const> operands,
                  FunctionRef<void(const RowBatch&)> rewrite) {
  const tops_operand& out = *operands[0];
  LoopNest nest(Dims(out.shape, out.rank - 1));
  for (const tops_operand* x : operands) {
    Dims strides = broadcast_strides(*x, out.rank);
    strides.pop_back();
    nest.add_operand(strides);
  }
  nest.sort_by(0);
  nest.merge();
  nest.pad_to(1);

  const int last = nest.rank() - 1;
  const int64_t line = nest.extent(last);
  const int64_t lines = nest.count() / line;
  const int64_t row_bytes = out.shape[out.rank - 1] * dtype_size(out.dtype);
  const int64_t run = std::max<int64_t>(kRunBytes / row_bytes, 1);
  const int64_t bytes = bytes_of(nest.count(), 2 * row_bytes);
  const bool streams = bytes >= kUncachedBytes && uses_streaming() && row_bytes <= kMaxStreamedRow &&
                       nest.stride(0, last) == out.shape[out.rank - 1] &&
                       address_of(out) != address_of(*operands[1]);

  // The same run of every line comes before the next run, so that rows of a table they share stay in the
  // cache.
  parallel_ranges(call, ceil_div(line, run) * lines, bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t first = unit / lines * run;
      const LoopNest::Offsets offsets = nest.offsets(unit % lines * line + first);
      RowBatch rows{{}, {}, std::min(run, line - first)};
      for (int i = 0; i < std::ssize(operands); ++i) {
        rows.data[i] = address_of(*operands[i]) + offsets[i] * dtype_size(operands[i]->dtype);
        rows.strides[i] = nest.stride(i, last) * dtype_size(operands[i]->dtype);
      }
      if (streams) {
        stream_rows(rows, row_bytes, rewrite);
      } else {
        rewrite(rows);
      }
    }
    if (streams) finish_streaming();
  });
}

}  // namespace tops::cpu
