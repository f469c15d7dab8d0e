// max_pool's gradient. A tile of it takes every row of windows that meets the tile, and finds the windows'
// first maxima as the forward pass finds their values: in the rows, and then in the columns. The output's
// gradient goes back the same way, to the columns and then to the rows.
//
// A pixel is known by its number in the row-major order of the windows' pixels, which is held in a float.
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/resample/loops.h"
#include "backends/cpu/resample/resample.h"

namespace tops::cpu::resample {
namespace {

// The pixels of a row of a tile, as runs of contiguous elements. Lines in buffers have no gaps between them.
struct Runs {
  Runs(int64_t pixels, int64_t channels, int64_t pixel_stride)
      : count(pixel_stride == channels ? 1 : pixels),
        width(pixel_stride == channels ? pixels * channels : channels),
        stride(pixel_stride) {}

  int64_t count;
  int64_t width;
  int64_t stride;
};

// For each element: the greatest in the rows, and the weight of the first row that has it or a NaN.
template <class T>
[[gnu::noinline, gnu::flatten]] void find_in_rows(T* values, T* numbers, const T* from,
                                                  const TapList<T>& list, const Runs& given) {
  using V = Vec<T>;
  const TapList<T> rows = {list.taps, list.count, 1};
  const Runs runs = given;
  for (int64_t run = 0; run < runs.count;
       ++run, values += runs.width, numbers += runs.width, from += runs.stride) {
    for_each_group<T>(runs.width, [&](int64_t i, auto count) {
      std::array<V, count> best;
      std::array<V, count> found;
      const Tap<T>* tap = rows.taps + rows.count - 1;
      unrolled<count>([&](int n) {
        best[n] = load(from + tap->index + i + n * V::kLanes);
        found[n] = tap->weight;
      });
      while (tap != rows.taps) {
        --tap;
        unrolled<count>([&](int n) {
          const V x = load(from + tap->index + i + n * V::kLanes);
          const auto wins = x >= best[n] || isnan(x);
          best[n] = select(wins, x, best[n]);
          found[n] = select(wins, V(tap->weight), found[n]);
        });
      }
      unrolled<count>([&](int n) {
        store(values + i + n * V::kLanes, best[n]);
        store(numbers + i + n * V::kLanes, found[n]);
      });
    });
  }
}

// For each window: the lowest number among its columns that have its maximum or a NaN.
template <class T>
[[gnu::noinline, gnu::flatten]] void find_in_columns(T* to, const T* values, const T* numbers,
                                                     const TapList<T>* windows, int64_t positions,
                                                     int64_t width) {
  using V = Vec<T>;
  for (int64_t position = 0; position < positions; ++position, to += width) {
    const TapList<T> window = windows[position];
    for_each_group<T>(width, [&](int64_t i, auto count) {
      const std::array<V, count> best = maxima<count>(values + i, width, window);
      std::array<V, count> found;
      unrolled<count>([&](int n) { found[n] = V::highest(); });
      for (const Tap<T>& tap : window.all()) {
        const V column = static_cast<T>(tap.index);
        unrolled<count>([&](int n) {
          const int64_t at = tap.index * width + i + n * V::kLanes;
          const V x = load(values + at);
          found[n] =
              select(x == best[n] || isnan(x), at_most(load(numbers + at) + column, found[n]), found[n]);
        });
      }
      unrolled<count>([&](int n) { store(to + i + n * V::kLanes, found[n]); });
    });
  }
}

// Which NaN a sum of several gives depends on the order of an instruction's operands.
template <class T> TOPS_INLINE Vec<T> with_one_nan(Vec<T> x) {
  return select(isnan(x), Vec<T>(std::numeric_limits<T>::quiet_NaN()), x);
}

// Two nested sums of this many terms keep the bound of 6 ULP. Longer ones are compensated.
constexpr int64_t kMaxPlainTerms = 7;

// For each tap: the number that it found, and the gradient that goes to that pixel.
template <class T> struct Shares {
  const T* numbers;
  int64_t number_stride;
  const T* gradients;
  int64_t gradient_stride;

  TOPS_INLINE Vec<T> share(Tap<T> tap, int64_t i, Vec<T> number) const {
    const Mask<T> is_found = load(numbers + tap.index * number_stride + i) == number;
    const Vec<T> gradient = load(gradients + tap.index * gradient_stride + i);
    // Where a mask is a vector, GCC would spend another step on testing its sign.
    if constexpr (sizeof(is_found) == sizeof(gradient)) {
      return std::bit_cast<Vec<T>>(is_found) & gradient;
    } else {
      return select(is_found, gradient, Vec<T>(0));
    }
  }
};

template <class T>
[[gnu::noinline]] Vec<T> compensated_share(Shares<T> shares, TapList<T> list, int64_t i, Vec<T> number) {
  CompensatedSum<Vec<T>> sum;
  for (const Tap<T>& tap : list.all()) sum.add(shares.share(tap, i, number));
  return with_one_nan(sum.total());
}

// Each element of a run sums the gradients of the taps that found number_at(i).
template <bool IsLast, class T, class Number>
TOPS_INLINE void gather_shares(T* to, const Shares<T> shares, TapList<T> list, int64_t width,
                               Number number_at) {
  using V = Vec<T>;
  if (list.count > kMaxPlainTerms) {
    for (int64_t i = 0; i < width; i += V::kLanes) {
      const int64_t at = std::min(i, std::max<int64_t>(width - V::kLanes, 0));
      store(to + at, compensated_share(shares, list, at, number_at(at)));
    }
    return;
  }

  for_each_group<T>(width, [&](int64_t i, auto count) {
    std::array<V, count> sums;
    std::array<V, count> numbers;
    unrolled<count>([&](int n) {
      sums[n] = 0;
      numbers[n] = number_at(i + n * V::kLanes);
    });
    for (const Tap<T>& tap : list.all())
      unrolled<count>([&](int n) { sums[n] = sums[n] + shares.share(tap, i + n * V::kLanes, numbers[n]); });
    unrolled<count>([&](int n) { store(to + i + n * V::kLanes, IsLast ? with_one_nan(sums[n]) : sums[n]); });
  });
}

// `numbers` has the number that starts the row of each column's maximum. The first column is `first` pixels
// into that row.
template <class T>
[[gnu::noinline, gnu::flatten]] void share_to_columns(T* to, const Shares<T>& windows,
                                                      const TapList<T>* lists, const T* numbers,
                                                      int64_t first, int64_t columns, int64_t width) {
  for (int64_t column = 0; column < columns; ++column) {
    const Vec<T> along = static_cast<T>(first + column);
    gather_shares<false>(to + column * width, windows, lists[column], width,
                         [&](int64_t i) { return load(numbers + column * width + i) + along; });
  }
}

template <class T>
[[gnu::noinline, gnu::flatten]] void share_to_row(T* to, const T* numbers, const T* gradients,
                                                  const TapList<T>& list, T number, const Runs& given) {
  const TapList<T> rows = {list.taps, list.count, 1};
  const Runs runs = given;
  for (int64_t run = 0; run < runs.count; ++run) {
    gather_shares<true>(to + run * runs.stride,
                        Shares<T>{numbers + run * runs.width, 1, gradients + run * runs.width, 1}, rows,
                        runs.width, [row = Vec<T>(number)](int64_t) { return row; });
  }
}

struct Job {
  Problem problem;
  Images x;
  Tiling tiling;
  Triple max_windows;
  Triple max_hull;  // of a tile and its windows' pixels
  bool has_many_taps;
};

template <class T> class Worker {
 public:
  Worker(const Job& job, Scratch& scratch)
      : job_(&job),
        windows_(job.problem.axes, true, job.tiling.max_extents(), scratch),
        pixels_(job.problem.axes, false, job.max_windows, scratch) {
    const auto take = [&](const Triple& extents) { return scratch.take<T>(job.tiling.buffer_size(extents)); };
    // In one plane, a row of windows is not needed again once the tile's rows have passed it.
    lines_ = job.x.extents[0] == 1 && job.max_windows[0] == 1 ? job.problem.axes[1].max_positions(1)
                                                              : job.max_windows[0] * job.max_windows[1];
    line_size_ = round_up(job.tiling.buffer_size({1, 1, job.max_hull[2]}), kCacheLine / sizeof(T));
    values_ = take({1, 1, job.max_hull[2]});
    found_ = take({1, 1, job.max_windows[2]});
    numbers_ = scratch.take<T>(lines_ * line_size_);
    gradients_ = scratch.take<T>(lines_ * line_size_);
    if (!job.x.is_direct(kDtypeOf<T>)) x_ = take(job.max_hull);
    if (!job.problem.source.is_direct(kDtypeOf<T>)) g_ = take(job.max_windows);
    if (!job.problem.result.is_direct(kDtypeOf<T>)) results_ = take(job.tiling.max_extents());
  }

  void run(int64_t index, StopCheck should_stop) {
    const Images& result = job_->problem.result;
    const Parts parts = parts_of(job_->tiling[index]);
    const Tile& tile = parts.tile;
    const TileView to =
        results_ != nullptr ? TileView::packed(results_, kDtypeOf<T>, tile) : result.view(tile);
    const auto [depths, heights, columns] = tile.extents();
    const Runs runs(columns, tile.channels.count, to.strides[2]);
    int64_t filled = 0;
    for (int64_t depth = 0; depth < depths; ++depth) {
      for (int64_t height = 0; height < heights; ++height) {
        const auto stops = [&, row = depth * heights + height, all = depths * heights] {
          return job_->has_many_taps && should_stop(row, all);
        };
        TapList<T> rows = windows_.rows(depth, height, {parts.windows.box[1].count, 1, 0},
                                        [](Tap<T>, Tap<T>) { return T{1}; });
        if (parts.windows.box[2].count == 0) rows.count = 0;
        for (Tap<T>& tap : rows.all()) {
          for (; filled <= tap.index; ++filled) {
            if (stops()) return;
            fill_line(parts, filled);
          }
          tap.index = start_of(parts, tap.index, tile);
        }
        if (stops()) return;
        const T number = row_number(parts.pixels, tile.box[0].first + depth - parts.pixels.box[0].first,
                                    tile.box[1].first + height - parts.pixels.box[1].first);
        share_to_row(to.row<T>(depth, height), numbers_, gradients_, rows, number, runs);
      }
    }
    if (results_ != nullptr) result.write(tile, to);
  }

 private:
  struct Parts {
    Tile tile;
    Tile windows;  // that meet it
    Tile pixels;   // of those
    Range line;  // the columns of both the tile and those pixels, since a stride may skip some of the tile's
    TileView x;
    TileView g;
  };

  Parts parts_of(const Tile& tile) {
    Parts parts = {tile, windows_.cover(tile), tile, tile.box[2], {}, {}};
    if (std::ranges::min(parts.windows.extents()) == 0) return parts;
    parts.pixels = pixels_.cover(parts.windows);
    const int64_t first = std::min(tile.box[2].first, parts.pixels.box[2].first);
    parts.line = {first, std::max(tile.box[2].end(), parts.pixels.box[2].end()) - first};
    parts.x = job_->x.read(parts.pixels, kDtypeOf<T>, x_);
    parts.g = job_->problem.source.read(parts.windows, kDtypeOf<T>, g_);
    return parts;
  }

  static T row_number(const Tile& pixels, int64_t depth, int64_t height) {
    return static_cast<T>((depth * pixels.box[1].count + height) * pixels.box[2].count);
  }

  // Where a part's first column is, in the line of that row of windows.
  int64_t start_of(const Parts& parts, int64_t row, const Tile& part) const {
    return row % lines_ * line_size_ + (part.box[2].first - parts.line.first) * part.channels.count;
  }

  void fill_line(const Parts& parts, int64_t row) {
    const Tile& tile = parts.tile;
    const Tile& pixels = parts.pixels;
    const int64_t depth = row / parts.windows.box[1].count;
    const int64_t height = row % parts.windows.box[1].count;
    const int64_t width = tile.channels.count;
    const TapList<T> rows = pixels_.rows(depth, height, parts.x.strides, [&](Tap<T> a, Tap<T> b) {
      return row_number(pixels, a.index, b.index);
    });
    T* numbers = numbers_ + start_of(parts, row, pixels);
    find_in_rows(values_, numbers, parts.x.template row<T>(0, 0), rows,
                 {pixels.box[2].count, width, parts.x.strides[2]});
    find_in_columns(found_, values_, numbers, pixels_.columns(), parts.windows.box[2].count, width);
    const int64_t start = start_of(parts, row, tile);
    share_to_columns(gradients_ + start,
                     {found_, width, parts.g.template row<T>(depth, height), parts.g.strides[2]},
                     windows_.columns(), numbers_ + start, tile.box[2].first - pixels.box[2].first,
                     tile.box[2].count, width);
  }

  const Job* job_;
  TileTaps<T> windows_;  // of each pixel of the tile
  TileTaps<T> pixels_;   // of each of those windows
  int64_t lines_;
  int64_t line_size_;
  T* values_;       // the maximum of each column, in one row of windows
  T* found_;        // the number of each window's first maximum, likewise
  T* numbers_;      // a line for each row of windows: the number that starts the row of each column's maximum
  T* gradients_;    // and the gradient that goes to that maximum
  T* x_ = nullptr;  // these three are null for an operand that is used in place
  T* g_ = nullptr;
  T* results_ = nullptr;
};

}  // namespace

void max_pool_backward(Call call, Problem problem, Images x) {
  merge_samples({&problem.source, &problem.result, &x});
  constexpr int64_t kWholeFloats = int64_t{1} << std::numeric_limits<float>::digits;
  if (x.extents[0] * x.extents[1] * x.extents[2] > kWholeFloats) problem.type = TOPS_FLOAT64;
  const auto hull = [&](int axis, int64_t pixels) {
    const int64_t halo = problem.axes[axis].max_pixels(1) - 1;
    const int64_t spare = problem.axes[axis].pixels() - pixels;
    return pixels + (halo > spare / 2 ? spare : 2 * halo);
  };
  // Only windows that overlap are shared by many tiles.
  const bool has_halo = !x.is_direct(problem.type) || std::ranges::any_of(problem.axes, [](const Axis& axis) {
    return axis.max_positions(1) > 1;
  });
  const Tiling tiling(call, x, problem.result, problem.type, hull, has_halo);
  Job job = {problem, x, tiling, {}, {}, false};
  int64_t taps = 1;
  for (int axis = 0; axis < 3; ++axis) {
    job.max_windows[axis] = problem.axes[axis].max_positions(tiling.max_extents()[axis]);
    job.max_hull[axis] = hull(axis, tiling.max_extents()[axis]);
    taps *= problem.axes[axis].max_taps(false);
  }
  job.has_many_taps = taps >= kManyTaps;
  problem.type == TOPS_FLOAT64 ? run_tiles<Worker<double>>(call, job, tiling.count(), tiling.bytes())
                               : run_tiles<Worker<float>>(call, job, tiling.count(), tiling.bytes());
}

}  // namespace tops::cpu::resample
