#include "backends/cpu/distance/lane_batch.h"

#include "backends/common/cdist_call.h"
#include "backends/cpu/distance/lane_gradient.h"
#include "backends/cpu/parallel/stealing_loop.h"

namespace tops::cpu::distance {
namespace {

// Writes the values of one row of x with `count` rows of y.
template <class T>
using WriteRow = void (*)(LaneFold<T, false>, const Vec<T>*, int64_t, const Slice<T>&, Vec<T>*);

template <class Metric, class T>
[[gnu::noinline, gnu::flatten]] Vec<T> rescaled_value(LaneFold<T, false> fold, const T* y,
                                                      const Slice<T>& slice) {
  const Reduced<T> reduced = fold.template rescaled<Metric>(y, slice);
  return Metric::finish(reduced.sums, reduced.slice);
}

template <class Metric, class T>
[[gnu::flatten]] void write_row(LaneFold<T, false> fold, const Vec<T>* y, int64_t count,
                                const Slice<T>& given, Vec<T>* values) {
  const Slice<T> slice = {given.parameter, given.length, {1, 1}};
  for (int64_t j = 0; j < count; ++j) {
    const T* row = reinterpret_cast<const T*>(y + j * fold.width);
    const Sums<T> sums = fold.template sums<Metric, 1>(&row, slice)[0];
    Vec<T> value = Metric::finish(sums, slice);
    if constexpr (Metric::kRescales) {
      if (!all(Metric::in_range(sums))) value = rescaled_value<Metric>(fold, row, given);
    }
    values[j] = gemm::canonical(value);
  }
}

// Null for the metrics whose kernels do not apply the formula as it stands.
template <class T> WriteRow<T> row_writer(MetricId metric) {
  using namespace formula;
  // In the order of MetricId.
  constexpr std::array<WriteRow<T>, 12> kWriters = {write_row<Dot, T>,
                                                    write_row<Manhattan, T>,
                                                    write_row<Euclidean, T>,
                                                    write_row<SqEuclidean, T>,
                                                    write_row<Chebyshev, T>,
                                                    nullptr,
                                                    write_row<CosineSimilarity, T>,
                                                    write_row<CosineDistance, T>,
                                                    write_row<Jaccard, T>,
                                                    write_row<Hamming, T>,
                                                    nullptr,
                                                    write_row<Mismatches, T>};
  return kWriters[static_cast<int>(metric)];
}

// An input or its gradient, with a whole matrix in each row.
Rows matrices_of(Call call, const tops_operand& x) {
  CdistOperand operand(call, x);
  return {*operand.view.operand(), all_axes(x.rank) & ~operand.batch_axes};
}

template <class T> class Batch {
  using V = Vec<T>;

 public:
  // `result` is the output or its gradient.
  Batch(Call call, const Problem& problem, const tops_operand& result)
      : call_(call),
        problem_(problem),
        counts_{result.shape[result.rank - 2], result.shape[result.rank - 1]},
        width_(problem.width()),
        inputs_{matrices_of(call, *call.input(0)), matrices_of(call, *call.input(1))},
        pairs_(result, AxisSet{0b11} << (result.rank - 2)) {
    for (int side = 0; side < 2 && call->pass == TOPS_BACKWARD; ++side) {
      if (call.input_grad(side) != nullptr) gradients_[side] = matrices_of(call, *call.input_grad(side));
    }
  }

  void run() const {
    const auto take = [&](Scratch& scratch, int64_t rows) { return scratch.take<V>(rows * width_); };
    const double terms = problem_.terms() / static_cast<double>(pairs_.count());
    const bool is_forward = call_->pass == TOPS_FORWARD;
    StealingLoop loop(call_, useful_threads(call_, is_forward ? terms : 4 * terms), [&](Scratch& scratch) {
      return Buffers{{take(scratch, counts_[0]), take(scratch, counts_[1])},
                     scratch.take<V>(pairs_.width()),
                     is_forward ? nullptr : take(scratch, std::max(counts_[0], counts_[1]) + 2)};
    });
    // A task has a few vectors of matrices, so that claiming it costs little.
    const Split tasks = {pairs_.count(), V::kLanes * ceil_div(256, pairs_.width() * width_)};
    loop.run(tasks.count(), [&](const Buffers& buffers, int64_t task) {
      for (int64_t first = tasks[task].first; first < tasks[task].end(); first += V::kLanes) {
        const Range matrices = tasks[task].part(first, V::kLanes);
        for (int side = 0; side < 2; ++side) read(inputs_[side], matrices, buffers.sides[side]);
        is_forward ? write_values(buffers, matrices) : write_gradients(buffers, matrices);
      }
    });
  }

 private:
  struct Buffers {
    std::array<V*, 2> sides;
    V* pairs;
    V* sums;  // the recent sum of a row's gradient, the error of its total, and the totals of all rows
  };

  static void read(const Rows& from, Range matrices, V* to) {
    if (matrices.count < V::kLanes) std::fill_n(to, from.width(), V(0));
    from.read(matrices, {0, from.width()}, by_lanes(to));
  }

  void write_values(const Buffers& buffers, Range matrices) const {
    const WriteRow<T> write = row_writer<T>(problem_.metric);
    const Slice<T> slice = slice_of<T>(problem_);
    for (int64_t i = 0; i < counts_[0]; ++i)
      write({buffers.sides[0] + i * width_, width_}, buffers.sides[1], counts_[1], slice,
            buffers.pairs + i * counts_[1]);
    pairs_.write(matrices, {0, pairs_.width()}, by_lanes(buffers.pairs));
  }

  void write_gradients(const Buffers& buffers, Range matrices) const {
    read(pairs_, matrices, buffers.pairs);
    for (int side = 0; side < 2; ++side) {
      const std::optional<Rows>& gradient = gradients_[side];
      if (!gradient) continue;
      sum_gradient(buffers, side);
      gradient->write(matrices, {0, gradient->width()}, by_lanes(buffers.sums + 2 * width_));
    }
  }

  void sum_gradient(const Buffers& buffers, int side) const {
    const AddSteps<T> add = steps_adder<T>(problem_.metric, false);
    const std::array<int64_t, 2> strides = {counts_[1], 1};
    const Split partners = {counts_[1 - side], kMaxSteps};
    std::array<V, kMaxSteps> weights;
    Steps<T> steps = {nullptr,        width_, nullptr, width_ * V::kLanes,
                      weights.data(), 0,      0,       slice_of<T>(problem_)};
    V* recent = buffers.sums;
    std::fill_n(buffers.sums, (counts_[side] + 2) * width_, V(0));
    for (int64_t row = 0; row < counts_[side]; ++row) {
      const CompensatedSum<T> sum = {buffers.sums + (row + 2) * width_, buffers.sums + width_};
      steps.x = buffers.sides[side] + row * width_;
      for (int64_t part = 0; part < partners.count(); ++part) {
        const Range which = partners[part];
        for (int64_t n = 0; n < which.count; ++n)
          weights[n] = buffers.pairs[row * strides[side] + (which.first + n) * strides[1 - side]];
        steps.y = reinterpret_cast<const T*>(buffers.sides[1 - side] + which.first * width_);
        steps.count = which.count;
        steps.counts = static_cast<T>(which.count);
        std::fill_n(recent, (part == 0 ? 2 : 1) * width_, V(0));
        add(steps, recent);
        sum.add(recent, {0, width_});
      }
      sum.finish(width_);
    }
  }

  Call call_;
  const Problem& problem_;
  std::array<int64_t, 2> counts_;  // of the rows in a matrix of x, and of y
  int64_t width_;
  std::array<Rows, 2> inputs_;
  Rows pairs_;
  std::array<std::optional<Rows>, 2> gradients_;
};

template <class T> bool run_in_lanes(Call call, const Problem& problem) {
  // So many vectors stay in the second-level cache.
  constexpr int64_t kMaxVectors = 2048;
  const bool is_forward = call->pass == TOPS_FORWARD;
  const tops_operand& result = is_forward ? *call.output() : *call.output_grad();
  const int64_t rows = result.shape[result.rank - 2];
  const int64_t columns = result.shape[result.rank - 1];
  // Wider rows are summed in another order.
  const int64_t max_width = is_forward ? gemm::RowLayout::kChainWords : kMaxSharedWidth;
  if (cdist_batches(result) < std::max(Vec<T>::kLanes / 2, 2) ||
      std::min({rows, columns, problem.width()}) == 0 || problem.width() > max_width ||
      std::max(rows, columns) > kMaxVectors ||
      (rows + columns) * problem.width() + rows * columns > kMaxVectors)
    return false;
  if (is_forward ? row_writer<T>(problem.metric) == nullptr : formula::counts(problem.metric)) return false;
  Batch<T>(call, problem, result).run();
  return true;
}

}  // namespace

// Integers have kernels of their own.
bool run_batch_in_lanes(Call call, const Problem& problem) {
  return is_float(problem.x.dtype()) && is_float(problem.y.dtype()) &&
         (problem.compute == TOPS_FLOAT64 ? run_in_lanes<double> : run_in_lanes<float>)(call, problem);
}

}  // namespace tops::cpu::distance
