// Reading an image, and adding to its gradient, at pixels that the data chooses. A tap's index is a pixel's
// row-major number, and a lane is a channel.
#pragma once

#include "backends/common/sampling_call.h"
#include "backends/cpu/resample/steps.h"
#include "backends/cpu/simd/gather.h"
#include "backends/cpu/simd/simd.h"

namespace tops::cpu::resample {

// A row for each point and a column for each channel, from that channel on.
inline Matrix matrix_of(const Points& x, int64_t sample, int64_t channel) {
  const int64_t offset = sample * x.sample_stride + channel * x.channel_stride;
  return {static_cast<std::byte*>(x.data) + x.byte_offset + offset * dtype_size(x.dtype), x.dtype, x.stride,
          x.channel_stride};
}

// Blocks of channels, none narrower than `least` unless it is the only one, nor twice as wide.
struct ChannelBlocks {
  ChannelBlocks(int64_t all, int64_t least) : channels(all), count(std::max<int64_t>(all / least, 1)) {}

  Range operator[](int64_t n) const {
    const int64_t longer = channels % count;
    return {n * (channels / count) + std::min(n, longer), channels / count + (n < longer ? 1 : 0)};
  }
  int64_t widest() const { return (*this)[0].count; }

  int64_t channels;
  int64_t count;
};

// The blocks in which a gradient is summed. A task has one of them in one sample, so nothing races.
ChannelBlocks gradient_blocks(Call call, const Points& gradient);

// An image as its readers share it: in place, or as a channels-last copy if enough of it will be read.
struct SampledImage {
  // `taps` is about how many will be read in all, by loads of `load_bytes`.
  SampledImage(Call call, const tops_operand& x, tops_dtype type, double taps,
               int64_t load_bytes = sizeof(Vec<float>));

  Points pixels;
  bool is_direct = true;  // whether vectors can be loaded from it
};

template <class T> class PixelReader {
 public:
  // No list has more than `max_taps`.
  PixelReader(const SampledImage& image, int64_t max_taps, Scratch& scratch);

  // Writes the weighted sum of each list, in `channels.count` elements. A vector after them is overwritten.
  void read(T* to, int64_t sample, Range channels, std::span<const TapList<T>> lists) const;

 private:
  const SampledImage* image_;
  int64_t capacity_ = 0;
  T* copies_ = nullptr;  // of one list's pixels, if the image is not direct
  Tap<T>* taps_ = nullptr;
};

// The taps of some points, with a row for each tap and a column for each point. Their weights may be 0.
struct TapRows {
  const int64_t* pixels;
  const double* weights;
  int64_t taps;
  int64_t points;
  int64_t row_stride;
};

// The gradient of a block of channels of one sample, in float64.
class PixelSums {
 public:
  // A block of up to this many channels is padded, so that a pixel is one short vector.
  static constexpr int64_t kNarrow = 8;
  static int64_t pitch_of(int64_t channels) {
    return channels <= kNarrow ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(channels)))
                               : channels;
  }

  PixelSums(const Points& gradient, const ChannelBlocks& blocks, Scratch& scratch);

  void start(Range channels);
  // `g` has a number for each channel of each list.
  template <class T> void add(std::span<const TapList<T>> lists, const double* g);
  // For a narrow block. `g` has a row like those of the taps for each channel, and for the padding.
  void add(const TapRows& rows, const double* g);
  void write(int64_t sample) const;

 private:
  const Points* gradient_;
  Range channels_;
  int64_t pitch_ = 0;
  double* sums_;
};

}  // namespace tops::cpu::resample
