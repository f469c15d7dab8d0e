// The backward passes of cdist, knn and radius_search. They differ only in a row's partners: the rows of the
// other side that it is paired with.
#include <numeric>

#include "backends/common/cdist_call.h"
#include "backends/cpu/distance/distance.h"
#include "backends/cpu/distance/gradient.h"
#include "backends/cpu/distance/lane_batch.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu::distance {
namespace {

// Every row of the other side's batch. Row r of `weights` belongs to row r of this side.
template <class T> class AllPartners final : public Partners<T> {
 public:
  AllPartners(const Rows& others, const Rows& weights, int64_t batches)
      : others_(others), weights_(weights), batches_(batches) {}

  const Rows& others() const override { return others_; }
  const Rows* shared_weights() const override { return &weights_; }
  int64_t batches() const override { return batches_; }
  int64_t total() const override { return weights_.count() * weights_.width(); }
  int64_t count(int64_t /*row*/) const override { return weights_.width(); }
  RowSelection get(int64_t row, Range which, T* weights) const override {
    weights_.read({row, 1}, which, kNumberType<T>, weights, which.count);
    const int64_t batch = batches_ == 1 ? 0 : row / (weights_.count() / batches_);
    return RowSelection::run(others_, batch * weights_.width() + which.first);
  }

 private:
  const Rows& others_;
  const Rows& weights_;
  int64_t batches_;
};

// Pair n links row `from[n]` of this side to row `to[n]` of the other. It links nothing if both are -1.
template <class T> struct Links {
  const int64_t* from;
  const int64_t* to;
  const T* weights;
  int64_t count;

  Links reversed() const { return {to, from, weights, count}; }
};

// Links grouped by row, in the order in which they were given.
template <class T> class ListedPartners final : public Partners<T> {
 public:
  ListedPartners(int64_t rows, const Rows& others, std::initializer_list<Links<T>> lists, Scratch& scratch)
      : others_(others), starts_(scratch.take<int64_t>(checked_add(rows, 2, "the number of rows"))) {
    for (const Links<T>& links : lists) total_ += links.count;
    partners_ = scratch.take<int64_t>(total_);
    weights_ = scratch.take<T>(total_);
    if (scratch.is_preparing()) return;
    // A counting sort. Row r is counted in entry r + 2 and filled through entry r + 1, which leaves its start
    // in entry r.
    std::fill_n(starts_, rows + 2, 0);
    for (const Links<T>& links : lists) {
      for (int64_t n = 0; n < links.count; ++n) starts_[links.from[n] + 2] += links.from[n] >= 0 ? 1 : 0;
    }
    std::partial_sum(starts_, starts_ + rows + 2, starts_);
    for (const Links<T>& links : lists) {
      for (int64_t n = 0; n < links.count; ++n) {
        if (links.from[n] < 0) continue;
        const int64_t position = starts_[links.from[n] + 1]++;
        partners_[position] = links.to[n];
        weights_[position] = links.weights[n];
      }
    }
  }

  const Rows& others() const override { return others_; }
  int64_t total() const override { return total_; }
  int64_t count(int64_t row) const override { return starts_[row + 1] - starts_[row]; }
  RowSelection get(int64_t row, Range which, T* weights) const override {
    std::copy_n(weights_ + starts_[row] + which.first, which.count, weights);
    return RowSelection::listed(others_, partners_ + starts_[row] + which.first);
  }

 private:
  const Rows& others_;
  int64_t* starts_;
  int64_t total_ = 0;
  int64_t* partners_;
  T* weights_;
};

// All elements of `x`, in row-major order.
template <class T> std::span<T> flatten(const tops_operand& x, Scratch& scratch) {
  const Rows all(x, all_axes(x.rank));
  T* elements = scratch.take<T>(all.width());
  if (!scratch.is_preparing()) all.read({0, 1}, {0, all.width()}, kNumberType<T>, elements, all.width());
  return {elements, static_cast<size_t>(all.width())};
}

// Indices come back from the caller, so they are checked before they are followed.
std::span<int64_t> checked_indices(const tops_operand& x, const char* name, const Rows& rows,
                                   Scratch& scratch, int64_t least = 0) {
  const std::span<int64_t> indices = flatten<int64_t>(x, scratch);
  if (scratch.is_preparing()) return indices;
  for (const int64_t index : indices) {
    if (index < least || index >= rows.count()) {
      fail(TOPS_ERROR_ARGUMENT, name, " holds ", index, ", but there are ", rows.count(), " rows");
    }
  }
  return indices;
}

template <class T> void linked_backward(Call call, const Problem& problem, Links<T> links, Scratch& scratch) {
  const auto write = [&](int slot, const Rows& rows, const Rows& others,
                         std::initializer_list<Links<T>> lists) {
    if (call.input_grad(slot) == nullptr) return;
    write_gradient<T>(call, problem, rows, ListedPartners<T>(rows.count(), others, lists, scratch),
                      Rows::along_last_axis(*call.input_grad(slot)));
  };
  const bool self_join = call.input(1) == nullptr;
  if (self_join) return write(0, problem.x, problem.x, {links, links.reversed()});
  write(0, problem.x, problem.y, {links});
  write(1, problem.y, problem.x, {links.reversed()});
}

template <class T> void cdist_gradients(Call call, const Problem& problem) {
  const auto write = [&](int slot, const Rows& rows, const Rows& others, AxisSet axis_of_others) {
    if (call.input_grad(slot) == nullptr) return;
    const Rows weights(*call.output_grad(), axis_of_others << (call.output_grad()->rank - 2));
    write_gradient<T>(call, problem, rows,
                      AllPartners<T>(others, weights, cdist_batches(*call.output_grad())),
                      cdist_slices(call, *call.input_grad(slot)));
  };
  write(0, problem.x, problem.y, 0b10);
  write(1, problem.y, problem.x, 0b01);
}

template <class T> void knn_gradients(Call call, const Problem& problem) {
  Scratch scratch(call);
  const std::span<int64_t> j =
      checked_indices(*call.output(1), "indices", problem.y, scratch, call.input(2) != nullptr ? -1 : 0);
  const std::span<T> weights = flatten<T>(*call.output_grad(0), scratch);
  const int64_t count = std::ssize(j);
  const int64_t k = call.attr("k").integer;
  auto* i = scratch.take<int64_t>(count);
  for (int64_t n = 0; n < count && !call.is_preparing(); ++n) i[n] = j[n] < 0 ? -1 : n / k;
  linked_backward<T>(call, problem, {i, j.data(), weights.data(), count}, scratch);
}

template <class T> void radius_gradients(Call call, const Problem& problem) {
  Scratch scratch(call);
  const std::span<int64_t> i = checked_indices(*call.output(0), "i", problem.x, scratch);
  const std::span<int64_t> j = checked_indices(*call.output(1), "j", problem.y, scratch);
  const std::span<T> weights = flatten<T>(*call.output_grad(2), scratch);
  if (i.size() != weights.size() || j.size() != weights.size()) {
    fail(TOPS_ERROR_SHAPE, "i has ", i.size(), " elements and j has ", j.size(),
         ", but the gradient of values has ", weights.size());
  }
  linked_backward<T>(call, problem, {i.data(), j.data(), weights.data(), std::ssize(weights)}, scratch);
}

}  // namespace

void cdist_backward(Call call) {
  const Problem problem = Problem::of_cdist(call);
  if (run_batch_in_lanes(call, problem)) return;
  (problem.compute == TOPS_FLOAT64 ? cdist_gradients<double> : cdist_gradients<float>)(call, problem);
}

void knn_backward(Call call) {
  const Problem problem = Problem::of_search(call);
  (problem.compute == TOPS_FLOAT64 ? knn_gradients<double> : knn_gradients<float>)(call, problem);
}

void radius_search_backward(Call call) {
  const Problem problem = Problem::of_search(call);
  (problem.compute == TOPS_FLOAT64 ? radius_gradients<double> : radius_gradients<float>)(call, problem);
}

}  // namespace tops::cpu::distance
