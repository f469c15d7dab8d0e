// knn for a small k: a heap of the best k for each query, whose worst entry is the scanner's limit.
#include "backends/cpu/distance/knn.h"

#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/distance/distance.h"
#include "backends/cpu/distance/quantised_base.h"
#include "backends/cpu/distance/scanner.h"
#include "layout/broadcast.h"

namespace tops::cpu::distance {
namespace {

// A key and an index as one number, of which the lower is better: the lower key, with NaN last, and then the
// lower index. Comparing those takes no branch, where a heap would mispredict every other one. The zeros
// tie, so the sign of a key is kept apart, in the lowest bit.
class Neighbour {
 public:
  Neighbour(double key, int64_t index) {
    const uint64_t bits = std::isnan(key) ? ~kSign : std::bit_cast<uint64_t>(key + 0);
    rank_ = Rank{(bits & kSign) != 0 ? ~bits : bits | kSign} << 64 | static_cast<uint64_t>(index) << 1 |
            (std::signbit(key) ? 1U : 0U);
  }

  double key() const {
    const auto high = static_cast<uint64_t>(rank_ >> 64);
    if (high == ~uint64_t{0}) return std::numeric_limits<double>::quiet_NaN();
    return std::bit_cast<double>(((high & kSign) != 0 ? high & ~kSign : ~high) | static_cast<uint64_t>(rank_)
                                                                                     << 63);
  }
  int64_t index() const { return static_cast<int64_t>(static_cast<uint64_t>(rank_) >> 1); }

  bool operator<(const Neighbour& other) const { return rank_ < other.rank_; }

 private:
  using Rank = __uint128_t;
  static constexpr uint64_t kSign = uint64_t{1} << 63;

  Rank rank_;
};

// As std::nextafter, which would take as long as the rest of an insertion.
template <class T> T next_below(T x) {
  if (x == 0) return -std::numeric_limits<T>::denorm_min();
  if (!(x > -std::numeric_limits<T>::infinity())) return x;
  const auto bits = std::bit_cast<BitsOf<T>>(x);
  return std::bit_cast<T>(x > 0 ? bits - 1 : bits + 1);
}

// The best so far for each query of a band, among the base rows that one worker has seen.
template <class T> class Searcher final : Collector<T> {
 public:
  Searcher(const Request& request, int64_t band_rows, Scratch& scratch)
      : request_(&request),
        scanner_(request.problem, band_rows, scratch),
        heaps_(scratch.take<Neighbour>(band_rows * request.k)),
        sizes_(scratch.take<int64_t>(band_rows)) {}

  int64_t block_columns() const { return scanner_.block_columns(); }

  void start(Range band) {
    band_ = band;
    std::fill_n(sizes_, band.count, 0);
    scanner_.set_band(band, std::numeric_limits<T>::quiet_NaN());
  }

  // Successive calls must move up through the base.
  void search(Range base) { scanner_.scan(band_, base, *this); }

  void absorb(const Searcher& other, int64_t query) {
    const Neighbour* theirs = other.heap(query);
    for (int64_t n = 0; n < other.size(query); ++n) insert(query, theirs[n]);
  }

  void write(int64_t query) {
    Neighbour* best = heap(query);
    std::sort(best, best + size(query));
    request_->write<T>(query, size(query),
                       [best](int64_t n) { return std::pair(best[n].key(), best[n].index()); });
  }

 private:
  Neighbour* heap(int64_t query) const { return heaps_ + (query - band_.first) * request_->k; }
  int64_t& size(int64_t query) const { return sizes_[query - band_.first]; }

  void offer(int64_t query, int64_t index, T key) override {
    if (request_->exclude_self && index == query) return;
    if (!insert(query, {key, index})) return;
    // Later rows have higher indices and lose a tie, so a crowd of duplicates need not be offered at all.
    scanner_.set_limit(query, next_below(static_cast<T>(heap(query)->key())));
  }

  // True if the k best are now known, and changed.
  bool insert(int64_t query, Neighbour entry) {
    const int64_t k = request_->k;
    Neighbour* best = heap(query);
    if (int64_t& filled = size(query); filled < k) {
      best[filled++] = entry;
      if (filled == k) std::make_heap(best, best + k);
      return filled == k;
    }
    if (!(entry < best[0])) return false;
    int64_t hole = 0;
    for (int64_t child = 1; child < k; child = 2 * hole + 1) {
      child += static_cast<int64_t>(child + 1 < k && best[child] < best[child + 1]);
      if (!(entry < best[child])) break;
      best[hole] = best[child];
      hole = child;
    }
    best[hole] = entry;
    return true;
  }

  const Request* request_;
  Scanner<T> scanner_;
  Neighbour* heaps_;
  int64_t* sizes_;
  Range band_;
};

// Each worker takes bands of queries through the whole base.
template <class T> void split_queries(Workers<Searcher<T>>& searchers, Split bands, int64_t base_rows) {
  const Split base = {base_rows, searchers[0].block_columns()};
  searchers.run(bands.count(), [&](Searcher<T>& searcher, int64_t task, const StopCheck& should_stop) {
    const Range band = bands[task];
    searcher.start(band);
    for (int64_t block = 0; block < base.count(); ++block) {
      if (should_stop(block, base.count())) return;
      searcher.search(base[block]);
    }
    for (int64_t query = band.first; query < band.end(); ++query) searcher.write(query);
  });
}

// The workers share out the base for one band after another, and their heaps are merged.
template <class T> void split_base(Workers<Searcher<T>>& searchers, Split bands, int64_t base_rows) {
  constexpr int64_t kBlocksPerTask = 4;
  constexpr int64_t kQueriesPerTask = 32;
  const int64_t share = round_up(ceil_div(base_rows, searchers.size()), QuantisedBase::kPanelRows);
  const Split base = {base_rows, std::min(kBlocksPerTask * searchers[0].block_columns(), share)};
  for (int64_t round = 0; round < bands.count(); ++round) {
    const Range band = bands[round];
    for (int64_t w = 0; w < searchers.size(); ++w) searchers[w].start(band);
    searchers.run(base.count(), [&](Searcher<T>& searcher, int64_t task) { searcher.search(base[task]); });
    searchers.run(ceil_div(band.count, kQueriesPerTask), [&](Searcher<T>& searcher, int64_t task) {
      const Range queries = band.part(band.first + task * kQueriesPerTask, kQueriesPerTask);
      for (int64_t query = queries.first; query < queries.end(); ++query) {
        for (int64_t w = 0; w < searchers.size(); ++w) {
          if (&searchers[w] != &searcher) searcher.absorb(searchers[w], query);
        }
        searcher.write(query);
      }
    });
  }
}

// Heaps tighten a query's limit at once, which lets the filter rule out most of a long base. But an entry
// costs more the deeper they are, and each band of queries whose heaps fit in memory reads the whole base.
bool suits_heaps(const Request& request, int64_t heaps_that_fit) {
  constexpr int64_t kAlwaysSmall = 16;
  constexpr int64_t kRowsPerNeighbour = 512;
  constexpr int64_t kRowsWorthPacking = 128;
  return request.k <= kAlwaysSmall ||
         (request.k <= request.problem.y.count() / kRowsPerNeighbour &&
          heaps_that_fit >= std::min(request.problem.x.count(), kRowsWorthPacking));
}

template <class T> void search(Call call, const Request& request) {
  constexpr int64_t kHeapBytes = 16 << 20;  // for all workers together
  const int64_t queries = request.problem.x.count();
  const int64_t base_rows = request.problem.y.count();
  const int64_t threads = useful_threads(call, request.problem.terms());
  const int64_t heaps_that_fit = kHeapBytes / int64_t{sizeof(Neighbour)} / threads / request.k;
  if (!suits_heaps(request, heaps_that_fit)) return search_by_selection(call, request);
  const int64_t max_rows = std::clamp<int64_t>(heaps_that_fit, 1, max_scan_rows(request.problem));

  // Splitting the queries makes every worker read and pack the whole base, which only full bands repay.
  // Splitting the base makes every worker fill a heap for every query, which only a long base repays.
  const bool long_base = base_rows / 4 >= std::max(queries, request.k);
  const bool share_base = threads > 1 && queries < threads * max_rows && long_base;
  const Split bands = Split::into(round_up(ceil_div(queries, max_rows), share_base ? 1 : threads), queries);
  Workers<Searcher<T>> searchers(call, share_base ? threads : std::min(threads, bands.count()),
                                 [&](Scratch& scratch) { return Searcher<T>(request, bands.size, scratch); });
  if (call.is_preparing()) return;
  share_base ? split_base(searchers, bands, base_rows) : split_queries(searchers, bands, base_rows);
}

}  // namespace

void knn_forward(Call call) {
  Problem problem = Problem::of_search(call);
  const std::optional<QuantisedBase> quantised = QuantisedBase::of(call, problem);
  if (quantised) problem.quantised_y = &*quantised;
  std::optional<Rows> mask;
  if (call.input(2) != nullptr) {
    Dims shape = shape_of(*call.output());
    shape.back() = problem.y.count();
    problem.mask = &mask.emplace(Rows::along_last_axis(*broadcast_view(*call.input(2), shape).operand()));
  }
  const Request request = {problem, call.attr("k").integer, call.flag("exclude_self"),
                           Rows::along_last_axis(*call.output(0)), Rows::along_last_axis(*call.output(1))};
  problem.compute == TOPS_FLOAT64 ? search<double>(call, request) : search<float>(call, request);
}

}  // namespace tops::cpu::distance
