// grid_sample. The taps of a run of points are found with a point in each lane, and are then folded with a
// channel in each. An image with few channels keeps a point in each lane throughout.
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/resample/points.h"
#include "backends/cpu/simd/lanes.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu {
namespace {

using namespace resample;

constexpr int kMaxAxes = 3;
// The most points whose taps are listed at once.
constexpr int64_t kRun = 64;
// In place of an axis: the weights themselves, and not their slopes along one.
constexpr int kNoAxis = -1;
// The two ways round differently, so this must not depend on the layout.
constexpr int64_t kFewChannels = 4;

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
  GridLists(const Grid& grid, Scratch& scratch)
      : grid_(&grid),
        along_(scratch.take<Along>(grid.rank())),
        pixels_(scratch.take<int64_t>(grid.taps * kRun)),
        weights_(scratch.take<T>(grid.taps * kRun)),
        taps_(scratch.take<Tap<T>>(grid.taps * kRun)),
        lists_(scratch.take<TapList<T>>(kRun)) {}

  void locate(int64_t sample, Range points) {
    count_ = points.count;
    for (int axis = 0; axis < grid_->rank(); ++axis) {
      alignas(kCacheLine) std::array<T, kRun> numbers = {};
      transfer(row_major(numbers.data(), kDtypeOf<T>, kRun),
               matrix_of(grid_->points, sample, axis).at(points.first, 0).transposed(), 1, count_);
      constexpr std::array kByMode = {find_taps<formula::kGridLinear>, find_taps<formula::kGridNearest>,
                                      find_taps<formula::kGridCubic>};
      kByMode[grid_->axes[axis].mode](grid_->axes[axis], numbers, along_[axis]);
    }
  }

  // Fills `pixels` and `weights`, with the weights themselves or with their slopes along an axis.
  void weigh(int by) {
    std::fill_n(pixels_, kRun, 0);
    std::fill_n(weights_, kRun, T{1});
    int64_t taps = 1;
    for (int axis = 0; axis < grid_->rank(); ++axis) {
      const Along& along = along_[axis];
      const int each = grid_->axes[axis].taps();
      // From the last, so that each row is read before it is replaced.
      for (int64_t tap = taps * each - 1; tap >= 0; --tap) {
        extend(tap, tap / each, grid_->axes[axis].pixels, along.pixels[tap % each],
               (axis == by ? along.slopes : along.weights)[tap % each]);
      }
      taps *= each;
    }
  }

  // These have a row of kRun for each tap.
  const int64_t* pixels() const { return pixels_; }
  const T* weights() const { return weights_; }

  // The same as a list for each point, without the weights of 0.
  std::span<const TapList<T>> lists(int by) {
    weigh(by);
    const int64_t taps = grid_->taps;
    const int64_t* pixels = pixels_;
    const T* weights = weights_;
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
  using Row = std::array<T, kRun>;
  struct Along {
    std::array<Row, 4> pixels;
    std::array<Row, 4> weights;
    std::array<Row, 4> slopes;
  };

  // With the mode a constant, the taps stay in registers.
  template <formula::GridMode Mode>
  [[gnu::flatten]] static void find_taps(formula::GridAxis rule, const Row& numbers, Along& to) {
    rule.mode = Mode;
    for (int64_t i = 0; i < kRun; i += Vec<T>::kLanes) {
      const formula::GridTaps<Vec<T>> found = rule.taps_at(load(&numbers[i]));
      for (int n = 0; n < rule.taps(); ++n) {
        store(&to.pixels[n][i], found.pixel[n]);
        store(&to.weights[n][i], found.weight[n]);
        store(&to.slopes[n][i], found.slope[n]);
      }
    }
  }

  // Makes one row of taps from another, and from a tap along the next axis.
  [[gnu::noinline]] void extend(int64_t to, int64_t from, int64_t extent, const Row& pixels,
                                const Row& weights) {
    std::array<int64_t, kRun> numbers;
    for (int64_t i = 0; i < kRun; ++i)
      numbers[i] = pixels_[from * kRun + i] * extent + static_cast<int32_t>(pixels[i]);
    std::ranges::copy(numbers, pixels_ + to * kRun);
    for (int64_t i = 0; i < kRun; i += Vec<T>::kLanes)
      store(weights_ + to * kRun + i, load(weights_ + from * kRun + i) * load(&weights[i]));
  }

  const Grid* grid_;
  int64_t count_ = 0;
  Along* along_;
  int64_t* pixels_;  // [taps, kRun]
  T* weights_;
  Tap<T>* taps_;
  TapList<T>* lists_;
};

struct ReadJob {
  const Grid& grid;
  const Points& x;
  const SampledImage* image;  // null for few channels
  ChannelBlocks blocks;
  const Points& result;  // the output, or the grid's gradient
  const Points* g;       // null going forward
};

// A task is a run of points.
template <class T> class Reader {
 public:
  Reader(const ReadJob& job, Scratch& scratch)
      : job_(&job),
        lists_(job.grid, scratch),
        x_(*job.image, job.grid.taps, scratch),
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

// A Reader for few channels, whose x is in any layout but has type T.
template <class T> class PlaneReader {
 public:
  PlaneReader(const ReadJob& job, Scratch& scratch)
      : job_(&job),
        lists_(job.grid, scratch),
        values_(scratch.take<T>(kFewChannels * job.grid.taps * kRun)) {}

  void run(int64_t task, StopCheck /*should_stop*/) {
    const Grid& grid = job_->grid;
    const int64_t sample = task / grid.runs.count();
    const Range points = grid.runs[task % grid.runs.count()];
    const int64_t channels = job_->x.channels;
    const auto in_memory = [&](const Points& x) {
      return matrix_of(x, sample, 0).at(points.first, 0).transposed();
    };
    alignas(kCacheLine) std::array<T, kFewChannels * kRun> results;
    lists_.locate(sample, points);
    lists_.weigh(job_->g != nullptr ? 0 : kNoAxis);
    gather(sample);
    if (job_->g == nullptr) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t i = 0; i < kRun; i += kLanes) store(&results[channel * kRun + i], fold(channel, i).sum);
      }
    } else {
      alignas(kCacheLine) std::array<T, kFewChannels* kRun> g = {};
      transfer(row_major(g.data(), kDtypeOf<T>, kRun), in_memory(*job_->g), channels, points.count);
      for (int axis = 0; axis < grid.rank(); ++axis) {
        if (axis > 0) lists_.weigh(axis);
        for (int64_t i = 0; i < kRun; i += kLanes) {
          V total = 0;
          for (int64_t channel = 0; channel < channels; ++channel) {
            const Folded slope = fold(channel, i);
            total = select(slope.greatest != 0, fma(slope.sum, load(&g[channel * kRun + i]), total), total);
          }
          store(&results[axis * kRun + i], total);
        }
      }
    }
    transfer(in_memory(job_->result), row_major(results.data(), kDtypeOf<T>, kRun), job_->result.channels,
             points.count);
  }

 private:
  using V = Vec<T>;
  static constexpr int64_t kLanes = V::kLanes;

  struct Folded {
    V sum;
    V greatest;  // of the weights' sizes
  };

  // Every tap's pixel is in x, even if its weight is 0.
  void gather(int64_t sample) {
    const int64_t count = job_->grid.taps * kRun;
    const int64_t* pixels = lists_.pixels();
    const int64_t stride = job_->x.stride;
    for (int64_t channel = 0; channel < job_->x.channels; ++channel) {
      const auto* from = reinterpret_cast<const T*>(matrix_of(job_->x, sample, channel).data);
      T* __restrict to = values_ + channel * count;
#pragma GCC unroll 8
      for (int64_t i = 0; i < count; ++i) to[i] = from[pixels[i] * stride];
    }
  }

  Folded fold(int64_t channel, int64_t first) const {
    const int64_t count = job_->grid.taps * kRun;
    Folded found = {0, 0};
    for (int64_t at = first; at < count; at += kRun) {
      const V weight = load(lists_.weights() + at);
      found.sum =
          select(weight != 0, fma(weight, load(values_ + channel * count + at), found.sum), found.sum);
      found.greatest = max_unordered(found.greatest, abs(weight));
    }
    return found;
  }

  const ReadJob* job_;
  GridLists<T> lists_;
  T* values_;  // [channels, taps, kRun]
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
        lists_(job.grid, scratch),
        sums_(job.result, job.blocks, scratch),
        g_(scratch.take<double>(kRun * job.blocks.widest())) {}

  void run(int64_t task, StopCheck should_stop) {
    const int64_t sample = task / job_->blocks.count;
    const Range channels = job_->blocks[task % job_->blocks.count];
    const Split& runs = job_->grid.runs;
    sums_.start(channels);
    for (int64_t run = 0; run < runs.count(); ++run) {
      if (run % 64 == 63 && should_stop(run, runs.count())) return;
      lists_.locate(sample, runs[run]);
      transfer_tile(row_major(g_, TOPS_FLOAT64, channels.count),
                    matrix_of(job_->g, sample, channels.first).at(runs[run].first, 0), runs[run].count,
                    channels.count);
      if (job_->result.channels > kFewChannels) {
        sums_.add(lists_.lists(kNoAxis), g_);
        continue;
      }
      lists_.weigh(kNoAxis);
      for (int64_t at = 0; at < job_->grid.taps * kRun; at += kRun)
        sums_.add_each(lists_.pixels() + at, lists_.weights() + at, runs[run].count, g_);
    }
    sums_.write(sample);
  }

 private:
  const SumJob* job_;
  GridLists<T> lists_;
  PixelSums sums_;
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
      const Points planes = Points::to_read(call, x.dtype == type ? x : row_major_as(call, x, type));
      return run_tasks<PlaneReader>(call, ReadJob{grid, planes, nullptr, {x.shape[1], 1}, result, g}, tasks);
    }
    const SampledImage image(call, x, type, grid.all_taps());
    run_tasks<Reader>(call, ReadJob{grid, image.pixels, &image, {x.shape[1], 64}, result, g}, tasks);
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
    const SumJob job = {grid, g, result, gradient_blocks(call, result)};
    run_tasks<Summer>(call, job, result.samples * job.blocks.count);
  });
}

}  // namespace

void add_grid_sample(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<forward, backward>("grid_sample")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
