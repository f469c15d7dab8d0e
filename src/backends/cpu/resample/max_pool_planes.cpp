// max_pool's gradient, one channel of one sample at a time, for the calls that tiles of channels do not suit.
//
// Each element becomes a key that holds its rank among the numbers and then its position, counted from the
// end. The greatest key of a window is thus its first maximum, and is found without a branch.
#include <span>

#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/resample/resample.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/tile_transfer.h"
// This must follow the vector primitives.
#include "formula/order.h"

namespace tops::cpu::resample {
namespace {

struct Pooling {
  Pooling(Call call, const Windows& windows)
      : x(*call.input(0)), g(*call.output_grad()), to(*call.input_grad(0)) {
    const int missing = 3 - windows.rank();
    std::ranges::copy(windows.dilation, dilation.begin() + missing);
    for (int axis = 0; axis < 3; ++axis) {
      inside[axis] = std::span(Scratch(call).take<Windows::Inside>(g.extents[axis]), g.extents[axis]);
      if (call.is_preparing()) continue;
      for (int64_t position = 0; position < g.extents[axis]; ++position)
        inside[axis][position] =
            axis < missing ? Windows::Inside{0, 1} : windows.inside(axis - missing, position);
    }
  }

  Images x;
  Images g;
  Images to;
  Triple dilation = {1, 1, 1};
  std::array<std::span<Windows::Inside>, 3> inside;
};

int64_t channel_size(const Images& images) {
  return images.extents[0] * images.extents[1] * images.extents[2];
}

// Calls visit(matrix, offset) for the rows and columns at each depth of a channel.
template <class Visit>
void for_each_plane(const Images& images, int64_t sample, int64_t channel, Visit visit) {
  for (int64_t depth = 0; depth < images.extents[0]; ++depth) {
    const TileView view = images.view({sample, {channel, 1}, {Range{depth, 1}, Range{}, Range{}}});
    const Matrix plane = {view.data, view.dtype, view.strides[1], view.strides[2]};
    visit(plane, depth * images.extents[1] * images.extents[2]);
  }
}

class MaxPoolBackward {
 public:
  MaxPoolBackward(const Pooling& pooling, Scratch& scratch)
      : pooling_(&pooling),
        size_(channel_size(pooling.x)),
        width_(pooling.x.extents[2]),
        values_(scratch.take<float>(std::max(size_, channel_size(pooling.g)))),
        keys_(scratch.take<uint64_t>(size_)),
        columns_(scratch.take<uint64_t>(width_)),
        sums_(scratch.take<double>(size_)) {}

  void run(int64_t sample, int64_t channel) {
    const Pooling& pooling = *pooling_;
    read(pooling.x, sample, channel);
    for (int64_t i = 0, end = size_; i < end; ++i)
      keys_[i] = uint64_t{formula::order_key(values_[i])} << 32 | ~static_cast<uint32_t>(i);
    read(pooling.g, sample, channel);
    std::fill_n(sums_, size_, 0.0);
    const float* g = values_;
    for (const Windows::Inside& depths : pooling.inside[0]) {
      for (const Windows::Inside& rows : pooling.inside[1]) {
        find_in_columns(depths, rows);
        scatter_gradient(g);
        g += pooling.g.extents[2];
      }
    }
    for_each_plane(pooling.to, sample, channel, [&](Matrix plane, int64_t offset) {
      transfer(plane, row_major(sums_ + offset, TOPS_FLOAT64, width_), pooling.to.extents[1], width_);
    });
  }

 private:
  void read(const Images& from, int64_t sample, int64_t channel) const {
    for_each_plane(from, sample, channel, [&](Matrix plane, int64_t offset) {
      transfer(row_major(values_ + offset, TOPS_FLOAT32, from.extents[2]), plane, from.extents[1],
               from.extents[2]);
    });
  }

  void find_in_columns(Windows::Inside depths, Windows::Inside rows) const {
    const int64_t width = width_;
    uint64_t* __restrict best = columns_;
    std::fill_n(best, width, 0);
    for (int64_t d = 0; d < depths.kernel_elements; ++d) {
      const int64_t top =
          (depths.first_pixel + d * pooling_->dilation[0]) * pooling_->x.extents[1] + rows.first_pixel;
      for (int64_t r = 0; r < rows.kernel_elements; ++r) {
        const uint64_t* row = keys_ + (top + r * pooling_->dilation[1]) * width;
        for (int64_t i = 0; i < width; ++i) best[i] = std::max(best[i], row[i]);
      }
    }
  }

  void scatter_gradient(const float* g) const {
    const int64_t dilation = pooling_->dilation[2];
    const uint64_t* columns = columns_;
    double* sums = sums_;
    for (const auto [first, kernel_elements] : pooling_->inside[2]) {
      uint64_t best = 0;
      for (int64_t kernel_element = 0; kernel_element < kernel_elements; ++kernel_element)
        best = std::max(best, columns[first + kernel_element * dilation]);
      sums[~static_cast<uint32_t>(best)] += *g++;
    }
  }

  const Pooling* pooling_;
  int64_t size_;
  int64_t width_;
  float* values_;
  uint64_t* keys_;
  uint64_t* columns_;  // the greatest key of each, in a row of windows
  double* sums_;
};

}  // namespace

void max_pool_backward_by_planes(Call call, const Windows& windows) {
  constexpr int64_t kMaxChannelSize = 1 << 20;
  const tops_operand& x = *call.input(0);
  if (working_float(call) == TOPS_FLOAT64 || element_count(spatial(x)) > kMaxChannelSize)
    fail(TOPS_ERROR_UNSUPPORTED, "with these windows and channels, it takes no float64 and no large images");
  const Pooling pooling(call, windows);
  const int64_t channels = x.shape[0] * x.shape[1];
  const int64_t threads = useful_threads(call, 8 * static_cast<double>(element_count(shape_of(x))));
  Workers<MaxPoolBackward> workers(call, std::min(threads, channels),
                                   [&](Scratch& scratch) { return MaxPoolBackward(pooling, scratch); });
  workers.run(channels,
              [&](MaxPoolBackward& worker, int64_t n) { worker.run(n / x.shape[1], n % x.shape[1]); });
}

}  // namespace tops::cpu::resample
