// argsort and topk. Elements become unsigned keys, and ties are broken by index, so there is one right order
// however the work is shared. A line is the elements along the sorted axis.
#include <algorithm>

#include "backends/common/general_calls.h"
#include "backends/cpu/indexing/radix_sort.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/gather.h"
#include "base/checked.h"
#include "layout/lines.h"
// It needs the primitives.
#include "formula/order.h"

namespace tops::cpu {
namespace {

constexpr int64_t kKeyTile = 1024;
constexpr int64_t kMaxRankSort = 8 * Vec<uint32_t>::kLanes;  // beyond this, a radix sort is faster
constexpr int64_t kMinPart = 1 << 15;

// A range of consecutive elements of a line.
template <class Key> struct Part {
  Matrix elements;
  int64_t first;
  int64_t length;
  Key flip;
  void (*make_keys)(Key* keys, Matrix elements, int64_t count, Key flip);

  // Calls visit(keys, index of the first, count). The last block is filled up with the highest key.
  template <class Visit> void for_each_tile(Visit visit) const {
    alignas(kCacheLine) std::array<Key, kKeyTile> keys;
    for (int64_t position = first; position < first + length; position += kKeyTile) {
      const int64_t count = std::min(kKeyTile, first + length - position);
      make_keys(keys.data(), elements.at(0, position), count, flip);
      std::fill(keys.begin() + count, keys.begin() + round_up(count, kBlock), ~Key{0});
      visit(keys.data(), static_cast<Key>(position), count);
    }
  }
};

template <class T> void make_keys(BitsOf<T>* keys, Matrix elements, int64_t count, BitsOf<T> flip) {
  const T* numbers = reinterpret_cast<const T*>(elements.data);
  alignas(kCacheLine) std::array<T, kKeyTile> converted;
  if (elements.dtype != kDtypeOf<T> || elements.col_stride != 1) {
    transfer(row_major(converted.data(), kDtypeOf<T>, 0), elements, 1, count);
    numbers = converted.data();
  }
  for (int64_t i = 0; i < count; ++i) keys[i] = formula::order_key(numbers[i]) ^ flip;
}

// For short lines: an element's rank is the number of elements that sort before it, which vectors count
// without branching.
template <class Key> void rank_sort(const Part<Key>& part, Entry<Key>* sorted) {
  using V = Vec<Key>;
  part.for_each_tile([&](const Key* keys, Key first, int64_t count) {
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const V own = load(keys + i);
      const V positions = lane_numbers<Key>() + i;
      V ranks = 0;
      int64_t other = 0;
      for (; other < i; ++other) ranks = select(own >= keys[other], ranks + 1, ranks);
      for (; other < std::min(count, i + V::kLanes); ++other)
        ranks = select(own > keys[other] || (own == keys[other] && positions > other), ranks + 1, ranks);
      for (; other < count; ++other) ranks = select(own > keys[other], ranks + 1, ranks);
      const auto found = std::bit_cast<std::array<Key, V::kLanes>>(ranks);
      for (int64_t n = i; n < std::min(count, i + V::kLanes); ++n)
        sorted[found[n - i]] = {keys[n], static_cast<Key>(first + n)};
    }
  });
}

template <class Key> void sort_by_radix(const Part<Key>& part, Entry<Key>* sorted, Entry<Key>* spare) {
  RadixSort<Key> radix;
  part.for_each_tile([&, next = sorted](const Key* keys, Key first, int64_t count) mutable {
    for (int64_t i = 0; i < count; ++i) {
      *next++ = {keys[i], static_cast<Key>(first + i)};
      radix.count(keys[i]);
    }
  });
  if (radix.sort(sorted, spare, part.length) != sorted) std::copy_n(spare, part.length, sorted);
}

// How many entries select_best needs. Half of them are its spare buffer.
int64_t selection_capacity(int64_t k) { return 4 * (k + kBlock); }

// Top-k by a running threshold: keeps whatever beats the k-th best so far. Most vectors have nothing that
// does.
template <class Key> void select_best(const Part<Key>& part, int64_t k, Entry<Key>* best) {
  using V = Vec<Key>;
  Entry<Key>* spare = best + selection_capacity(k) / 2;
  int64_t held = 0;
  Key threshold = 0;
  bool has_threshold = false;
  part.for_each_tile([&](const Key* keys, Key first, int64_t count) {
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const uint64_t all = (uint64_t{1} << std::min<int64_t>(V::kLanes, count - i)) - 1;
      for (uint64_t rest = has_threshold ? (load(keys + i) < threshold).bits() : all; rest != 0;
           rest &= rest - 1) {
        const int64_t n = i + std::countr_zero(rest);
        best[held++] = {keys[n], static_cast<Key>(first + n)};
      }
      if (held < 2 * k + V::kLanes) continue;
      threshold = keep_smallest(std::span(best, held), k, spare).key;
      has_threshold = true;
      held = k;
    }
  });
  if (k < kMinForRadix) return std::partial_sort(best, best + k, best + held);
  keep_smallest(std::span(best, held), k, spare);
  if (sort_entries(std::span(best, k), spare) != best) std::copy_n(spare, k, best);
}

template <class Key> class Sorter {
 public:
  using MakeKeys = decltype(Part<Key>::make_keys);

  Sorter(Call call, const tops_operand& indices, MakeKeys make)
      : call_(call),
        x_(*call.input(0)),
        indices_(indices),
        lines_(shape_of(x_), axis_of(call), {&x_, &indices}),
        length_(x_.shape[axis_of(call)]),
        k_(indices.shape[axis_of(call)]),
        flip_(sorts_descending(call) ? ~Key{0} : 0),
        make_keys_(make) {}

  void run() const {
    const int64_t parts = std::min<int64_t>(call_->threads, length_ / kMinPart);
    if (parts > lines_.count()) return share_each_line(parts);
    const int64_t bytes = bytes_of(lines_.count() * length_, selects(length_) ? 8 : 64);
    const int64_t capacity = capacity_for(length_);
    // Threads beyond the lines' count would only take memory.
    const int64_t tasks =
        std::clamp<int64_t>(bytes / kMinTaskBytes, 1, std::min<int64_t>(call_->threads, lines_.count()));
    auto* entries = call_.scratch<Entry<Key>>(tasks * capacity);
    const int64_t lines_between_checks = std::max<int64_t>(kMaxTaskBytes / bytes_of(length_, 64), 1);
    call_.parallel_for(tasks, [&](int64_t task, int worker) {
      Entry<Key>* own = entries + task * capacity;
      for (int64_t line = lines_.count() * task / tasks; line < lines_.count() * (task + 1) / tasks; ++line) {
        if ((line + 1) % lines_between_checks == 0 && call_.should_stop(worker)) return;
        sort(line, 0, length_, own);
        write(line, own);
      }
    });
  }

 private:
  bool selects(int64_t length) const { return length > kMaxRankSort && k_ <= length / 16; }
  int64_t capacity_for(int64_t length) const { return selects(length) ? selection_capacity(k_) : 2 * length; }

  // Leaves the first k entries in order, at least.
  void sort(int64_t line, int64_t first, int64_t length, Entry<Key>* entries) const {
    const Matrix elements = {address_of(x_) + lines_.nest.offsets(line)[0] * dtype_size(x_.dtype), x_.dtype,
                             0, lines_.steps[0]};
    const Part<Key> part = {elements, first, length, flip_, make_keys_};
    if (length <= kMaxRankSort) return rank_sort(part, entries);
    selects(length) ? select_best(part, k_, entries) : sort_by_radix(part, entries, entries + length);
  }

  void write(int64_t line, const Entry<Key>* sorted) const {
    int64_t* to = reinterpret_cast<int64_t*>(address_of(indices_)) + lines_.nest.offsets(line)[1];
    for (int64_t n = 0; n < k_; ++n) to[n * lines_.steps[1]] = static_cast<int64_t>(sorted[n].index);
  }

  // For a few long lines: each thread sorts a part of the line, and the parts are merged pairwise.
  void share_each_line(int64_t parts) const {
    const int64_t share = ceil_div(length_, parts);
    const auto start = [&](int64_t part) { return std::min(part * share, length_); };
    // Where a part's first k entries go. Only the last part can be shorter than the others.
    const int64_t each = std::min(k_, share);
    const int64_t total = (parts - 1) * each + std::min(k_, length_ - start(parts - 1));
    const auto kept = [&](int64_t part) { return std::min(part * each, total); };
    const int64_t capacity = std::max(capacity_for(share), capacity_for(length_ - start(parts - 1)));
    auto* work = call_.scratch<Entry<Key>>(parts * capacity);
    auto* other = call_.scratch<Entry<Key>>(kept(parts));
    if (call_.is_preparing()) return;
    for (int64_t line = 0; line < lines_.count(); ++line) {
      call_.parallel_for(parts, [&](int64_t part, int /*worker*/) {
        sort(line, start(part), start(part + 1) - start(part), work + part * capacity);
        std::copy_n(work + part * capacity, kept(part + 1) - kept(part), other + kept(part));
      });
      Entry<Key>* from = other;
      Entry<Key>* to = work;
      for (int64_t width = 1; width < parts; width *= 2, std::swap(from, to)) {
        call_.parallel_for(ceil_div(parts, 2 * width), [&](int64_t pair, int /*worker*/) {
          const auto at = [&](int64_t n) { return kept(std::min((2 * pair + n) * width, parts)); };
          std::merge(from + at(0), from + at(1), from + at(1), from + at(2), to + at(0));
        });
      }
      write(line, from);
    }
  }

  Call call_;
  const tops_operand& x_;
  const tops_operand& indices_;
  Lines lines_;
  int64_t length_;
  int64_t k_;
  Key flip_;
  MakeKeys make_keys_;
};

void argsort_lines(Call call, const tops_operand& indices) {
  const tops_dtype dtype = call.input(0)->dtype;
  if (dtype_size(dtype) <= 4 && call.input(0)->shape[axis_of(call)] < int64_t{1} << 32) {
    const auto make = is_float(dtype)        ? make_keys<float>
                      : dtype == TOPS_UINT32 ? make_keys<uint32_t>
                                             : make_keys<int32_t>;
    return Sorter<uint32_t>(call, indices, make).run();
  }
  const auto make = is_float(dtype)        ? make_keys<double>
                    : dtype == TOPS_UINT64 ? make_keys<uint64_t>
                                           : make_keys<int64_t>;
  Sorter<uint64_t>(call, indices, make).run();
}

void argsort(Call call) { argsort_lines(call, *call.output()); }

void topk(Call call) {
  argsort_lines(call, *call.output(1));
  take_top_values(call);
}

}  // namespace

void add_sort(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<argsort>("argsort"), kernel<topk>("topk")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
