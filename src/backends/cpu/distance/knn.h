// What knn's two methods share: heaps (knn.cpp) and radix select (knn_select.cpp).
#pragma once

#include <limits>

#include "backends/cpu/distance/problem.h"

namespace tops::cpu::distance {

struct Request {
  // Writes a query's results, of which best(n) gives the key and the index. A mask may leave fewer than k.
  template <class T, class Best> void write(int64_t query, int64_t found, Best best) const {
    constexpr int64_t kChunk = 256;
    for (int64_t first = 0; first < k; first += kChunk) {
      const Range chunk = Range{0, k}.part(first, kChunk);
      T values[kChunk];
      int64_t rows[kChunk];
      const int64_t filled = std::clamp<int64_t>(found - first, 0, chunk.count);
      for (int64_t n = 0; n < filled; ++n) {
        const auto [key, index] = best(first + n);
        values[n] = static_cast<T>(key) * problem.key_sign;
        rows[n] = index;
      }
      std::fill(values + filled, values + chunk.count, std::numeric_limits<T>::infinity() * problem.key_sign);
      std::fill(rows + filled, rows + chunk.count, -1);
      distances.write({query, 1}, chunk, kNumberType<T>, values, kChunk);
      indices.write({query, 1}, chunk, TOPS_INT64, rows, kChunk);
    }
  }

  const Problem& problem;
  int64_t k;
  bool exclude_self;
  Rows distances;
  Rows indices;
};

// For a k at which heaps would be slow.
void search_by_selection(Call call, const Request& request);

}  // namespace tops::cpu::distance
