// Reductions over axes on the CPU, of one operand or of a broadcast pair, and scans.
//
// A slice is the set of elements that reduce to one result. It is cut into leaves of a fixed length, and the
// leaves' sums are merged pairwise in a fixed tree. So the order of the additions depends only on the extents
// and strides of the reduced axes. Threads take whole slices or whole subtrees, so their number changes no
// bit.
//
//   inner_loops.h      ReduceLoops: the vector loops that are compiled for one formula
//   driver.h           ReduceDriver: plans one call's layout and threads, and feeds leaves to those loops
//   passes.h           repeats a sum on rescaled elements if it overflowed or underflowed
//   fused_operand.h    an input that a fused kernel produces on demand
//   formula_kernel.h   makes the forward and backward kernels of a formula in formula/statistics.h
//   arithmetic.cpp     sum, prod, max, min, argmax and argmin
//   statistics.cpp     mean, var, std, logsumexp and entropy
//   norms.cpp          vector_norm
//   truth.cpp          any, all and count_nonzero
//   scan.cpp           cumulative_sum and cumulative_prod, which have a driver of their own
//
// For example, the float32 sum of x over `axes`:
//
//   static constexpr ReduceLoops kSum = reduce_loops_of<formula::Total, float>();
//   ReduceDriver driver(call, kSum, x, x, shape_of(x), axes, *call.output());
//   driver.for_each_group([&](const ReduceDriver::Group& group) {
//     group.reduce(kSum, group.totals(0));
//     group.write(group.totals(0).array<float>(0));
//   });
#pragma once

#include "backends/cpu/reduce/inner_loops.h"
#include "base/call.h"
#include "base/function_ref.h"
#include "layout/axes.h"
#include "layout/loop_nest.h"

namespace tops::cpu {

class ReduceDriver {
 public:
  class Group;

  // `x` and `y` broadcast to `shape`; pass x twice if there is one operand. `result` has one element for each
  // slice. All loops that are later given to Group::reduce must have the accumulator type of `loops`.
  ReduceDriver(Call call, const ReduceLoops& loops, const tops_operand& x, const tops_operand& y,
               const Dims& shape, AxisSet axes, const tops_operand& result);

  // Visits every group of slices once, on any thread. `visit` must not throw.
  void for_each_group(FunctionRef<void(const Group&)> visit);

 private:
  // The strides that the loop nests carry. kOrder is the greater of x's and y's, by which axes are sorted.
  enum OperandIndex { kX, kY, kOrder, kResult };
  struct Pass;

  int64_t totals_bytes() const { return 3 * pitch_; }
  Matrix gather(const Pass& pass, OperandIndex operand, int64_t begin, int64_t length,
                std::byte* buffer) const;
  void run_loop(const Pass& pass, int64_t first_leaf, int64_t end_leaf, Totals totals, int worker) const;
  void reduce_leaves(const Pass& pass, int64_t begin, int64_t end, Totals totals, int level,
                     int worker) const;
  void reduce_in_parallel(const Pass& pass, Totals totals) const;
  Totals worker_totals(int worker, int index) const;

  Call call_;
  std::array<const tops_operand*, 2> inputs_;
  const tops_operand& result_;
  tops_dtype accumulator_;
  LoopNest kept_;  // the axes that remain
  LoopNest reduced_;
  bool across_ = false;         // each lane has a slice of its own
  bool splits_slices_ = false;  // threads share each group, instead of taking different ones
  bool interleaves_ = false;  // the lines of groups are interleaved in memory, so threads take a part of each
  int64_t length_ = 0;
  int64_t leaf_length_ = 0;
  int64_t leaves_ = 0;
  int64_t group_size_ = 0;
  int64_t bytes_ = 0;
  int64_t pitch_ = 0;
  int64_t tile_bytes_ = 0;
  int64_t worker_bytes_ = 0;
  std::byte* scratch_ = nullptr;
};

// Neighbouring slices, which are reduced together.
class ReduceDriver::Group {
 public:
  static constexpr int kVisitorTotals = 3;

  int64_t size() const { return size_; }
  int64_t length() const { return length_; }

  // The same slices, cut to the fewest whole leaves that hold `elements`.
  Group head(int64_t elements) const;

  // Scratch arrays for the visitor's own use. `index` is below kVisitorTotals.
  Totals totals(int index) const { return driver_.worker_totals(worker_, index); }

  // Makes one pass over the group's slices, and leaves their sums in `totals`.
  void reduce(const ReduceLoops& loops, Totals totals, const SliceConstants& constants = {}) const;

  // Writes one value for each slice to the group's part of the result, or of a tensor at `base` that has the
  // result's layout.
  template <class T> void write(const T* values) const { write(values, address_of(driver_.result_)); }
  template <class T> void write(const T* values, std::byte* base) const { write(values, kDtypeOf<T>, base); }

 private:
  friend class ReduceDriver;
  Group(const ReduceDriver& driver, const LoopNest::Offsets& offsets, int64_t size, int worker)
      : driver_(driver), offsets_(offsets), size_(size), length_(driver.length_), worker_(worker) {}

  void write(const void* values, tops_dtype type, std::byte* base) const;

  const ReduceDriver& driver_;
  LoopNest::Offsets offsets_;
  int64_t size_;
  int64_t length_;
  int worker_;
};

}  // namespace tops::cpu
