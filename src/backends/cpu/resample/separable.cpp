// A row of results takes two steps. Its rows of sources are folded into one line, which stays in the cache,
// and then each result folds its columns of that line.
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/resample/loops.h"
#include "backends/cpu/resample/resample.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::resample {
namespace {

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
    if (job_->fold != Fold::kMax && is_integer(problem.result.dtype))
      round_to_whole(results_, depths * heights * pixels * width);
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
    const T unit = overflow_unit<T>(max_taps_);
    for (Tap<T>& tap : rows.all()) tap.weight /= unit;
    Step<T> again = across;
    again.to = rescaled_;
    again.to_step = across.width;
    again.streams = false;
    fold_row(from, columns, rows, again);
    for (int64_t pixel = 0; pixel < across.pixels; ++pixel)
      restore_sums(across.to + pixel * across.to_step, rescaled_ + pixel * across.width, across.width, unit,
                   job_->fold);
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
  if (fold == Fold::kMax && suits_copies(problem)) return copy_nearest(call, problem);
  if (fold != Fold::kMax && suits_bands(problem, fold)) return fold_bands(call, problem, fold);
  merge_samples({&problem.source, &problem.result});
  const auto reach = [&](int axis, int64_t results) {
    return problem.axes[axis].max_sources(fold == Fold::kGradient, results);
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
