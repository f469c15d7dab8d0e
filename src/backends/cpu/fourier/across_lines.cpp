// The kernels of the transforms, and the driver that gives each lane a line of its own.
#include <numeric>
#include <optional>

#include "backends/cpu/fourier/plan.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/bytes.h"

namespace tops::cpu {
namespace {

// A longer line is never worth a tile, even if its elements lie far apart.
constexpr int64_t kMaxTileBytes = 8 << 20;
constexpr int64_t kMinTransposedLines = 8;

template <class T> class AcrossLines {
 public:
  static constexpr int kLanes = Vec<T>::kLanes;
  using Operands = LineOperands<T>;

  [[gnu::noinline]] AcrossLines(Scratch& scratch, const Operands& operands, const Plan<T>& plan)
      : operands_(operands), plan_(plan), run_(operands.lines.nest.extent(operands.lines.inner())) {
    // Strips that stay within runs of the innermost axis have one stride, and are moved faster.
    segment_ = {run_ > kLanes / 2 ? run_ : operands.lines.count(), kLanes};

    const int64_t points = plan.points;
    const bool is_hadamard = plan.how.kind == LineTransform::kHadamard;
    if (!is_hadamard && points > kMaxUnsplitPoints) {
      matrix_.emplace(scratch, points, FourStep<T>::height_for(points));
    } else if (!is_hadamard) {
      whole_ = TileFft<T>(scratch, points);
    }
    slots_ = scratch.take<int32_t>(2 * points + 2);
    if (scratch.is_preparing()) return;
    std::iota(slots_, slots_ + 2 * points + 2, 0);
    if (whole_.slots != nullptr) std::copy_n(whole_.slots, 2 * points, slots_);
    for (int64_t high = 0, n = 0; matrix_ && high < matrix_->rows.length; ++high) {
      for (int64_t low = 0; low < matrix_->columns.length; ++low, n += 2) {
        slots_[n] =
            2 * (matrix_->columns.position(low) * matrix_->rows.length + matrix_->rows.position(high));
        slots_[n + 1] = slots_[n] + 1;
      }
    }
  }

  void run(Call call) const {
    const int64_t strips = operands_.lines.count() / segment_.extent * segment_.count();
    const int64_t bytes = bytes_of(operands_.lines.count() * plan_.points, 2 * sizeof(T));
    Workers<Point<T>*> workers(call, std::min(threads_for_bytes(call, bytes), strips),
                               [&](Scratch& scratch) { return scratch.take<Point<T>>(plan_.points + 1); });
    const Split tasks = Split::into(workers.size() * (1 + bytes / kAmpleTaskBytes), strips);
    workers.run(tasks.count(), [&](Point<T>* tile, int64_t task) { transform_strips(tile, tasks[task]); });
  }

 private:
  [[gnu::noinline]] void transform_strips(Point<T>* tile, Range strips) const {
    const LoopNest& nest = operands_.lines.nest;
    const int64_t in_segment = segment_.count();
    std::array<Strip<T>, 2> sides = operands_.sides;
    std::array<std::array<int64_t, kLanes>, 2> offsets;
    int64_t segment = strips.first / in_segment;
    int64_t strip = strips.first % in_segment;
    LoopNest::Offsets origins = nest.offsets(segment * segment_.extent);
    for (int64_t left = strips.count; left > 0; --left, ++strip) {
      if (strip == in_segment) {
        strip = 0;
        origins = nest.offsets(++segment * segment_.extent);
      }
      const Range lines = segment_[strip];
      if (segment_.extent != run_) find_lines(offsets, lines);
      for (const int which : {Operands::kTo, Operands::kFrom}) {
        Strip<T>& side = sides[which];
        side.lines = lines.count;
        if (segment_.extent != run_) {
          side.offsets = offsets[which].data();
        } else {
          side.data = operands_.sides[which].data + origins[which] * side.parts + lines.first * side.stride;
        }
      }
      transform(tile, sides[Operands::kTo], sides[Operands::kFrom]);
    }
  }

  // For a strip that takes its lines from several runs.
  void find_lines(std::array<std::array<int64_t, kLanes>, 2>& offsets, Range lines) const {
    for (int64_t lane = 0; lane < lines.count;) {
      const LoopNest::Offsets first = operands_.lines.nest.offsets(lines.first + lane);
      const int64_t count = std::min(lines.count - lane, run_ - (lines.first + lane) % run_);
      for (int64_t i = 0; i < count; ++i, ++lane) {
        for (const int which : {Operands::kTo, Operands::kFrom})
          offsets[which][lane] =
              first[which] * operands_.sides[which].parts + i * operands_.sides[which].stride;
      }
    }
  }

  void transform(Point<T>* tile, const Strip<T>& to, const Strip<T>& from) const {
    const LineTransform::Kind kind = plan_.how.kind;
    Vec<T>* vectors = vectors_of<T>(tile);
    if (kind == LineTransform::kHadamard) {
      load_strip(vectors, from, {});
      hadamard_of_tile(vectors, plan_.points);
      return store_strip(to, vectors, slots_, {}, plan_.scale);
    }
    const int pitch = plan_.input_pitch(from);
    const int64_t filled = pitch == 1 ? from.elements * from.parts : 0;
    if (filled < plan_.input_numbers())
      std::fill(vectors + filled, vectors + plan_.input_numbers(), Vec<T>(0));
    load_strip(vectors, from, {pitch, plan_.flip()});
    if (kind == LineTransform::kToReal) from_bins(tile);
    matrix_ ? run_as_matrix(*matrix_, tile) : whole_.run(tile);
    if (kind == LineTransform::kFromReal) to_bins(tile);
    store_strip(to, vectors, slots_, {plan_.output_pitch(to), plan_.flip()}, plan_.scale);
  }

  [[gnu::flatten]] void from_bins(Point<T>* tile) const {
    if (!plan_.is_halved) {
      tile[0] = {0, tile[0].y * plan_.edge_weight};  // its parts are swapped
      return;
    }
    const int64_t points = plan_.points;
    const Roots<T> factors = plan_.factors;
    tile[0] = plan_.untangle_edges(tile[0].x, tile[points].x);
    for (int64_t k = 1; k <= points / 2; ++k)
      untangle(tile[k], tile[points - k], factors.broadcast(k - 1), true);
  }

  [[gnu::flatten]] void to_bins(Point<T>* tile) const {
    if (!plan_.is_halved) {
      tile[0] = {tile[0].x * plan_.edge_weight, 0};
      return;
    }
    const int64_t points = plan_.points;
    const Roots<T> factors = plan_.factors;
    const Point<T> edges = plan_.untangle_edges(tile[0].x, tile[0].y);
    tile[0] = {edges.x, 0};
    tile[points] = {edges.y, 0};
    for (int64_t k = 1; k <= points / 2; ++k)
      untangle(tile[slots_[2 * k] >> 1], tile[slots_[2 * (points - k)] >> 1], factors.broadcast(k - 1),
               false);
  }

  // The middle bin is its own partner.
  TOPS_INLINE static void untangle(Point<T>& low, Point<T>& high, Point<T> factor, bool reverses) {
    Point<T> first = low;
    Point<T> second = high;
    Plan<T>::untangle(first, second, factor, reverses);
    low = first;
    high = second;
  }

  [[gnu::flatten]] void run_as_matrix(const FourStep<T>& matrix, Point<T>* tile) const {
    const Split strips = {matrix.rows.length, kLanes};
    matrix.columns.run(tile, strips.extent);
    for (int64_t bin = 0; bin < matrix.columns.length; ++bin) {
      Point<T>* row = tile + matrix.columns.position(bin) * strips.extent;
      for (int64_t strip = 0; strip < matrix.strips(); ++strip) {
        const auto twiddles = std::bit_cast<std::array<T, 2 * kLanes>>(matrix.twiddles(strip, bin));
        Point<T>* x = row + strip * kLanes;
        for (int64_t i = 0; i < strips[strip].count; ++i)
          x[i] = Fourier::times(x[i], Point<T>{twiddles[i], twiddles[kLanes + i]});
      }
      matrix.rows.run(row);
    }
  }

  const Operands& operands_;
  const Plan<T>& plan_;
  int64_t run_;      // the lines along the innermost axis of their nest
  Split segment_{};  // the lines that no strip leaves, in strips
  TileFft<T> whole_;
  std::optional<FourStep<T>> matrix_;
  int32_t* slots_ = nullptr;  // as a TileFft's, with one more point
};

// A long line can fill the lanes alone, and then stays in a nearer cache. That is best unless its elements
// lie apart, or its length has no two factors that are large enough.
template <class T> bool goes_across(const LineOperands<T>& operands, const Plan<T>& plan) {
  if (plan.how.kind == LineTransform::kHadamard) return true;
  if (needs_bluestein(plan.points)) return false;
  if (plan.points <= kMaxUnsplitPoints) return true;
  if (2 * operands.lines.count() < Vec<T>::kLanes || plan.points * int64_t{sizeof(Point<T>)} > kMaxTileBytes)
    return false;
  if (std::ranges::any_of(operands.sides, [](const Strip<T>& side) { return side.step != side.parts; }))
    return true;
  const int64_t height = FourStep<T>::height_for(plan.points);
  return 2 * FourStep<T>::lanes_taken(height, plan.points / height) > 5 * plan.points;
}

// A temporary of the type and shape of `x`.
View with_contiguous_lines(Call call, const tops_operand& x, int axis) {
  const int last = x.rank - 1;
  return View(*call.temporary(x.dtype, View(x).transpose(axis, last).shape)).transpose(axis, last);
}

template <class T>
void transform_lines_of(Call call, const tops_operand& to, const tops_operand& from,
                        const LineTransform& how) {
  Scratch scratch(call);
  const LineOperands<T> operands(to, from, how.axis);
  const Plan<T> plan(call, scratch, how);
  if (goes_across(operands, plan)) return AcrossLines<T>(scratch, operands, plan).run(call);
  // Lines that share their cache lines are transposed together, or each would read all of those.
  const auto is_interleaved = [&](const Strip<T>& side) {
    return operands.lines.count() >= kMinTransposedLines && std::abs(side.stride) < std::abs(side.step) &&
           std::abs(side.step) * int64_t{sizeof(T)} >= kCacheLine;
  };
  const bool copies_result = is_interleaved(operands.sides[LineOperands<T>::kTo]);
  const bool copies_input = is_interleaved(operands.sides[LineOperands<T>::kFrom]);
  View result = copies_result ? with_contiguous_lines(call, to, how.axis) : View(to);
  View input = copies_input ? with_contiguous_lines(call, from, how.axis) : View(from);
  if (copies_input) call.run("cast", {&from}, input.operand());
  transform_along_lines(call, LineOperands<T>(*result.operand(), *input.operand(), how.axis), plan);
  if (copies_result) call.run("cast", {result.operand()}, &to);
}

template <TransformOp Op> void transform(Call call) {
  run_transform(call, Op,
                working_float(call) == TOPS_FLOAT64 ? transform_lines_of<double> : transform_lines_of<float>);
}

template <TransformOp Op> constexpr tops_kernel transform_kernel(const char* name) {
  return taking_complex(kernel<transform<Op>, transform<Op>>(name));
}

}  // namespace

void add_fourier(KernelList& kernels) {
  static constexpr std::array kKernels = {
      transform_kernel<TransformOp::Fft>("fft"), transform_kernel<TransformOp::Ifft>("ifft"),
      transform_kernel<TransformOp::Rfft>("rfft"), transform_kernel<TransformOp::Irfft>("irfft"),
      transform_kernel<TransformOp::Hadamard>("hadamard")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
