// The one driver of reductions over axes, for one operand or a broadcast pair.
//
// The order in which a slice's elements are added depends on the extents and strides of the reduced axes
// alone: fixed leaves, joined pairwise in a fixed tree. Threads take whole slices or whole subtrees, so they
// change no bit.
#pragma once

#include "backends/cpu/reduce/inner_loops.h"
#include "base/call.h"
#include "base/function_ref.h"
#include "layout/axes.h"
#include "layout/loop_nest.h"

namespace tops::cpu {

class Reduction {
 public:
  class Group;

  // `x` and `y` broadcast to `shape`. `result` has one element for each slice. Every reducer that is then
  // used must have the accumulator of `reducer`.
  Reduction(Call call, const Reducer& reducer, const tops_operand& x, const tops_operand& y,
            const Dims& shape, AxisSet axes, const tops_operand& result);

  // Visits every group of slices once, on any thread. `visit` must not throw.
  void for_each_group(FunctionRef<void(const Group&)> visit);

 private:
  enum Port { kX, kY, kOrder, kResult };
  struct Pass;

  int64_t totals_bytes() const { return 3 * pitch_; }
  Matrix gather(const Pass& pass, Port port, int64_t begin, int64_t length, std::byte* buffer) const;
  void run_loop(const Pass& pass, int64_t first_leaf, int64_t end_leaf, Totals totals, int worker) const;
  void reduce_leaves(const Pass& pass, int64_t begin, int64_t end, Totals totals, int level,
                     int worker) const;
  void reduce_in_parallel(const Pass& pass, Totals totals) const;
  Totals worker_totals(int worker, int index) const;

  Call call_;
  std::array<const tops_operand*, 2> inputs_;
  const tops_operand& result_;
  tops_dtype accumulator_;
  LoopNest kept_;
  LoopNest reduced_;
  bool across_ = false;
  bool splits_slices_ = false;  // threads share each group, instead of taking different ones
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
class Reduction::Group {
 public:
  static constexpr int kRegisters = 3;

  int64_t size() const { return size_; }
  int64_t length() const { return length_; }

  // The same slices, cut to the fewest whole leaves that hold `elements`.
  Group head(int64_t elements) const;

  // Room of the visitor's own, for `index` below kRegisters.
  Totals totals(int index) const { return reduction_.worker_totals(worker_, index); }

  void reduce(const Reducer& reducer, Totals totals, const Constants& constants = {}) const;

  // Writes an array of values to the group's place in the result, or in a tensor laid out like it.
  template <class T> void write(const T* values) const { write(values, address_of(reduction_.result_)); }
  template <class T> void write(const T* values, std::byte* base) const { write(values, kDtypeOf<T>, base); }

 private:
  friend class Reduction;
  Group(const Reduction& reduction, const LoopNest::Offsets& offsets, int64_t size, int worker)
      : reduction_(reduction), offsets_(offsets), size_(size), length_(reduction.length_), worker_(worker) {}

  void write(const void* values, tops_dtype type, std::byte* base) const;

  const Reduction& reduction_;
  LoopNest::Offsets offsets_;
  int64_t size_;
  int64_t length_;
  int worker_;
};

}  // namespace tops::cpu
