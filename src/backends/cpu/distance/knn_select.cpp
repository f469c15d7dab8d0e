// knn for a large k. All threads compute the distances of a band of queries to a segment of the base, and
// then share out the queries. A query lists what beats its k-th best so far, and a full list is cut back to k
// by a radix select.
#include <bit>
#include <cmath>
#include <limits>
#include <memory>

#include "backends/cpu/distance/knn.h"
#include "backends/cpu/distance/metric_kernels.h"
#include "backends/cpu/distance/row_mask.h"
#include "backends/cpu/gemm/grid.h"
#include "backends/cpu/indexing/radix_sort.h"
#include "backends/cpu/simd/convert.h"
#include "backends/cpu/simd/elements.h"
// This must follow the vector primitives.
#include "formula/order.h"

namespace tops::cpu::distance {
namespace {

// Values are listed this many at a time.
constexpr int64_t kRun = kMaskRun;

// One query's candidates, in order of index. The zeros have one key, so the sign of a value is kept in the
// lowest bit of `index`, under its index.
template <class T, class Word> class Shortlist {
 public:
  using Candidate = Entry<Word>;

  static int64_t full(int64_t k) { return k + k / 2 + 2 * kMinForSelect; }
  static int64_t capacity(int64_t k, int64_t base_rows) { return std::min(full(k) + kRun, base_rows); }

  explicit Shortlist(Candidate* storage) : list_(storage) {}

  // `values` are those of a range of the base, and may be read a little past it.
  void offer(const Request& request, int64_t query, const T* values, Range rows, Candidate* spare) {
    const T sign = request.problem.key_sign;
    for (int64_t first = 0; first < rows.count; first += kRun) {
      if (size_ >= full(request.k)) cut(request.k, spare);
      uint64_t open = 0;
      for (int n = 0; n < kRun; n += Vec<T>::kLanes)
        open |= (!(load(values + first + n) * sign >= limit_)).bits() << n;
      if (rows.count - first < kRun) open &= (uint64_t{1} << (rows.count - first)) - 1;
      if (open != 0 && request.problem.mask != nullptr)
        open &= allowed_bits(*request.problem.mask, query, rows.part(rows.first + first, kRun));
      const auto candidate = [=, start = static_cast<Word>(rows.first + first)](int n) {
        const T key = values[first + n] * sign;
        return Candidate{
            formula::order_key(key),
            2 * (start + n) + static_cast<Word>(std::bit_cast<BitsOf<T>>(key) >> (8 * sizeof(T) - 1))};
      };
      Candidate* end = list_ + size_;
      // This loop is vectorised, and lists everything until the first cut.
      if (open == ~uint64_t{0}) {
        for (int n = 0; n < kRun; ++n) end[n] = candidate(n);
        size_ += kRun;
        continue;
      }
      for (; open != 0; open &= open - 1) *end++ = candidate(std::countr_zero(open));
      size_ = end - list_;
    }
  }

  void write(const Request& request, int64_t query, Candidate* spare) {
    // A few entries too many are quicker to sort than to cut.
    if (size_ > request.k + request.k / 4) cut(request.k, spare);
    const Candidate* best = sort_entries(entries(), spare);
    request.write<T>(query, size_,
                     [best](int64_t n) { return std::pair(number_of(best[n]), best[n].index / 2); });
  }

 private:
  std::span<Candidate> entries() const { return {list_, static_cast<size_t>(size_)}; }

  static T number_of(Candidate entry) {
    using Bits = BitsOf<T>;
    constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
    const auto key = static_cast<Bits>(entry.key);
    const Bits magnitude = key >= kSign ? key - kSign : kSign - key;
    const Bits bits = magnitude | static_cast<Bits>(entry.index) << (8 * sizeof(T) - 1);
    return key == ~Bits{0} ? std::numeric_limits<T>::quiet_NaN() : std::bit_cast<T>(bits);
  }

  void cut(int64_t k, Candidate* spare) {
    limit_ = number_of(keep_smallest(entries(), k, spare));
    size_ = k;
  }

  Candidate* list_;
  int64_t size_ = 0;
  T limit_ = std::numeric_limits<T>::quiet_NaN();  // later rows lose a tie with it
};

// The values of a band against a segment.
template <class T> class Block {
 public:
  Block(Call call, const Problem& problem, int64_t max_rows, int64_t max_values)
      : problem_(problem),
        kernels_(call, useful_threads(call, problem.terms()),
                 [&](Scratch& scratch) { return make_metric_kernel<T>(problem, scratch); }),
        shape_(kernels_[0]->block_shape()),
        segments_{problem.y.count(),
                  std::min(round_up(ceil_div(max_values, max_rows), shape_.columns), problem.y.count())},
        // Rows are an odd number of cache lines apart, so that they fall in different cache sets.
        stride_((ceil_div(segments_.size, kLine) | 1) * kLine),
        values_(call.scratch<T>(max_rows * stride_ + kRun)) {}

  Split segments() const { return segments_; }

  void compute(Range band, Range segment) {
    const gemm::Grid grid =
        gemm::Grid::cut(band.count, gemm::kMaxBandRows, {segment.count, shape_.columns}, kernels_.size());
    kernels_.run(grid.count(), [&](gemm::PairKernel<T>* kernel, int64_t task) {
      const Range x = {band.first + grid.x(task).first, grid.x(task).count};
      const Range y = grid.y(task);
      kernel->set_band(x);
      for (int64_t i = x.first; i < x.end(); i += shape_.rows)
        kernel->compute_block(x.part(i, shape_.rows), {segment.first + y.first, y.count},
                              row(i - band.first) + y.first, stride_);
    });
  }

  // Searches rank by the values that cdist gives, so a narrower result type can make ties.
  const T* rounded_row(int64_t n, int64_t count) const {
    constexpr int64_t kChunk = 1024;
    std::array<T, kChunk> narrow;
    for (int64_t first = 0; problem_.result != problem_.compute && first < count; first += kChunk) {
      const int64_t part = std::min(kChunk, count - first);
      convert(narrow.data(), problem_.result, row(n) + first, problem_.compute, part);
      convert(row(n) + first, problem_.compute, narrow.data(), problem_.result, part);
    }
    return row(n);
  }

 private:
  static constexpr int64_t kLine = kCacheLine / sizeof(T);

  T* row(int64_t n) const { return values_ + n * stride_; }

  const Problem& problem_;
  Workers<gemm::PairKernel<T>*> kernels_;
  BlockShape shape_;
  Split segments_;
  int64_t stride_;
  T* values_;
};

template <class T, class Word> void search(Call call, const Request& request) {
  using List = Shortlist<T, Word>;
  using Candidate = typename List::Candidate;
  constexpr int64_t kListBytes = 24 << 20;
  constexpr int64_t kBlockBytesPerThread = 1 << 20;
  constexpr int64_t kRowsWorthPacking = 512;
  constexpr int64_t kValuesPerTask = 1 << 14;
  const Problem& problem = request.problem;
  const int64_t queries = problem.x.count();
  const int64_t capacity = List::capacity(request.k, problem.y.count());
  // Each band reads the whole base, so long lists get more memory, up to half of the results'.
  const int64_t list_bytes = std::max(kListBytes, queries * request.k / 2 * (8 + dtype_size(problem.result)));
  const int64_t block_values = std::clamp(call->threads, 2, 16) * kBlockBytesPerThread / int64_t{sizeof(T)};
  const int64_t max_rows =
      std::clamp<int64_t>(list_bytes / int64_t{sizeof(Candidate)} / capacity, 1,
                          std::max(kRowsWorthPacking, block_values / std::max(problem.y.count(), kRun)));
  const Split bands = Split::into(ceil_div(queries, max_rows), queries);

  Block<T> block(call, problem, bands.size, block_values);
  auto* const storage = call.scratch<Candidate>(bands.size * capacity);
  auto* const lists = call.scratch<List>(bands.size);
  Workers<Candidate*> spares(
      call, std::min(useful_threads(call, problem.terms()), bands.size),
      [&](Scratch& scratch) { return scratch.take<Candidate>(capacity); }, list_bytes - kListBytes);
  if (call.is_preparing()) return;
  for (int64_t round = 0; round < bands.count(); ++round) {
    const Range band = bands[round];
    for (int64_t n = 0; n < band.count; ++n) std::construct_at(lists + n, storage + n * capacity);
    for (int64_t step = 0; step < block.segments().count(); ++step) {
      const Range segment = block.segments()[step];
      block.compute(band, segment);
      const Split tasks = {band.count, ceil_div(kValuesPerTask, segment.count)};
      spares.run(tasks.count(), [&](Candidate* spare, int64_t task) {
        for (int64_t n = tasks[task].first; n < tasks[task].end(); ++n) {
          const int64_t query = band.first + n;
          const T* values = block.rounded_row(n, segment.count);
          const int64_t self = query - segment.first;
          const int64_t before =
              request.exclude_self && self >= 0 ? std::min(self, segment.count) : segment.count;
          lists[n].offer(request, query, values, {segment.first, before}, spare);
          if (before < segment.count)
            lists[n].offer(request, query, values + before + 1, {query + 1, segment.count - before - 1},
                           spare);
          if (segment.end() == problem.y.count()) lists[n].write(request, query, spare);
        }
      });
    }
  }
}

}  // namespace

void search_by_selection(Call call, const Request& request) {
  if (request.problem.compute == TOPS_FLOAT64) return search<double, uint64_t>(call, request);
  const bool has_short_indices = request.problem.y.count() <= int64_t{1} << 31;
  (has_short_indices ? search<float, uint32_t> : search<float, uint64_t>)(call, request);
}

}  // namespace tops::cpu::distance
