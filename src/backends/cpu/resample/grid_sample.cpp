// grid_sample. The taps of a run of points are found with a point in each lane, and are then folded with a
// channel in each. An image with few channels keeps a point in each lane throughout.
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/resample/loops.h"
#include "backends/cpu/resample/points.h"
#include "backends/cpu/simd/lanes.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu {
namespace {

using namespace resample;

constexpr int kMaxAxes = 3;
// The most points whose taps are listed at once.
constexpr int64_t kRun = 128;
// In place of an axis: the weights themselves, and not their slopes along one.
constexpr int kNoAxis = -1;
// The two ways round differently, so this must not depend on the layout.
constexpr int64_t kFewChannels = 16;

struct Grid {
  explicit Grid(Call call)
      : points(Points::to_read(call, *grid_as_image(*call.input(1)).operand())), runs{points.count, kRun} {
    for (int n = 0; n < rank(); ++n) {
      axes[n] = grid_axis(call, n);
      taps *= axes[n].taps();
    }
  }

  int rank() const { return static_cast<int>(points.channels); }
  double all_taps() const {
    return static_cast<double>(points.samples * points.count) * static_cast<double>(taps);
  }
  // Listing a tap costs about as much as reading a few channels of it.
  int64_t bytes(int64_t channels) const {
    return bytes_of(points.samples * points.count * (channels + 8), 4 * taps);
  }

  Points points;
  Split runs;
  std::array<formula::GridAxis, kMaxAxes> axes = {};
  int64_t taps = 1;  // of a point
};

template <class T> class GridLists {
 public:
  // Neighbouring pixels are `stride` apart in the taps.
  GridLists(const Grid& grid, int64_t stride, Scratch& scratch)
      : grid_(&grid),
        stride_(stride),
        numbers_(scratch.take_zeroed<T>(kRun)),
        along_(scratch.take<Along>(grid.rank())),
        crossed_pixels_(scratch.take<int64_t>(grid.taps * kRun)),
        crossed_weights_(scratch.take<T>(grid.rank() * grid.taps * kRun)),
        taps_(scratch.take<Tap<T>>(grid.taps * kRun)),
        lists_(scratch.take<TapList<T>>(kRun)) {}

  void locate(int64_t sample, Range points) {
    count_ = points.count;
    int64_t stride = stride_;
    for (int axis = grid_->rank() - 1; axis >= 0; stride *= grid_->axes[axis--].pixels) {
      transfer(row_major(numbers_, kDtypeOf<T>, kRun),
               matrix_of(grid_->points, sample, axis).at(points.first, 0).transposed(), 1, count_);
      constexpr std::array kByMode = {find_taps<formula::kGridLinear>, find_taps<formula::kGridNearest>,
                                      find_taps<formula::kGridCubic>};
      kByMode[grid_->axes[axis].mode](grid_->axes[axis], numbers_, count_, stride, along_[axis]);
    }
    pixels_ = cross(
        crossed_pixels_, [&](int axis) { return along_[axis].pixels.data(); }, std::plus());
  }

  // These two have a row of kRun for each tap, which is filled to a whole vector. Every tap's pixel is in x,
  // even if its weight is 0.
  const int64_t* pixels() const { return pixels_; }
  // The weights themselves, or their slopes along an axis. Each axis's slopes have their own memory.
  const T* weigh(int by) {
    return cross(
        crossed_weights_ + std::max(by, 0) * grid_->taps * kRun,
        [&](int axis) { return (axis == by ? along_[axis].slopes : along_[axis].weights).data(); },
        std::multiplies());
  }

  // The same as a list for each point, without the weights of 0.
  std::span<const TapList<T>> lists(int by) {
    const int64_t taps = grid_->taps;
    const int64_t* pixels = pixels_;
    const T* weights = weigh(by);
    Tap<T>* next = taps_;
    for (TapList<T>& list : std::span(lists_, count_)) {
      Tap<T>* const first = next;
      for (int64_t at = 0; at < taps * kRun; at += kRun) {
        const T weight = weights[at];
        *next = {pixels[at], weight};
        next += weight != 0 ? 1 : 0;
      }
      list = {first, next - first, 1};
      ++pixels;
      ++weights;
    }
    return {lists_, static_cast<size_t>(count_)};
  }

 private:
  static constexpr int64_t kLanes = Vec<T>::kLanes;

  struct Along {
    std::array<int64_t, 4 * kRun> pixels;
    std::array<T, 4 * kRun> weights;
    std::array<T, 4 * kRun> slopes;
  };

  // With the mode a constant, the taps stay in registers.
  template <formula::GridMode Mode>
  [[gnu::flatten]] static void find_taps(formula::GridAxis rule, const T* numbers, int64_t count,
                                         int64_t stride, Along& to) {
    rule.mode = Mode;
    alignas(kCacheLine) std::array<T, 4 * kRun> pixels;
    const int64_t padded = round_up(count, kLanes);
    for (int64_t i = 0; i < padded; i += kLanes) {
      const formula::GridTaps<Vec<T>> found = rule.taps_at(load(numbers + i));
      for (int n = 0; n < rule.taps(); ++n) {
        store(&pixels[n * kRun + i], found.pixel[n]);
        store(&to.weights[n * kRun + i], found.weight[n]);
        store(&to.slopes[n * kRun + i], found.slope[n]);
      }
    }
    for (int64_t row = 0; row < rule.taps() * kRun; row += kRun) {
      for (int64_t i = row; i < row + padded; ++i) to.pixels[i] = static_cast<int32_t>(pixels[i]) * stride;
    }
  }

  // Joins each tap along an axis with each along the next.
  template <class U, class Rows, class Join> const U* cross(U* to, Rows rows_of, Join join) const {
    const int64_t each = grid_->axes[0].taps();
    const int64_t padded = round_up(count_, kLanes);
    const U* from = rows_of(0);
    int64_t taps = each;
    for (int axis = 1; axis < grid_->rank(); ++axis, from = to, taps *= each) {
      const U* along = rows_of(axis);
      // From the last, so that each row is read before it is replaced.
      for (int64_t tap = taps - 1; tap >= 0; --tap) {
        for (int64_t n = each - 1; n >= 0; --n) {
          for (int64_t i = 0; i < padded; i += Vec<U>::kLanes)
            store(to + (tap * each + n) * kRun + i,
                  join(load(from + tap * kRun + i), load(along + n * kRun + i)));
        }
      }
    }
    return from;
  }

  const Grid* grid_;
  int64_t stride_;
  int64_t count_ = 0;
  T* numbers_;
  Along* along_;
  int64_t* crossed_pixels_;
  T* crossed_weights_;
  const int64_t* pixels_ = nullptr;
  Tap<T>* taps_;
  TapList<T>* lists_;
};

struct ReadJob {
  const Grid& grid;
  const SampledImage& image;
  ChannelBlocks blocks;
  const Points& result;  // the output, or the grid's gradient
  const Points* g;       // null going forward
};

// A task is a run of points.
template <class T> class Reader {
 public:
  Reader(const ReadJob& job, Scratch& scratch)
      : job_(&job),
        lists_(job.grid, 1, scratch),
        x_(job.image, job.grid.taps, scratch),
        values_(scratch.take<T>(kRun * job.blocks.widest() + Vec<T>::kLanes)),
        g_(job.g != nullptr ? scratch.take<T>(kRun * job.blocks.widest()) : nullptr) {}

  void run(int64_t task, StopCheck /*should_stop*/) {
    const Split& runs = job_->grid.runs;
    const int64_t sample = task / runs.count();
    const Range points = runs[task % runs.count()];
    lists_.locate(sample, points);
    if (job_->g != nullptr) return write_gradient(sample, points);
    const std::span<const TapList<T>> lists = lists_.lists(kNoAxis);
    for (int64_t block = 0; block < job_->blocks.count; ++block) {
      const Range channels = job_->blocks[block];
      x_.read(values_, sample, channels, lists);
      transfer_tile(matrix_of(job_->result, sample, channels.first).at(points.first, 0),
                    row_major(values_, kDtypeOf<T>, channels.count), points.count, channels.count);
    }
  }

 private:
  static double dot(const T* a, const T* b, int64_t count) {
    constexpr int64_t kLanes = Vec<T>::kLanes;
    double total = 0;
    int64_t i = 0;
    if (count >= kLanes) {
      Vec<T> sums = 0;
      for (; i + kLanes <= count; i += kLanes) sums = fma(load(a + i), load(b + i), sums);
      total = across_lanes(sums, std::plus()).raw.get(0);
    }
    for (; i < count; ++i) total += double{a[i]} * b[i];
    return total;
  }

  void write_gradient(int64_t sample, Range points) {
    for (int axis = 0; axis < job_->grid.rank(); ++axis) {
      const std::span<const TapList<T>> lists = lists_.lists(axis);
      std::array<double, kRun> sums = {};
      for (int64_t block = 0; block < job_->blocks.count; ++block) {
        const auto [first, width] = job_->blocks[block];
        x_.read(values_, sample, {first, width}, lists);
        if (axis == 0 || job_->blocks.count > 1) {
          transfer_tile(row_major(g_, kDtypeOf<T>, width),
                        matrix_of(*job_->g, sample, first).at(points.first, 0), points.count, width);
        }
        for (int64_t i = 0; i < points.count; ++i) {
          if (lists[i].count > 0) sums[i] += dot(values_ + i * width, g_ + i * width, width);
        }
      }
      transfer(matrix_of(job_->result, sample, axis).at(points.first, 0).transposed(),
               row_major(sums.data(), TOPS_FLOAT64, kRun), 1, points.count);
    }
  }

  const ReadJob* job_;
  GridLists<T> lists_;
  PixelReader<T> x_;
  T* values_;
  T* g_;
};

// A Reader for few channels, whose x has type T. One short load takes a group of a pixel's channels.
template <class T> class PlaneReader {
 public:
  PlaneReader(const ReadJob& job, Scratch& scratch)
      : job_(&job),
        lists_(job.grid, job.image.pixels.stride, scratch),
        values_(scratch.take_zeroed<T>(job.grid.taps * kGroup * kLanes)),
        results_(scratch.take<T>(kFewChannels * kRun)),
        g_(job.g != nullptr ? scratch.take_zeroed<T>(job.g->channels * kRun) : nullptr) {}

  void run(int64_t task, StopCheck /*should_stop*/) {
    const Grid& grid = job_->grid;
    const int64_t sample = task / grid.runs.count();
    const Range points = grid.runs[task % grid.runs.count()];
    const int64_t channels = job_->image.pixels.channels;
    const auto in_memory = [&](const Points& x) {
      return matrix_of(x, sample, 0).at(points.first, 0).transposed();
    };
    lists_.locate(sample, points);
    std::array<const T*, kMaxAxes> weights = {};
    if (g_ == nullptr) {
      weights[0] = lists_.weigh(kNoAxis);
    } else {
      for (int axis = 0; axis < grid.rank(); ++axis) weights[axis] = lists_.weigh(axis);
      transfer(row_major(g_, kDtypeOf<T>, kRun), in_memory(*job_->g), channels, points.count);
      std::fill_n(results_, grid.rank() * kRun, T{0});
    }
    for (int64_t next = 0; next < channels; next += kGroup) {
      // The last group overlaps the one before it.
      const int64_t first = std::max<int64_t>(std::min(next, channels - kGroup), 0);
      const auto* x = reinterpret_cast<const T*>(matrix_of(job_->image.pixels, sample, first).data);
      for (int64_t i = 0; i < points.count; i += kLanes) {
        gather(x, lists_.pixels() + i);
        if (g_ == nullptr) {
          const Folded found = fold(weights[0] + i);
          unrolled<kGroup>([&](int n) { store(results_ + (first + n) * kRun + i, found.sums[n]); });
          continue;
        }
        for (int axis = 0; axis < grid.rank(); ++axis) {
          const Folded slopes = fold(weights[axis] + i);
          V total = load(results_ + axis * kRun + i);
          unrolled<kGroup>([&](int n) {
            if (first + n < next || first + n >= channels) return;
            total = select(slopes.greatest != 0,
                           fma(slopes.sums[n], load(g_ + (first + n) * kRun + i), total), total);
          });
          store(results_ + axis * kRun + i, total);
        }
      }
    }
    transfer(in_memory(job_->result), row_major(results_, kDtypeOf<T>, kRun), job_->result.channels,
             points.count);
  }

 private:
  using V = Vec<T>;
  static constexpr int64_t kLanes = V::kLanes;
  static constexpr int kGroup = kSegmentLanes<T>;

  struct Folded {
    std::array<V, kGroup> sums;
    V greatest;  // of the weights' sizes
  };

  TOPS_INLINE void gather(const T* x, const int64_t* pixels) {
    const int64_t width = std::min<int64_t>(job_->image.pixels.channels, kGroup);
    const int64_t stride = job_->image.pixels.channel_stride;
    const bool is_direct = job_->image.is_direct;
    T* to = values_;
    for (int64_t taps = job_->grid.taps; taps > 0; --taps, pixels += kRun, to += kGroup * kLanes) {
      if (is_direct) {
        const auto columns = load_columns<T>([&](int lane) { return x + pixels[lane]; });
        unrolled<kGroup>([&](int n) { store(to + n * kLanes, columns[n]); });
        continue;
      }
      for (int64_t n = 0; n < width; ++n) {
        Native<T> lanes = {};
#pragma GCC unroll 16
        for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = (x + n * stride)[pixels[lane]];
        store(to + n * kLanes, std::bit_cast<V>(lanes));
      }
    }
  }

  TOPS_INLINE Folded fold(const T* weights) const {
    Folded found;
    unrolled<kGroup>([&](int n) { found.sums[n] = 0; });
    found.greatest = 0;
    for (int64_t tap = 0; tap < job_->grid.taps; ++tap) {
      const V weight = load(weights + tap * kRun);
      unrolled<kGroup>([&](int n) {
        V& sum = found.sums[n];
        sum = select(weight != 0, fma(weight, load(values_ + (tap * kGroup + n) * kLanes), sum), sum);
      });
      found.greatest = max_unordered(found.greatest, abs(weight));
    }
    return found;
  }

  const ReadJob* job_;
  GridLists<T> lists_;
  T* values_;  // [taps, kGroup, kLanes]
  T* results_;
  T* g_;
};

struct SumJob {
  const Grid& grid;
  const Points& g;
  const Points& result;
  ChannelBlocks blocks;
};

// A task is a block of channels of one sample of x's gradient.
template <class T> class Summer {
 public:
  Summer(const SumJob& job, Scratch& scratch)
      : job_(&job),
        lists_(job.grid, 1, scratch),
        sums_(job.result, job.blocks, scratch),
        weights_(scratch.take<double>(job.grid.taps * kRun)),
        g_(scratch.take_zeroed<double>(kRun * PixelSums::pitch_of(job.blocks.widest()))) {}

  void run(int64_t task, StopCheck should_stop) {
    const int64_t sample = task / job_->blocks.count;
    const Range channels = job_->blocks[task % job_->blocks.count];
    const Split& runs = job_->grid.runs;
    sums_.start(channels);
    for (int64_t run = 0; run < runs.count(); ++run) {
      if (run % 64 == 63 && should_stop(run, runs.count())) return;
      lists_.locate(sample, runs[run]);
      const auto [first, count] = runs[run];
      const Matrix g = matrix_of(job_->g, sample, channels.first).at(first, 0);
      if (job_->result.channels > kFewChannels) {
        transfer_tile(row_major(g_, TOPS_FLOAT64, channels.count), g, count, channels.count);
        sums_.add(lists_.lists(kNoAxis), g_);
      } else {
        transfer(row_major(g_, TOPS_FLOAT64, kRun), g.transposed(), channels.count, count);
        const int64_t taps = job_->grid.taps;
        const T* weights = lists_.weigh(kNoAxis);
        for (int64_t at = 0; at < taps * kRun; at += kRun) std::copy_n(weights + at, count, weights_ + at);
        sums_.add(TapRows{lists_.pixels(), weights_, taps, count, kRun}, g_);
      }
    }
    sums_.write(sample);
  }

 private:
  const SumJob* job_;
  GridLists<T> lists_;
  PixelSums sums_;
  double* weights_;
  double* g_;
};

template <template <class> class Worker, class Job> void run_tasks(Call call, const Job& job, int64_t tasks) {
  const int64_t bytes = job.grid.bytes(job.blocks.channels);
  sampling_type(call) == TOPS_FLOAT64 ? run_tiles<Worker<double>>(call, job, tasks, bytes)
                                      : run_tiles<Worker<float>>(call, job, tasks, bytes);
}

void read_points(Call call, const Grid& grid, const tops_operand& out, const Points* g) {
  Points::write_to(call, out, [&](const Points& result) {
    const tops_operand& x = *call.input(0);
    const tops_dtype type = sampling_type(call);
    const int64_t tasks = result.samples * grid.runs.count();
    if (x.shape[1] <= kFewChannels) {
      // x is copied if it has another type, and never for a lone channel's sake.
      const double taps = x.dtype != type ? INFINITY : x.shape[1] == 1 ? 0 : grid.all_taps();
      const SampledImage image(call, x, type, taps, kSegmentLanes<std::byte>);
      return run_tasks<PlaneReader>(call, ReadJob{grid, image, {x.shape[1], 1}, result, g}, tasks);
    }
    const SampledImage image(call, x, type, grid.all_taps());
    run_tasks<Reader>(call, ReadJob{grid, image, {x.shape[1], 64}, result, g}, tasks);
  });
}

void forward(Call call) {
  if (element_count(shape_of(*call.output())) > 0) read_points(call, Grid(call), *call.output(), nullptr);
}

void backward(Call call) {
  const bool is_empty = element_count(shape_of(*call.output_grad())) == 0;
  const bool is_flat = is_empty || call.attr("mode").integer == formula::kGridNearest;
  if (is_flat) write_zeros(call, call.input_grad(1));
  if (is_empty) return write_zeros(call, call.input_grad(0));
  const Grid grid(call);
  const Points g = Points::to_read(call, *call.output_grad());
  if (!is_flat && call.input_grad(1) != nullptr)
    read_points(call, grid, *grid_as_image(*call.input_grad(1)).operand(), &g);
  if (call.input_grad(0) == nullptr) return;
  Points::write_to(call, *call.input_grad(0), [&](const Points& result) {
    const int64_t narrow = result.channels / ceil_div(result.channels, PixelSums::kNarrow);
    const SumJob job = {grid, g, result,
                        result.channels <= kFewChannels ? ChannelBlocks(result.channels, narrow)
                                                        : gradient_blocks(call, result)};
    run_tasks<Summer>(call, job, result.samples * job.blocks.count);
  });
}

}  // namespace

void add_grid_sample(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<forward, backward>("grid_sample")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
