// roi_align. A bin's mean is one list of taps, in which each pixel is once, however many samples take it. A
// maximum has a short list for each of its candidates.
#include <cmath>
#include <optional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/resample/points.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/tile_transfer.h"
#include "base/function_ref.h"

namespace tops::cpu {
namespace {

using namespace resample;
using formula::RoiAxis;
using formula::RoiSample;

// The most bins whose results are transposed at once.
constexpr int64_t kRun = 64;

const double* numbers_in(Call call, View x) {
  return reinterpret_cast<const double*>(address_of(row_major_as(call, *x.operand(), TOPS_FLOAT64)));
}

struct Boxes : RoiCall {
  // Fails for a box that is in no image.
  explicit Boxes(Call call)
      : RoiCall(call),
        count(corners.shape[0]),
        numbers(numbers_in(call, corners)),
        indices(has_images ? numbers_in(call, images) : nullptr) {
    const int64_t batch = call.input(0)->shape[0];
    for (int64_t box = 0; has_images && !call.is_preparing() && box < count; ++box) {
      if (!(indices[box] >= 0 && indices[box] < static_cast<double>(batch)) ||
          indices[box] != std::floor(indices[box]))
        fail(TOPS_ERROR_ARGUMENT, "box ", box, " is in image ", indices[box], ", but x has ", batch,
             " images");
    }
  }

  int64_t image(int64_t box) const { return has_images ? static_cast<int64_t>(indices[box]) : 0; }
  // 0 is the height.
  RoiAxis axis(int64_t box, int n) const {
    return RoiAxis::between(numbers[4 * box + 1 - n], numbers[4 * box + 3 - n], rule, bins[n], pixels[n]);
  }
  // Along one side of a bin, which a fixed number of samples bounds.
  int64_t max_taps(int n) const { return rule.ratio > 0 ? std::min(2 * rule.ratio, pixels[n]) : pixels[n]; }
  double likely_taps() const {
    return 16 * static_cast<double>(count) * static_cast<double>(bins[0] * bins[1]);
  }

  int64_t count;
  const double* numbers;
  const double* indices;
};

// For each bin along one side of a box: the mean weight of each pixel in its samples.
class SideTaps {
 public:
  // Neighbouring bins share at most two pixels.
  SideTaps(int64_t bins, int64_t pixels, Scratch& scratch)
      : taps_(scratch.take<Tap<double>>(pixels + 2 * bins)), starts_(scratch.take<int64_t>(bins + 1)) {}

  void list(const RoiAxis& axis) {
    int64_t end = 0;
    for (int64_t bin = 0; bin < axis.bins; ++bin) {
      const int64_t start = starts_[bin] = end;
      const auto [first, last] = axis.candidates(bin);
      for (int64_t n = first; n < last; ++n) {
        const RoiSample sample = axis.sample(bin, axis.extent < 0 ? first + last - 1 - n : n);
        for (int side = 0; side < 2; ++side) {
          if (sample.weight[side] == 0) continue;
          // The samples rise, so a pixel that is listed is one of the last two.
          int64_t at = std::max(start, end - 2);
          while (at < end && taps_[at].index != sample.pixel + side) ++at;
          if (at == end) taps_[end++] = {sample.pixel + side, 0};
          taps_[at].weight += sample.weight[side];
        }
      }
      for (int64_t at = start; at < end; ++at) taps_[at].weight /= static_cast<double>(axis.samples);
    }
    starts_[axis.bins] = end;
  }

  std::span<const Tap<double>> operator[](int64_t bin) const {
    return {taps_ + starts_[bin], taps_ + starts_[bin + 1]};
  }

 private:
  Tap<double>* taps_;
  int64_t* starts_;
};

struct Job {
  const Boxes& boxes;
  const SampledImage* x;  // null for the gradient of a mean
  ChannelBlocks blocks;
  const Points& pooled;    // the output, or its gradient
  const Points* gradient;  // x's; null going forward
};

// Going forward a task is a block of channels of one box, and going backward of one image.
template <class T> class Worker {
 public:
  Worker(const Job& job, Scratch& scratch)
      : job_(&job),
        sides_{{{job.boxes.bins[0], job.boxes.pixels[0], scratch},
                {job.boxes.bins[1], job.boxes.pixels[1], scratch}}} {
    const int64_t taps = is_mean() ? job.boxes.max_taps(0) * job.boxes.max_taps(1) : 4;
    const int64_t width = job.blocks.widest();
    taps_ = scratch.take<Tap<T>>(taps);
    results_ = scratch.take<T>(kRun * width + Vec<T>::kLanes);
    values_ = scratch.take<T>(width + Vec<T>::kLanes);
    winners_ = scratch.take<int64_t>(width);
    if (job.x != nullptr) x_ = scratch.make<PixelReader<T>>(*job.x, taps, scratch);
    if (job.gradient == nullptr) return;
    sums_ = scratch.make<PixelSums>(*job.gradient, job.blocks, scratch);
    g_ = scratch.take<double>((kRun + 1) * width);
  }

  void run(int64_t task, StopCheck should_stop) {
    const int64_t own = task / job_->blocks.count;
    channels_ = job_->blocks[task % job_->blocks.count];
    if (sums_ == nullptr) {
      pool(own, should_stop);
      return;
    }
    sums_->start(channels_);
    for (int64_t box = 0; box < job_->boxes.count; ++box) {
      if (job_->boxes.image(box) == own && !pool(box, should_stop)) return;
    }
    sums_->write(own);
  }

 private:
  using Bin = std::array<int64_t, 2>;

  bool is_mean() const { return job_->boxes.mode == formula::kRoiAverage; }

  // Returns false if the call is cancelled.
  bool pool(int64_t box, StopCheck should_stop) {
    const Boxes& boxes = job_->boxes;
    image_ = boxes.image(box);
    for (int n = 0; n < 2; ++n) {
      axes_[n] = boxes.axis(box, n);
      if (is_mean()) sides_[n].list(axes_[n]);
    }
    const Split runs = {job_->pooled.count, kRun};
    const int64_t width = channels_.count;
    Bin bin = {0, 0};
    for (int64_t run = 0; run < runs.count(); ++run) {
      if (sums_ != nullptr ? should_stop(box, boxes.count) : should_stop(run, runs.count())) return false;
      const Matrix pooled = matrix_of(job_->pooled, box, channels_.first).at(runs[run].first, 0);
      if (sums_ != nullptr) transfer_tile(row_major(g_, TOPS_FLOAT64, width), pooled, runs[run].count, width);
      for (int64_t n = 0; n < runs[run].count; ++n) {
        sums_ != nullptr ? pass_back(bin, g_ + n * width) : pool_bin(bin, results_ + n * width);
        bin = bin[1] + 1 < boxes.bins[1] ? Bin{bin[0], bin[1] + 1} : Bin{bin[0] + 1, 0};
      }
      if (sums_ == nullptr)
        transfer_tile(pooled, row_major(results_, kDtypeOf<T>, width), runs[run].count, width);
    }
    return true;
  }

  void append(TapList<T>& list, int64_t row, int64_t column, double weight) const {
    if (static_cast<T>(weight) != 0)
      list.taps[list.count++] = {row * axes_[1].pixels + column, static_cast<T>(weight)};
  }

  TapList<T> mean_taps(Bin bin) const {
    TapList<T> list = {taps_, 0, 1};
    for (const Tap<double>& row : sides_[0][bin[0]]) {
      for (const Tap<double>& column : sides_[1][bin[1]])
        append(list, row.index, column.index, row.weight * column.weight);
    }
    return list;
  }

  // Calls visit(list) for each sample, or for each of its terms.
  void for_each_candidate(Bin bin, FunctionRef<void(const TapList<T>&)> visit) const {
    const formula::PixelRange rows = axes_[0].candidates(bin[0]);
    const formula::PixelRange columns = axes_[1].candidates(bin[1]);
    for (int64_t i = rows.first; i < rows.end; ++i) {
      const RoiSample y = axes_[0].sample(bin[0], i);
      for (int64_t j = columns.first; j < columns.end; ++j) {
        const RoiSample x = axes_[1].sample(bin[1], j);
        TapList<T> list = {taps_, 0, 1};
        for (int corner = 0; corner < 4; ++corner) {
          append(list, y.pixel + corner / 2, x.pixel + corner % 2,
                 y.weight[corner / 2] * x.weight[corner % 2]);
          if (corner < 3 && job_->boxes.mode == formula::kRoiMax) continue;
          visit(list);
          list.count = 0;
        }
      }
    }
  }

  // It also leaves the number of each channel's winning candidate.
  void find_maxima(Bin bin, T* __restrict best) const {
    const int64_t width = channels_.count;
    std::fill_n(best, width, T{0});
    int64_t number = 0;
    for_each_candidate(bin, [&](const TapList<T>& list) {
      x_->read(values_, image_, channels_, {&list, 1});
      const T* __restrict values = values_;
      int64_t* __restrict winners = winners_;
      const int64_t own = number++;
      for (int64_t i = 0; i < width; ++i) {
        const bool wins = (own == 0) | (!(values[i] <= best[i]) & !std::isnan(best[i]));
        best[i] = wins ? values[i] : best[i];
        winners[i] = wins ? own : winners[i];
      }
    });
  }

  void pool_bin(Bin bin, T* to) const {
    if (!is_mean()) return find_maxima(bin, to);
    const TapList<T> list = mean_taps(bin);
    x_->read(to, image_, channels_, {&list, 1});
  }

  void pass_back(Bin bin, const double* g) const {
    if (is_mean()) {
      const TapList<T> list = mean_taps(bin);
      return sums_->add<T>({&list, 1}, g);
    }
    find_maxima(bin, results_);
    double* won = g_ + kRun * channels_.count;
    int64_t number = 0;
    for_each_candidate(bin, [&](const TapList<T>& list) {
      const int64_t own = number++;
      for (int64_t i = 0, end = channels_.count; i < end; ++i) won[i] = winners_[i] == own ? g[i] : 0;
      sums_->add<T>({&list, 1}, won);
    });
  }

  const Job* job_;
  std::array<SideTaps, 2> sides_;
  std::array<RoiAxis, 2> axes_ = {};
  int64_t image_ = 0;
  Range channels_;
  Tap<T>* taps_;
  T* results_;
  T* values_;
  int64_t* winners_;
  PixelReader<T>* x_ = nullptr;
  PixelSums* sums_ = nullptr;
  double* g_ = nullptr;
};

void run_tasks(Call call, const Job& job, int64_t tasks) {
  const int64_t bytes = bytes_of(job.pooled.samples * job.pooled.count * job.pooled.channels, 32) +
                        (job.gradient != nullptr ? bytes_of(tasks * job.gradient->count, 64) : 0);
  sampling_type(call) == TOPS_FLOAT64 ? run_tiles<Worker<double>>(call, job, tasks, bytes)
                                      : run_tiles<Worker<float>>(call, job, tasks, bytes);
}

void forward(Call call) {
  Points::write_to(call, *call.output(), [&](const Points& pooled) {
    const Boxes boxes(call);
    const SampledImage x(call, *call.input(0), sampling_type(call), boxes.likely_taps());
    const Job job = {boxes, &x, {pooled.channels, 128}, pooled, nullptr};
    run_tasks(call, job, boxes.count * job.blocks.count);
  });
}

void backward(Call call) {
  if (element_count(shape_of(*call.output_grad())) == 0) return write_zeros(call, call.input_grad(0));
  const Boxes boxes(call);
  Points::write_to(call, *call.input_grad(0), [&](const Points& gradient) {
    std::optional<SampledImage> x;
    if (boxes.mode != formula::kRoiAverage)
      x.emplace(call, *call.input(0), sampling_type(call), boxes.likely_taps());
    const Points g = Points::to_read(call, *call.output_grad());
    const Job job = {boxes, x ? &*x : nullptr, gradient_blocks(call, gradient), g, &gradient};
    run_tasks(call, job, gradient.samples * job.blocks.count);
  });
}

}  // namespace

void add_roi_align(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<forward, backward>("roi_align")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
