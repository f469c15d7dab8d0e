// The elements of a sort as unsigned keys. Ties are broken by index, so there is one right order however the
// work is shared. A line is the elements along the sorted axis.
#pragma once

#include "backends/common/general_calls.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/gather.h"
#include "base/checked.h"
#include "layout/lines.h"
// It needs the primitives.
#include "formula/order.h"

namespace tops::cpu {

template <class Key> class SortKeys {
 public:
  explicit SortKeys(Call call) : SortKeys(call.input(0)->dtype, sorts_descending(call)) {}

  // For elements that `dtype` holds.
  explicit SortKeys(tops_dtype dtype, bool descends = false) : flip_(descends ? ~Key{0} : 0) {
    using Signed = std::make_signed_t<Key>;
    type_ = is_float(dtype) ? kDtypeOf<FloatOf<Key>> : dtype == kDtypeOf<Key> ? dtype : kDtypeOf<Signed>;
  }

  // Writes the keys of a matrix, in rows that are `pitch` apart. Returns whether the elements can be told
  // from their keys, which a -0 or a NaN cannot.
  bool read(Key* keys, int64_t pitch, Matrix elements, int64_t rows, int64_t cols) const {
    const Key* numbers = reinterpret_cast<const Key*>(elements.data);
    if (rows > 1 || elements.dtype != type_ || elements.col_stride != 1) {
      transfer(row_major(keys, type_, pitch), elements, rows, cols);
      numbers = keys;
    }
    const int64_t count = (rows - 1) * pitch + cols;
    const Key flip = flip_;
    if (!is_float(type_)) {
      const Key change = flip ^ (is_signed(type_) ? kMiddle : 0);
      for (int64_t i = 0; i < count; ++i) keys[i] = numbers[i] ^ change;
      return true;
    }
    Key lost = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Key bits = numbers[i];
      const Key key = formula::order_key(std::bit_cast<FloatOf<Key>>(bits));
      lost |= float_bits(key) ^ bits;
      keys[i] = key ^ flip;
    }
    return lost == 0;
  }

  // Writes the elements that some keys stand for. It overwrites the keys.
  void write(Matrix line, Key* keys, int64_t count) const {
    const Key flip = flip_;
    const Key change = flip ^ (is_signed(type_) ? kMiddle : 0);
    const bool are_floats = is_float(type_);
    for (int64_t i = 0; i < count; ++i) keys[i] = are_floats ? float_bits(keys[i] ^ flip) : keys[i] ^ change;
    transfer(line, row_major(keys, type_, 0), 1, count);
  }

  // Keys that differ from these by this bit sort as signed numbers.
  static constexpr Key kMiddle = Key{1} << (8 * sizeof(Key) - 1);

 private:
  static Key float_bits(Key key) { return key >= kMiddle ? key - kMiddle : (kMiddle - key) | kMiddle; }

  Key flip_;
  tops_dtype type_;  // as which the elements are read
};

// A call of sort, argsort or topk.
template <class Key> struct SortProblem {
  SortProblem(Call its_call, const tops_operand& result)
      : call(its_call),
        keys(call),
        x(*call.input(0)),
        out(result),
        lines(shape_of(x), axis_of(call), {&x, &out}),
        length(x.shape[axis_of(call)]),
        k(out.shape[axis_of(call)]) {}

  // As a matrix of one row.
  Matrix line_of_x(int64_t line) const { return line_in(x, 0, line); }
  Matrix line_of_out(int64_t line) const { return line_in(out, 1, line); }

  Call call;
  SortKeys<Key> keys;
  const tops_operand& x;
  const tops_operand& out;
  Lines lines;
  int64_t length;
  int64_t k;

 private:
  Matrix line_in(const tops_operand& operand, int n, int64_t line) const {
    return {address_of(operand) + lines.nest.offsets(line)[n] * dtype_size(operand.dtype), operand.dtype, 0,
            lines.steps[n]};
  }
};

// Calls visit(line, memory) for every line, on threads that each have `bytes` of memory of their own. An
// element's work counts as `cost` bytes.
template <class Visit>
void share_lines(Call call, int64_t lines, int64_t length, int64_t cost, int64_t bytes, Visit visit) {
  // Threads beyond the lines' count would only take memory.
  const int64_t tasks = std::min(threads_for_bytes(call, bytes_of(lines * length, cost)), lines);
  auto* memory = call.scratch<std::byte>(tasks * bytes);
  const int64_t lines_between_checks = std::max<int64_t>(kMaxTaskBytes / bytes_of(length, cost), 1);
  call.parallel_for(tasks, [&](int64_t task, int worker) {
    for (int64_t line = lines * task / tasks; line < lines * (task + 1) / tasks; ++line) {
      if ((line + 1) % lines_between_checks == 0 && call.should_stop(worker)) return;
      visit(line, memory + task * bytes);
    }
  });
}

template <class Key, class Visit>
void share_lines(const SortProblem<Key>& problem, int64_t cost, int64_t bytes, Visit visit) {
  share_lines(problem.call, problem.lines.count(), problem.length, cost, bytes, visit);
}

// Calls run(T{}) with the unsigned integer of the type's size.
template <class Run> void with_size_of(tops_dtype dtype, Run run) {
  const int size = dtype_size(dtype);
  size == 1 ? run(uint8_t{}) : size == 2 ? run(uint16_t{}) : size == 4 ? run(uint32_t{}) : run(uint64_t{});
}

// Calls run(Key{}) with the narrowest key that holds an element and an index.
template <class Run> void with_sort_key(Call call, Run run) {
  const tops_operand& x = *call.input(0);
  dtype_size(x.dtype) <= 4 && x.shape[axis_of(call)] < int64_t{1} << 32 ? run(uint32_t{}) : run(uint64_t{});
}

}  // namespace tops::cpu
