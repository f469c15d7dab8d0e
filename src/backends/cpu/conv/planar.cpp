// The strides are 1. So if results are numbered on the grid of the padded image, each term of neighbouring
// results is a run of one channel at a fixed offset, even across the ends of rows. The price is a few results
// in each row that are discarded. A task copies a band of that grid, for one group after another.
#include "backends/cpu/conv/planar.h"

#include <numeric>

#include "backends/cpu/conv/channels_last.h"
#include "backends/cpu/conv/filters.h"
#include "backends/cpu/conv/micro_kernels.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::conv {
namespace {

using enum ConvProduct::Role;

constexpr int kMaxOutputs = 4;
// A multiple of every tile's width.
constexpr int64_t kStripVectors = 24;

// An operand as a row for each channel, and a column for each pixel along the last axis.
struct Planes {
  explicit Planes(const tops_operand& x)
      : extents(extents_of(x)), steps(steps_of(x)), corner{address_of(x), x.dtype, x.strides[1], steps[3]} {}

  Matrix at(int64_t channel, const Axes& pixel) const {
    Matrix matrix = corner.at(channel, pixel[3]);
    matrix.data +=
        (pixel[0] * steps[0] + pixel[1] * steps[1] + pixel[2] * steps[2]) * element_size(corner.dtype);
    return matrix;
  }

  Axes extents;
  Axes steps;
  Matrix corner;
};

// A transpose is a conv with its taps in reverse.
struct Grid {
  explicit Grid(const ConvProduct& product)
      : x(product.input()), out(product.out()), extents(out.extents), is_flipped(product.result == kImage) {
    const Windows& windows = product.windows;
    for (int axis = 0, own = 4 - windows.rank(); axis < windows.rank(); ++axis, ++own) {
      extents[own] += windows.span(axis) - 1;
      before[own] = is_flipped ? windows.span(axis) - 1 - windows.before[axis] : windows.before[axis];
      kernel[own] = windows.kernel[axis];
      dilation[own] = kernel[own] > 1 ? windows.dilation[axis] : 0;
    }
    steps = dense_steps(extents);
    for (int axis = 1; axis < 4; ++axis) halo += (extents[axis] - out.extents[axis]) * steps[axis];
  }

  // Of one sample, up to the last result that is kept.
  int64_t positions() const { return steps[0] - halo; }

  int64_t offset_of(int64_t tap) const {
    int64_t offset = 0;
    for (int axis = 3; axis > 0; tap /= kernel[axis--])
      offset += tap % kernel[axis] * dilation[axis] * steps[axis];
    return is_flipped ? halo - offset : offset;
  }

  // Calls visit(index, pixel, count) for each part of a range that lies in one row.
  template <class Visit> void for_each_row(int64_t sample, Range range, Visit visit) const {
    for (int64_t index = range.first, count = 0; index < range.end(); index += count) {
      const Axes pixel = {sample, index / steps[1], index / steps[2] % extents[2], index % extents[3]};
      count = std::min(extents[3] - pixel[3], range.end() - index);
      visit(index - range.first, pixel, count);
    }
  }

  Planes x;
  Planes out;
  Axes extents;
  bool is_flipped;
  Axes before = {};
  Axes kernel = {1, 1, 1, 1};
  Axes dilation = {};
  Axes steps = {};
  int64_t halo = 0;  // how far past its own position a result reads
};

template <class T> struct Job {
  const Grid& grid;
  const FilterLayout& layout;
  const T* filters;
  int64_t outputs;  // of a group
  Split groups;     // into tasks
  Split bands;
  Matrix bias;
  // Null if there is nothing to do but add the bias.
  const gemm::Epilogue<T>* epilogue;
};

template <class T> class Worker {
  using V = Vec<T>;

 public:
  Worker(const Job<T>& job, Scratch& scratch)
      : job_(&job),
        band_(take(scratch, job.layout.channels,
                   round_up(job.bands.size, kStripVectors * V::kLanes) + job.grid.halo)),
        sums_(take(scratch, job.groups.size * job.outputs,
                   round_up(job.bands.size, kStripVectors * V::kLanes))),
        offsets_(scratch.take<int64_t>(job.layout.terms())) {
    if (job.epilogue != nullptr) pixels_ = take(scratch, job.bands.size, job.groups.size * job.outputs);
    for (int64_t tap = 0; tap < job.layout.taps && !scratch.is_preparing(); ++tap) {
      for (int64_t channel = 0, offset = job.grid.offset_of(tap); channel < job.layout.channels; ++channel)
        offsets_[tap * job.layout.channels + channel] = offset + channel * band_.row_stride;
    }
  }

  bool run(int64_t sample, Range positions, Range groups) {
    static constexpr std::array kByOutputs = {&Worker::multiply<1, 8>, &Worker::multiply<2, 4>,
                                              &Worker::multiply<3, 3>, &Worker::multiply<kMaxOutputs, 3>};
    const FilterLayout& layout = job_->layout;
    for (int64_t n = 0, group = groups.first; n < groups.count; ++n, ++group) {
      fill(sample, positions, group);
      const T* filters =
          job_->filters + (layout.is_depthwise ? group * job_->outputs : layout.offset(group, 0));
      (this->*kByOutputs[job_->outputs - 1])(filters, sums_.row(n * job_->outputs), positions.count);
    }
    const Range channels = {groups.first * job_->outputs, groups.count * job_->outputs};
    return job_->epilogue != nullptr ? write_pixels(sample, positions, channels)
                                     : write_planes(sample, positions, channels);
  }

 private:
  static Strided<T> take(Scratch& scratch, int64_t rows, int64_t columns) {
    const int64_t stride = gemm::padded_stride<T>(columns);
    return {scratch.take<T>(rows * stride), stride};
  }

  void fill(int64_t sample, Range positions, int64_t group) const {
    const Grid& grid = job_->grid;
    const int64_t channels = job_->layout.channels;
    std::fill(band_.data, band_.row(channels), T{0});
    grid.for_each_row(sample, {positions.first, positions.count + grid.halo},
                      [&](int64_t at, Axes pixel, int64_t count) {
                        for (int axis = 1; axis < 4; ++axis) {
                          pixel[axis] -= grid.before[axis];
                          if (pixel[axis] >= grid.x.extents[axis] || (axis < 3 && pixel[axis] < 0)) return;
                        }
                        const int64_t skipped = std::max<int64_t>(-pixel[3], 0);
                        const int64_t end = std::min(count, grid.x.extents[3] - pixel[3]);
                        if (skipped >= end) return;
                        pixel[3] += skipped;
                        transfer_tile(matrix_of(band_.at(0, at + skipped)),
                                      grid.x.at(group * channels, pixel), channels, end - skipped);
                      });
  }

  template <int Outputs, int Vectors>
  [[gnu::flatten]] void multiply(const T* filters, T* sums, int64_t count) const {
    const int64_t terms = job_->layout.terms();
    const int64_t width = job_->layout.width(0);
    for (int64_t n = 0; n < count; n += int64_t{Vectors} * V::kLanes) {
      for (int64_t first = 0; first < terms; first += kChainTerms) {
        gemm::RegisterTile<T, Outputs, Vectors> tile;
        for (int64_t term = first, end = std::min(first + kChainTerms, terms); term < end; ++term)
          tile.add(band_.data + n + offsets_[term],
                   [&](int r, int /*v*/) { return V(filters[term * width + r]); });
        tile.write(sums + n, sums_.row_stride, first > 0);
      }
    }
  }

  // Calls visit(index, pixel, count) for the runs of a band that are kept.
  template <class Visit> void for_each_kept(int64_t sample, Range positions, Visit visit) const {
    const Axes& extents = job_->grid.out.extents;
    job_->grid.for_each_row(sample, positions, [&](int64_t at, const Axes& pixel, int64_t count) {
      if (pixel[2] < extents[2] && pixel[3] < extents[3])
        visit(at, pixel, std::min(count, extents[3] - pixel[3]));
    });
  }

  bool write_planes(int64_t sample, Range positions, Range channels) const {
    Vec<BitsOf<T>> lost = 0;
    for (int64_t row = 0; row < channels.count; ++row) {
      T bias = -0.0;
      if (job_->bias.data != nullptr)
        transfer(row_major(&bias, kDtypeOf<T>, 1), job_->bias.at(0, channels.first + row), 1, 1);
      for (T* sums = sums_.row(row); sums < sums_.row(row) + positions.count; sums += V::kLanes) {
        const V value = load(sums) + bias;
        lost = lost | as_bits(value * 0);
        store(sums, value);
      }
    }
    for_each_kept(sample, positions, [&](int64_t at, const Axes& pixel, int64_t count) {
      transfer_tile(job_->grid.out.at(channels.first, pixel), matrix_of(sums_.at(0, at)), channels.count,
                    count);
    });
    return !any(isnan(as_float(lost)));
  }

  bool write_pixels(int64_t sample, Range positions, Range channels) const {
    Range results;
    for_each_kept(sample, positions, [&](int64_t at, const Axes& pixel, int64_t count) {
      const Axes numbering = dense_steps(job_->grid.out.extents);
      if (results.count == 0)
        results.first = std::inner_product(pixel.begin(), pixel.end(), numbering.begin(), int64_t{0});
      transfer_tile(matrix_of(pixels_.at(results.count, 0)), matrix_of(sums_.at(0, at)).transposed(), count,
                    channels.count);
      results.count += count;
    });
    return job_->epilogue->write(results, channels, pixels_);
  }

  const Job<T>* job_;
  Strided<T> band_;         // a row for each channel of a group
  Strided<T> sums_;         // a row for each output of the task
  Strided<T> pixels_ = {};  // the transpose of those that are kept
  int64_t* offsets_;        // of each term, in the band
};

template <class T> bool convolve_in(Call call, const ConvProduct& product, const gemm::Stages& stages) {
  constexpr int64_t kBandBytes = 64 << 10;
  constexpr int64_t kOutputsInTask = 16;
  const Grid grid(product);
  const FilterLayout layout(*product.operands[kWeight], product.groups, product.result, kDtypeOf<T>);
  const auto* filters = static_cast<const T*>(pack_filters(call, product, layout, kDtypeOf<T>));
  const gemm::Rows out = pixel_rows(product.out());
  const int64_t outputs = out.width() / product.groups;
  const Split groups = {product.groups, std::min(product.groups, ceil_div(kOutputsInTask, outputs))};
  const int64_t images = grid.extents[0] * groups.count();
  const int64_t threads = useful_threads(
      call, static_cast<double>(out.count() * out.width()) * static_cast<double>(2 * layout.terms() + 16));
  // Each band copies the halo again.
  const int64_t ample = std::max(
      kBandBytes / int64_t{sizeof(T)} / std::max(layout.channels, groups.size * outputs), 3 * grid.halo);
  const int64_t count =
      std::max(ceil_div(grid.positions(), std::max<int64_t>(ample, 1)), ceil_div(threads, images));
  const Split bands = {grid.positions(),
                       std::min(grid.positions(),
                                round_up(ceil_div(grid.positions(), count), kStripVectors * Vec<T>::kLanes))};
  const auto* epilogue =
      stages.is_only_bias() ? nullptr : Scratch(call).make<gemm::Epilogue<T>>(call, out, stages);
  const Job<T> job = {grid, layout, filters, outputs, groups, bands, stages.bias, epilogue};
  StealingLoop loop(call, threads, [&](Scratch& scratch) { return Worker<T>(job, scratch); });
  return loop.run(images * bands.count(), [&](Worker<T>& worker, int64_t task) {
    const int64_t band = task / groups.count();
    return worker.run(band / bands.count(), bands[band % bands.count()], groups[task % groups.count()]);
  });
}

}  // namespace

bool suits_planar(const ConvProduct& product, tops_dtype compute) {
  const Windows& windows = product.windows;
  const tops_operand& out = product.out();
  const int64_t lanes = gemm::kVectorBytes / element_size(compute);
  const int64_t outputs = out.shape[1] / product.groups;
  // A depthwise conv fills the lanes with its groups.
  const int64_t filled = product.input().shape[1] == product.groups ? out.shape[1] : outputs;
  if (outputs > kMaxOutputs || 2 * filled > lanes || std::ranges::max(windows.stride) > 1 ||
      element_count(shape_of(product.input())) == 0)
    return false;
  if (FilterLayout(*product.operands[ConvProduct::kWeight], product.groups, product.result, compute)
          .is_slim())
    return false;
  double grid = 1;
  double computed = 1;  // the grid is cut short along its first axis
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const auto extent = static_cast<double>(out.shape[axis + 2]);
    grid *= extent + static_cast<double>(windows.span(axis) - 1);
    computed *= extent + static_cast<double>(axis > 0 ? windows.span(axis) - 1 : 0);
  }
  const auto pixels = static_cast<double>(element_count(spatial(out)));
  return pixels >= static_cast<double>(4 * lanes) &&
         computed * static_cast<double>(filled) <= pixels * static_cast<double>(lanes) &&
         grid <= 8 * (pixels + static_cast<double>(element_count(spatial(product.input()))));
}

bool convolve_planar(Call call, const ConvProduct& product, tops_dtype compute, const gemm::Stages& stages) {
  return (compute == TOPS_FLOAT64 ? convolve_in<double> : convolve_in<float>)(call, product, stages);
}

}  // namespace tops::cpu::conv
