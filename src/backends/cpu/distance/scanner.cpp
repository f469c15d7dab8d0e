#include "backends/cpu/distance/scanner.h"

#include <bit>

#include "backends/cpu/distance/row_mask.h"
#include "backends/cpu/gemm/fold.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu::distance {

namespace {

using gemm::kLanes;

// Values are compared with the limit this many vectors at a time.
constexpr int kRunVectors = 4;
template <class T> constexpr int64_t kRun = kRunVectors* kLanes<T>;

// A bit for each value of a run whose key is not above the limit. Mostly there are none.
template <class T> TOPS_INLINE uint64_t not_above(const T* values, T sign, T limit) {
  const auto above = [&](int v) { return load(values + v * kLanes<T>) * sign > limit; };
  if (all(above(0) && above(1) && above(2) && above(3))) return 0;
  uint64_t bits = 0;
  TOPS_UNROLL for (int v = 0; v < kRunVectors; ++v) bits |= (!above(v)).bits() << (v * kLanes<T>);
  return bits;
}

// A listed pair costs about as much as this many in a block, or three times as many that the filter rules
// out.
constexpr int64_t kListedCost = 12;

}  // namespace

int64_t max_scan_rows(const Problem& problem) {
  constexpr int64_t kElements = 1 << 20;  // the filter keeps a narrow copy of the band
  return std::clamp<int64_t>(kElements / std::max<int64_t>(problem.width(), 1), gemm::kMaxBlockRows / 2,
                             gemm::kMaxBandRows / 2);
}

template <class T>
Scanner<T>::Scanner(const Problem& problem, int64_t band_rows, Scratch& scratch)
    : problem_(&problem),
      kernel_(make_metric_kernel<T>(problem, scratch)),
      shape_(kernel_->block_shape()),
      filter_(make_filter(problem, band_rows, shape_, scratch)),
      limits_(scratch.take<T>(band_rows)) {
  const int64_t block_size = shape_.rows * round_up(shape_.columns, kRun<T>);
  values_ = scratch.take_zeroed<T>(block_size);
  if (problem.result != problem.compute) {
    rounded_ = scratch.take<std::byte>(block_size * dtype_size(problem.result));
  }
  if (problem.mask != nullptr) {
    const int64_t capacity = block_size / kListedCost + kMaskRun;
    allowed_ = {scratch.take<int64_t>(capacity), scratch.take<int64_t>(capacity), 0};
  }
}

template <class T> void Scanner<T>::set_band(Range band, T limit) {
  band_ = band;
  std::fill_n(limits_, band.count, limit);
  kernel_->set_band(band);
  if (filter_) filter_->set_band(band);
  blocks_to_skip_ = 0;
  next_skip_ = 0;
}

template <class T> void Scanner<T>::scan(Range x, Range y, Collector<T>& collector) {
  constexpr int64_t kMaxSkip = 64;
  for (int64_t j = y.first; j < y.end(); j += block_columns()) {
    const Range columns = y.part(j, block_columns());
    const bool tried = filter_ != nullptr && blocks_to_skip_ == 0;
    int64_t unfiltered_rows = 0;
    for (int64_t i = x.first; i < x.end(); i += shape_.rows) {
      const Range rows = x.part(i, shape_.rows);
      if (problem_->mask != nullptr && scan_listed(rows, columns, collector)) continue;
      if (tried && scan_filtered(rows, columns, collector)) continue;
      scan_exactly(rows, columns, collector);
      unfiltered_rows += rows.count;
    }
    if (!tried) {
      blocks_to_skip_ = std::max<int64_t>(blocks_to_skip_ - 1, 0);
    } else if (2 * unfiltered_rows > x.count) {
      blocks_to_skip_ = next_skip_;
      next_skip_ = std::min(2 * next_skip_ + 1, kMaxSkip);
    } else {
      next_skip_ = 0;
    }
  }
}

// False if the mask allows so many pairs that the whole block is quicker, and nothing was offered.
template <class T> bool Scanner<T>::scan_listed(Range x, Range y, Collector<T>& collector) {
  const int64_t most = x.count * y.count / (filter_ != nullptr ? 3 * kListedCost : kListedCost);
  allowed_.count = 0;
  for (int64_t i = x.first; i < x.end(); ++i) {
    // The rows so far are a sample of the rest.
    const int64_t share = std::min(most, (i - x.first + 8) * most / x.count);
    for (int64_t j = y.first; j < y.end(); j += kMaskRun) {
      for (uint64_t open = allowed_bits(*problem_->mask, i, y.part(j, kMaskRun)); open != 0;
           open &= open - 1) {
        allowed_.i[allowed_.count] = i;
        allowed_.j[allowed_.count++] = j + std::countr_zero(open);
      }
      if (allowed_.count > share) return false;
    }
  }
  offer_listed(allowed_, collector);
  return true;
}

template <class T> void Scanner<T>::offer_listed(const Candidates& pairs, Collector<T>& collector) {
  kernel_->compute_pairs(pairs.i, pairs.j, pairs.count, values_);
  round_to_result(pairs.count);
  for (int64_t n = 0; n < pairs.count; ++n) {
    const T key = values_[n] * problem_->key_sign;
    if (!(key > limits_[pairs.i[n] - band_.first])) collector.offer(pairs.i[n], pairs.j[n], key);
  }
}

// False if the filter gave up, and nothing was offered.
template <class T> bool Scanner<T>::scan_filtered(Range x, Range y, Collector<T>& collector) {
  if constexpr (std::is_same_v<T, float>) {
    const Candidates* found = filter_->find_candidates(x, y, limits_ + (x.first - band_.first));
    if (found == nullptr) return false;
    Candidates kept = {found->i, found->j, problem_->mask != nullptr ? 0 : found->count};
    for (int64_t n = kept.count; n < found->count; ++n) {
      kept.i[kept.count] = found->i[n];
      kept.j[kept.count] = found->j[n];
      kept.count += is_allowed(*problem_->mask, found->i[n], found->j[n]) ? 1 : 0;
    }
    offer_listed(kept, collector);
    return true;
  }
  return false;
}

template <class T> void Scanner<T>::scan_exactly(Range x, Range y, Collector<T>& collector) {
  const int64_t stride = round_up(y.count, kRun<T>);
  const T sign = problem_->key_sign;
  kernel_->compute_block(x, y, values_, stride);
  round_to_result(x.count * stride);
  for (int64_t i = x.first; i < x.end(); ++i) {
    const T* values = values_ + (i - x.first) * stride;
    const T& limit = limits_[i - band_.first];
    for (int64_t column = 0; column < y.count; column += kRun<T>) {
      uint64_t open = not_above(values + column, sign, limit);
      if (open != 0 && problem_->mask != nullptr)
        open &= allowed_bits(*problem_->mask, i, y.part(y.first + column, kMaskRun));
      for (; open != 0 && column + std::countr_zero(open) < y.count; open &= open - 1) {
        const int64_t j = column + std::countr_zero(open);
        if (!(values[j] * sign > limit)) collector.offer(i, y.first + j, values[j] * sign);
      }
    }
  }
}

// Searches rank by the values that cdist gives, so a narrower result type can make ties.
template <class T> void Scanner<T>::round_to_result(int64_t count) {
  if (rounded_ == nullptr) return;
  convert(rounded_, problem_->result, values_, problem_->compute, count);
  convert(values_, problem_->compute, rounded_, problem_->result, count);
}

template class Scanner<float>;
template class Scanner<double>;

}  // namespace tops::cpu::distance
