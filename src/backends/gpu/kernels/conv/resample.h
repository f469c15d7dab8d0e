// The pools and upsample. A thread gathers one result from a box of sources, going backward too, so no two
// threads write the same element. Finding the box costs more than reading it, so the thread does the same in
// several planes: other channels, or other images of the batch.
//
// Along each axis a Line gives the Span of candidate sources for result i, and the weight of each. A weight
// of 0 means that the candidate is no source. `kIsMean` says that a result lies between its least and
// greatest source.
#pragma once

namespace tops {
namespace gpu {

template <class Index> struct Span {
  Index first;
  Index end;
  Index step;
};

// How many of 0, step, 2 step, ... are below `bound`, up to `most`.
template <class Index> TOPS_INLINE Index steps_below(Index bound, Axis step, int64_t most) {
  return bound <= 0 ? 0 : least<Index>(divide(Index(bound + Index(step.extent) - 1), step), Index(most));
}

// A window's pixels.
struct PoolWindow {
  enum { kIsMean = 1 };
  template <class Index>
  static TOPS_INLINE Index start(TOPS_CONSTANT const ResampledAxis& a, Index position) {
    return Index(a.start) + position * Index(a.step.extent);
  }

  template <class Index>
  static TOPS_INLINE Span<Index> span(TOPS_CONSTANT const ResampledAxis& a, Index position) {
    const Index first = start(a, position);
    const Index dilation = Index(a.unit.extent);
    return {first + steps_below<Index>(-first, a.unit, a.kernel_elements) * dilation,
            least<Index>(first + Index(a.kernel_elements) * dilation, Index(a.pixels)), dilation};
  }

  template <class V, class Index> static V weight(TOPS_CONSTANT const ResampledAxis&, Index, Index) {
    return 1;
  }

  template <class Index>
  static TOPS_INLINE Index divisor(TOPS_CONSTANT const ResampledAxis& a, Index position) {
    return steps_below<Index>(Index(a.end_counted) - start(a, position), a.unit, a.kernel_elements) -
           steps_below<Index>(Index(a.first_counted) - start(a, position), a.unit, a.kernel_elements);
  }
};

// The windows that hold a pixel.
struct WindowsOfPixel {
  enum { kIsMean = 0 };
  template <class Index>
  static TOPS_INLINE Span<Index> span(TOPS_CONSTANT const ResampledAxis& a, Index pixel) {
    const Index past = pixel - Index(a.start);
    return {steps_below<Index>(past - Index((a.kernel_elements - 1) * a.unit.extent), a.step, a.positions),
            steps_below<Index>(past + 1, a.step, a.positions), 1};
  }

  template <class V, class Index>
  static TOPS_INLINE V weight(TOPS_CONSTANT const ResampledAxis& a, Index pixel, Index position) {
    const Index past = pixel - PoolWindow::start(a, position);
    if (divide(past, a.unit) * Index(a.unit.extent) != past) return 0;
    return 1 / V(PoolWindow::divisor(a, position));
  }

  template <class Index> static Index divisor(TOPS_CONSTANT const ResampledAxis&, Index) { return 1; }
};

// The pixels on both sides of a result of upsample.
struct UpsampleSources {
  enum { kIsMean = 1 };
  template <class Index>
  static TOPS_INLINE Index coordinate(TOPS_CONSTANT const ResampledAxis& a, Index position) {
    const Index unbounded = Index(a.start) + position * Index(a.step.extent);
    return unbounded < 0 ? 0 : least<Index>(unbounded, Index((a.pixels - 1) * a.unit.extent));
  }

  template <class Index>
  static TOPS_INLINE Span<Index> span(TOPS_CONSTANT const ResampledAxis& a, Index position) {
    const Index below = divide(coordinate(a, position), a.unit);
    return {below, below + (a.is_linear && coordinate(a, position) != below * Index(a.unit.extent) ? 2 : 1),
            1};
  }

  template <class V, class Index>
  static TOPS_INLINE V weight(TOPS_CONSTANT const ResampledAxis& a, Index position, Index pixel) {
    if (!a.is_linear) return 1;
    const Index unit = Index(a.unit.extent);
    const Index distance = coordinate(a, position) - pixel * unit;
    return V(unit - (distance < 0 ? -distance : distance)) / V(unit);
  }

  template <class Index> static Index divisor(TOPS_CONSTANT const ResampledAxis&, Index) { return 1; }
};

// The results of upsample that a pixel has a part in.
struct UpsampleTargets {
  enum { kIsMean = 0 };
  // How many results lie before a coordinate.
  template <class Index>
  static TOPS_INLINE Index before(TOPS_CONSTANT const ResampledAxis& a, Index coordinate) {
    if (coordinate <= 0) return 0;
    if (coordinate > Index((a.pixels - 1) * a.unit.extent)) return Index(a.positions);
    return steps_below<Index>(coordinate - Index(a.start), a.step, a.positions);
  }

  template <class Index>
  static TOPS_INLINE Span<Index> span(TOPS_CONSTANT const ResampledAxis& a, Index pixel) {
    const Index unit = Index(a.unit.extent);
    return {before<Index>(a, a.is_linear ? (pixel - 1) * unit + 1 : pixel * unit),
            before<Index>(a, (pixel + 1) * unit), 1};
  }

  template <class V, class Index>
  static TOPS_INLINE V weight(TOPS_CONSTANT const ResampledAxis& a, Index pixel, Index position) {
    return UpsampleSources::weight<V>(a, position, pixel);
  }

  template <class Index> static Index divisor(TOPS_CONSTANT const ResampledAxis&, Index) { return 1; }
};

// One result's sources, in each plane.
template <class Line, class W, class In, class Index, int Planes> struct SourceBox {
  using Args = ResampleArgs;
  using V = LaneOf<W>;
  enum { kIsMean = Line::kIsMean, kPlanes = Planes };

  TOPS_CONSTANT const Args* args;
  TOPS_THREAD const Buffers* buffers;
  Offsets<Index, Args::kOperands> start;

  struct Source {
    Index at[kImageAxes];
    V weight;
  };

  Index own(int axis) const { return start.at[Args::kCoordinates + axis]; }
  TOPS_INLINE Span<Index> span(int axis) const { return Line::span(args->axes[axis], own(axis)); }
  TOPS_INLINE V weight(int axis, Index at) const {
    return Line::template weight<V>(args->axes[axis], own(axis), at);
  }
  TOPS_INLINE Index divisor(int axis) const { return Line::divisor(args->axes[axis], own(axis)); }

  TOPS_INLINE Index origin(int operand, int plane) const {
    return start.at[operand] + plane * Index(args->plane_steps[operand]);
  }

  TOPS_INLINE Index offset(int operand, Source source, int plane) const {
    Index total = origin(operand, plane);
    TOPS_UNROLL for (int axis = 0; axis < kImageAxes; ++axis) {
      total += source.at[axis] * Index(args->axes[axis].strides[operand - Args::kIn]);
    }
    return total;
  }

  TOPS_INLINE V value(Source source, int plane) const {
    return load_one<W, In>(Operand{buffers->at[Args::kIn], args->formats[Args::kIn]},
                           offset(Args::kIn, source, plane));
  }

  // A pixel's row-major position in its image.
  TOPS_INLINE int32_t number(Index i, Index j, Index k) const {
    return int32_t((uint32_t(i) * uint32_t(args->axes[1].pixels) + uint32_t(j)) *
                       uint32_t(args->axes[2].pixels) +
                   uint32_t(k));
  }

  // Shows the visitor each source, in row-major order.
  template <class Visitor> TOPS_INLINE Visitor visit(Visitor visitor) const {
    const Span<Index> spans[kImageAxes] = {span(0), span(1), span(2)};
    TOPS_ROLLED for (Index i = spans[0].first; i < spans[0].end; i += spans[0].step) {
      const V outer = weight(0, i);
      TOPS_ROLLED for (Index j = spans[1].first; j < spans[1].end; j += spans[1].step) {
        const V middle = outer * weight(1, j);
        TOPS_ROLLED for (Index k = spans[2].first; k < spans[2].end; k += spans[2].step) {
          const Source source = {{i, j, k}, middle * weight(2, k)};
          if (source.weight != 0) visitor.take(*this, source);
        }
      }
    }
    return visitor;
  }

  template <class Out> TOPS_INLINE void write(V result, int plane) const {
    store_one<Out>(Operand{buffers->at[Args::kOut], args->formats[Args::kOut]}, origin(Args::kOut, plane),
                   result);
  }
};

// The greatest source, or the position of the first such or of the first NaN.
template <class B> struct MaxOfSources {
  using V = typename B::V;
  V best[B::kPlanes];
  int32_t argmax[B::kPlanes];

  TOPS_INLINE void take(B box, typename B::Source source) {
    const int32_t number = box.number(source.at[0], source.at[1], source.at[2]);
    TOPS_UNROLL for (int plane = 0; plane < B::kPlanes; ++plane) {
      const V x = box.value(source, plane);
      if ((argmax[plane] < 0) | (x > best[plane]) | (isnan(x) & !isnan(best[plane]))) argmax[plane] = number;
      best[plane] = maximum(best[plane], x);
    }
  }

  template <class Out> static TOPS_INLINE void run(B box) {
    MaxOfSources found;
    TOPS_UNROLL for (int plane = 0; plane < B::kPlanes; ++plane) {
      found.best[plane] = V::lowest();
      found.argmax[plane] = -1;
    }
    found = box.visit(found);
    TOPS_GLOBAL int32_t* argmax = array_at<int32_t>(*box.buffers, ResampleArgs::kOut);
    TOPS_UNROLL for (int plane = 0; plane < B::kPlanes; ++plane) {
      if (box.args->writes_argmax) argmax[box.origin(ResampleArgs::kOut, plane)] = found.argmax[plane];
      if (!box.args->writes_argmax) box.template write<Out>(found.best[plane], plane);
    }
  }
};

template <class B> struct WeightedSources {
  using V = typename B::V;
  V scale;
  Sums<V> sums[B::kPlanes];

  TOPS_INLINE void take(B box, typename B::Source source) {
    TOPS_UNROLL for (int plane = 0; plane < B::kPlanes; ++plane) {
      const V term = box.value(source, plane) * (source.weight * scale);
      sums[plane] = RunningTotal::step(sums[plane], term, term, Slice<V>{});
    }
  }

  template <class Out> static TOPS_INLINE void run(B box) {
    V divisor = 1;
    TOPS_UNROLL for (int axis = 0; axis < kImageAxes; ++axis) divisor = divisor * V(box.divisor(axis));
    // A sum that overflows is taken again, at a scale at which it cannot.
    uint32_t unwritten = (1u << B::kPlanes) - 1;
    TOPS_ROLLED for (V scale = 1; unwritten != 0; scale = 1.0f / kMaxSources) {
      const WeightedSources found = box.visit(WeightedSources{scale, {}});
      TOPS_UNROLL for (int plane = 0; plane < B::kPlanes; ++plane) {
        const V sum = RunningTotal::finish(found.sums[plane], Slice<V>{});
        if ((unwritten >> plane & 1) == 0 || (!isfinite(sum) && scale == 1)) continue;
        V result = sum / (divisor * scale);
        // Rounded weights can add up to more than 1.
        if (B::kIsMean != 0 && isfinite(sum) && isinf(result))
          result = copysign((4 - 2 * V::epsilon()) / V::smallest_normal(), sum);
        box.template write<Out>(result, plane);
        unwritten ^= 1u << plane;
      }
    }
  }
};

// The sum of the gradients of the windows whose maximum is this pixel.
template <class B> struct MaxPoolGradient {
  using V = typename B::V;
  int32_t pixel;
  Sums<V> sums[B::kPlanes];

  TOPS_INLINE void take(B box, typename B::Source source) {
    TOPS_GLOBAL const int32_t* argmax = array_at<int32_t>(*box.buffers, ResampleArgs::kArgmax);
    TOPS_UNROLL for (int plane = 0; plane < B::kPlanes; ++plane) {
      const bool chose = argmax[box.offset(ResampleArgs::kArgmax, source, plane)] == pixel;
      const V term = select(chose, box.value(source, plane), V(0));
      sums[plane] = RunningTotal::step(sums[plane], term, term, Slice<V>{});
    }
  }

  template <class Out> static TOPS_INLINE void run(B box) {
    const MaxPoolGradient found =
        box.visit(MaxPoolGradient{box.number(box.own(0), box.own(1), box.own(2)), {}});
    TOPS_UNROLL for (int plane = 0; plane < B::kPlanes; ++plane) {
      box.template write<Out>(RunningTotal::finish(found.sums[plane], Slice<V>{}), plane);
    }
  }
};

template <template <class> class Fold, class Line, class W, class In, class Out, class Index, int Planes>
struct Resample {
  using Args = ResampleArgs;
  using Sources = SourceBox<Line, W, In, Index, Planes>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const Sources box = {&args, &buffers, locate<0, Args::kOperands>(args.nest, Index(self.in_grid()))};
    Fold<Sources>::template run<Out>(box);
  }
};

}  // namespace gpu
}  // namespace tops
