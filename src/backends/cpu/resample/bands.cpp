// The sums of separable.cpp for images whose channels would not fill a vector, or lie in planes. A band is
// some neighbouring rows of results. Each row's sources are folded into a line, and the lines are transposed,
// so that each lane then folds the columns of one row.
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/resample/loops.h"
#include "backends/cpu/resample/resample.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::resample {
namespace {

constexpr int64_t kFewChannels = 15;

bool is_interleaved(const Images& x) {
  return x.channels > 1 && std::abs(x.channel_stride) < std::abs(x.strides[2]);
}

// Whether so many channels of a row of pixels are one run of elements.
bool has_flat_rows(const Images& x, int64_t channels) {
  return x.strides[2] == channels && (channels == 1 || x.channel_stride == 1);
}

// Rounds and transposes floats. Four neighbours are first packed into each lane, which leaves a quarter as
// much to transpose. `buffer` takes those words twice.
void write_bytes(Matrix to, Matrix from, int64_t rows, int64_t run, void* buffer) {
  using V = Vec<float>;
  const int64_t height = round_up(rows, V::kLanes);
  const int64_t words = ceil_div(run, 4);
  auto* const packed = static_cast<uint32_t*>(buffer);
  const auto* const floats = reinterpret_cast<const float*>(from.data);
  for (int64_t row = 0; row < height; row += V::kLanes) {
    for (int64_t word = 0; word < words; ++word) {
      // Adding 2^23 rounds a number into the lowest bits.
      const auto byte = [&](int64_t n) {
        const V x = load(floats + std::min(4 * word + n, run - 1) * from.row_stride + row);
        return as_bits(at_most(at_least(x, V(0)), V(255)) + 0x1p23F);
      };
      store(packed + word * height + row, (byte(0) & 0xff) | byte(1) << 8 | byte(2) << 16 | byte(3) << 24);
    }
  }
  uint32_t* const lines = packed + words * height;
  transfer_tile(row_major(lines, TOPS_FLOAT32, words), row_major(packed, TOPS_FLOAT32, height).transposed(),
                height, words);
  transfer(to, row_major(lines, TOPS_UINT8, 4 * words), rows, run);
}

struct Job {
  Problem problem;
  Fold fold;
  int64_t group;  // the channels of a band: all of them, or one
  Split rows;
  Split columns;
  Triple max_sources;

  // A band's columns change least often, since their taps take longest to list.
  int64_t count() const {
    const Images& result = problem.result;
    return columns.count() * result.samples * (result.channels / group) * result.extents[0] * rows.count();
  }

  Tile band(int64_t index) const {
    const Images& result = problem.result;
    const auto next = [&](int64_t extent) { return std::exchange(index, index / extent) % extent; };
    const Range height = rows[next(rows.count())];
    const Range depth = {next(result.extents[0]), 1};
    const Range channels = {next(result.channels / group), group};
    const int64_t sample = next(result.samples);
    return {sample, channels, {depth, height, columns[index]}};
  }
};

template <class T> class Worker {
 public:
  Worker(const Job& job, Scratch& scratch)
      : job_(&job),
        taps_(job.problem.axes, job.fold == Fold::kGradient, {1, job.rows.size, job.columns.size}, scratch),
        pitch_(round_up(job.max_sources[2] * job.group + 1, kLanes)) {
    const auto taps = [&](int axis) { return job.problem.axes[axis].max_taps(job.fold == Fold::kGradient); };
    unit_ = overflow_unit<T>(taps(0) * taps(1) * taps(2));
    // The rows that one result takes are never this far apart.
    slots_ = (taps(0) - 1) * job.max_sources[1] + taps(1);
    const int64_t height = round_up(job.rows.size, kLanes);
    lines_ = scratch.take_zeroed<T>(height * pitch_);
    transposed_ = scratch.take<T>(height * pitch_);
    results_ = scratch.take<T>(height * job.columns.size * job.group);
    rescaled_ = scratch.take<T>(height * (job.columns.size * job.group + 1));
    copies_ = scratch.take<T>(checked_mul(slots_, pitch_, "a band's size"));
    copied_ = scratch.take<int64_t>(slots_);
  }

  void run(int64_t index, StopCheck should_stop) {
    const Images& result = job_->problem.result;
    const Tile band = job_->band(index);
    const Tile sources = taps_.cover(band);
    const int64_t height = round_up(band.box[1].count, kLanes);
    const int64_t count = height * band.box[2].count * job_->group;
    if (!fold(band, sources, 1, results_, should_stop)) {
      fold(band, sources, 1 / unit_, rescaled_, should_stop);
      restore_sums(results_, rescaled_, count, unit_, job_->fold);
    }
    const int64_t at_once = has_flat_rows(result, job_->group) ? job_->group : 1;
    const bool packs = sizeof(T) == 4 && result.dtype == TOPS_UINT8 && result.strides[2] == at_once;
    if (is_integer(result.dtype) && !packs) round_to_whole(results_, count);
    for (int64_t n = 0; n < job_->group; n += at_once) {
      const TileView to = result.view({band.sample, {band.channels.first + n, at_once}, band.box});
      const Matrix from = row_major(results_ + n * height, kDtypeOf<T>, height * job_->group / at_once);
      const int64_t run = band.box[2].count * at_once;
      if (packs) {
        write_bytes(row_major(to.data, to.dtype, to.strides[1]), from, band.box[1].count, run, rescaled_);
        continue;
      }
      transfer_tile({to.data, to.dtype, to.strides[1], to.strides[2] / at_once}, from.transposed(),
                    band.box[1].count, run);
    }
  }

 private:
  static constexpr int64_t kLanes = Vec<T>::kLanes;

  // Writes [columns, channels, rows]. Returns false if a sum may not be finite.
  bool fold(const Tile& band, const Tile& sources, T scale, T* to, StopCheck should_stop) {
    const Images& source = job_->problem.source;
    const int64_t run = sources.box[2].count * job_->group;
    const int64_t rows = band.box[1].count;
    const int64_t height = round_up(rows, kLanes);
    // Bytes are converted as they are loaded.
    const bool has_bytes = source.dtype == TOPS_UINT8 && sizeof(T) == 4;
    const bool is_in_place =
        (source.dtype == kDtypeOf<T> || has_bytes) && has_flat_rows(source, job_->group) && run >= kLanes;
    const TileView view = source.view(sources);
    const T* from = is_in_place ? view.row<T>(0, 0) : copies_;
    if (!is_in_place) std::fill_n(copied_, slots_, -1);
    for (int64_t row = 0; row < rows && run > 0; ++row) {
      if (slots_ >= kManyTaps && should_stop(row, rows)) return true;
      const TapList<T> list =
          taps_.rows(0, row, is_in_place ? source.strides : Triple{sources.box[1].count, 1, 0},
                     [=](Tap<T> a, Tap<T> b) { return a.weight * b.weight * scale; });
      if (!is_in_place) copy_rows(sources, list);
      if constexpr (sizeof(T) == 4) {
        if (is_in_place && has_bytes) {
          run_step<T, false, uint8_t>(
              {lines_ + row * pitch_, 0, view.row<uint8_t>(0, 0), 0, 1, &list, 0, 1, run});
          continue;
        }
      }
      run_step<T, false>({lines_ + row * pitch_, 0, from, 0, 1, &list, 0, 1, run});
    }
    if (run > 0) {
      transfer_tile(row_major(transposed_, kDtypeOf<T>, height),
                    row_major(lines_, kDtypeOf<T>, pitch_).transposed(), run, height);
    }
    const int64_t width = height * job_->group;
    return run_step<T, false>(
        {to, width, transposed_, 0, width, taps_.columns(), 1, band.box[2].count, width});
  }

  // Copies each row that the ring of copies lacks, and points its tap there.
  void copy_rows(const Tile& sources, const TapList<T>& list) {
    const Images& source = job_->problem.source;
    const int64_t columns = sources.box[2].count;
    for (Tap<T>& tap : list.all()) {
      const int64_t slot = tap.index % slots_;
      const int64_t row = std::exchange(tap.index, slot * pitch_);
      if (std::exchange(copied_[slot], row) == row) continue;
      const int64_t offset =
          row / sources.box[1].count * source.strides[0] + row % sources.box[1].count * source.strides[1];
      const Matrix from = {source.view(sources).data + offset * dtype_size(source.dtype), source.dtype,
                           source.strides[2], source.channel_stride};
      transfer_tile(row_major(copies_ + tap.index, kDtypeOf<T>, job_->group), from, columns, job_->group);
    }
  }

  const Job* job_;
  TileTaps<T> taps_;
  int64_t pitch_;  // of lines and copies
  int64_t slots_;
  T unit_;
  T* lines_;
  T* transposed_;
  T* results_;
  T* rescaled_;  // and then the buffer of write_bytes
  T* copies_;
  int64_t* copied_;  // the number of the row of sources in each slot
};

}  // namespace

bool suits_bands(const Problem& problem, Fold fold) {
  const Images& source = problem.source;
  const Images& result = problem.result;
  // The rows of a pool each have a divisor of their own.
  if (fold != Fold::kGradient && problem.axes[2].has_windows()) return false;
  if (result.channels <= kFewChannels) return result.extents[1] > 2 * result.channels;
  return !is_interleaved(source) && !is_interleaved(result) && result.extents[1] >= 48 &&
         std::min(source.extents[2], result.extents[2]) >= 48;
}

void fold_bands(Call call, const Problem& problem, Fold fold) {
  const Images& source = problem.source;
  const Images& result = problem.result;
  const int64_t group = is_interleaved(source) || is_interleaved(result) ? result.channels : 1;
  const auto reach = [&](int axis, int64_t results) {
    return problem.axes[axis].max_sources(fold == Fold::kGradient, results);
  };
  const Split rows = {result.extents[1], std::min<int64_t>(group < 3 ? 32 : 16, result.extents[1])};
  // A band's three buffers stay in the second-level cache.
  constexpr int64_t kMaxRun = 2048;
  const int64_t widest = std::max(source.extents[2], result.extents[2]) * group;
  const Split columns = Split::into(ceil_div(widest, kMaxRun), result.extents[2]);
  const Job job = {problem, fold,    group,
                   rows,    columns, {reach(0, 1), reach(1, rows.size), reach(2, columns.size)}};
  const auto bytes = [](const Images& x) {
    return bytes_of(x.samples * x.channels * x.extents[0] * x.extents[1] * x.extents[2], 4);
  };
  problem.type == TOPS_FLOAT64
      ? run_tiles<Worker<double>>(call, job, job.count(), bytes(source) + bytes(result))
      : run_tiles<Worker<float>>(call, job, job.count(), bytes(source) + bytes(result));
}

}  // namespace tops::cpu::resample
