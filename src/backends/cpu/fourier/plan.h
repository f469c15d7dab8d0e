// How a line is transformed. That depends on its length alone, and both drivers do the same arithmetic, so a
// line has the same bits in any batch and layout.
#pragma once

#include <cmath>

#include "backends/cpu/fourier/strips.h"
#include "backends/cpu/fourier/tile.h"
#include "backends/cpu/parallel/tasks.h"
#include "layout/lines.h"
#include "ops/fourier/geometry/fourier.h"

namespace tops::cpu {

// A transform of more points than this is done as a matrix, so that one line can fill the lanes.
inline constexpr int64_t kMaxUnsplitPoints = 448;

// Bailey's four steps: a line is read as a row-major matrix, whose columns are transformed, multiplied by
// twiddle factors and transposed, and then the same is done to what were its rows.
template <class T> class FourStep {
 public:
  static constexpr int kLanes = Vec<T>::kLanes;

  FourStep(Scratch& scratch, int64_t points, int64_t height)
      : columns(scratch, height),
        rows(scratch, points / height),
        pitch_(round_up(height, kRootBlock)),
        of_strips_(scratch, strips() * pitch_),
        of_lanes_(scratch, height * kLanes) {
    if (scratch.is_preparing()) return;
    of_lanes_.fill({0, height * kLanes}, points, [](int64_t i) { return i / kLanes * (i % kLanes); });
    for (int64_t strip = 0; strip < strips(); ++strip) {
      const int64_t first = strip * pitch_;
      of_strips_.fill({first, height}, points, [=](int64_t i) { return (i - first) * strip * kLanes; });
    }
  }

  // In both halves together, of which twice the points are of use.
  static int64_t lanes_taken(int64_t height, int64_t width) {
    return round_up(width, kLanes) * height + round_up(height, kLanes) * width;
  }

  // The height that wastes the fewest lanes, and then the squarest.
  static int64_t height_for(int64_t points) {
    int64_t best = 1;
    double least = INFINITY;
    for (int64_t height = 2; height * height <= points; ++height) {
      if (points % height != 0) continue;
      const int64_t width = points / height;
      const int64_t work = lanes_taken(height, width);
      const double cost = static_cast<double>(work) * (1 + static_cast<double>(width - height) / 2048);
      if (cost < least) best = height;
      least = std::min(least, cost);
    }
    return best;
  }

  int64_t strips() const { return ceil_div(rows.length, kLanes); }

  // For one bin of the columns of a strip. Two small tables stand for one as large as the line.
  TOPS_INLINE Point<T> twiddles(int64_t strip, int64_t bin) const {
    return Fourier::times(of_lanes_.from(bin * kLanes), of_strips_.broadcast(strip * pitch_ + bin));
  }

  TileFft<T> columns;
  TileFft<T> rows;

 private:
  int64_t pitch_;
  Roots<T> of_strips_;
  Roots<T> of_lanes_;
};

// A real line of even length is transformed as half as many complex points, with its even elements as their
// real parts. The bins k and points - k of either transform then give those of the other.
template <class T> struct Plan {
  Plan(Call call, Scratch& scratch, const LineTransform& transform)
      : how(transform),
        is_halved(halves(how)),
        points(points_of(how)),
        scale(static_cast<T>(is_halved ? how.scale / 2 : how.scale)),
        edge_weight(static_cast<T>(is_halved ? how.edge_weight * 2 : how.edge_weight)) {
    if (!is_halved) return;
    factors = Roots<T>(scratch, points / 2);
    // Entry k - 1 is -i exp(-2 pi i k / length), or its conjugate.
    const int64_t length = how.length;
    const int64_t sign = how.is_inverse ? -1 : 1;
    const int64_t blocks = ceil_div(points / 2, kRootBlock);
    parallel_ranges(call, blocks, bytes_of(points, 2 * sizeof(T)), [&](int64_t first, int64_t end, int) {
      factors.fill(Range{0, points / 2}.part(first * kRootBlock, (end - first) * kRootBlock), 4 * length,
                   [=](int64_t i) { return sign * (4 * (i + 1) + length); });
    });
  }

  static bool halves(const LineTransform& line) {
    return (line.kind == LineTransform::kFromReal || line.kind == LineTransform::kToReal) &&
           line.length % 2 == 0;
  }
  static int64_t points_of(const LineTransform& line) { return halves(line) ? line.length / 2 : line.length; }

  // Whether the parts are swapped before and after. A halved inverse reverses its points instead.
  int flip() const { return how.is_inverse && !is_halved ? 1 : 0; }

  // The real numbers that are read, with their padding.
  int64_t input_numbers() const { return 2 * points + (is_halved && how.is_inverse ? 2 : 0); }

  // As in Placing.
  int input_pitch(const Strip<T>& from) const {
    return from.parts == 2 || (is_halved && how.kind == LineTransform::kFromReal) ? 1 : 2;
  }
  int output_pitch(const Strip<T>& to) const {
    return to.parts == 2 || (is_halved && how.kind == LineTransform::kToReal) ? 1 : 2;
  }

  // Turns the bins k and points - k into twice those of the other transform.
  TOPS_INLINE static void untangle(Point<T>& low, Point<T>& high, Point<T> factor, bool reverses) {
    const Point<T> even = {low.x + high.x, low.y - high.y};
    const Point<T> odd = Fourier::times(Point<T>{low.x - high.x, low.y + high.y}, factor);
    low = Fourier::plus(even, odd);
    high = {even.x - odd.x, odd.y - even.y};
    if (reverses) std::swap(low, high);
  }

  // The same for the edges, whose two real numbers share the bin 0 of the halved transform.
  template <class V> formula::Pair<V> untangle_edges(V first, V second) const {
    return {(first + second) * edge_weight, (first - second) * edge_weight};
  }

  LineTransform how;
  bool is_halved;
  int64_t points;
  T scale;
  T edge_weight;
  Roots<T> factors;
};

// The operands of a LineKernel. The first is written.
template <class T> struct LineOperands {
  enum Side { kTo, kFrom };

  LineOperands(const tops_operand& to, const tops_operand& from, int axis)
      : lines(shape_of(to), axis, {&to, &from}) {
    for (const Side side : {kTo, kFrom}) {
      const tops_operand& x = side == kTo ? to : from;
      const int parts = is_complex(x.dtype) ? 2 : 1;
      sides[side] = {.data = reinterpret_cast<T*>(address_of(x)),
                     .parts = parts,
                     .step = (x.shape[axis] == 1 ? 1 : x.strides[axis]) * parts,
                     .elements = x.shape[axis],
                     .stride = lines.nest.stride(side, lines.inner()) * parts};
    }
  }

  Lines lines;
  std::array<Strip<T>, 2> sides;  // with no lines yet
};

template <class T>
void transform_along_lines(Call call, const LineOperands<T>& operands, const Plan<T>& plan);

}  // namespace tops::cpu
