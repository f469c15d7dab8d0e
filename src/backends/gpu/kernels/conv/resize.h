// resize and adaptive_average_pool. A first kernel lists each axis's taps in tables, so that float64 is used
// only once for each position. A thread then gathers one result in each of several planes, going backward
// too.
#pragma once

namespace tops {
namespace gpu {

// A thread writes one range. Those of the pixels need a later launch than those of the positions.
template <class W> struct ListFilterTaps {
  using Args = FilterTableArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const int64_t entry = args.first + self.in_grid();
    TOPS_GLOBAL PixelRange* ranges = array_at<PixelRange>(buffers, kFilterRanges);
    TOPS_ROLLED for (int axis = 0; axis < kFilteredAxes; ++axis) {
      const Filter filter = args.filters[axis];
      const FilterTable table = args.tables[axis];
      const int64_t pixel = entry - table.pixels;
      if (is_inside(pixel, filter.pixels))
        ranges[entry] =
            positions_with(ranges + table.positions, filter.positions, PixelRange{pixel, pixel + 1});
      const int64_t position = entry - table.positions;
      if (!is_inside(position, filter.positions)) continue;
      const int64_t first = table.weights + position * table.taps;
      TOPS_GLOBAL Float64* wide = array_at<Float64>(buffers, kFilterWideWeights) + first;
      const PixelRange range = filter.weigh(position, wide);
      ranges[entry] = range;
      for (int64_t n = 0; n < range.end - range.first; ++n) {
        const Float64 weight = wide[n];
        array_at<W>(buffers, kFilterWeights)[first + n] = W(weight);
      }
    }
  }
};

// The taps of one result along one axis.
template <class Index> struct FilterLine {
  TOPS_CONSTANT const FilterArgs* args;
  TOPS_THREAD const Buffers* buffers;
  int axis;
  Index own;

  TOPS_INLINE Span<Index> range_at(int64_t entry) const {
    const PixelRange range = array_at<PixelRange>(*buffers, kFilterRanges)[entry];
    return {Index(range.first), Index(range.end), 1};
  }
  TOPS_INLINE Span<Index> span() const {
    return range_at((args->is_backward ? args->tables[axis].pixels : args->tables[axis].positions) + own);
  }
  template <class W> TOPS_INLINE Lane<W> weight(Index source) const {
    const Index position = args->is_backward ? source : own;
    const Index pixel = args->is_backward ? own : source;
    const Index n = pixel - range_at(args->tables[axis].positions + position).first;
    return W(array_at<W>(
        *buffers, kFilterWeights)[args->tables[axis].weights + position * args->tables[axis].taps + n]);
  }
  TOPS_INLINE Index offset(Index source) const { return source * Index(args->strides[axis]); }
};

struct CopyOfTap {
  template <class W, class In, int Planes, class Index>
  static TOPS_INLINE void fold(TOPS_THREAD const FilterLine<Index>* lines, Operand in, Index start,
                               Index step, TOPS_THREAD LaneOf<W>* results) {
    TOPS_UNROLL for (int axis = 0; axis < kFilteredAxes; ++axis) start +=
        lines[axis].offset(lines[axis].span().first);
    TOPS_UNROLL for (int plane = 0; plane < Planes; ++plane) results[plane] =
        load_one<W, In>(in, Index(start + plane * step));
  }
};

struct SumOfTaps {
  template <class W, class In, int Planes, class Index>
  static TOPS_INLINE void fold(TOPS_THREAD const FilterLine<Index>* lines, Operand in, Index start,
                               Index step, TOPS_THREAD LaneOf<W>* results) {
    using V = LaneOf<W>;
    Sums<V> sums[Planes] = {};
    const Span<Index> spans[kFilteredAxes] = {lines[0].span(), lines[1].span(), lines[2].span()};
    TOPS_ROLLED for (Index i = spans[0].first; i < spans[0].end; ++i) {
      const V outer = lines[0].template weight<W>(i);
      TOPS_ROLLED for (Index j = spans[1].first; j < spans[1].end; ++j) {
        const V middle = outer * lines[1].template weight<W>(j);
        TOPS_ROLLED for (Index k = spans[2].first; k < spans[2].end; ++k) {
          const V weight = middle * lines[2].template weight<W>(k);
          if (weight == 0) continue;
          const Index at = start + lines[0].offset(i) + lines[1].offset(j) + lines[2].offset(k);
          TOPS_UNROLL for (int plane = 0; plane < Planes; ++plane) {
            const V term = load_one<W, In>(in, Index(at + plane * step)) * weight;
            sums[plane] = RunningTotal::step(sums[plane], term, term, Slice<V>{});
          }
        }
      }
    }
    TOPS_UNROLL for (int plane = 0; plane < Planes; ++plane) results[plane] =
        RunningTotal::finish(sums[plane], Slice<V>{});
  }
};

template <class Fold, class W, class In, class Out, class Index, int Planes> struct ApplyFilters {
  using Args = FilterArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const Offsets<Index, Args::kOperands> start =
        locate<0, Args::kOperands>(args.nest, Index(self.in_grid()));
    FilterLine<Index> lines[kFilteredAxes];
    TOPS_UNROLL for (int axis = 0; axis < kFilteredAxes; ++axis) lines[axis] =
        FilterLine<Index>{&args, &buffers, axis, start.at[Args::kCoordinates + axis]};
    LaneOf<W> results[Planes];
    Fold::template fold<W, In, Planes, Index>(lines, Operand{buffers.at[kFilterIn], args.formats[kFilterIn]},
                                              start.at[kFilterIn], Index(args.plane_steps[kFilterIn]),
                                              results);
    TOPS_UNROLL for (int plane = 0; plane < Planes; ++plane) {
      store_one<Out>(Operand{buffers.at[kFilterOut], args.formats[kFilterOut]},
                     Index(start.at[kFilterOut] + plane * Index(args.plane_steps[kFilterOut])),
                     select(args.rounds != 0, rint(results[plane]), results[plane]));
    }
  }
};

}  // namespace gpu
}  // namespace tops
