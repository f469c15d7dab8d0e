// The mean of each channel of an image. Unlike those of `mean`, its bits are the same in every layout: with
// vectors of L lanes, every L-th pixel of a leaf goes to the same partial sum, and those are merged pairwise.
// They are the lanes of one vector if a channel is contiguous, and L vectors of channels if a pixel is.
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/resample/loops.h"
#include "backends/cpu/resample/points.h"
#include "backends/cpu/resample/resample.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::resample {
namespace {

// The most vectors of channels in a task.
constexpr int64_t kVectors = 8;
// The most terms of a partial sum. Leaves are added with compensation.
constexpr int64_t kTerms = 16;

struct Job {
  Points x;
  Images result;
  Split blocks;  // of channels
};

template <class T> class Worker {
 public:
  Worker(const Job& job, Scratch& scratch)
      : job_(&job),
        leaves_{job.x.count, kTerms * kLanes},
        partials_(scratch.take<T>(kLanes * kWidest)),
        copy_(scratch.take<T>(job.blocks.size * leaves_[0].count)) {}

  void run(int64_t task, StopCheck should_stop) {
    const int64_t sample = task / job_->blocks.count();
    const Range channels = job_->blocks[task % job_->blocks.count()];
    const Matrix x = matrix_of(job_->x, sample, channels.first);
    alignas(kCacheLine) std::array<T, kWidest> means;
    if (!average(means.data(), x, channels.count, 1, should_stop)) {
      alignas(kCacheLine) std::array<T, kWidest> rescaled;
      const T unit = overflow_unit<T>(job_->x.count);
      average(rescaled.data(), x, channels.count, 1 / unit, should_stop);
      restore_sums(means.data(), rescaled.data(), channels.count, unit, Fold::kMean);
    }
    const Images& result = job_->result;
    transfer({result.view({sample, channels, {}}).data, result.dtype, 0, result.channel_stride},
             row_major(means.data(), kDtypeOf<T>, 0), 1, channels.count);
  }

 private:
  using V = Vec<T>;
  static constexpr int64_t kLanes = V::kLanes;
  static constexpr int64_t kWidest = kVectors * kLanes;

  // Returns false if a mean is not finite.
  [[gnu::noinline]] bool average(T* to, Matrix x, int64_t width, V scale, StopCheck should_stop) {
    std::array<CompensatedSum<V>, kVectors> totals;
    const bool is_interleaved = x.col_stride == 1 && width >= kLanes;
    for (int64_t leaf = 0, leaves = leaves_.count(); leaf < leaves; ++leaf) {
      if (leaf % 256 == 255 && should_stop(leaf, leaves)) break;
      const auto [first, count] = leaves_[leaf];
      Matrix from = x.at(first, 0);
      if (x.dtype != kDtypeOf<T> || (!is_interleaved && x.row_stride != 1)) {
        const Matrix copy = is_interleaved ? row_major(copy_, kDtypeOf<T>, width)
                                           : row_major(copy_, kDtypeOf<T>, count).transposed();
        transfer_tile(copy, from, count, width);
        from = copy;
      }
      const auto* data = reinterpret_cast<const T*>(from.data);
      if (is_interleaved) sum_pixels(data, from.row_stride, count, width, scale);
      for (int64_t i = 0; i < width; i += kLanes) {
        totals[i / kLanes].add(
            is_interleaved
                ? merged([&](int64_t n) { return load(partials_ + n * kWidest + i); }, std::plus())
                : sum_planes(data + i * from.col_stride, from.col_stride, count, width - i, scale));
      }
    }
    bool is_finite = true;
    for (int64_t i = 0; i < width; i += kLanes) {
      const V means = totals[i / kLanes].total() / static_cast<T>(job_->x.count);
      is_finite = is_finite && all(isfinite(means));
      store(to + i, means);
    }
    return is_finite;
  }

  template <int64_t Count = kLanes, class Partial, class Merge>
  TOPS_INLINE static V merged(Partial partial, Merge merge, int64_t first = 0) {
    if constexpr (Count == 1) {
      return partial(first);
    } else {
      return merge(merged<Count / 2>(partial, merge, first),
                   merged<Count / 2>(partial, merge, first + Count / 2));
    }
  }

  // Fills the partial sums, [kLanes, kWidest].
  [[gnu::flatten]] void sum_pixels(const T* from, int64_t stride, int64_t count, int64_t width, V scale) {
    for (int64_t first = 0; first < kLanes; ++first) {
      T* const to = partials_ + first * kWidest;
      store(to + (width - 1) / kLanes * kLanes, V(0));
      for_each_group<T>(width, [&](int64_t i, auto vectors) {
        std::array<V, vectors> sums;
        unrolled<vectors>([&](int n) { sums[n] = 0; });
        for (int64_t pixel = first; pixel < count; pixel += kLanes) {
          const T* at = from + pixel * stride + i;
          unrolled<vectors>([&](int n) { sums[n] = fma(scale, load(at + n * kLanes), sums[n]); });
        }
        unrolled<vectors>([&](int n) { store(to + i + n * kLanes, sums[n]); });
      });
    }
  }

  // The sums of up to a vector of channels.
  static V sum_planes(const T* from, int64_t stride, int64_t count, int64_t width, V scale) {
    std::array<V, kLanes> partials;
    const int64_t whole = count / kLanes * kLanes;
    for (int64_t n = 0; n < kLanes; ++n) {
      V sum = 0;
      if (n < width) {
        const T* plane = from + n * stride;
        for (int64_t i = 0; i < whole; i += kLanes) sum = fma(scale, load(plane + i), sum);
        if (whole < count) sum = fma(scale, load_first<V>(plane + whole, count - whole), sum);
      }
      partials[n] = sum;
    }
    return merged([&](int64_t n) { return partials[n]; },
                  [](V a, V b) { return shuffle<Unzip<0>>(a, b) + shuffle<Unzip<1>>(a, b); });
  }

  const Job* job_;
  Split leaves_;
  T* partials_;
  T* copy_;  // of a leaf that cannot be read in place
};

}  // namespace

void global_pool(Call call, const tops_operand& x, const Images& result, tops_dtype type) {
  const Points source = Points::to_read(call, x);
  const int64_t lanes = int64_t{sizeof(Vec<float>)} / dtype_size(type);
  const int64_t planes = source.samples * source.channels;
  const int64_t bytes = bytes_of(planes * source.count, dtype_size(type));
  const int64_t share = ceil_div(planes, threads_for_bytes(call, bytes));
  // The processor prefetches only so many long planes at once.
  const int64_t block = source.channel_stride != 1 && source.count > kTerms * lanes
                            ? std::min(share, lanes)
                            : std::min(round_up(share, lanes), kVectors * lanes);
  const Job job = {source, result, {source.channels, block}};
  const int64_t tasks = source.samples * job.blocks.count();
  type == TOPS_FLOAT64 ? run_tiles<Worker<double>>(call, job, tasks, bytes)
                       : run_tiles<Worker<float>>(call, job, tasks, bytes);
}

}  // namespace tops::cpu::resample
