// radius_search: each task lists its hits, and the lists are then sorted by row into the outputs.
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/common/metric_call.h"
#include "backends/cpu/distance/distance.h"
#include "backends/cpu/distance/quantised_base.h"
#include "backends/cpu/distance/scanner.h"
#include "backends/cpu/gemm/grid.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu::distance {
namespace {

template <class T> struct Hit {
  int64_t i;
  int64_t j;
  T key;
};

template <class T> using Hits = std::vector<Hit<T>>;

template <class T> class Finder final : Collector<T> {
 public:
  Finder(const Problem& problem, T limit, bool self_join, Scratch& scratch)
      : scanner_(problem, std::min(max_scan_rows(problem), problem.x.count()), scratch),
        limit_(limit),
        self_join_(self_join) {}

  int64_t block_columns() const { return scanner_.block_columns(); }

  void find(Range band, Range y, Hits<T>& hits, const StopCheck& should_stop) {
    hits_ = &hits;
    for (int64_t j = y.first; j < y.end(); j += block_columns()) {
      if (should_stop(j - y.first, y.count)) return;
      const Range columns = y.part(j, block_columns());
      const Range rows = self_join_ ? band.part(band.first, columns.end() - 1 - band.first) : band;
      if (rows.count <= 0) continue;
      if (band != band_) scanner_.set_band(band_ = band, limit_);
      scanner_.scan(rows, columns, *this);
    }
  }

 private:
  void offer(int64_t i, int64_t j, T key) override {
    if (key <= limit_ && (!self_join_ || i < j)) hits_->push_back({i, j, key});
  }

  Scanner<T> scanner_;
  T limit_;
  bool self_join_;
  Range band_;
  Hits<T>* hits_ = nullptr;
};

// A list for each task, and the grid of those tasks.
template <class T> struct Found {
  gemm::Grid grid;
  std::vector<Hits<T>> lists;
};

template <class T> Found<T> find_hits(Call call, const Problem& problem) {
  constexpr int64_t kPiecesPerThread = 8;
  const T limit = round_down<T>(call.attr("radius").real * problem.key_sign);
  const bool self_join = call.input(1) == nullptr;
  Workers<Finder<T>> finders(call, useful_threads(call, problem.terms()),
                             [&](Scratch& scratch) { return Finder<T>(problem, limit, self_join, scratch); });
  Split columns = Split::into(kPiecesPerThread * finders.size(), problem.y.count());
  columns.size = round_up(columns.size, finders[0].block_columns());
  const gemm::Grid grid = gemm::Grid::cut(problem.x.count(), max_scan_rows(problem), columns, finders.size());

  std::vector<Hits<T>> lists(grid.count());
  std::atomic<bool> out_of_memory = false;
  finders.run(grid.count(), [&](Finder<T>& finder, int64_t task, const StopCheck& should_stop) {
    try {
      if (!out_of_memory) finder.find(grid.x(task), grid.y(task), lists[task], should_stop);
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  });
  if (out_of_memory) fail(TOPS_ERROR_MEMORY, "there is not enough memory for the pairs within the radius");
  return {grid, std::move(lists)};
}

// A stable counting sort by i. The lists of one band are in order of j, and so is each list for any one i.
template <class T>
void write_band(Range band, std::span<const Hits<T>> lists, int64_t start, const Problem& problem,
                const std::array<std::byte*, 3>& outputs) {
  std::array<int64_t, gemm::kMaxBandRows> next = {};
  for (const Hits<T>& hits : lists) {
    for (const Hit<T>& hit : hits) ++next[hit.i - band.first];
  }
  std::exclusive_scan(next.begin(), next.begin() + band.count, next.begin(), start);
  for (const Hits<T>& hits : lists) {
    for (const Hit<T>& hit : hits) {
      const int64_t position = next[hit.i - band.first]++;
      const T value = hit.key * problem.key_sign;
      reinterpret_cast<int64_t*>(outputs[0])[position] = hit.i;
      reinterpret_cast<int64_t*>(outputs[1])[position] = hit.j;
      if (problem.result == problem.compute) {
        reinterpret_cast<T*>(outputs[2])[position] = value;
      } else {
        convert(outputs[2] + position * dtype_size(problem.result), problem.result, &value, problem.compute,
                1);
      }
    }
  }
}

std::array<std::byte*, 3> allocate_outputs(Call call, int64_t count) {
  const auto allocate = [&](int slot) { return address_of(*call.allocate_output(slot, {count})); };
  return {allocate(0), allocate(1), allocate(2)};
}

template <class T> void search(Call call, const Problem& problem) {
  const Found<T> found = find_hits<T>(call, problem);
  const int64_t bands = found.grid.bands.count();
  const auto lists_of = [&, per_band = found.grid.columns.count()](int64_t band) {
    return std::span(found.lists).subspan(band * per_band, per_band);
  };
  std::vector<int64_t> starts = {0};
  for (int64_t band = 0; band < bands; ++band) {
    starts.push_back(starts.back());
    for (const Hits<T>& hits : lists_of(band)) starts.back() += std::ssize(hits);
  }
  const auto outputs = allocate_outputs(call, starts.back());
  call.parallel_for(bands, [&](int64_t band, int32_t) {
    write_band<T>(found.grid.bands[band], lists_of(band), starts[band], problem, outputs);
  });
}

}  // namespace

void radius_search_forward(Call call) {
  Problem problem = Problem::of_search(call);
  const std::optional<QuantisedBase> quantised = QuantisedBase::of(call, problem);
  if (quantised) problem.quantised_y = &*quantised;
  if (problem.x.count() == 0 || problem.y.count() == 0) {
    allocate_outputs(call, 0);
    return;
  }
  problem.compute == TOPS_FLOAT64 ? search<double>(call, problem) : search<float>(call, problem);
}

}  // namespace tops::cpu::distance
