// How a product of encoded rows and packed panels is cut into tasks.
#pragma once

#include <cmath>

#include "backends/cpu/parallel/range.h"

namespace tops::cpu::narrow {

// A task is a band of rows against a block of all the factors' panels. A thread's share of the tasks runs
// along a band, so that it seldom encodes another.
struct Tasks {
  struct Limits {
    int64_t band_rows;
    int64_t block_panels;
    int64_t panel_columns;
    int64_t row_multiple;  // of every band but the last
  };

  // There is one parallel loop, so threads that share a band each encode it, and those that share panels each
  // fetch them. The grid makes the sum of those two costs least.
  static Tasks cut(int64_t rows, int64_t panels, Limits limits, int64_t threads) {
    constexpr double kEncodingCost = 16;  // of a row, in fetches of a column
    constexpr int64_t kMinRows = 4;
    const int64_t min_bands = ceil_div(rows, limits.band_rows);
    const int64_t max_bands = std::max(rows / std::max(kMinRows, limits.row_multiple), min_bands);
    const double best = std::sqrt(static_cast<double>(threads * limits.panel_columns) *
                                  static_cast<double>(panels) / (kEncodingCost * static_cast<double>(rows)));
    const int64_t best_team = std::clamp<int64_t>(std::llround(best), 1, panels);
    const int64_t bands = std::clamp(threads / best_team, min_bands, max_bands);
    // The threads that share a band.
    const int64_t team = std::max<int64_t>(threads / bands, 1);
    return {{rows, round_up(ceil_div(rows, bands), limits.row_multiple)},
            Split::into(std::max(round_up(ceil_div(panels, limits.block_panels), team), team), panels)};
  }

  int64_t count() const { return bands.count() * panels.count(); }

  // Calls visit(index, band, panels) for each factor that has some of a task's panels.
  template <class Factors, class Visit>
  void for_each_factor(int64_t task, const Factors& factors, Visit visit) const {
    const Range wanted = panels[task % panels.count()];
    int64_t start = 0;  // of a factor, among all the panels
    for (int64_t index = 0; index < std::ssize(factors); start += factors[index++]->panel_count()) {
      const int64_t first = std::max<int64_t>(wanted.first - start, 0);
      const int64_t end = std::min(wanted.end() - start, factors[index]->panel_count());
      if (first < end) visit(index, bands[task / panels.count()], Range{first, end - first});
    }
  }

  Split bands;
  Split panels;
};

}  // namespace tops::cpu::narrow
