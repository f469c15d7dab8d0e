// A row of results takes two steps. Its rows of sources are folded into one line, which stays in the cache,
// and then each result folds its columns of that line.
#include <cmath>

#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/resample/loops.h"
#include "backends/cpu/resample/resample.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::resample {
namespace {

// Pixel p of `to` is the fold of lists[p * list_step] at pixel p of `from`. Steps count elements.
template <class T> struct Step {
  T* to;
  int64_t to_step;
  const T* from;
  int64_t from_step;
  int64_t tap_stride;
  const TapList<T>* lists;
  int64_t list_step;
  int64_t pixels;
  int64_t width;
  T divisor = 1;  // beside each list's own
  bool streams = false;
};

template <int Count, class T>
TOPS_INLINE std::array<Vec<T>, Count> plain_sums(const T* from, int64_t stride, std::span<Tap<T>> taps) {
  std::array<Vec<T>, Count> sums;
  unrolled<Count>([&](int n) { sums[n] = 0; });
  for (const Tap<T>& tap : taps) {
    const T* at = from + tap.index * stride;
    const Vec<T> weight = tap.weight;
    unrolled<Count>([&](int n) { sums[n] = fma(weight, load(at + n * Vec<T>::kLanes), sums[n]); });
  }
  return sums;
}

// Longer lists are summed in blocks of this many, and the blocks with compensation. So the error does not
// grow with the window.
constexpr int64_t kTapsInBlock = 8;

template <int Count, class T>
[[gnu::noinline]] void compensated_sums(Vec<T>* sums, const T* from, int64_t stride, const TapList<T>& list) {
  std::array<CompensatedSum<Vec<T>>, Count> totals;
  for (int64_t first = 0; first < list.count; first += kTapsInBlock) {
    const auto block = plain_sums<Count>(
        from, stride, list.all().subspan(first, std::min(kTapsInBlock, list.count - first)));
    unrolled<Count>([&](int n) { totals[n].add(block[n]); });
  }
  unrolled<Count>([&](int n) { sums[n] = totals[n].total(); });
}

// Returns false if a sum may not be finite.
template <class T, bool TakesMax> [[gnu::noinline, gnu::flatten]] bool run_step(const Step<T>& given) {
  using V = Vec<T>;
  const Step<T> step = given;  // lets the compiler see that no store changes it
  V poison = 0;
  for (int64_t pixel = 0; pixel < step.pixels; ++pixel) {
    const TapList<T>& stored = step.lists[pixel * step.list_step];
    const T* from = step.from + pixel * step.from_step;
    T* to = step.to + pixel * step.to_step;
    const auto fold = [&](const TapList<T> list) {
      for_each_group<T>(step.width, [&](int64_t i, auto count) {
        std::array<V, count> results;
        if constexpr (TakesMax) {
          results = maxima<count>(from + i, step.tap_stride, list);
        } else {
          if (list.count <= kTapsInBlock) {
            results = plain_sums<count>(from + i, step.tap_stride, list.all());
          } else {
            std::array<V, count> sums;
            compensated_sums<count>(sums.data(), from + i, step.tap_stride, stored);
            unrolled<count>([&](int n) { results[n] = sums[n]; });
          }
          if (list.divisor != 1) unrolled<count>([&](int n) { results[n] = results[n] / list.divisor; });
          V all = results[0];
          unrolled<count - 1>([&](int n) { all = all + results[n + 1]; });
          poison = poison | (all * 0);
        }
        if (step.streams) {
          unrolled<count>(
              [&](int n) { xsimd::store(to + i + n * V::kLanes, results[n].raw, xsimd::stream_mode()); });
        } else {
          unrolled<count>([&](int n) { store(to + i + n * V::kLanes, results[n]); });
        }
      });
    };
    // upsample's lists are so short that their loops would cost more than their taps.
    constexpr int64_t kShort = TakesMax ? 1 : 2;
    const T divisor = stored.divisor * step.divisor;
    if (stored.count == kShort && divisor == 1) {
      std::array<Tap<T>, 2> taps = {stored.taps[0], stored.taps[kShort - 1]};
      fold({taps.data(), kShort, 1});
    } else {
      fold({stored.taps, stored.count, divisor});
    }
  }
  return !any(isnan(poison));
}

struct Job {
  Problem problem;
  Fold fold;
  Tiling tiling;
  Triple max_sources;
  bool streams;
};

template <class T> class Worker {
 public:
  Worker(const Job& job, Scratch& scratch)
      : job_(&job),
        step_(job.fold == Fold::kMax ? run_step<T, true> : run_step<T, false>),
        taps_(job.problem.axes, job.fold == Fold::kGradient, job.tiling.max_extents(), scratch) {
    const auto take = [&](const Triple& extents) { return scratch.take<T>(job.tiling.buffer_size(extents)); };
    line_ = take({1, 1, job.max_sources[2]});
    if (job.fold != Fold::kMax) rescaled_ = take({1, 1, job.tiling.max_extents()[2]});
    if (!job.problem.source.is_direct(kDtypeOf<T>)) sources_ = take(job.max_sources);
    if (!job.problem.result.is_direct(kDtypeOf<T>)) results_ = take(job.tiling.max_extents());
    for (const Axis& axis : job.problem.axes) max_taps_ *= axis.max_taps(job.fold == Fold::kGradient);
  }

  void run(int64_t index, StopCheck should_stop) {
    const Problem& problem = job_->problem;
    const Tile tile = job_->tiling[index];
    const Tile sources = taps_.cover(tile);
    folds_planes_ = suits_planes(tile, sources);
    const TileView from = problem.source.read(sources, kDtypeOf<T>, folds_planes_ ? nullptr : sources_);
    const TileView to =
        results_ != nullptr ? TileView::packed(results_, kDtypeOf<T>, tile) : problem.result.view(tile);
    const auto [depths, heights, pixels] = tile.extents();
    const int64_t width = tile.channels.count;
    for (int64_t depth = 0; depth < depths; ++depth) {
      for (int64_t height = 0; height < heights; ++height) {
        if (max_taps_ >= kManyTaps && should_stop(depth * heights + height, depths * heights)) return;
        const TapList<T> rows =
            taps_.rows(depth, height, from.strides, [](Tap<T> a, Tap<T> b) { return a.weight * b.weight; });
        const Step<T> across = {to.row<T>(depth, height),
                                to.strides[2],
                                line_,
                                0,
                                width,
                                taps_.columns(),
                                1,
                                pixels,
                                width,
                                rows.divisor,
                                job_->streams};
        if (!fold_row(from, sources.box[2].count, rows, across))
          fold_again(from, sources.box[2].count, rows, across);
      }
    }
    if (job_->streams) finish_streaming();
    if (results_ != nullptr) problem.result.write(tile, to);
  }

 private:
  // Rows are folded element by element, so those of a row-major source give the same bits in place. That
  // leaves less to transpose, if there are fewer rows of results.
  bool suits_planes(const Tile& tile, const Tile& sources) const {
    const Images& source = job_->problem.source;
    const auto rows = [](const Tile& of) { return of.box[0].count * of.box[1].count; };
    return sources_ != nullptr && source.dtype == kDtypeOf<T> && source.strides[2] == 1 &&
           sources.box[2].count >= std::max<int64_t>(Vec<T>::kLanes, 16) && rows(sources) >= 2 * rows(tile);
  }

  bool fold_row(const TileView& from, int64_t columns, TapList<T> rows, Step<T> across) const {
    rows.divisor = 1;
    if (folds_planes_) {
      step_({sources_, columns, from.row<T>(0, 0), job_->problem.source.channel_stride, 1, &rows, 0,
             across.width, columns});
      transfer_tile(row_major(line_, kDtypeOf<T>, across.width),
                    row_major(sources_, kDtypeOf<T>, columns).transposed(), columns, across.width);
      return step_(across);
    }
    if (rows.count == 1 && rows.taps[0].weight == 1) {
      across.from = from.row<T>(0, 0) + rows.taps[0].index;
      across.tap_stride = from.strides[2];
      return step_(across);
    }
    const bool is_flat = from.strides[2] == across.width;
    step_({line_, across.width, from.row<T>(0, 0), from.strides[2], 1, &rows, 0, is_flat ? 1 : columns,
           is_flat ? columns * across.width : across.width});
    return step_(across);
  }

  // Replaces each sum that is not finite with one at a scale at which no step overflows.
  [[gnu::noinline]] void fold_again(const TileView& from, int64_t columns, const TapList<T>& rows,
                                    const Step<T>& across) const {
    constexpr T kHighest = std::numeric_limits<T>::max();
    const T unit = 2 * static_cast<T>(std::bit_ceil(static_cast<uint64_t>(max_taps_)));
    for (Tap<T>& tap : rows.all()) tap.weight /= unit;
    Step<T> again = across;
    again.to = rescaled_;
    again.to_step = across.width;
    again.streams = false;
    fold_row(from, columns, rows, again);
    // A mean of finite numbers may pass the highest one only by rounding.
    const T limit = job_->fold == Fold::kMean ? kHighest : std::numeric_limits<T>::infinity();
    for (int64_t pixel = 0; pixel < across.pixels; ++pixel) {
      for (int64_t channel = 0; channel < across.width; ++channel) {
        T& result = across.to[pixel * across.to_step + channel];
        if (std::isfinite(result)) continue;
        const T sum = rescaled_[pixel * across.width + channel];
        result = std::isfinite(sum) ? std::clamp(sum * unit, -limit, limit) : sum;
        // Which NaN a sum of several gives depends on the order of an instruction's operands.
        if (std::isnan(sum)) result = std::numeric_limits<T>::quiet_NaN();
      }
    }
  }

  const Job* job_;
  bool (*step_)(const Step<T>&);
  TileTaps<T> taps_;
  int64_t max_taps_ = 1;
  bool folds_planes_ = false;  // in this tile
  T* line_;
  T* rescaled_ = nullptr;
  T* sources_ = nullptr;  // these two are null for an operand that is used in place
  T* results_ = nullptr;
};

// Whether every pixel of a direct result is whole vectors, at a vector's alignment.
bool is_aligned(const Images& result) {
  int64_t steps = result.channels | result.sample_stride;
  for (const int64_t stride : result.strides) steps |= stride;
  const auto bytes = static_cast<uintptr_t>(steps) * dtype_size(result.dtype);
  return (bytes | reinterpret_cast<uintptr_t>(result.data)) % sizeof(Vec<float>) == 0;
}

}  // namespace

void separable(Call call, Problem problem, Fold fold) {
  merge_samples({&problem.source, &problem.result});
  const auto reach = [&](int axis, int64_t results) {
    const Axis& along = problem.axes[axis];
    return fold == Fold::kGradient ? along.max_positions(results) : along.max_pixels(results);
  };
  const Tiling tiling(call, problem.source, problem.result, problem.type, reach,
                      !problem.source.is_direct(problem.type));
  const Triple& extents = tiling.max_extents();
  const auto [depths, heights, widths] = problem.result.extents;
  const int64_t count = problem.result.samples * problem.result.channels * depths * heights * widths;
  // A smaller result is better left in the cache, for the next layer.
  const bool streams = bytes_of(count, dtype_size(problem.type)) >= kUncachedBytes &&
                       problem.result.is_direct(problem.type) && is_aligned(problem.result) &&
                       uses_streaming();
  const Job job = {
      problem, fold, tiling, {reach(0, extents[0]), reach(1, extents[1]), reach(2, extents[2])}, streams};
  problem.type == TOPS_FLOAT64 ? run_tiles<Worker<double>>(call, job, tiling.count(), tiling.bytes())
                               : run_tiles<Worker<float>>(call, job, tiling.count(), tiling.bytes());
}

}  // namespace tops::cpu::resample
