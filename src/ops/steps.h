// Helpers for decompositions, which compute an op by running other ops into temporaries.
#pragma once

#include "base/call.h"
#include "layout/axes.h"

namespace tops::ops {

using Value = const tops_operand*;
using Values = std::initializer_list<Value>;
using Attrs = std::initializer_list<tops_attr>;

// Attributes gathered for a step, off the heap.
class AttrList {
 public:
  void add(const tops_attr& attr) { attrs_.at(count_++) = attr; }
  std::span<const tops_attr> all() const { return {attrs_.data(), count_}; }

 private:
  std::array<tops_attr, 8> attrs_{};
  size_t count_ = 0;
};

// Runs ops into temporaries. Floats stay in one type until the result is written, so that they round once.
class Steps {
 public:
  // That type is float64 if the call has an operand that needs it, and else float32.
  explicit Steps(Call call);

  tops_dtype type() const { return type_; }

  // `x` itself if it has that type, else a copy.
  Value widened(Value x) const;

  // The result of an elementwise op, of that type or another.
  Value apply(const char* op, Values inputs, Attrs attrs = {}) const {
    return apply(type_, op, inputs, attrs);
  }
  Value apply(tops_dtype result, const char* op, Values inputs, Attrs attrs = {}) const;

  // The same for a reduction, which keeps its axes.
  Value reduce(const char* op, Value x, AxisSet axes, Attrs attrs = {}) const;

  // The last step, whose result has that type and goes to `to` in any other.
  void finish(const char* op, Values inputs, const tops_operand& to) const;

 private:
  Call call_;
  tops_dtype type_;
};

// Shares each element of `gradient` equally among the elements of `x` that equal `extreme`, or are NaN with
// it. Those two have one element for each slice, and keep their axes.
void share_among_ties(Call call, Value x, Value extreme, Value gradient, AxisSet axes,
                      const tops_operand& to);

// Fails for an index outside `x`'s axis, where a later step would find it only after others have written. A
// GPU cannot tell in time.
void refuse_bad_indices(Call call, const tops_operand& x, Value indices);

// Where a step writes: `result` itself if the step is the last and gives its type, and else a temporary.
Value destination_of(Call call, const tops_operand& result, tops_dtype type, const Dims& shape, bool is_last);

// start, start + step, ... as int64, along the first of `rank` axes.
View progression(Call call, int64_t start, int64_t step, int64_t count, int rank);

// The gradient of a call's first output, with the axes that the call reduced.
View kept_gradient(Call call);

// Constants for any call.
Value zero();
Value one();

}  // namespace tops::ops
