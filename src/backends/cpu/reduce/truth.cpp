// any, all and count_nonzero. Their results do not depend on any order, so a long contiguous slice is read as
// bits, and any and all stop at the first element that decides them.
#include <atomic>

#include "backends/common/general_calls.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/reduce/formula_kernel.h"
#include "backends/cpu/reduce/fused_operand.h"

namespace tops::cpu {
namespace {

enum class Question { Any, All, Count };

// How many of some contiguous elements are nonzero, or for All how many are zero. Any and All stop soon after
// the first. `bits` are those that a zero lacks: all but a float's sign.
template <class T, Question Asked> int64_t count_in(const std::byte* data, int64_t length, uint64_t bits) {
  using V = Vec<T>;
  constexpr int64_t kStep = 4 * V::kLanes;
  const T* x = reinterpret_cast<const T*>(data);
  const V mask = static_cast<T>(bits);
  const auto found = [&](V v) { return Asked == Question::All ? (v & mask) == 0 : (v & mask) != 0; };
  int64_t count = 0;
  int64_t i = 0;
  for (; i + kStep <= length; i += kStep) {
    const auto in = [&](int n) { return found(load(x + i + n * V::kLanes)); };
    if constexpr (Asked == Question::Count) {
      for (int n = 0; n < 4; ++n) count += std::popcount(in(n).bits());
    } else if (any((in(0) || in(1)) || (in(2) || in(3)))) {
      return 1;
    }
  }
  for (; i < length; i += V::kLanes) {
    const int64_t lanes = std::min<int64_t>(V::kLanes, length - i);
    count += std::popcount(found(load_first<V>(x + i, lanes)).bits() & (~uint64_t{0} >> (64 - lanes)));
  }
  return count;
}

// Slices that are made of long runs.
template <Question Asked> class Runs {
 public:
  Runs(Call call, const StatisticCall& problem)
      : call_(call),
        problem_(problem),
        kept_(pick(problem.shape, ~problem.axes)),
        reduced_(pick(problem.shape, problem.axes)),
        size_(dtype_size(problem.x.dtype)),
        bits_(is_float(problem.x.dtype) ? (uint64_t{1} << (8 * size_ - 1)) - 1 : ~uint64_t{0}) {
    kept_.add_operand(pick(strides_of(problem.x), ~problem.axes));
    kept_.add_operand(
        pick(unreduced_strides(strides_of(problem.result), problem.axes, problem.x.rank), ~problem.axes));
    reduced_.add_operand(pick(strides_of(problem.x), problem.axes));
    for (LoopNest* nest : {&kept_, &reduced_}) {
      nest->sort_by(0);
      nest->merge();
      nest->pad_to(1);
    }
    run_ = reduced_.extent(reduced_.rank() - 1);
    step_ = reduced_.stride(0, reduced_.rank() - 1);
    length_ = reduced_.count();
  }

  bool are_long() const {
    constexpr int64_t kLongRun = 16;
    return length_ > 0 && (step_ == 1 || kept_.count() == 1) &&
           (run_ >= kLongRun || kept_.count() * length_ <= kBlock);
  }

  void answer() const {
    const int64_t slices = kept_.count();
    const int64_t bytes = bytes_of(slices * length_, size_);
    const bool shares_slices = slices < call_->threads || length_ * size_ > kMaxTaskBytes;
    const int64_t line = kept_.extent(kept_.rank() - 1);
    parallel_ranges(call_, slices, shares_slices ? 0 : bytes + slices * kCacheLine,
                    [&](int64_t begin, int64_t end, int /*worker*/) {
                      while (begin < end) {
                        LoopNest::Offsets at = kept_.offsets(begin);
                        for (const int64_t stop = std::min(end, begin - begin % line + line); begin < stop;
                             ++begin) {
                          write(at[1], shares_slices ? count_together(at[0]) : count(at[0], 0, length_));
                          for (const int n : {0, 1}) at[n] += kept_.stride(n, kept_.rank() - 1);
                        }
                      }
                    });
  }

 private:
  static bool is_decided(int64_t found) { return Asked != Question::Count && found != 0; }

  int64_t count_run(int64_t offset, int64_t length) const {
    constexpr std::array kBySize = {count_in<uint8_t, Asked>, count_in<uint16_t, Asked>,
                                    count_in<uint32_t, Asked>, count_in<uint64_t, Asked>};
    const tops_operand& x = problem_.x;
    const auto in_memory = kBySize[size_index(x.dtype)];
    if (!is_fused(x) && step_ == 1) return in_memory(address_of(x) + offset * size_, length, bits_);
    alignas(kCacheLine) std::array<std::byte, 8192> tile;
    int64_t found = 0;
    for (int64_t done = 0, part = 0; done < length && !is_decided(found); done += part) {
      part = std::min<int64_t>(length - done, std::ssize(tile) / size_);
      if (is_fused(x)) {
        static_cast<const FusedOperand*>(x.data)->produce(offset + done, part, tile.data());
      } else {
        transfer(row_major(tile.data(), x.dtype, 0),
                 {address_of(x) + (offset + done * step_) * size_, x.dtype, 0, step_}, 1, part);
      }
      found += in_memory(tile.data(), part, bits_);
    }
    return found;
  }

  // In a part of the slice that starts at that offset.
  int64_t count(int64_t slice, int64_t begin, int64_t end) const {
    if (run_ == length_) return count_run(slice + begin * step_, end - begin);
    int64_t found = 0;
    while (begin < end && !is_decided(found)) {
      const int64_t part = std::min(end - begin, run_ - begin % run_);
      found += count_run(slice + reduced_.offsets(begin)[0], part);
      begin += part;
    }
    return found;
  }

  // The start of the slice often decides, before another thread is woken.
  int64_t count_together(int64_t slice) const {
    const int64_t piece = kMinTaskBytes / 4 / size_;
    std::atomic<int64_t> found = count(slice, 0, std::min(piece, length_));
    if (length_ <= piece || is_decided(found)) return found;
    parallel_ranges(call_, (length_ - 1) / piece, bytes_of(length_, size_) / 2,
                    [&](int64_t begin, int64_t end, int /*worker*/) {
                      int64_t own = 0;
                      for (int64_t n = begin + 1;
                           n <= end && !is_decided(own + found.load(std::memory_order_relaxed)); ++n)
                        own += count(slice, n * piece, std::min(length_, (n + 1) * piece));
                      found.fetch_add(own, std::memory_order_relaxed);
                    });
    return found;
  }

  void write(int64_t offset, int64_t found) const {
    std::byte* out = address_of(problem_.result);
    if constexpr (Asked == Question::Count) {
      reinterpret_cast<int64_t*>(out)[offset] = found;
    } else {
      out[offset] = (found != 0) == (Asked == Question::Any) ? std::byte{1} : std::byte{0};
    }
  }

  Call call_;
  const StatisticCall& problem_;
  LoopNest kept_;
  LoopNest reduced_;
  int size_;
  uint64_t bits_;
  int64_t run_;
  int64_t step_;
  int64_t length_;
};

const tops_operand& produced(Call call, const tops_operand& fused) {
  const tops_operand& whole = *call.temporary(fused.dtype, shape_of(fused));
  const int64_t count = contiguous_count(whole);
  const int size = dtype_size(whole.dtype);
  parallel_ranges(call, count, bytes_of(count, 16), [&](int64_t begin, int64_t end, int /*worker*/) {
    static_cast<const FusedOperand*>(fused.data)
        ->produce(begin, end - begin, address_of(whole) + begin * size);
  });
  return whole;
}

// x as bools, which lie in memory in the order of x's own elements.
View as_bools(Call call, const tops_operand& x) {
  if (x.dtype == TOPS_BOOL) return View(x);
  View bools(*call.temporary(TOPS_BOOL, shape_of(x)));
  bools.strides = dense_strides_like(shape_of(x), x);
  copy(call, *bools.operand(), is_fused(x) ? produced(call, x) : x);
  return bools;
}

template <Question Asked> void answer(Call call) {
  const StatisticCall problem(call);
  if (const Runs<Asked> runs(call, problem); runs.are_long()) return runs.answer();
  View bools = as_bools(call, problem.x);
  if constexpr (Asked == Question::Count) {
    const bool is_long =
        element_count(pick(problem.shape, problem.axes)) > std::numeric_limits<int32_t>::max();
    (is_long ? reduce_in<formula::Total, uint64_t>
             : reduce_in<formula::Total, int32_t>)(call, {call, *bools.operand()});
  } else {
    bools.reinterpret(TOPS_UINT8);
    reduce_in<formula::Extreme<Asked == Question::Any>, uint8_t>(call, {call, *bools.operand()});
  }
}

}  // namespace

void add_truth(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<answer<Question::Any>>("any"),
                                          kernel<answer<Question::All>>("all"),
                                          kernel<answer<Question::Count>>("count_nonzero")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
