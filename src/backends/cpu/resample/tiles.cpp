#include "backends/cpu/resample/tiles.h"

#include <utility>

#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/simd/simd.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::resample {
namespace {

int64_t lanes_of(tops_dtype type) { return int64_t{sizeof(Vec<float>)} / dtype_size(type); }

int64_t volume(const Triple& extents) { return extents[0] * extents[1] * extents[2]; }

// Calls copy(in_image, in_view, pixels) for runs of pixels that are evenly spaced in both.
template <class Copy>
void for_each_run(const Images& images, const Tile& tile, const TileView& view, Copy copy) {
  Triple extents = tile.extents();
  int inner = 2;
  while (inner > 0 && extents[inner] == 1) --inner;
  int64_t run = std::exchange(extents[inner], 1);
  for (int axis = inner - 1; axis >= 0; --axis) {
    const bool follows = images.strides[axis] == run * images.strides[inner] &&
                         view.strides[axis] == run * view.strides[inner];
    if (!follows && extents[axis] != 1) break;
    run *= std::exchange(extents[axis], 1);
  }
  std::byte* corner = images.view(tile).data;
  for (int64_t depth = 0; depth < extents[0]; ++depth) {
    for (int64_t height = 0; height < extents[1]; ++height) {
      const auto at = [&](std::byte* data, tops_dtype dtype, const Triple& strides, int64_t channel_stride) {
        return Matrix{data + (depth * strides[0] + height * strides[1]) * dtype_size(dtype), dtype,
                      strides[inner], channel_stride};
      };
      copy(at(corner, images.dtype, images.strides, images.channel_stride),
           at(view.data, view.dtype, view.strides, 1), run);
    }
  }
}

}  // namespace

Images::Images(const tops_operand& x)
    : data(address_of(x)),
      dtype(x.dtype),
      samples(x.shape[0]),
      channels(x.shape[1]),
      sample_stride(samples == 1 ? 0 : x.strides[0]),
      channel_stride(channels == 1 ? sample_stride : x.strides[1]) {
  for (int axis = 2; axis < x.rank; ++axis) {
    extents[axis + 3 - x.rank] = x.shape[axis];
    strides[axis + 3 - x.rank] = x.shape[axis] == 1 ? 0 : x.strides[axis];
  }
}

bool Images::is_direct(tops_dtype type) const {
  return dtype == type && channel_stride == 1 && channels >= lanes_of(type);
}

TileView Images::view(const Tile& tile) const {
  int64_t offset = tile.sample * sample_stride + tile.channels.first * channel_stride;
  for (int axis = 0; axis < 3; ++axis) offset += tile.box[axis].first * strides[axis];
  return {data + offset * dtype_size(dtype), dtype, strides};
}

TileView Images::read(const Tile& tile, tops_dtype type, void* buffer) const {
  if (volume(tile.extents()) == 0) return {data, type, {0, 0, 0}};
  if (buffer == nullptr) return view(tile);
  const TileView copy = TileView::packed(buffer, type, tile);
  for_each_run(*this, tile, copy, [&](Matrix in_image, Matrix in_view, int64_t pixels) {
    transfer_tile(in_view, in_image, pixels, tile.channels.count);
  });
  return copy;
}

void Images::write(const Tile& tile, const TileView& from) const {
  for_each_run(*this, tile, from, [&](Matrix in_image, Matrix in_view, int64_t pixels) {
    transfer_tile(in_image, in_view, pixels, tile.channels.count);
  });
}

void merge_samples(std::initializer_list<Images*> operands) {
  for (const Images* x : operands) {
    if (x->sample_stride != x->channels * x->channel_stride) return;
  }
  for (Images* x : operands) x->channels *= std::exchange(x->samples, 1);
}

Tiling::Tiling(Call call, const Images& source, const Images& result, tops_dtype type, Reach reach,
               bool has_halo)
    : samples_(result.samples),
      channels_(result.channels),
      image_(result.extents),
      lanes_(lanes_of(type)),
      bytes_(bytes_of(samples_ * channels_ * volume(source.extents), dtype_size(type)) +
             bytes_of(samples_ * channels_ * volume(image_), dtype_size(type))),
      extents_(image_),
      block_(channels_) {
  // A tile and its sources stay in the second-level cache, and each thread gets a few tiles.
  // An operand that is used in place only passes through it.
  const bool is_direct = source.is_direct(type) && result.is_direct(type);
  const int64_t max_bytes = has_halo && is_direct ? 1 << 20 : 256 << 10;
  const auto budget = static_cast<double>(
      std::clamp<int64_t>(bytes_ / threads_for_bytes(call, bytes_) / 4, 64 << 10, max_bytes));
  const auto channel_bytes = [&](const Triple& extents) {
    const Triple sources = {reach(0, extents[0]), reach(1, extents[1]), reach(2, extents[2])};
    return (static_cast<double>(volume(sources)) + static_cast<double>(volume(extents))) * dtype_size(type);
  };
  constexpr int64_t kMinBlock = 16;
  const auto block_that_fits = [&](int64_t min_block) {
    const int64_t fitting = static_cast<int64_t>(budget / channel_bytes(extents_)) / kMinBlock * kMinBlock;
    return std::min(std::max(fitting, min_block), block_);
  };
  // Few channels leave room for many pixels, which make long runs of a row-major image and a small halo.
  const bool has_planes = source.channel_stride != 1 && result.channel_stride != 1;
  if (!is_direct) block_ = block_that_fits(has_planes ? kMinBlock : 4 * kMinBlock);

  // Halves the outermost axis for which that shrinks the tile to this fraction.
  const auto halve = [&](double fraction) {
    const double before = channel_bytes(extents_);
    if (before * static_cast<double>(block_) <= budget) return false;
    for (int axis = 0; axis < 3; ++axis) {
      Triple halved = extents_;
      halved[axis] = ceil_div(halved[axis], 2);
      if (channel_bytes(halved) > fraction * before) continue;
      extents_ = halved;
      return true;
    }
    return false;
  };
  // Where the halo would grow much, fewer channels are the cheaper way to a small tile.
  for (bool shrinks = has_halo; shrinks;) shrinks = halve(0.55);
  if (has_halo) block_ = block_that_fits(2 * kMinBlock);
  for (bool shrinks = true; shrinks;) shrinks = halve(0.8);
  block_ = block_that_fits(kMinBlock);

  for (int axis = 0; axis < 3; ++axis) counts_[axis] = ceil_div(image_[axis], extents_[axis]);
  // The last block takes any channels that would not fill a vector.
  channel_blocks_ = std::max<int64_t>(channels_ - lanes_, 0) / block_ + 1;
}

Tile Tiling::operator[](int64_t index) const {
  Tile tile = {};
  const int64_t block = index % channel_blocks_;
  tile.channels = {block * block_, block + 1 == channel_blocks_ ? channels_ - block * block_ : block_};
  index /= channel_blocks_;
  for (int axis = 2; axis >= 0; index /= counts_[axis--])
    tile.box[axis] = Split{image_[axis], extents_[axis]}[index % counts_[axis]];
  tile.sample = index;
  return tile;
}

int64_t Tiling::buffer_size(const Triple& extents) const {
  const int64_t widest = std::max(block_, channels_ - (channel_blocks_ - 1) * block_);
  return checked_add(volume(extents) * widest, lanes_, "a tile's size");
}

}  // namespace tops::cpu::resample
