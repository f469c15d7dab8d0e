// causal_conv, a tile of steps and channels at a time, with a channel in each lane.
//
// A sample's context is its state followed by its steps, so result t has the taps from row t of the context
// on. A tile's part of the context is first copied into the cache, whatever its type and strides.
#include "backends/cpu/sequence/sequence.h"
// These need the vector primitives, which the header above brings, and the last needs the first.
// clang-format off
#include "formula/normal.h"
#include "formula/activation.h"
// clang-format on

namespace tops::cpu::sequence {
namespace {

using enum CausalConvLayout::Slot;
using gemm::matrix_of;
using gemm::Strided;

Matrix of_sample(const tops_operand& x, int64_t sample) { return matrix_at(x, sample * x.strides[0]); }

// Writes zeros.
void clear(Matrix to, int64_t rows, int64_t columns) {
  float zero = 0;
  if (rows > 0) transfer(to, {reinterpret_cast<std::byte*>(&zero), TOPS_FLOAT32, 0, 0}, rows, columns);
}

template <class T> struct Job : CausalConvLayout {
  // Each task of the backward pass has sums of its own for the weights, so it takes several tiles.
  static constexpr int64_t kTilesInTask = 8;

  explicit Job(Call given)
      : CausalConvLayout(given),
        call(given),
        lengths(sample_lengths(given, kLengths, batch)),
        silu(given.flag("silu")) {
    // Rows are read in long pieces, whichever way they lie.
    const tops_operand& x = *call.input(kX);
    const bool is_planar = steps > 1 && std::abs(x.strides[1]) < std::abs(x.strides[2]);
    blocks = {channels, std::min<int64_t>(is_planar ? 64 : 256, round_up(channels, Vec<T>::kLanes))};
    height = std::max<int64_t>(
        std::min<int64_t>((is_planar ? 2 : 1) * kTileElements / blocks.size, kMaxHeight), taps);
    height = std::min(height, steps + taps);

    const int64_t stride = round_up(channels, Vec<T>::kLanes);
    weights = {call.scratch<T>(element_count({taps + 1, stride})), stride};
    if (call.is_preparing()) return;
    for (int64_t tap = 0; tap <= taps; ++tap)
      std::fill(weights.row(tap) + channels, weights.row(tap + 1), T{0});
    transfer(matrix_of(weights), matrix_at(*call.input(kWeight)).transposed(), taps, channels);
    if (call.input(kBias) == nullptr) {
      std::fill_n(weights.row(taps), channels, T{0});
    } else {
      transfer(matrix_of(weights.at(taps, 0)), matrix_at(*View(*call.input(kBias)).insert(0).operand()), 1,
               channels);
    }
  }

  int64_t length(int64_t sample) const { return length_of(lengths, sample, steps); }
  // Runs task(worker, sample, part, columns) for each of so many parts of each sample, and each block. A part
  // costs as much as so many rows of results do.
  template <class Worker, class Task> void run(int64_t parts, int64_t rows, Task task) const {
    const int64_t tiles = batch * parts * blocks.count();
    StealingLoop loop(call,
                      threads_for_bytes(call, bytes_of(bytes_of(tiles, blocks.size),
                                                       std::min<int64_t>(rows, 1024) * (silu ? 16 : 8))),
                      [&](Scratch& scratch) { return Worker(*this, scratch); });
    loop.run(tiles, [&](Worker& worker, int64_t n) {
      const int64_t part = n / blocks.count();
      task(worker, part / parts, part % parts, blocks[n % blocks.count()]);
    });
  }

  Call call;
  const tops_operand* lengths;
  bool silu;
  Split blocks = {};
  int64_t height = 0;       // of a tile
  Strided<T> weights = {};  // a row for each tap, and then the bias

 private:
  static constexpr int64_t kTileElements = 4096;
  static constexpr int64_t kMaxHeight = 128;
};

// Calls visit(column, vectors) for groups of four vectors, and then for single ones. A sum over the taps
// waits for each of its terms, so several go together.
template <class T, class Visit> TOPS_INLINE void for_each_group(int64_t columns, Visit visit) {
  int64_t column = 0;
  for (; column + 3 * Vec<T>::kLanes < columns; column += 4 * Vec<T>::kLanes)
    visit(column, std::integral_constant<int, 4>());
  for (; column < columns; column += Vec<T>::kLanes) visit(column, std::integral_constant<int, 1>());
}

// to = start + the sum of `taps` rows of weights times as many rows of x.
template <class T>
[[gnu::flatten, gnu::noinline]] void sum_taps(T* to, const T* start, Strided<T> weights, Strided<T> x,
                                              int64_t taps, int64_t columns) {
  using V = Vec<T>;
  for_each_group<T>(columns, [=](int64_t column, auto vectors) {
    constexpr int kCount = decltype(vectors)::value;
    std::array<V, kCount> sums;
    TOPS_UNROLL for (int n = 0; n < kCount; ++n) sums[n] = load(start + column + n * V::kLanes);
    for (int64_t tap = 0; tap < taps; ++tap) {
      TOPS_UNROLL for (int n = 0; n < kCount; ++n) {
        const int64_t i = column + n * V::kLanes;
        sums[n] = fma(load(weights.row(tap) + i), load(x.row(tap) + i), sums[n]);
      }
    }
    TOPS_UNROLL for (int n = 0; n < kCount; ++n) store(to + column + n * V::kLanes, sums[n]);
  });
}

template <class T> Strided<T> tile_of(const Job<T>& job, Scratch& scratch, int64_t rows) {
  return {scratch.take_zeroed<T>(rows * job.blocks.size), job.blocks.size};
}

// Reads rows of a sample's context.
template <class T>
[[gnu::noinline]] void read_context(const Job<T>& job, Strided<T> to, int64_t sample, Range rows,
                                    Range columns) {
  const int64_t old = std::clamp<int64_t>(job.history() - rows.first, 0, rows.count);
  if (const tops_operand* state = job.call.input(kState); state != nullptr && old > 0) {
    transfer(matrix_of(to), of_sample(*state, sample).at(rows.first, columns.first), old, columns.count);
  } else {
    std::fill(to.data, to.row(old), T{0});
  }
  if (old == rows.count) return;
  transfer(matrix_of(to.at(old, 0)),
           of_sample(*job.call.input(kX), sample).at(rows.first + old - job.history(), columns.first),
           rows.count - old, columns.count);
}

// The results of some steps before their activation, from their context.
template <class T>
void convolve(const Job<T>& job, Strided<T> to, Strided<T> context, int64_t rows, Range columns) {
  const Strided<T> weights = job.weights.at(0, columns.first);
  for (int64_t row = 0; row < rows; ++row)
    sum_taps(to.row(row), weights.row(job.taps), weights, context.at(row, 0), job.taps, columns.count);
}

template <class T> class Forward {
 public:
  Forward(const Job<T>& job, Scratch& scratch)
      : job_(&job),
        context_(tile_of(job, scratch, job.height + job.history())),
        results_(tile_of(job, scratch, job.height)) {}

  void run(int64_t sample, Range steps, Range columns) const {
    const Matrix out = of_sample(*job_->call.output(), sample).at(steps.first, columns.first);
    const int64_t rows = std::clamp<int64_t>(job_->length(sample) - steps.first, 0, steps.count);
    if (rows < steps.count) clear(out.at(rows, 0), steps.count - rows, columns.count);
    if (rows == 0) return;
    read_context(*job_, context_, sample, {steps.first, rows + job_->history()}, columns);
    const bool is_direct =
        out.dtype == kDtypeOf<T> && out.col_stride == 1 && columns.count % Vec<T>::kLanes == 0;
    const Strided<T> results =
        is_direct ? Strided<T>{reinterpret_cast<T*>(out.data), out.row_stride} : results_;
    convolve(*job_, job_->silu ? results_ : results, context_, rows, columns);
    if (job_->silu) activate(results, results_, rows, columns.count);
    if (!is_direct) transfer(out, matrix_of(results), rows, columns.count);
  }

  // The new state may be the old one.
  void write_state(int64_t sample, Range columns, const tops_operand& to) const {
    read_context(*job_, context_, sample, {job_->length(sample), job_->history()}, columns);
    transfer(of_sample(to, sample).at(0, columns.first), matrix_of(context_), job_->history(), columns.count);
  }

 private:
  [[gnu::flatten]] static void activate(Strided<T> to, Strided<T> from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; i += Vec<T>::kLanes)
        store(to.row(row) + i, formula::Silu::forward(load(from.row(row) + i)));
    }
  }

  const Job<T>* job_;
  Strided<T> context_;
  Strided<T> results_;
};

template <class T> void forward(Call call) {
  const Job<T> job(call);
  const tops_operand* state = job.history() > 0 ? call.output(CausalConvLayout::kNewState) : nullptr;
  const Split tiles = {job.steps, job.height};
  // If a sample is one tile, as in decoding, its task can also replace the state.
  const bool is_one_pass = tiles.count() == 1;
  job.template run<Forward<T>>(tiles.count(), std::min(job.height, job.steps),
                               [&](auto& worker, int64_t sample, int64_t tile, Range columns) {
                                 worker.run(sample, tiles[tile], columns);
                                 if (is_one_pass && state != nullptr)
                                   worker.write_state(sample, columns, *state);
                               });
  if (is_one_pass || state == nullptr) return;
  job.template run<Forward<T>>(1, job.history(),
                               [&](auto& worker, int64_t sample, int64_t /*tile*/, Range columns) {
                                 worker.write_state(sample, columns, *state);
                               });
}

// A tile here is some rows of the context. Their gradients come from the results with the same numbers, and
// from the `history` before those.
template <class T> class Backward {
  using V = Vec<T>;

 public:
  Backward(const Job<T>& job, Scratch& scratch)
      : job_(&job),
        context_(tile_of(job, scratch, job.height + 2 * job.history())),
        grads_(tile_of(job, scratch, job.height + job.history())),
        results_(tile_of(job, scratch, job.height + job.history())),
        sums_(tile_of(job, scratch, job.taps + 1)) {}

  void start() const { std::fill(sums_.data, sums_.row(job_->taps + 1), T{0}); }
  Matrix sums() const { return matrix_of(sums_); }

  void run(int64_t sample, Range rows, Range columns, bool sums_weights) const {
    const int64_t length = job_->length(sample);
    const int64_t first = std::max<int64_t>(rows.first - job_->history(), 0);
    const Range steps = {first, std::max<int64_t>(std::min(rows.end(), length) - first, 0)};
    if (steps.count > 0) {
      transfer(matrix_of(grads_), of_sample(*job_->call.output_grad(), sample).at(first, columns.first),
               steps.count, columns.count);
      if (job_->silu || sums_weights)
        read_context(*job_, context_, sample, {first, steps.count + job_->history()}, columns);
      if (job_->silu) through_silu(steps.count, columns);
      if (sums_weights) add_to_sums({rows.first - first, steps.end() - rows.first}, columns.count);
    }
    if (job_->call.input_grad(kX) == nullptr && job_->call.input_grad(kState) == nullptr) return;
    start_from_new_state(sample, rows, columns, length);
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      const int64_t last = std::min(row, steps.end() - 1);
      const int64_t count = last - std::max<int64_t>(row - job_->history(), 0) + 1;
      if (count <= 0) continue;
      T* to = results_.row(row - rows.first);
      sum_taps(to, to, job_->weights.at(row - last, columns.first),
               {grads_.row(last - first), -grads_.row_stride}, count, columns.count);
    }
    write(kState, 0, job_->history(), sample, rows, columns);
    write(kX, job_->history(), job_->steps, sample, rows, columns);
  }

 private:
  [[gnu::flatten]] void through_silu(int64_t rows, Range columns) const {
    convolve(*job_, results_, context_, rows, columns);
    for (int64_t row = 0; row < rows; ++row) {
      T* grads = grads_.row(row);
      const T* sums = results_.row(row);
      for (int64_t i = 0; i < columns.count; i += V::kLanes)
        store(grads + i, formula::Silu::backward(load(grads + i), load(sums + i)));
    }
  }

  [[gnu::flatten]] void add_to_sums(Range rows, int64_t columns) const {
    const Strided<T> grads = grads_;
    for (int64_t tap = 0; tap <= job_->taps; ++tap) {
      const bool is_bias = tap == job_->taps;
      const Strided<T> x = context_.at(is_bias ? 0 : tap, 0);
      T* to = sums_.row(tap);
      for_each_group<T>(columns, [=](int64_t column, auto vectors) {
        constexpr int kCount = decltype(vectors)::value;
        std::array<V, kCount> sums;
        TOPS_UNROLL for (V& sum : sums) sum = 0;
        for (int64_t row = rows.first; row < rows.end(); ++row) {
          TOPS_UNROLL for (int n = 0; n < kCount; ++n) {
            const int64_t i = column + n * V::kLanes;
            sums[n] = fma(load(grads.row(row) + i), is_bias ? V(1) : load(x.row(row) + i), sums[n]);
          }
        }
        TOPS_UNROLL for (int n = 0; n < kCount; ++n) {
          T* total = to + column + n * V::kLanes;
          store(total, load(total) + sums[n]);
        }
      });
    }
  }

  // The new state is the context from row `length` on.
  void start_from_new_state(int64_t sample, Range rows, Range columns, int64_t length) const {
    std::fill(results_.data, results_.row(rows.count), T{0});
    const tops_operand* grad = job_->call.output_grad(CausalConvLayout::kNewState);
    const int64_t first = std::max(rows.first, length);
    const int64_t count = std::min(rows.end(), length + job_->history()) - first;
    if (grad == nullptr || count <= 0) return;
    transfer(matrix_of(results_.at(first - rows.first, 0)),
             of_sample(*grad, sample).at(first - length, columns.first), count, columns.count);
  }

  // For the input that has so many rows of the context, from `start` on.
  void write(int slot, int64_t start, int64_t extent, int64_t sample, Range rows, Range columns) const {
    const tops_operand* to = job_->call.input_grad(slot);
    const int64_t first = std::max(rows.first, start);
    const int64_t count = std::min(rows.end(), start + extent) - first;
    if (to == nullptr || count <= 0) return;
    transfer(of_sample(*to, sample).at(first - start, columns.first),
             matrix_of(results_.at(first - rows.first, 0)), count, columns.count);
  }

  const Job<T>* job_;
  Strided<T> context_;
  Strided<T> grads_;  // of the results before their activation
  Strided<T> results_;
  Strided<T> sums_;  // as the job's weights
};

template <class T> void backward(Call call) {
  const Job<T> job(call);
  const bool has_rows = job.steps > 0 || call.input_grad(kState) != nullptr;
  const Split parts = {has_rows ? job.steps + job.history() : 0, Job<T>::kTilesInTask * job.height};
  const bool sums_weights =
      job.steps > 0 && (call.input_grad(kWeight) != nullptr || call.input_grad(kBias) != nullptr);
  const tops_operand& sums = *call.temporary(
      kDtypeOf<T>, {sums_weights ? job.batch * parts.count() : 0, job.taps + 1, job.channels});
  job.template run<Backward<T>>(parts.count(), 2 * std::min(parts.size, parts.extent),
                                [&](auto& worker, int64_t sample, int64_t part, Range columns) {
                                  const Range rows = parts[part];
                                  worker.start();
                                  for (int64_t first = rows.first; first < rows.end(); first += job.height)
                                    worker.run(sample, rows.part(first, job.height), columns, sums_weights);
                                  if (!sums_weights) return;
                                  transfer(
                                      of_sample(sums, sample * parts.count() + part).at(0, columns.first),
                                      worker.sums(), job.taps + 1, columns.count);
                                });
  write_tap_gradients(call, sums);
}

}  // namespace
}  // namespace tops::cpu::sequence

namespace tops::cpu {

void add_causal_conv(KernelList& kernels) {
  using namespace sequence;
  static constexpr std::array kKernels = {
      kernel<by_type<forward<float>, forward<double>>, by_type<backward<float>, backward<double>>>(
          "causal_conv")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
