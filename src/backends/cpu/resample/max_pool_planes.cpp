// max_pool's indices, one channel of one sample at a time, and its gradient where tiles of channels do not
// suit.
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
      : is_forward(call->pass == TOPS_FORWARD),
        x(*call.input(0)),
        pooled(is_forward ? *call.output(1) : *call.output_grad()),
        to(is_forward ? *call.output(1) : *call.input_grad(0)) {
    const int missing = 3 - windows.rank();
    std::ranges::copy(windows.dilation, dilation.begin() + missing);
    for (int axis = 0; axis < 3; ++axis) {
      inside[axis] =
          std::span(Scratch(call).take<Windows::Inside>(pooled.extents[axis]), pooled.extents[axis]);
      if (call.is_preparing()) continue;
      for (int64_t position = 0; position < pooled.extents[axis]; ++position)
        inside[axis][position] =
            axis < missing ? Windows::Inside{0, 1} : windows.inside(axis - missing, position);
    }
  }

  bool is_forward;
  Images x;
  Images pooled;  // the indices, or the output's gradient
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

class MaximaFinder {
 public:
  MaximaFinder(const Pooling& pooling, Scratch& scratch)
      : pooling_(&pooling),
        size_(channel_size(pooling.x)),
        width_(pooling.x.extents[2]),
        values_(scratch.take<float>(std::max(size_, channel_size(pooling.pooled)))),
        keys_(scratch.take<uint64_t>(size_)),
        columns_(scratch.take<uint64_t>(width_)),
        found_(scratch.take<uint32_t>(channel_size(pooling.pooled))),
        sums_(scratch.take<double>(pooling.is_forward ? 0 : size_)) {}

  void run(int64_t sample, int64_t channel) {
    const Pooling& pooling = *pooling_;
    read(pooling.x, sample, channel);
    for (int64_t i = 0, end = size_; i < end; ++i)
      keys_[i] = uint64_t{formula::order_key(values_[i])} << 32 | ~static_cast<uint32_t>(i);
    uint32_t* found = found_;
    for (const Windows::Inside& depths : pooling.inside[0]) {
      for (const Windows::Inside& rows : pooling.inside[1]) {
        find_in_columns(depths, rows);
        find_in_windows(found);
        found += pooling.pooled.extents[2];
      }
    }
    if (pooling.is_forward) return write(found_, sample, channel);
    read(pooling.pooled, sample, channel);
    std::fill_n(sums_, size_, 0.0);
    for (int64_t i = 0, end = found - found_; i < end; ++i) sums_[found_[i]] += values_[i];
    write(sums_, sample, channel);
  }

 private:
  template <class T> void write(T* from, int64_t sample, int64_t channel) const {
    const Triple& extents = pooling_->to.extents;
    for_each_plane(pooling_->to, sample, channel, [&](Matrix plane, int64_t offset) {
      transfer(plane, row_major(from + offset, kDtypeOf<T>, extents[2]), extents[1], extents[2]);
    });
  }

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

  void find_in_windows(uint32_t* found) const {
    const int64_t dilation = pooling_->dilation[2];
    const uint64_t* columns = columns_;
    for (const auto [first, kernel_elements] : pooling_->inside[2]) {
      uint64_t best = 0;
      for (int64_t kernel_element = 0; kernel_element < kernel_elements; ++kernel_element)
        best = std::max(best, columns[first + kernel_element * dilation]);
      *found++ = ~static_cast<uint32_t>(best);
    }
  }

  const Pooling* pooling_;
  int64_t size_;
  int64_t width_;
  float* values_;
  uint64_t* keys_;
  uint64_t* columns_;  // the greatest key of each, in a row of windows
  uint32_t* found_;    // the position of each window's first maximum
  double* sums_;
};

}  // namespace

void max_pool_by_planes(Call call, const Windows& windows) {
  constexpr int64_t kMaxChannelSize = 1 << 20;
  const tops_operand& x = *call.input(0);
  if (holding_float(x.dtype, working_float(call)) == TOPS_FLOAT64 ||
      element_count(spatial(x)) > kMaxChannelSize)
    fail(TOPS_ERROR_UNSUPPORTED, "for this call it takes only what float32 holds, and no large images");
  const Pooling pooling(call, windows);
  const int64_t channels = x.shape[0] * x.shape[1];
  const int64_t threads = useful_threads(call, 8 * static_cast<double>(element_count(shape_of(x))));
  Workers<MaximaFinder> workers(call, std::min(threads, channels),
                                [&](Scratch& scratch) { return MaximaFinder(pooling, scratch); });
  workers.run(channels, [&](MaximaFinder& worker, int64_t n) { worker.run(n / x.shape[1], n % x.shape[1]); });
}

}  // namespace tops::cpu::resample
