// What the two searches share: finding the pairs that are within a limit. Each row of x has its own limit.
#pragma once

#include "backends/cpu/distance/filter.h"
#include "backends/cpu/distance/metric_kernels.h"

namespace tops::cpu::distance {

// Searches work with keys, of which the smallest is best: cdist's value times Problem::key_sign.
template <class T> class Collector {
 public:
  // For any one i, the calls come in rising order of j.
  virtual void offer(int64_t i, int64_t j, T key) = 0;

 protected:
  ~Collector() = default;
};

// The most rows that a scanner's band may have.
int64_t max_scan_rows(const Problem& problem);

template <class T> class Scanner {
 public:
  // `band_rows` is the most that will be given to set_band.
  Scanner(const Problem& problem, int64_t band_rows, Scratch& scratch);

  int64_t block_columns() const { return shape_.columns; }

  void set_band(Range band, T limit);
  // A collector may tighten a limit at any time.
  void set_limit(int64_t i, T limit) { limits_[i - band_.first] = limit; }

  // Offers every allowed pair whose key is not above its row's limit; a NaN on either side is not above. `x`
  // lies in the band.
  void scan(Range x, Range y, Collector<T>& collector);

 private:
  bool scan_listed(Range x, Range y, Collector<T>& collector);
  void offer_listed(const Candidates& pairs, Collector<T>& collector);
  bool scan_filtered(Range x, Range y, Collector<T>& collector);
  void scan_exactly(Range x, Range y, Collector<T>& collector);
  void round_to_result(int64_t count);

  const Problem* problem_;
  gemm::PairKernel<T>* kernel_;
  BlockShape shape_;
  Filter* filter_;
  Range band_;
  T* limits_;
  T* values_;
  std::byte* rounded_ = nullptr;  // null if values need no rounding
  Candidates allowed_ = {};       // with a mask: room for the pairs of a block in which it allows few

  // When the filter lets too much through, it is skipped for some blocks of y: for about twice as many each
  // time that this happens in succession.
  int64_t blocks_to_skip_ = 0;
  int64_t next_skip_ = 0;
};

}  // namespace tops::cpu::distance
