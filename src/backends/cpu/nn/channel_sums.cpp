// The sums of each channel, in an order that vectors can follow in both layouts.
//
// A plane is cut into leaves of 16 L pixels, where L is a vector's length. Pixel p of a leaf belongs to chain
// p mod L, and each chain is summed in turn. A part adds up to 8 leaves, chain by chain, and then merges its
// chains pairwise. The parts are merged pairwise too.
//
// In a planar tile the chains are the lanes of a vector. In a channels-last one each has vectors of its own.
#include <numeric>

#include "backends/cpu/nn/channel_passes.h"
#include "backends/cpu/nn/contiguous_row.h"
#include "backends/cpu/parallel/stealing_loop.h"

namespace tops::cpu {
namespace {

template <class T> constexpr int64_t kChains = Vec<T>::kLanes;
template <class T> constexpr int64_t kLeaf = 16 * kChains<T>;
constexpr int64_t kMaxLeavesInPart = 8;

// As load_first, which AVX2 would do by way of memory.
template <class T> TOPS_INLINE Vec<T> load_leading(const T* from, int64_t count) {
#ifdef TOPS_AVX2
  return typename Vec<T>::Batch([&] {
    const auto mask = std::bit_cast<__m256i>((lane_numbers<T>() < Vec<T>(count)).raw.data);
    if constexpr (sizeof(T) == 4)
      return _mm256_maskload_ps(from, mask);
    else
      return _mm256_maskload_pd(from, mask);
  }());
#else
  return load_first<Vec<T>>(from, count);
#endif
}

// An operand of RowSums.
template <class T> struct Input {
  const T* data;
  int64_t step;   // between rows
  int64_t ahead;  // the bytes from what is read to what is prefetched
};

template <class V, size_t Sums> TOPS_INLINE std::array<V, Sums> step(std::array<V, Sums> s, V d, V g) {
  s[kSumD] = s[kSumD] + d;
  s[kSumDD] = fma(d, d, s[kSumDD]);
  if constexpr (Sums > kSumG) {
    s[kSumG] = s[kSumG] + g;
    s[kSumGD] = fma(g, d, s[kSumGD]);
    s[kSumGG] = fma(g, g, s[kSumGG]);
  }
  return s;
}

// Adds the terms of `rows` rows of `width` elements, and of the first `rest` elements of one more row, to
// the sums of their columns. Those are `stride` apart, and have room for a vector past `width`.
template <class T, int Sums> struct RowSums {
  using V = Vec<T>;

  T* sums;
  int64_t stride;
  const T* centres;
  Input<T> x;
  Input<T> g;
  int64_t rows;
  int64_t width;
  int64_t rest;

  TOPS_INLINE void add() const {
    int64_t i = 0;
    // Rows are often a power of two apart and evict each other, so half of a cache line is not left for
    // later.
    if constexpr (2 * sizeof(V) == kCacheLine) {
      for (; i + 2 * V::kLanes <= width; i += 2 * V::kLanes) add_columns<2>(i);
    }
    for (; i < width; i += V::kLanes) add_columns<1>(i);
  }

  template <int Vectors> TOPS_INLINE void add_columns(int64_t first) const {
    std::array<std::array<V, Sums>, Vectors> s;
    std::array<V, Vectors> centre;
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
      centre[v] = load(centres + first + v * V::kLanes);
      TOPS_UNROLL for (int n = 0; n < Sums; ++n) s[v][n] = 0;
    }
    const int64_t end = first + Vectors * V::kLanes;
    const int64_t whole_rows = (end <= width ? rows : 0) + (end <= rest ? 1 : 0);
    for (int64_t row = 0; row < whole_rows; ++row) {
      const T* x_at = x.data + row * x.step + first;
      const T* g_at = g.data + row * g.step + first;
      prefetch(x_at, 1, x.ahead);
      if (Sums > kSumG) prefetch(g_at, 1, g.ahead);
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
        s[v] = step(s[v], load(x_at + v * V::kLanes) - centre[v], load(g_at + v * V::kLanes));
      }
    }
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
      const int64_t i = first + v * V::kLanes;
      for (int64_t row = whole_rows; row < rows + (i < rest ? 1 : 0); ++row) {
        const int64_t count = std::min<int64_t>((row < rows ? width : rest) - i, V::kLanes);
        const V d = load_leading(x.data + row * x.step + i, count) - centre[v];
        const auto next = step(s[v], d, Sums > kSumG ? load_leading(g.data + row * g.step + i, count) : d);
        const auto inside = lane_numbers<T>() < V(count);
        TOPS_UNROLL for (int n = 0; n < Sums; ++n) s[v][n] = select(inside, next[n], s[v][n]);
      }
      TOPS_UNROLL for (int n = 0; n < Sums; ++n) {
        store(sums + n * stride + i, load(sums + n * stride + i) + s[v][n]);
      }
    }
  }
};

// A run of pixels that starts a leaf, in some channels. `sums` has a line for each chain if it is
// channels-last, and else a vector of chains for each channel.
template <class T> struct Run {
  Lines<T> x;
  Lines<T> g;
  int64_t pixels;
  int64_t channels;
  const T* centres;  // laid out as the sums are
  T* sums;
  int64_t stride;  // from one kind of sum to the next
};

template <class T, int Sums> [[gnu::noinline, gnu::flatten]] void add_planar(const Run<T>& given) {
  const Run<T> run = given;  // lets the compiler see that no store changes it
  const auto input = [](Lines<T> lines, int64_t channel, int64_t pixel) {
    const int64_t line_bytes = lines.stride * int64_t{sizeof(T)};
    return Input<T>{lines.data + channel * lines.stride + pixel, kChains<T>,
                    std::max<int64_t>(line_bytes, 2048)};
  };
  for (int64_t channel = 0; channel < run.channels; ++channel) {
    for (int64_t first = 0; first < run.pixels; first += kLeaf<T>) {
      const int64_t count = std::min(kLeaf<T>, run.pixels - first);
      RowSums<T, Sums>{run.sums + channel * kChains<T>,
                       run.stride,
                       run.centres + channel * kChains<T>,
                       input(run.x, channel, first),
                       input(run.g, channel, first),
                       count / kChains<T>,
                       kChains<T>,
                       count % kChains<T>}
          .add();
    }
  }
}

// The run is one leaf. If there are no gaps, a pixel of every chain makes one row, which fills the vectors
// whatever the number of channels is.
template <class T, int Sums> [[gnu::noinline, gnu::flatten]] void add_channels_last(const Run<T>& given) {
  const Run<T> run = given;
  const bool is_flat = run.x.stride == run.channels && run.g.stride == run.channels;
  const int64_t rest = run.pixels % kChains<T>;
  for (int64_t chain = 0; chain < (is_flat ? 1 : kChains<T>); ++chain) {
    const auto input = [&](Lines<T> lines) {
      return Input<T>{lines.data + std::min(chain, run.pixels - 1) * lines.stride, kChains<T> * lines.stride,
                      (is_flat ? kLeaf<T> : 1) * lines.stride * int64_t{sizeof(T)}};
    };
    RowSums<T, Sums>{run.sums + chain * run.channels,
                     run.stride,
                     run.centres + chain * run.channels,
                     input(run.x),
                     input(run.g),
                     run.pixels / kChains<T>,
                     (is_flat ? kChains<T> : 1) * run.channels,
                     (is_flat ? rest : chain < rest) * run.channels}
        .add();
  }
}

// Adds rows pairwise into the first: row n takes row n + half, for ever smaller powers of two.
template <class T> void merge_rows(T* rows, int64_t count, int64_t width) {
  for (auto half = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))) / 2; half > 0;
       half /= 2) {
    const T* from = rows + half * width;
    for (int64_t i = 0, end = (count - half) * width; i < end; ++i) rows[i] += from[i];
    count = half;
  }
}

template <class T> struct Job {
  const ChannelShape& shape;
  const ChannelOperand& x;
  const ChannelOperand* g;
  const T* centres;
  int sums;
  Split leaves;  // of a plane
  Split parts;   // of all the leaves
  Split blocks;  // of the channels
  ChannelTable<T> totals;
};

template <class T> class Worker {
 public:
  Worker(const Job<T>& job, Scratch& scratch)
      : job_(&job),
        stride_(kChains<T> * job.blocks.size + Vec<T>::kLanes),
        centres_(scratch.take_zeroed<T>(stride_)),
        sums_(scratch.take<T>(job.sums * stride_)) {
    const int64_t pixels = std::min((job.shape.is_planar ? job.parts.size : 1) * kLeaf<T>, job.shape.plane);
    if (!job.x.is_direct(kDtypeOf<T>)) x_ = scratch.take<T>(pixels * job.blocks.size);
    if (job.g != nullptr && !job.g->is_direct(kDtypeOf<T>)) g_ = scratch.take<T>(pixels * job.blocks.size);
  }

  void run(int64_t tile, StopCheck /*should_stop*/) {
    const Job<T>& job = *job_;
    const bool is_planar = job.shape.is_planar;
    const int64_t part = tile / job.blocks.count();
    const Range channels = job.blocks[tile % job.blocks.count()];
    if (channels != channels_) repeat_centres(channels);
    std::fill_n(sums_, job.sums * stride_, T{0});
    const auto add = job.g != nullptr
                         ? (is_planar ? add_planar<T, kChannelSums> : add_channels_last<T, kChannelSums>)
                         : (is_planar ? add_planar<T, kSumG> : add_channels_last<T, kSumG>);
    const Range all = job.parts[part];
    const int64_t in_plane = job.leaves.count();
    for (Range leaves = {all.first, 0}; leaves.end() < all.end();) {
      const int64_t leaf = leaves.end() % in_plane;
      leaves = all.part(leaves.end(), is_planar ? in_plane - leaf : 1);
      Range pixels = Range{0, job.shape.plane}.part(leaf * kLeaf<T>, leaves.count * kLeaf<T>);
      pixels.first += leaves.first / in_plane * job.shape.plane;
      const Lines<T> x = job.x.read(pixels, channels, x_);
      const Lines<T> g = job.g != nullptr ? job.g->read(pixels, channels, g_) : x;
      add({x, g, pixels.count, channels.count, centres_, sums_, stride_});
    }
    for (int n = 0; n < job.sums; ++n)
      merge_chains(job.totals[part * job.sums + n] + channels.first, sums_ + n * stride_, channels.count);
  }

 private:
  void repeat_centres(Range channels) {
    channels_ = channels;
    const T* centres = job_->centres + channels.first;
    if (job_->shape.is_planar) {
      for (int64_t n = 0; n < channels.count; ++n) store(centres_ + n * kChains<T>, Vec<T>(centres[n]));
    } else {
      for (int64_t n = 0; n < kChains<T>; ++n)
        std::copy_n(centres, channels.count, centres_ + n * channels.count);
    }
  }

  // Both ways add the same pairs.
  void merge_chains(T* to, T* chains, int64_t channels) const {
    if (job_->shape.is_planar) {
      for (int64_t n = 0; n < channels; ++n)
        to[n] = across_lanes(load(chains + n * kChains<T>), std::plus()).raw.get(0);
    } else {
      merge_rows(chains, kChains<T>, channels);
      std::copy_n(chains, channels, to);
    }
  }

  const Job<T>* job_;
  int64_t stride_;
  Range channels_;  // whose centres it holds
  T* centres_;
  T* sums_;
  T* x_ = nullptr;  // these two are null for an operand that is read in place
  T* g_ = nullptr;
};

}  // namespace

template <class T>
ChannelTable<T> sum_channels(Call call, const ChannelShape& shape, const ChannelOperand& x,
                             const ChannelOperand* g, const T* centres) {
  const Split leaves = {shape.plane, kLeaf<T>};
  const int64_t all_leaves = shape.pixels / shape.plane * leaves.count();
  const Split parts = Split::into(ceil_div(all_leaves, kMaxLeavesInPart), all_leaves);
  const int64_t bytes = bytes_of(shape.pixels * shape.channels, (g != nullptr ? 2 : 1) * int64_t{sizeof(T)});

  // The blocks of channels affect no bit. They keep the sums in the cache, and make enough tiles.
  constexpr int64_t kMinBlock = 16;
  const bool is_direct = x.is_direct(kDtypeOf<T>) && (g == nullptr || g->is_direct(kDtypeOf<T>));
  const int64_t widest =
      shape.is_planar ? (shape.plane < kLeaf<T> ? 64 : kMinBlock) : (is_direct ? 256 : 128);
  const int64_t threads = threads_for_bytes(call, bytes);
  const int64_t wanted = parts.count() >= 4 * threads ? 1 : threads / std::gcd(threads, parts.count());
  const int64_t block = Split::into(round_up(ceil_div(shape.channels, widest), wanted), shape.channels).size;
  const Split blocks = {shape.channels, std::min(round_up(block, kMinBlock), shape.channels)};

  const int sums = g != nullptr ? kChannelSums : kSumG;
  const ChannelTable<T> totals(call, parts.count() * sums, shape.channels);
  if (!call.is_preparing()) {
    for (int64_t row = 0; row < parts.count() * sums; ++row)
      std::fill(totals[row] + shape.channels, totals[row + 1], T{0});
  }
  const Job<T> job = {shape, x, g, centres, sums, leaves, parts, blocks, totals};
  run_tiles<Worker<T>>(call, job, parts.count() * blocks.count(), bytes);
  if (!call.is_preparing()) merge_rows(totals.data, parts.count(), sums * totals.stride);
  return totals;
}

template ChannelTable<float> sum_channels(Call, const ChannelShape&, const ChannelOperand&,
                                          const ChannelOperand*, const float*);
template ChannelTable<double> sum_channels(Call, const ChannelShape&, const ChannelOperand&,
                                           const ChannelOperand*, const double*);

}  // namespace tops::cpu
