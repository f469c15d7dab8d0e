// Operands of [batch, channels, ...] in any layout and type, as tiles of pixels and channels. Pixels are
// numbered in row-major order, through all the samples.
#pragma once

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/tile_transfer.h"
#include "layout/axes.h"
#include "layout/loop_nest.h"

namespace tops::cpu {

// How the loops of a call see its tiles. A *line* is a contiguous run of elements: the pixels of one channel
// if the tiles are planar, and else the channels of one pixel.
struct ChannelShape {
  // Shorter planes would leave most of a vector empty.
  static constexpr int64_t kMinPlane = 32;

  explicit ChannelShape(const tops_operand& x)
      : channels(x.shape[1]), plane(element_count({x.shape + 2, x.rank - 2})), pixels(x.shape[0] * plane) {
    is_planar = plane >= kMinPlane && (x.strides[1] != 1 || channels == 1);
    if (plane < kMinPlane) plane = pixels;
  }

  int64_t channels;
  int64_t plane;  // the pixels of a sample, or all of them if that would be too few
  int64_t pixels;
  bool is_planar;
};

template <class T> struct Lines {
  T* data;
  int64_t stride;
};

class ChannelOperand {
 public:
  ChannelOperand(const tops_operand& x, const ChannelShape& shape)
      : nest_(pick(shape_of(x), kPixelAxes)), is_planar_(shape.is_planar) {
    nest_.add_operand(pick(strides_of(x), kPixelAxes));
    nest_.merge();
    nest_.pad_to(1);
    run_ = nest_.extent(nest_.rank() - 1);
    corner_ = {address_of(x), x.dtype, run_ == 1 ? shape.channels : nest_.stride(0, nest_.rank() - 1),
               shape.channels == 1 ? 1 : x.strides[1]};
    has_lines_ = is_planar_ ? corner_.row_stride == 1 && run_ % shape.plane == 0
                            : corner_.col_stride == 1 && nest_.rank() == 1;
  }

  // Whether its tiles of that type can be used in place. A planar tile must lie within one plane.
  bool is_direct(tops_dtype type) const { return has_lines_ && corner_.dtype == type; }

  bool is(const ChannelOperand& other) const { return corner_.data == other.corner_.data; }

  // The tile in place if `buffer` is null, or else the buffer's lines, which have no gaps.
  template <class T> Lines<T> lines(Range pixels, Range channels, T* buffer) const {
    if (buffer != nullptr) return {buffer, is_planar_ ? pixels.count : channels.count};
    return {reinterpret_cast<T*>(at(pixels.first, channels.first).data),
            is_planar_ ? corner_.col_stride : corner_.row_stride};
  }

  // The same, with the buffer filled.
  template <class T> Lines<T> read(Range pixels, Range channels, T* buffer) const {
    if (buffer != nullptr) copy(pixels, channels, packed(pixels, channels, buffer, is_planar_), false);
    return lines(pixels, channels, buffer);
  }

  template <class T> void write(Range pixels, Range channels, T* buffer) const {
    if (buffer != nullptr) copy(pixels, channels, packed(pixels, channels, buffer, is_planar_), true);
  }

  // A buffer as a matrix with a row for each pixel.
  template <class T> static Matrix packed(Range pixels, Range channels, T* buffer, bool is_planar) {
    return is_planar ? row_major(buffer, kDtypeOf<T>, pixels.count).transposed()
                     : row_major(buffer, kDtypeOf<T>, channels.count);
  }

  // Copies a tile to such a matrix, or from it if it `writes`.
  [[gnu::noinline]] void copy(Range pixels, Range channels, Matrix tile, bool writes) const {
    for (Range run = {pixels.first, 0}; run.end() < pixels.end();) {
      run = pixels.part(run.end(), run_ - run.end() % run_);
      const Matrix own = at(run.first, channels.first);
      const Matrix other = tile.at(run.first - pixels.first, 0);
      transfer_tile(writes ? own : other, writes ? other : own, run.count, channels.count);
    }
  }

 private:
  static constexpr AxisSet kPixelAxes = ~AxisSet{0b10};

  Matrix at(int64_t pixel, int64_t channel) const {
    if (nest_.rank() == 1) return corner_.at(pixel, channel);
    Matrix matrix = corner_.at(0, channel);
    matrix.data += nest_.offsets(pixel)[0] * element_size(matrix.dtype);
    return matrix;
  }

  LoopNest nest_;  // of the pixels
  bool is_planar_;
  int64_t run_;    // its innermost extent
  Matrix corner_;  // a row for each pixel of a run
  bool has_lines_;
};

}  // namespace tops::cpu
