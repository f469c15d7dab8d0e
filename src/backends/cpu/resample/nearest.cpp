// Results that are each a copy of one pixel, a row at a time. Nothing is converted or transposed.
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/resample/resample.h"
#include "backends/cpu/simd/bytes.h"

namespace tops::cpu::resample {
namespace {

// With more, the channels of a pixel fill a vector.
constexpr int64_t kFewChannels = 15;

// The channels that lie within a row of the result.
int64_t channels_in_row(const Images& result) { return result.strides[2] == 1 ? 1 : result.channels; }

template <class T>
void gather_row(std::byte* row, const std::byte* source, const int64_t* offsets, int64_t count) {
  auto* __restrict to = reinterpret_cast<T*>(row);
  const auto* from = reinterpret_cast<const T*>(source);
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) to[i] = from[offsets[i]];
}

}  // namespace

bool suits_copies(const Problem& problem) {
  const Images& result = problem.result;
  if (problem.axes[2].has_windows() || problem.source.dtype != result.dtype || result.dtype == TOPS_BOOL)
    return false;
  if (result.strides[2] == 1) return result.channels <= kFewChannels || problem.source.channel_stride != 1;
  return result.channels <= kFewChannels && result.channel_stride == 1 &&
         result.strides[2] == result.channels;
}

void copy_nearest(Call call, const Problem& problem) {
  const Images& source = problem.source;
  const Images& result = problem.result;
  const Triple& extents = result.extents;
  const int64_t group = channels_in_row(result);
  const int64_t count = extents[2] * group;
  const int64_t size = dtype_size(result.dtype);
  auto* offsets = call.scratch<int64_t>(count + extents[1]);
  if (call.is_preparing()) return;
  for (int64_t pixel = 0; pixel < extents[2]; ++pixel) {
    const int64_t offset = problem.axes[2].sources(pixel).first * source.strides[2];
    for (int64_t n = 0; n < group; ++n) offsets[pixel * group + n] = offset + n * source.channel_stride;
  }
  int64_t* row_offsets = offsets + count;
  for (int64_t row = 0; row < extents[1]; ++row)
    row_offsets[row] = problem.axes[1].sources(row).first * source.strides[1] * size;
  constexpr std::array kBySize = {gather_row<uint8_t>, gather_row<uint16_t>, gather_row<uint32_t>,
                                  gather_row<uint64_t>};
  const auto gather = kBySize[size_index(result.dtype)];
  const int64_t groups = result.channels / group;
  const int64_t rows = result.samples * groups * extents[0] * extents[1];
  parallel_ranges(call, rows, bytes_of(rows * count, 8), [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t plane = begin / extents[1]; plane * extents[1] < end; ++plane) {
      const int64_t depth = plane % extents[0];
      Tile tile = {plane / extents[0] / groups, {plane / extents[0] % groups, group}, {Range{depth, 1}}};
      std::byte* to = result.view(tile).data;
      tile.box[0].first = problem.axes[0].sources(depth).first;
      const std::byte* from = source.view(tile).data;
      const int64_t first = std::max<int64_t>(begin - plane * extents[1], 0);
      const int64_t step = result.strides[1] * size;
      for (int64_t row = first; row < std::min(end - plane * extents[1], extents[1]); ++row) {
        if (row > first && row_offsets[row] == row_offsets[row - 1]) {
          copy_bytes(to + row * step, to + (row - 1) * step, count * size);
        } else {
          gather(to + row * step, from + row_offsets[row], offsets, count);
        }
      }
    }
  });
}

}  // namespace tops::cpu::resample
