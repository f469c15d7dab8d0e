// The driver that spreads one line over the lanes, and a very long one over the threads too. Its steps pass
// contiguous complex numbers to one another.
#include "backends/cpu/fourier/plan.h"
#include "backends/cpu/simd/bytes.h"
#include "base/function_ref.h"

namespace tops::cpu {
namespace {

// From this size a line is shared between the threads however many lines there are, so that they do not each
// need buffers for one.
constexpr int64_t kSharedLineBytes = 2 << 20;
constexpr int64_t kMaxStreamedBytes = 64 << 10;
// The points in a task of a step that works on each by itself.
constexpr int64_t kPointsPerTask = 1 << 14;

struct Reverse {
  static constexpr int of(int i, int lanes) { return lanes - 1 - i; }
};

template <class T> TOPS_INLINE Point<T> reversed(Point<T> p) {
  return {shuffle<Reverse>(p.x, p.x), shuffle<Reverse>(p.y, p.y)};
}

// What all the lines of a call share.
//
// Bluestein's algorithm writes j k as (j^2 + k^2 - (k - j)^2) / 2. That makes a transform of any length a
// convolution with a chirp, exp(pi i j^2 / points), which two transforms of a better length compute.
template <class T> struct Tables {
  Tables(Scratch& scratch, const Plan<T>& its_plan, const LineOperands<T>& operands)
      : plan(its_plan),
        to(operands.sides[LineOperands<T>::kTo]),
        from(operands.sides[LineOperands<T>::kFrom]),
        convolves(needs_bluestein(plan.points)),
        length(convolves ? convolution_length(plan.points, Vec<T>::kLanes * Vec<T>::kLanes) : plan.points),
        matrix(scratch, length, FourStep<T>::height_for(length)) {
    const bool weighs_input = plan.how.kind == LineTransform::kToReal && !plan.is_halved;
    const auto is_whole = [](const Strip<T>& side, int pitch, int64_t extent) {
      return pitch == 1 && side.step == side.parts && side.elements == extent;
    };
    reads_directly = is_whole(from, plan.input_pitch(from), plan.how.input_extent()) && !weighs_input &&
                     from.data != to.data;
    writes_directly = is_whole(to, plan.output_pitch(to), plan.how.output_extent()) &&
                      (plan.is_halved || plan.how.kind == LineTransform::kComplex);
    const int64_t line_bytes = length * 2 * int64_t{sizeof(T)};
    is_streamed = !convolves && line_bytes <= kMaxStreamedBytes &&
                  bytes_of(operands.lines.count(), line_bytes) >= kSharedLineBytes;
    if (!convolves) return;
    chirp = Roots<T>(scratch, plan.points);
    spectrum = scratch.take<T>(2 * length);
  }

  const Plan<T>& plan;
  Strip<T> to;
  Strip<T> from;
  bool convolves;
  int64_t length;  // of the transforms that are really done
  FourStep<T> matrix;
  bool reads_directly = false;
  bool writes_directly = false;
  bool is_streamed = false;  // whether there are many short lines, more than the cache holds
  Roots<T> chirp;            // its conjugate
  T* spectrum = nullptr;     // its transform, divided by the length
};

template <class T> class AlongLine {
 public:
  static constexpr int kLanes = Vec<T>::kLanes;
  using Team = Workers<Point<T>*>;

  // With a team, each step is shared among it.
  AlongLine(Scratch& scratch, const Tables<T>& tables, Team* team)
      : tables_(&tables), plan_(&tables.plan), team_(team) {
    const bool untangles_input = plan_->is_halved && plan_->how.is_inverse;
    if (team == nullptr) tile_ = take_tile(scratch, tables);
    if (tables.convolves || !tables.reads_directly || untangles_input)
      first_ = scratch.take<T>(2 * tables.length + 2);
    if (tables.convolves || !tables.writes_directly) second_ = scratch.take<T>(2 * tables.length + 2);
  }

  static Point<T>* take_tile(Scratch& scratch, const Tables<T>& tables) {
    return scratch.take<Point<T>>(std::max(tables.matrix.rows.length, tables.matrix.columns.length));
  }

  [[gnu::noinline]] void make_chirp() const {
    const int64_t points = plan_->points;
    const int64_t length = tables_->length;
    const Roots<T> chirp = tables_->chirp;
    share({length, kPointsPerTask},
          [&](Point<T>*, Range range) { std::fill_n(first_ + 2 * range.first, 2 * range.count, 0); });
    share({points, kPointsPerTask}, [&](Point<T>*, Range range) {
      const int64_t order = 2 * points;
      auto square = static_cast<int64_t>(static_cast<__int128_t>(range.first) * range.first % order);
      chirp.fill(range, order, [&](int64_t j) {
        const int64_t next = square + 2 * j + 1;
        return std::exchange(square, next < order ? next : next - order);
      });
      for (int64_t j = range.first; j < range.end(); ++j) {
        for (T* point : {first_ + 2 * j, first_ + 2 * (length - j)}) {
          point[0] = chirp.real[j];
          point[1] = -chirp.imag[j];
        }
      }
    });
    four_step(tables_->spectrum, first_, 0, static_cast<T>(1 / static_cast<double>(length)));
  }

  [[gnu::noinline]] void transform(const LoopNest::Offsets& at) const {
    const Tables<T>& tables = *tables_;
    const Plan<T>& plan = *plan_;
    T* const to = tables.to.data + at[LineOperands<T>::kTo] * tables.to.parts;
    T* in = tables.from.data + at[LineOperands<T>::kFrom] * tables.from.parts;
    if (!tables.reads_directly) in = gather(in);
    if (plan.how.kind == LineTransform::kToReal) in = from_bins(in);
    T* const out = tables.writes_directly ? to : second_;
    const bool untangles_output = plan.is_halved && !plan.how.is_inverse;
    const T scale = untangles_output ? 1 : plan.scale;
    tables.convolves ? convolve(out, in, scale) : four_step(out, in, plan.flip(), scale);
    if (plan.how.kind == LineTransform::kFromReal) to_bins(out);
    if (!tables.writes_directly) scatter(to);
  }

 private:
  [[gnu::noinline]] void share(Split tasks, FunctionRef<void(Point<T>*, Range)> work) const {
    if (team_ == nullptr) return work(tile_, {0, tasks.extent});
    team_->run(tasks.count(), [&](Point<T>* tile, int64_t task) { work(tile, tasks[task]); });
  }

  [[gnu::noinline]] static void copy_elements(T* to, int64_t to_step, const T* from, int64_t from_step,
                                              int64_t parts, Range range) {
    if (to_step == parts && from_step == parts) {
      std::copy_n(from + range.first * parts, range.count * parts, to + range.first * parts);
    } else if (parts == 1) {
      for (int64_t j = range.first; j < range.end(); ++j) to[j * to_step] = from[j * from_step];
    } else {
      for (int64_t j = range.first; j < range.end(); ++j)
        std::memcpy(to + j * to_step, from + j * from_step, 2 * sizeof(T));
    }
  }

  T* gather(const T* line) const {
    const Strip<T>& from = tables_->from;
    const int pitch = plan_->input_pitch(from);
    const int64_t step = pitch * from.parts;
    share({plan_->input_numbers() / step, kPointsPerTask}, [&](Point<T>*, Range range) {
      const Range given = {range.first, std::clamp<int64_t>(from.elements - range.first, 0, range.count)};
      std::fill(first_ + (pitch == 1 ? given.end() : range.first) * step, first_ + range.end() * step, 0);
      if (given.count > 0) copy_elements(first_, step, line, from.step, from.parts, given);
    });
    return first_;
  }

  void scatter(T* line) const {
    const Strip<T>& to = tables_->to;
    share({to.elements, kPointsPerTask}, [&](Point<T>*, Range range) {
      copy_elements(line, to.step, second_, plan_->output_pitch(to) * to.parts, to.parts, range);
    });
  }

  // The two must not overlap.
  [[gnu::noinline]] void four_step(T* out, T* in, int flip, T scale) const {
    const FourStep<T>& matrix = tables_->matrix;
    const int64_t height = matrix.columns.length;
    const int64_t width = matrix.rows.length;
    const auto strip_of = [](T* data, int64_t step, int64_t elements, int64_t stride, Range lines) {
      return Strip<T>{data + 2 * lines.first * stride, 2, 2 * step, elements, lines.count, 2 * stride};
    };
    // Reading by columns hides from the hardware that lines follow one another. So each strip fetches its
    // share of the next line.
    const bool is_streamed = tables_->is_streamed;
    const auto prefetch_next = [=](const T* line, Range lines, int64_t elements) {
      constexpr int64_t kSize = 2 * sizeof(T);
      prefetch(line, lines.count * elements * kSize, (height * width + lines.first * elements) * kSize);
    };
    // A task has several strips, so that threads seldom write to one line of the cache.
    share({width, 4 * kLanes}, [&](Point<T>* tile, Range range) {
      for (int64_t first = range.first; first < range.end(); first += kLanes) {
        const Range lines = range.part(first, kLanes);
        load_strip(vectors_of<T>(tile), strip_of(in, width, height, 1, lines), {1, flip});
        if (is_streamed) prefetch_next(in, lines, height);
        matrix.columns.run(tile);
        twiddle(tile, first / kLanes);
        store_strip(strip_of(out, 1, height, height, lines), vectors_of<T>(tile), matrix.columns.slots, {},
                    T{1});
      }
    });
    share({height, 4 * kLanes}, [&](Point<T>* tile, Range range) {
      for (int64_t first = range.first; first < range.end(); first += kLanes) {
        const Strip<T> strip = strip_of(out, height, width, 1, range.part(first, kLanes));
        load_strip(vectors_of<T>(tile), strip, {});
        if (is_streamed) prefetch_next(out, range.part(first, kLanes), width);
        matrix.rows.run(tile);
        store_strip(strip, vectors_of<T>(tile), matrix.rows.slots, {1, flip}, scale);
      }
    });
  }

  [[gnu::flatten]] void twiddle(Point<T>* tile, int64_t strip) const {
    const FourStep<T> matrix = tables_->matrix;
    for (int64_t bin = 0; bin < matrix.columns.length; ++bin) {
      Point<T>& point = tile[matrix.columns.position(bin)];
      point = Fourier::times(point, matrix.twiddles(strip, bin));
    }
  }

  // out[j] = change(in[j], j), on vectors.
  template <class Change> void map(T* out, const T* in, int64_t count, Change change) const {
    share({count, kPointsPerTask}, [=](Point<T>*, Range range) {
      for (int64_t j = range.first; j < range.end(); j += kLanes)
        store_points(out + 2 * j, change(load_points(in + 2 * j, range.end() - j), j), range.end() - j);
    });
  }

  void convolve(T* out, const T* in, T scale) const {
    const int64_t points = plan_->points;
    const Roots<T> chirp = tables_->chirp;
    const T* spectrum = tables_->spectrum;
    const auto flipped = [flips = plan_->flip() != 0](Point<T> p) { return flips ? Fourier::swapped(p) : p; };
    map(first_, in, points, [=](Point<T> p, int64_t j) { return Fourier::times(flipped(p), chirp.from(j)); });
    share({tables_->length - points, kPointsPerTask}, [&](Point<T>*, Range range) {
      std::fill_n(first_ + 2 * (points + range.first), 2 * range.count, 0);
    });
    four_step(second_, first_, 0, 1);
    map(second_, second_, tables_->length,
        [=](Point<T> p, int64_t j) { return Fourier::times(p, load_points(spectrum + 2 * j)); });
    four_step(first_, second_, 1, 1);
    map(out, first_, points, [=](Point<T> p, int64_t j) {
      return flipped(Fourier::scaled(Fourier::times(p, chirp.from(j)), Vec<T>(scale)));
    });
  }

  // All the bins but the edges. The last few are done one at a time, as vectors of them would overlap.
  [[gnu::noinline]] void untangle(T* out, const T* in, T scale) const {
    const int64_t points = plan_->points;
    const Roots<T> factors = plan_->factors;
    const bool reverses = plan_->how.is_inverse;
    share({points / 2, kPointsPerTask}, [=](Point<T>*, Range range) {
      int64_t i = range.first;
      for (; i + kLanes <= range.end(); i += kLanes) {
        const int64_t mirror = 2 * (points - i - kLanes);
        Point<T> low = load_points(in + 2 * i + 2);
        Point<T> high = reversed<T>(load_points(in + mirror));
        Plan<T>::untangle(low, high, factors.from(i), reverses);
        store_points(out + 2 * i + 2, Fourier::scaled(low, Vec<T>(scale)));
        store_points(out + mirror, reversed<T>(Fourier::scaled(high, Vec<T>(scale))));
      }
      for (; i < range.end(); ++i) {
        const int64_t mirror = 2 * (points - i - 1);
        Point<T> low = {in[2 * i + 2], in[2 * i + 3]};
        Point<T> high = {in[mirror], in[mirror + 1]};
        Plan<T>::untangle(low, high, factors.broadcast(i), reverses);
        for (const auto& [at, bin] : {std::pair(2 * i + 2, low), std::pair(mirror, high)}) {
          out[at] = bin.x.raw.get(0) * scale;
          out[at + 1] = bin.y.raw.get(0) * scale;
        }
      }
    });
  }

  T* from_bins(const T* in) const {
    if (!plan_->is_halved) {
      first_[0] *= plan_->edge_weight;
      first_[1] = 0;
      return first_;
    }
    const formula::Pair<T> edges = plan_->untangle_edges(in[0], in[2 * plan_->points]);
    first_[0] = edges.x;
    first_[1] = edges.y;
    untangle(first_, in, 1);
    return first_;
  }

  void to_bins(T* out) const {
    if (!plan_->is_halved) {
      out[0] *= plan_->edge_weight;
    } else {
      const formula::Pair<T> edges = plan_->untangle_edges(out[0], out[1]);
      out[0] = edges.x * plan_->scale;
      out[2 * plan_->points] = edges.y * plan_->scale;
      out[2 * plan_->points + 1] = 0;
      untangle(out, out, plan_->scale);
    }
    out[1] = 0;
  }

  const Tables<T>* tables_;
  const Plan<T>* plan_;
  Team* team_;
  Point<T>* tile_ = nullptr;
  T* first_ = nullptr;   // the input, where it cannot be read directly
  T* second_ = nullptr;  // the result, likewise
};

}  // namespace

template <class T>
void transform_along_lines(Call call, const LineOperands<T>& operands, const Plan<T>& plan) {
  Scratch shared(call);
  const Tables<T> tables(shared, plan, operands);
  const LoopNest& nest = operands.lines.nest;
  const int64_t lines = nest.count();
  const int64_t line_bytes = tables.length * 2 * int64_t{sizeof(T)};
  const int64_t sharers = threads_for_bytes(call, line_bytes);
  if (line_bytes >= kSharedLineBytes || sharers > lines) {
    typename AlongLine<T>::Team team(
        call, sharers, [&](Scratch& scratch) { return AlongLine<T>::take_tile(scratch, tables); });
    const AlongLine<T> driver(shared, tables, &team);
    if (call.is_preparing()) return;
    if (tables.convolves) driver.make_chirp();
    for (int64_t line = 0; line < lines; ++line) driver.transform(nest.offsets(line));
    return;
  }
  const int64_t bytes = bytes_of(lines * tables.length, 2 * sizeof(T));
  Workers<AlongLine<T>> workers(call, std::min(threads_for_bytes(call, bytes), lines),
                                [&](Scratch& scratch) { return AlongLine<T>(scratch, tables, nullptr); });
  if (tables.convolves && !call.is_preparing()) workers[0].make_chirp();
  const Split tasks = Split::into(workers.size() * (1 + bytes / kAmpleTaskBytes), lines);
  workers.run(tasks.count(), [&](const AlongLine<T>& driver, int64_t task) {
    for (int64_t line = tasks[task].first; line < tasks[task].end(); ++line)
      driver.transform(nest.offsets(line));
  });
}

template void transform_along_lines(Call, const LineOperands<float>&, const Plan<float>&);
template void transform_along_lines(Call, const LineOperands<double>&, const Plan<double>&);

}  // namespace tops::cpu
