// The gradient of a weighted sum of a metric's values, by the rows on one side. Every metric is symmetric, so
// the other side is the same work with the roles exchanged.
#pragma once

#include "backends/cpu/distance/problem.h"

namespace tops::cpu::distance {

// For each row, the rows of the other side that it is paired with, and the gradient of each pair's value.
template <class T> class Partners {
 public:
  virtual const Rows& others() const = 0;
  // If each row is paired with all the others of its batch, their weights, in a row for each. Otherwise null.
  virtual const Rows* shared_weights() const { return nullptr; }
  // The rows of each side are so many batches of one size, one after another.
  virtual int64_t batches() const { return 1; }
  virtual int64_t total() const = 0;
  virtual int64_t count(int64_t row) const = 0;
  // Some of a row's partners. Writes their weights.
  virtual RowSelection get(int64_t row, Range which, T* weights) const = 0;

 protected:
  ~Partners() = default;
};

// Each row is summed by one thread, in the order of its partners. `problem` gives the metric only.
template <class T>
void write_gradient(Call call, const Problem& problem, const Rows& rows, const Partners<T>& partners,
                    const Rows& gradient);

}  // namespace tops::cpu::distance
