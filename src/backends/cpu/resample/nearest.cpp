// Results that are each a copy of one pixel, a row at a time. Nothing is converted.
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/resample/loops.h"
#include "backends/cpu/resample/points.h"
#include "backends/cpu/resample/resample.h"
#include "backends/cpu/simd/lanes.h"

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

// Whether many contiguous channels go to planes. They are then transposed as they are gathered.
bool transposes(const Problem& problem) {
  return problem.result.strides[2] == 1 && problem.result.channels > kFewChannels &&
         problem.source.channel_stride == 1 && dtype_size(problem.result.dtype) == 4;
}

// A row of each plane, and `repeats` times in all. `offsets` is padded to a whole vector.
void gather_planes(float* to, const Images& result, int64_t repeats, const float* from,
                   const int64_t* offsets, int64_t planes) {
  constexpr int kGroup = kSegmentLanes<float>;
  constexpr int64_t kLanes = Vec<float>::kLanes;
  const int64_t count = result.extents[2];
  const int64_t row_stride = result.strides[1];
  const int64_t plane_stride = result.channel_stride;
  for (int64_t next = 0; next < planes; next += kGroup) {
    // The last group overlaps the one before it.
    const int64_t first = std::min(next, planes - kGroup);
    for (int64_t i = 0; i < count; i += kLanes) {
      const auto columns = load_columns<float>([&](int lane) { return from + first + offsets[i + lane]; });
      for (int64_t row = 0; row < repeats; ++row) {
        unrolled<kGroup>([&](int n) {
          float* at = to + (first + n) * plane_stride + row * row_stride + i;
          i + kLanes <= count ? store(at, columns[n]) : store_first(at, columns[n], count - i);
        });
      }
    }
  }
}

}  // namespace

bool suits_copies(const Problem& problem) {
  const Images& result = problem.result;
  if (problem.axes[2].has_windows() || problem.source.dtype != result.dtype || result.dtype == TOPS_BOOL)
    return false;
  if (transposes(problem)) return result.extents[2] >= Vec<float>::kLanes / 2;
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
  const int64_t padded = round_up(count, Vec<float>::kLanes);
  auto* offsets = call.scratch<int64_t>(padded + extents[1]);
  if (call.is_preparing()) return;
  // These are copies, so that the compiler sees that no store changes them.
  const Axis columns = problem.axes[2];
  const int64_t stride = source.strides[2];
  const int64_t channel_stride = source.channel_stride;
  for (int64_t n = 0; n < group; ++n) {
    for (int64_t pixel = 0; pixel < columns.positions(); ++pixel)
      offsets[pixel * group + n] = columns.sources(pixel).first * stride + n * channel_stride;
  }
  int64_t* row_offsets = offsets + padded;
  std::fill(offsets + count, row_offsets, 0);
  for (int64_t row = 0; row < extents[1]; ++row)
    row_offsets[row] = problem.axes[1].sources(row).first * source.strides[1] * size;
  constexpr std::array kBySize = {gather_row<uint8_t>, gather_row<uint16_t>, gather_row<uint32_t>,
                                  gather_row<uint64_t>};
  const auto gather = kBySize[size_index(result.dtype)];
  const bool has_planes = transposes(problem);
  // A task's planes share the cache lines of a pixel.
  const ChannelBlocks blocks(result.channels, has_planes ? kCacheLine / size : group);
  const int64_t groups = blocks.count;
  const int64_t rows = result.samples * groups * extents[0] * extents[1];
  parallel_ranges(
      call, rows, bytes_of(rows * extents[2] * blocks.widest(), 8),
      [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t plane = begin / extents[1]; plane * extents[1] < end; ++plane) {
          const int64_t depth = plane % extents[0];
          Tile tile = {plane / extents[0] / groups, blocks[plane / extents[0] % groups], {Range{depth, 1}}};
          std::byte* to = result.view(tile).data;
          tile.box[0].first = problem.axes[0].sources(depth).first;
          const std::byte* from = source.view(tile).data;
          const int64_t first = std::max<int64_t>(begin - plane * extents[1], 0);
          const int64_t step = result.strides[1] * size;
          const int64_t last = std::min(end - plane * extents[1], extents[1]);
          for (int64_t row = first, repeats = 1; row < last; row += std::exchange(repeats, 1)) {
            while (row + repeats < last && row_offsets[row + repeats] == row_offsets[row]) ++repeats;
            if (has_planes) {
              gather_planes(reinterpret_cast<float*>(to + row * step), result, repeats,
                            reinterpret_cast<const float*>(from + row_offsets[row]), offsets,
                            tile.channels.count);
              continue;
            }
            gather(to + row * step, from + row_offsets[row], offsets, count);
            for (int64_t n = 1; n < repeats; ++n)
              copy_bytes(to + (row + n) * step, to + row * step, count * size);
          }
        }
      });
}

}  // namespace tops::cpu::resample
