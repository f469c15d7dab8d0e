#include "backends/cpu/resample/points.h"

#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::resample {
namespace {

// Taps of weight 0 go to a spare pixel, since a branch on them would be hard to predict.
template <int Width> void add_taps(double* sums, int64_t spare, TapRows rows, const double* g) {
  using Pixel = std::conditional_t<Width == 1, double, Native<double, Width>>;
  for (int64_t i = 0; i < rows.points; ++i) {
    const Pixel terms = [&]<int... N>(std::integer_sequence<int, N...>) {
      return Pixel{g[N * rows.row_stride + i]...};
    }
    (std::make_integer_sequence<int, Width>());
    for (int64_t tap = 0, at = i; tap < rows.taps; ++tap, at += rows.row_stride) {
      const double weight = rows.weights[at];
      const int64_t is_taken = (std::bit_cast<uint64_t>(weight) << 1) != 0 ? 1 : 0;
      double* to = sums + (spare + ((rows.pixels[at] - spare) & -is_taken)) * Width;
      Pixel sum;
      std::memcpy(&sum, to, sizeof(sum));
      sum += weight * terms;
      std::memcpy(to, &sum, sizeof(sum));
    }
  }
}

}  // namespace

ChannelBlocks gradient_blocks(Call call, const Points& gradient) {
  const ChannelBlocks wide(gradient.channels, 32);
  const bool is_enough = gradient.samples * wide.count >= 2 * int64_t{call->threads};
  return is_enough && gradient.count <= 1 << 14 ? wide : ChannelBlocks(gradient.channels, 16);
}

SampledImage::SampledImage(Call call, const tops_operand& x, tops_dtype type, double taps, int64_t load_bytes)
    : pixels(Points::to_read(call, x)) {
  const int64_t size = dtype_size(type);
  const int64_t lanes = load_bytes / size;
  if (pixels.dtype == type && pixels.channel_stride == 1 && pixels.channels >= lanes) return;
  const int64_t all = pixels.samples * pixels.count;
  is_direct = 8 * taps >= static_cast<double>(all);
  if (!is_direct) return;
  const Points given = pixels;
  const int64_t bytes = checked_mul(all * given.channels, size, "the copy of x");
  // A vector that starts at the last pixel may run past it.
  auto* copy = call.scratch<std::byte>(bytes + lanes * size);
  pixels.data = copy;
  pixels.byte_offset = 0;
  pixels.dtype = type;
  pixels.sample_stride = given.count * given.channels;
  pixels.channel_stride = 1;
  pixels.stride = given.channels;
  if (!call.is_preparing()) std::fill_n(copy + bytes, lanes * size, std::byte{0});
  const Split runs = {given.count, std::max<int64_t>(8192 / given.channels, 64)};
  parallel_ranges(call, given.samples * runs.count(), 2 * bytes,
                  [&](int64_t begin, int64_t end, int /*worker*/) {
                    for (int64_t n = begin; n < end; ++n) {
                      const int64_t sample = n / runs.count();
                      const Range run = runs[n % runs.count()];
                      transfer_tile(matrix_of(pixels, sample, 0).at(run.first, 0),
                                    matrix_of(given, sample, 0).at(run.first, 0), run.count, given.channels);
                    }
                  });
}

template <class T>
PixelReader<T>::PixelReader(const SampledImage& image, int64_t max_taps, Scratch& scratch) : image_(&image) {
  if (image.is_direct) return;
  capacity_ = std::max<int64_t>(max_taps, 4096);
  copies_ = scratch.take<T>(capacity_ + Vec<T>::kLanes);
  taps_ = scratch.take<Tap<T>>(max_taps);
}

template <class T>
void PixelReader<T>::read(T* to, int64_t sample, Range channels, std::span<const TapList<T>> lists) const {
  const Matrix x = matrix_of(image_->pixels, sample, channels.first);
  if (image_->is_direct) {
    run_step<T, false>({to, channels.count, reinterpret_cast<const T*>(x.data), 0, x.row_stride, lists.data(),
                        1, std::ssize(lists), channels.count});
    return;
  }
  for (const TapList<T>& list : lists) {
    const Split parts = {channels.count, capacity_ / std::max<int64_t>(list.count, 1)};
    for (int64_t n = 0; n < parts.count(); ++n) {
      const auto [first, width] = parts[n];
      for (int64_t i = 0; i < list.count; ++i) {
        transfer(row_major(copies_ + i * width, kDtypeOf<T>, width), x.at(list.taps[i].index, first), 1,
                 width);
        taps_[i] = {i, list.taps[i].weight};
      }
      store(copies_ + list.count * width, Vec<T>(0));  // the last pixel's vector may run past it
      const TapList<T> copied = {taps_, list.count, list.divisor};
      run_step<T, false>({to + first, 0, copies_, 0, width, &copied, 0, 1, width});
    }
    to += channels.count;
  }
}

template class PixelReader<float>;
template class PixelReader<double>;

PixelSums::PixelSums(const Points& gradient, const ChannelBlocks& blocks, Scratch& scratch)
    : gradient_(&gradient), sums_(scratch.take<double>((gradient.count + 1) * pitch_of(blocks.widest()))) {}

void PixelSums::start(Range channels) {
  channels_ = channels;
  pitch_ = pitch_of(channels.count);
  std::fill_n(sums_, (gradient_->count + 1) * pitch_, 0.0);
}

// Products are rounded before they are added, so that a channel's bits do not depend on its place in a block.
template <class T> void PixelSums::add(std::span<const TapList<T>> lists, const double* g) {
  constexpr int64_t kLanes = Vec<double>::kLanes;
  const int64_t width = channels_.count;
  const int64_t pitch = pitch_;
  double* const sums = sums_;
  for (const TapList<T> list : lists) {
    const auto add_list = [&](int64_t i, auto gradient, auto add_to) {
      for (const Tap<T>& tap : list.all())
        add_to(sums + tap.index * pitch + i, gradient * double{tap.weight});
    };
    int64_t i = 0;
    for (; i + kLanes <= width; i += kLanes)
      add_list(i, load(g + i), [](double* at, Vec<double> term) { store(at, load(at) + term); });
    for (; i < width; ++i) add_list(i, g[i], [](double* at, double term) { *at += term; });
    g += width;
  }
}

void PixelSums::add(const TapRows& rows, const double* g) {
  constexpr std::array kByPitch = {add_taps<1>, add_taps<2>, add_taps<4>, add_taps<kNarrow>};
  kByPitch[std::countr_zero(static_cast<uint64_t>(pitch_))](sums_, gradient_->count, rows, g);
}

template void PixelSums::add(std::span<const TapList<float>>, const double*);
template void PixelSums::add(std::span<const TapList<double>>, const double*);

void PixelSums::write(int64_t sample) const {
  transfer_tile(matrix_of(*gradient_, sample, channels_.first), row_major(sums_, TOPS_FLOAT64, pitch_),
                gradient_->count, channels_.count);
}

}  // namespace tops::cpu::resample
