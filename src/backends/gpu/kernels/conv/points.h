// grid_sample and roi_align. A thread has one point or pixel, in a run of channels. The gradient of x is
// gathered too, in a fixed order: from the taps once they are sorted by pixel, or from one box after another.
#pragma once

namespace tops {
namespace gpu {

// One thread's work, and its access to the operands.
template <class W, class A> struct PointItem {
  using V = Lane<W>;
  TOPS_CONSTANT const A* args;
  TOPS_THREAD const Buffers* buffers;
  int64_t sample;
  int64_t channel;  // the first of its run
  int64_t point;

  TOPS_INLINE bool has(int n) const { return channel + n < args->items.channels; }
  TOPS_INLINE Operand operand(int which) const { return {buffers->at[which], args->operands[which].format}; }
  TOPS_INLINE int64_t offset(int which, int64_t s, int64_t c, int64_t p) const {
    return s * args->operands[which].sample + c * args->operands[which].channel +
           p * args->operands[which].point;
  }
  TOPS_INLINE V read(int which, int64_t s, int64_t c, int64_t p) const {
    return AnyFloat<W>::load(operand(which), offset(which, s, c, p));
  }
  TOPS_INLINE void write(int64_t c, V value) const {
    AnyFloat<W>::store(operand(kPointOut), offset(kPointOut, sample, c, point), value);
  }
};

// A sum for each channel of a run.
template <class V> struct RunSums {
  Sums<V> sums[kChannelRun];

  TOPS_INLINE void add(int n, V term) { sums[n] = RunningTotal::step(sums[n], term, term, Slice<V>{}); }
  TOPS_INLINE V total(int n) const { return RunningTotal::finish(sums[n], Slice<V>{}); }

  // Adds a point of an operand, unless its weight is 0.
  template <class Item> TOPS_INLINE void take(Item item, int which, int64_t sample, int64_t point, V weight) {
    if (weight == 0) return;
    TOPS_UNROLL for (int n = 0; n < kChannelRun; ++n) {
      if (item.has(n)) add(n, weight * item.read(which, sample, item.channel + n, point));
    }
  }

  template <class Item> TOPS_INLINE void write(Item item) const {
    TOPS_UNROLL for (int n = 0; n < kChannelRun; ++n) {
      if (item.has(n)) item.write(item.channel + n, total(n));
    }
  }
};

template <class Body, class W> struct EachPoint {
  using Args = typename Body::Args;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.items.count) return;
    const int64_t line = self.in_grid() / args.items.points;
    const int64_t sample = line / args.items.runs;
    Body::run(PointItem<W, Args>{&args, &buffers, sample, (line - sample * args.items.runs) * kChannelRun,
                                 self.in_grid() - line * args.items.points});
  }
};

// ---- grid_sample

template <class W> struct GridPoint {
  using V = Lane<W>;
  using Item = PointItem<W, GridArgs>;
  GridTaps<V> along[3];

  struct Tap {
    int64_t pixel;
    V weight;
  };

  static TOPS_INLINE GridPoint of(Item item) {
    GridPoint found = {};
    TOPS_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const GridAxis rule = item.args->axes[axis];
      if (axis < item.args->rank)
        found.along[axis] = rule.taps_at(item.read(kPointGrid, item.sample, axis, item.point));
    }
    return found;
  }

  // With the slope in place of the weight along axis `by`, if there is one. An axis has 1, 2 or 4 taps.
  TOPS_INLINE Tap tap(Item item, int number, int by) const {
    const GridAxis first = item.args->axes[0];
    Tap found = {0, 1};
    TOPS_UNROLL for (int axis = 0; axis < 3; ++axis) {
      if (axis >= item.args->rank) continue;
      const int n = (number >> (axis * (first.taps() / 2))) & (first.taps() - 1);
      found.pixel = found.pixel * item.args->axes[axis].pixels + int32_t(along[axis].pixel[n].value);
      found.weight = found.weight * select(axis == by, along[axis].slope[n], along[axis].weight[n]);
    }
    return found;
  }

  // Returns whether any tap counted.
  TOPS_INLINE bool gather(Item item, int by, TOPS_THREAD RunSums<V>& sums) const {
    bool has_tap = false;
    TOPS_ROLLED for (int number = 0; number < item.args->taps; ++number) {
      const Tap next = tap(item, number, by);
      sums.take(item, kPointImage, item.sample, next.pixel, next.weight);
      has_tap = has_tap || next.weight != 0;
    }
    return has_tap;
  }
};

struct SampleGrid {
  using Args = GridArgs;
  template <class W> static TOPS_INLINE void run(PointItem<W, Args> item) {
    RunSums<Lane<W>> sums = {};
    GridPoint<W>::of(item).gather(item, -1, sums);
    sums.write(item);
  }
};

// The number of a thread's run stands for an axis, and it sums over all the channels.
struct GradientOfGrid {
  using Args = GridArgs;
  template <class W> static TOPS_INLINE void run(PointItem<W, Args> item) {
    const int axis = int(item.channel / kChannelRun);
    const GridPoint<W> point = GridPoint<W>::of(item);
    RunSums<Lane<W>> total = {};
    TOPS_ROLLED for (item.channel = 0; item.has(0); item.channel += kChannelRun) {
      RunSums<Lane<W>> slopes = {};
      if (!point.gather(item, axis, slopes)) break;
      TOPS_UNROLL for (int n = 0; n < kChannelRun; ++n) {
        if (item.has(n))
          total.add(0, slopes.total(n) * item.read(kPointGrad, item.sample, item.channel + n, item.point));
      }
    }
    item.write(axis, total.total(0));
  }
};

// A tap's key is its pixel, or one past the last if its weight is 0.
struct ListGridTaps {
  using Args = GridArgs;
  template <class W> static TOPS_INLINE void run(PointItem<W, Args> item) {
    const GridPoint<W> point = GridPoint<W>::of(item);
    TOPS_ROLLED for (int number = 0; number < item.args->taps; ++number) {
      const typename GridPoint<W>::Tap tap = point.tap(item, number, -1);
      const int64_t entry = (item.sample * item.args->taps + number) * item.args->points + item.point;
      array_at<uint32_t>(*item.buffers, Args::kKeys)[entry] =
          uint32_t(tap.weight != 0 ? tap.pixel : int64_t(item.args->pixels));
      array_at<W>(*item.buffers, Args::kWeights)[entry] = tap.weight.value;
    }
  }
};

struct SumGridTaps {
  using Args = GridArgs;
  template <class W> static TOPS_INLINE void run(PointItem<W, Args> item) {
    const uint32_t length = uint32_t(item.args->taps * item.args->points);
    const int64_t start = item.sample * length;
    TOPS_GLOBAL const uint32_t* keys = array_at<uint32_t>(*item.buffers, Args::kKeys) + start;
    uint32_t at = 0;
    for (uint32_t high = length; at < high;) {
      const uint32_t middle = (at + high) / 2;
      const bool is_before = keys[middle] < item.point;
      at = is_before ? middle + 1 : at;
      high = is_before ? high : middle;
    }
    RunSums<Lane<W>> sums = {};
    TOPS_ROLLED for (; at < length && keys[at] == item.point; ++at) {
      const uint32_t entry = array_at<uint32_t>(*item.buffers, Args::kOrder)[start + at];
      sums.take(item, kPointGrad, item.sample, entry % uint32_t(item.args->points),
                W(array_at<W>(*item.buffers, Args::kWeights)[start + entry]));
    }
    sums.write(item);
  }
};

// ---- roi_align

// A thread has one box. One that is in no image gets no samples.
struct ListRoiBoxes {
  using Args = RoiArgs;

  static Float64 number_at(Operand from, int64_t offset) {
    return load_one<Float64, AnyPort>(from, offset).value;
  }

  template <class W> static TOPS_INLINE void run(PointItem<W, Args> item) {
    TOPS_CONSTANT const Args& args = *item.args;
    const Float64 image = number_at(Operand{item.buffers->at[Args::kImages], args.images.format},
                                    item.sample * args.images.sample);
    const bool is_known =
        image >= Float64(0) && image < Float64(int64_t(args.batch)) && image == Float64(int64_t(image));
    if (!is_known) *array_at<uint32_t>(*item.buffers, Args::kFault) = kIndexOutOfRange;
    RoiBox box = {};
    box.image = is_known ? int64_t(image) : 0;
    TOPS_ROLLED for (int n = 0; n < 2; ++n) {
      const Float64 low = number_at(item.operand(kPointGrid), item.offset(kPointGrid, item.sample, 1 - n, 0));
      const Float64 high =
          number_at(item.operand(kPointGrid), item.offset(kPointGrid, item.sample, 3 - n, 0));
      box.axes[n] = RoiAxis::between(low, high, args.rule, args.bins[n], args.pixels[n]);
      if (!is_known) box.axes[n].samples = 0;
      const int64_t one = whole_below(box.axes[n].start);
      const int64_t other = whole_below(box.axes[n].start + box.axes[n].extent);
      box.reach[n] = PixelRange{least(one, other) - 2, one + other - least(one, other) + 3};
    }
    array_at<RoiBox>(*item.buffers, Args::kBoxes)[item.sample] = box;
  }
};

// The candidate that a maximum came from: its two samples' numbers, then the corner.
inline int64_t roi_winner(int64_t i, int64_t j, int corner, PixelRange rows, PixelRange columns) {
  return ((i - rows.first) * (columns.end - columns.first) + j - columns.first) * 4 + corner;
}

struct PoolRois {
  using Args = RoiArgs;
  template <class W> static TOPS_INLINE void run(PointItem<W, Args> item) {
    using V = Lane<W>;
    const RoiBox box = array_at<RoiBox>(*item.buffers, Args::kBoxes)[item.sample];
    const int mode = item.args->mode;
    const int64_t bins[2] = {item.point / box.axes[1].bins, item.point % box.axes[1].bins};
    const PixelRange rows = box.axes[0].candidates(bins[0]);
    const PixelRange columns = box.axes[1].candidates(bins[1]);
    const Float64 share =
        mode == kRoiAverage ? Float64(1) / Float64(box.axes[0].samples * box.axes[1].samples) : Float64(1);
    RunSums<V> sums = {};
    V best[kChannelRun] = {};
    int64_t winners[kChannelRun];
    TOPS_UNROLL for (int n = 0; n < kChannelRun; ++n) winners[n] = -1;
    TOPS_ROLLED for (int64_t i = rows.first; i < rows.end; ++i) {
      const RoiSample y = box.axes[0].sample(bins[0], i);
      TOPS_ROLLED for (int64_t j = columns.first; j < columns.end; ++j) {
        const RoiSample x = box.axes[1].sample(bins[1], j);
        TOPS_UNROLL for (int corner = 0; corner < 4; ++corner) {
          sums.take(item, kPointImage, box.image,
                    (y.pixel + corner / 2) * box.axes[1].pixels + x.pixel + corner % 2,
                    W(y.weight[corner / 2] * x.weight[corner % 2] * share));
          if (mode == kRoiAverage || (mode == kRoiMax && corner < 3)) continue;
          TOPS_UNROLL for (int n = 0; n < kChannelRun; ++n) {
            if (winners[n] >= 0 && (sums.total(n) <= best[n] || isnan(best[n]))) continue;
            best[n] = sums.total(n);
            winners[n] = roi_winner(i, j, corner, rows, columns);
          }
          sums = RunSums<V>{};
        }
      }
    }
    if (mode == kRoiAverage) return sums.write(item);
    TOPS_UNROLL for (int n = 0; n < kChannelRun; ++n) {
      if (!item.has(n)) continue;
      if (!item.args->writes_winners) item.write(item.channel + n, best[n]);
      if (item.args->writes_winners)
        array_at<int64_t>(*item.buffers,
                          Args::kWinners)[item.offset(kPointOut, item.sample, item.channel + n, item.point)] =
            winners[n];
    }
  }
};

struct GradientOfRois {
  using Args = RoiArgs;

  static Float64 weight_in(RoiSample sample, int64_t pixel) {
    return pixel == sample.pixel       ? Float64(sample.weight[0])
           : pixel == sample.pixel + 1 ? Float64(sample.weight[1])
                                       : Float64(0);
  }

  // The mean of a pixel's weights in a bin's samples.
  static Float64 mean_weight(RoiAxis axis, int64_t bin, int64_t pixel) {
    const PixelRange samples = axis.candidates(bin);
    Float64 total = 0;
    TOPS_ROLLED for (int64_t n = samples.first; n < samples.end; ++n) total =
        total + weight_in(axis.sample(bin, n), pixel);
    return total == Float64(0) ? Float64(0) : total / Float64(axis.samples);
  }

  template <class W>
  static TOPS_INLINE void take_maxima(PointItem<W, Args> item, RoiBox box, int64_t number, int64_t row,
                                      int64_t column, TOPS_THREAD RunSums<Lane<W>>& sums) {
    const int64_t pixel[2] = {item.point / box.axes[1].pixels, item.point % box.axes[1].pixels};
    const PixelRange rows = box.axes[0].candidates(row);
    const PixelRange columns = box.axes[1].candidates(column);
    const int64_t bin = row * box.axes[1].bins + column;
    TOPS_UNROLL for (int n = 0; n < kChannelRun; ++n) {
      if (!item.has(n)) continue;
      const int64_t entry =
          (number * item.args->items.channels + item.channel + n) * box.axes[0].bins * box.axes[1].bins + bin;
      const int64_t winner = array_at<int64_t>(*item.buffers, Args::kWinners)[entry];
      const RoiSample y = box.axes[0].sample(row, rows.first + winner / 4 / (columns.end - columns.first));
      const RoiSample x =
          box.axes[1].sample(column, columns.first + winner / 4 % (columns.end - columns.first));
      const Lane<W> weight = W(weight_in(y, pixel[0]) * weight_in(x, pixel[1]));
      const bool is_corner = 2 * (pixel[0] - y.pixel) + (pixel[1] - x.pixel) == winner % 4;
      if (weight != 0 && (is_corner || item.args->mode == kRoiMax))
        sums.add(n, weight * item.read(kPointGrad, number, item.channel + n, bin));
    }
  }

  template <class W> static TOPS_INLINE void run(PointItem<W, Args> item) {
    const int64_t y = item.point / item.args->pixels[1];
    const int64_t x = item.point % item.args->pixels[1];
    TOPS_GLOBAL const RoiBox* boxes = array_at<RoiBox>(*item.buffers, Args::kBoxes);
    RunSums<Lane<W>> sums = {};
    TOPS_ROLLED for (int64_t number = 0; number < item.args->boxes; ++number) {
      if (boxes[number].image != item.sample || y < boxes[number].reach[0].first ||
          y >= boxes[number].reach[0].end || x < boxes[number].reach[1].first ||
          x >= boxes[number].reach[1].end)
        continue;
      const RoiBox box = boxes[number];
      TOPS_ROLLED for (int64_t row = 0; row < box.axes[0].bins; ++row) {
        const Float64 down = mean_weight(box.axes[0], row, y);
        TOPS_ROLLED for (int64_t column = 0; down != Float64(0) && column < box.axes[1].bins; ++column) {
          const Float64 weight = down * mean_weight(box.axes[1], column, x);
          if (item.args->mode == kRoiAverage) {
            sums.take(item, kPointGrad, number, row * box.axes[1].bins + column, W(weight));
          } else if (weight != Float64(0)) {
            take_maxima(item, box, number, row, column, sums);
          }
        }
      }
    }
    sums.write(item);
  }
};

}  // namespace gpu
}  // namespace tops
