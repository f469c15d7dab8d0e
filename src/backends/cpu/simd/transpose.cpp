// Shuffles are cheapest within each 16 bytes of a vector, called a segment. So a square is transposed in two
// steps: the elements within small squares of one segment's width, and then those small squares themselves.
#include "backends/cpu/simd/transpose.h"

#include <cstdlib>

#include "backends/cpu/simd/lanes.h"

namespace tops::cpu {
namespace {

// Unzip, of whole runs of `Group` lanes.
template <int Parity, int Group> struct UnzipGroups {
  static constexpr int of(int i, int /*lanes*/) { return (2 * (i / Group) + Parity) * Group + i % Group; }
};

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop the vector attribute
template <class T, int Side> struct Square {
  using Line = Native<T, Side>;
  static constexpr int kGroup = std::min<int>(Side, 16 / sizeof(T));
  static constexpr int kSegments = Side / kGroup;

  TOPS_INLINE static void transpose_elements(Line* lines) {
#pragma GCC unroll 4
    for (int round = 1; round < kGroup; round *= 2) {
      Line zipped[kGroup];
#pragma GCC unroll 8
      for (int i = 0; i < kGroup / 2; ++i) {
        zipped[2 * i] = shuffle<ZipInGroups<0, kGroup>>(lines[i], lines[i + kGroup / 2]);
        zipped[2 * i + 1] = shuffle<ZipInGroups<1, kGroup>>(lines[i], lines[i + kGroup / 2]);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kGroup; ++i) lines[i] = zipped[i];
    }
  }

  TOPS_INLINE static void transpose_segments(Line* lines) {
    if constexpr (kSegments > 1) {
      using Words = Native<uint64_t, 2 * kSegments>;
#pragma GCC unroll 2
      for (int round = 1; round < kSegments; round *= 2) {
        Words words[kSegments];
#pragma GCC unroll 4
        for (int i = 0; i < kSegments; ++i) words[i] = std::bit_cast<Words>(lines[i]);
#pragma GCC unroll 2
        for (int i = 0; i < kSegments; i += 2) {
          lines[i / 2] = std::bit_cast<Line>(shuffle<UnzipGroups<0, 2>>(words[i], words[i + 1]));
          lines[(i + kSegments) / 2] =
              std::bit_cast<Line>(shuffle<UnzipGroups<1, 2>>(words[i], words[i + 1]));
        }
      }
    }
  }

  // As it goes, it prefetches as many lines, which are `ahead_stride` apart.
  TOPS_INLINE static void transpose(T* to, int64_t to_stride, const T* from, int64_t from_stride,
                                    const T* ahead, int64_t ahead_stride) {
    Line held[kSegments][kGroup];
#pragma GCC unroll 4
    for (int segment = 0; segment < kSegments; ++segment) {
      Line lines[kGroup];
#pragma GCC unroll 16
      for (int i = 0; i < kGroup; ++i, from += from_stride) {
        std::memcpy(&lines[i], from, sizeof(Line));
        if constexpr (sizeof(Line) == sizeof(Vec<T>))
          prefetch(ahead, 1, (segment * kGroup + i) * ahead_stride * int64_t{sizeof(T)});
      }
      transpose_elements(lines);
#pragma GCC unroll 16
      for (int i = 0; i < kGroup; ++i) held[segment][i] = lines[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < kGroup; ++i, to += to_stride) {
      Line lines[kSegments];
#pragma GCC unroll 4
      for (int segment = 0; segment < kSegments; ++segment) lines[segment] = held[segment][i];
      transpose_segments(lines);
#pragma GCC unroll 4
      for (int segment = 0; segment < kSegments; ++segment)
        std::memcpy(to + segment * kGroup * to_stride, &lines[segment], sizeof(Line));
    }
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

// The last square of a row or column overlaps the one before it, so no edge is left to scalar code.
template <class T, int Side>
[[gnu::noinline]] void by_squares(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
                                  int64_t cols) {
  // The squares follow the runs of whichever side has them further apart, since the other is usually a
  // buffer. Those runs are too short for the hardware to prefetch.
  const bool follows_source = std::abs(from_stride) >= std::abs(to_stride);
  const int64_t stride = follows_source ? from_stride : to_stride;
  const auto [runs, length] = follows_source ? std::pair(cols, rows) : std::pair(rows, cols);
  for (int64_t first_run = 0; first_run < runs; first_run += Side) {
    const int64_t run = std::min(first_run, runs - Side);
    for (int64_t first = 0; first < length; first += Side) {
      const int64_t along = std::min(first, length - Side);
      const int64_t row = follows_source ? along : run;
      const int64_t col = follows_source ? run : along;
      const T* ahead =
          (follows_source ? from : to) + std::min(run + std::max(Side, 16), runs - 1) * stride + along;
      Square<T, Side>::transpose(to + row * to_stride + col, to_stride, from + col * from_stride + row,
                                 from_stride, ahead, stride);
    }
  }
}

// T is an unsigned integer that stands for every type of its size.
template <class T, int Side = Vec<T>::kLanes>
void by_widest(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  if constexpr (Side > min_transposed_side(sizeof(T))) {
    if (std::min(rows, cols) < Side) return by_widest<T, Side / 2>(to, from, rows, cols);
  }
  by_squares<T, Side>(reinterpret_cast<T*>(to.data), to.row_stride, reinterpret_cast<const T*>(from.data),
                      from.col_stride, rows, cols);
}

}  // namespace

void transpose(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  constexpr std::array kBySize = {by_widest<uint8_t>, by_widest<uint16_t>, by_widest<uint32_t>,
                                  by_widest<uint64_t>};
  kBySize[size_index(to.dtype)](to, from, rows, cols);
}

}  // namespace tops::cpu
