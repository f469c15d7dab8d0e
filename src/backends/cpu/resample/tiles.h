// Images of any layout and type, and their division into tiles that are channels-last.
#pragma once

#include "backends/cpu/resample/axis.h"
#include "base/function_ref.h"

namespace tops::cpu::resample {

// Depth, height and width. Images of fewer axes have ones in front.
using Triple = std::array<int64_t, 3>;
using Axes = std::array<Axis, 3>;

// A box of pixels in some channels of one sample.
struct Tile {
  int64_t sample;
  Range channels;
  std::array<Range, 3> box;

  Triple extents() const { return {box[0].count, box[1].count, box[2].count}; }
};

// A tile's elements in memory. The channels have a stride of 1.
struct TileView {
  // Without gaps.
  static TileView packed(void* data, tops_dtype dtype, const Tile& tile) {
    const int64_t row = tile.box[2].count * tile.channels.count;
    return {static_cast<std::byte*>(data), dtype, {tile.box[1].count * row, row, tile.channels.count}};
  }

  template <class T> T* row(int64_t depth, int64_t height) const {
    return reinterpret_cast<T*>(data) + depth * strides[0] + height * strides[1];
  }

  std::byte* data;
  tops_dtype dtype;
  Triple strides;
};

// An operand of [batch, channels, ...].
struct Images {
  explicit Images(const tops_operand& x);

  // Whether loops over vectors of `type` can work on it in place.
  bool is_direct(tops_dtype type) const;
  // Its channels are `channel_stride` apart, which is 1 if it is direct.
  TileView view(const Tile& tile) const;

  // The tile in place if `buffer` is null, or else a copy of that type in it.
  TileView read(const Tile& tile, tops_dtype type, void* buffer) const;
  void write(const Tile& tile, const TileView& from) const;

  std::byte* data;
  tops_dtype dtype;
  int64_t samples;
  int64_t channels;
  int64_t sample_stride;
  int64_t channel_stride;
  Triple extents = {1, 1, 1};
  Triple strides = {0, 0, 0};
};

// Takes the samples as more channels if all these operands allow it, which fills the vectors where there are
// few channels.
void merge_samples(std::initializer_list<Images*> operands);

// The tiles of a result, numbered by sample, then by pixel, then by channel. No result depends on them.
class Tiling {
 public:
  // A bound on how many sources along an axis so many results need.
  using Reach = FunctionRef<int64_t(int axis, int64_t results)>;

  // `has_halo` says that sources which two tiles share cost both of them work.
  Tiling(Call call, const Images& source, const Images& result, tops_dtype type, Reach reach, bool has_halo);

  int64_t count() const { return samples_ * counts_[0] * counts_[1] * counts_[2] * channel_blocks_; }
  Tile operator[](int64_t index) const;
  // Of both operands.
  int64_t bytes() const { return bytes_; }

  const Triple& max_extents() const { return extents_; }
  // The elements of a buffer for a box of a tile's channels, and for a vector that runs past its end.
  int64_t buffer_size(const Triple& extents) const;

 private:
  int64_t samples_;
  int64_t channels_;
  Triple image_;
  int64_t lanes_;
  int64_t bytes_;
  Triple extents_;
  Triple counts_;
  int64_t block_;
  int64_t channel_blocks_;
};

}  // namespace tops::cpu::resample
