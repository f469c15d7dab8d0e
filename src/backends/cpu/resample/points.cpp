#include "backends/cpu/resample/points.h"

#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::resample {
namespace {

template <int Width, class T>
void add_taps(double* __restrict sums, const int64_t* pixels, const T* weights, int64_t count,
              const double* g) {
  for (int64_t i = 0; i < count; ++i) {
    const double weight = weights[i];
    if (weight == 0) continue;
    double* to = sums + pixels[i] * Width;
    for (int n = 0; n < Width; ++n) to[n] += weight * g[i * Width + n];
  }
}

}  // namespace

ChannelBlocks gradient_blocks(Call call, const Points& gradient) {
  const ChannelBlocks wide(gradient.channels, 32);
  const bool is_enough = gradient.samples * wide.count >= 2 * int64_t{call->threads};
  return is_enough && gradient.count <= 1 << 14 ? wide : ChannelBlocks(gradient.channels, 16);
}

SampledImage::SampledImage(Call call, const tops_operand& x, tops_dtype type, double taps)
    : pixels(Points::to_read(call, x)) {
  const int64_t size = dtype_size(type);
  const int64_t lanes = int64_t{sizeof(Vec<float>)} / size;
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
  copies_ = scratch.take_zeroed<T>(capacity_ + Vec<T>::kLanes);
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
      const TapList<T> copied = {taps_, list.count, list.divisor};
      run_step<T, false>({to + first, 0, copies_, 0, width, &copied, 0, 1, width});
    }
    to += channels.count;
  }
}

template class PixelReader<float>;
template class PixelReader<double>;

PixelSums::PixelSums(const Points& gradient, const ChannelBlocks& blocks, Scratch& scratch)
    : gradient_(&gradient), sums_(scratch.take<double>(gradient.count * blocks.widest())) {}

void PixelSums::start(Range channels) {
  channels_ = channels;
  std::fill_n(sums_, gradient_->count * channels.count, 0.0);
}

// Products are rounded before they are added, so that a channel's bits do not depend on its place in a block.
template <class T> void PixelSums::add(std::span<const TapList<T>> lists, const double* g) {
  constexpr int64_t kLanes = Vec<double>::kLanes;
  const int64_t width = channels_.count;
  double* const sums = sums_;
  for (const TapList<T> list : lists) {
    const auto add_list = [&](int64_t i, auto gradient, auto add_to) {
      for (const Tap<T>& tap : list.all())
        add_to(sums + tap.index * width + i, gradient * double{tap.weight});
    };
    int64_t i = 0;
    for (; i + kLanes <= width; i += kLanes)
      add_list(i, load(g + i), [](double* at, Vec<double> term) { store(at, load(at) + term); });
    for (; i < width; ++i) add_list(i, g[i], [](double* at, double term) { *at += term; });
    g += width;
  }
}

template <class T>
void PixelSums::add_each(const int64_t* pixels, const T* weights, int64_t count, const double* g) {
  constexpr std::array kByWidth = {add_taps<1, T>, add_taps<2, T>, add_taps<3, T>, add_taps<4, T>};
  kByWidth[channels_.count - 1](sums_, pixels, weights, count, g);
}

template void PixelSums::add_each(const int64_t*, const float*, int64_t, const double*);
template void PixelSums::add_each(const int64_t*, const double*, int64_t, const double*);
template void PixelSums::add(std::span<const TapList<float>>, const double*);
template void PixelSums::add(std::span<const TapList<double>>, const double*);

void PixelSums::write(int64_t sample) const {
  transfer_tile(matrix_of(*gradient_, sample, channels_.first),
                row_major(sums_, TOPS_FLOAT64, channels_.count), gradient_->count, channels_.count);
}

}  // namespace tops::cpu::resample
