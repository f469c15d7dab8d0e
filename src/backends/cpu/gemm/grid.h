// The output of a GEMM, cut into tasks.
#pragma once

#include "backends/cpu/parallel/range.h"

namespace tops::cpu::gemm {

// Tasks run along a band of x before they move to the next, so that a worker prepares each band once.
struct Grid {
  Split bands;
  Split columns;

  // `columns` is fixed; x is cut as finely as the threads need.
  static Grid cut(int64_t rows, int64_t max_rows, Split columns, int64_t threads) {
    // Several tasks a thread even out the load, but every task packs its columns again, which takes about as
    // long as computing ten rows against them.
    constexpr int64_t kTasksPerThread = 8;
    constexpr int64_t kRowsWorthPacking = 256;
    const auto bands_for = [&](int64_t tasks) { return ceil_div(tasks, columns.count()); };
    const int64_t for_balance = std::min(bands_for(kTasksPerThread * threads), rows / kRowsWorthPacking);
    const int64_t count =
        std::max({ceil_div(rows, max_rows), bands_for(threads), threads > 1 ? for_balance : 1});
    return {Split::into(count, rows), columns};
  }

  int64_t count() const { return bands.count() * columns.count(); }
  Range x(int64_t task) const { return bands[task / columns.count()]; }
  Range y(int64_t task) const { return columns[task % columns.count()]; }
};

}  // namespace tops::cpu::gemm
