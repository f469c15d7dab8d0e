// The searches are held to a plain sort of cdist's matrix, which cdist_test.cpp holds to the references.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/support.h"

namespace tops::test {
namespace {

struct Search {
  Metric metric;
  Tensor queries;
  Tensor base;  // null for the queries themselves
  int64_t k = 10;
  Attrs attrs = {};
};

// Values and indices, row after row.
struct Listing {
  std::vector<double> values;
  std::vector<double> i;
  std::vector<double> j;
};

Listing best_of(const Search& search, const std::vector<double>& all, int64_t columns) {
  const double sign = search.metric.larger_is_better() ? -1 : 1;
  Listing best;
  for (int64_t i = 0; i * columns < std::ssize(all); ++i) {
    const double* row = &all[i * columns];
    std::vector<int64_t> order(columns);
    std::iota(order.begin(), order.end(), 0);
    if (!search.base) order.erase(order.begin() + i);
    const auto rank = [&](int64_t j) {
      return std::tuple(std::isnan(row[j]), std::isnan(row[j]) ? 0 : sign * row[j], j);
    };
    std::partial_sort(order.begin(), order.begin() + search.k, order.end(),
                      [&](int64_t a, int64_t b) { return rank(a) < rank(b); });
    for (int64_t n = 0; n < search.k; ++n) {
      best.values.push_back(row[order[n]]);
      best.j.push_back(static_cast<double>(order[n]));
    }
  }
  return best;
}

Listing within(const Search& search, const std::vector<double>& all, int64_t columns, double radius) {
  Listing hits;
  for (int64_t n = 0; n < std::ssize(all); ++n) {
    const int64_t i = n / columns;
    const int64_t j = n % columns;
    const bool near = search.metric.larger_is_better() ? all[n] >= radius : all[n] <= radius;
    if (!near || (!search.base && i >= j)) continue;
    hits.values.push_back(all[n]);
    hits.i.push_back(static_cast<double>(i));
    hits.j.push_back(static_cast<double>(j));
  }
  return hits;
}

// The radius is one of the values, so that some pair lies exactly on it.
void check(const Search& search) {
  const Tensor& base = search.base ? search.base : search.queries;
  const int64_t columns = base.shape()[0];
  for (const char* tier : tiers()) {
    const std::vector<double> all =
        numbers(cdist(search.metric, search.queries, base, tier, 1, search.attrs));
    const Listing best = best_of(search, all, columns);
    const double radius = std::isnan(best.values.back()) ? 1 : best.values.back();
    const Listing hits = within(search, all, columns, radius);
    Attrs knn = search.metric.attrs(search.attrs);
    knn.insert(knn.end(), {int_attr("k", search.k), bool_attr("exclude_self", !search.base)});
    Attrs ball = search.metric.attrs(search.attrs);
    ball.push_back(float_attr("radius", radius));
    for (const int threads : {1, 3}) {
      CAPTURE(tier, threads, search.metric.name, search.k, radius, search.queries.shape(), base.shape());
      const Tensors nearest = Command("knn", knn, tier).forward({search.queries, base}, {}, Stream(threads));
      CHECK(identical(numbers(nearest[1]), best.j));
      CHECK(identical(numbers(nearest[0]), best.values));
      const Tensors found =
          Command("radius_search", ball, tier).forward({search.queries, search.base}, {}, Stream(threads));
      CHECK(identical(numbers(found[0]), hits.i));
      CHECK(identical(numbers(found[1]), hits.j));
      CHECK(identical(numbers(found[2]), hits.values));
    }
  }
}

// Enough queries, rows and elements for the filter to run.
constexpr int64_t kQueries = 14;
constexpr int64_t kBaseRows = 4000;

// The queries are made as the rows after the base's last.
void check_filtered(int64_t width, const std::function<double(int64_t, int64_t)>& make) {
  const Tensor all = matrix(kBaseRows + kQueries, width, make);
  for (const Metric& metric : bilinear_metrics()) {
    check({metric, all.slice(0, kBaseRows, kBaseRows + kQueries), all.slice(0, 0, kBaseRows), 3});
  }
}

TEST_CASE("searches agree with cdist for every metric, for few queries and for many") {
  Random random;
  for (const Metric& metric : metrics()) {
    check({metric, random.matrix(1, 70), random.matrix(6000, 70)});
    check({metric, random.matrix(40, 33), random.matrix(1500, 33)});
  }
  check({{"euclidean"}, random.matrix(2500, 4), random.matrix(90, 4)});
  check({{"euclidean"}, random.matrix(26, 1100), random.matrix(1300, 1100), 2});
  check(
      {{"bit_hamming"}, random.matrix(9, 8, TOPS_UINT8, 0, 256), random.matrix(900, 8, TOPS_UINT8, 0, 256)});
}

TEST_CASE("searches agree with cdist for every kind of element") {
  Random random;
  for (const tops_dtype dtype :
       {TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_FLOAT64, TOPS_INT8, TOPS_INT16, TOPS_INT64}) {
    for (const Metric& metric : {Metric{"dot"}, Metric{"euclidean"}, Metric{"cosine_distance"}}) {
      check({metric, random.matrix(30, 96, dtype, -100, 100), random.matrix(1500, 96, dtype, -100, 100)});
    }
  }
}

TEST_CASE("a self-join skips each row's own index and gives each pair once") {
  Random random;
  check({{"euclidean"}, random.matrix(1200, 24), {}, 2});
  check({{"dot"}, random.matrix(70, 3), {}, 69});
}

TEST_CASE("k may be as large as the base") {
  Random random;
  check({{"euclidean"}, random.matrix(3, 30), random.matrix(3000, 30), 3000});
  check({{"dot"}, random.matrix(30, 30), random.matrix(5000, 30), 1000});
}

TEST_CASE("a large k is right across bands and segments, with ties, NaNs and the rows in the worst order") {
  Random random;
  check({{"euclidean"}, random.matrix(530, 2), random.matrix(2500, 2), 40});
  check({{"manhattan"}, random.matrix(1100, 2, TOPS_FLOAT64), {}, 300});
  check({{"dot"},
         random.matrix(5, 2, TOPS_FLOAT32),
         random.matrix(4000, 2),
         700,
         {dtype_attr("dtype", TOPS_BFLOAT16)}});
  const Tensor zero = matrix(2, 1, [](int64_t, int64_t) { return 0.0; });
  check({{"euclidean"},
         zero,
         matrix(3000, 1, [](int64_t i, int64_t) { return static_cast<double>(3000 - i); }),
         500});
  check({{"euclidean"},
         zero,
         matrix(3000, 1, [](int64_t i, int64_t) { return static_cast<double>(i % 3); }),
         1200});
  check(
      {{"euclidean"}, zero, matrix(3000, 1, [](int64_t i, int64_t) { return i % 7 == 6 ? 1.0 : NAN; }), 500});
}

TEST_CASE("a narrow result type makes ties, which the lowest index wins") {
  Random random;
  check({{"euclidean"},
         random.matrix(30, 64),
         random.matrix(2000, 64),
         50,
         {dtype_attr("dtype", TOPS_BFLOAT16)}});
}

TEST_CASE("NaN ranks last") {
  Random random;
  const auto make = [&](int64_t i, int64_t k) { return i % 3 == 1 && k == 2 ? NAN : random.uniform(); };
  for (const Metric& metric : bilinear_metrics())
    check({metric, matrix(6, 5, make), matrix(60, 5, make), 50});
}

TEST_CASE("the filter keeps pairs whose rounding errors all point the same way") {
  // The base is symmetric about zero and its largest element is 127, so its 8-bit grid is the whole numbers.
  // A few rows lie just short of halfway to the next, away from or towards the queries: the worst case of the
  // bound.
  Random random;
  check_filtered(32, [&](int64_t i, int64_t k) {
    if (k == 0) return i < kBaseRows && i % 124 >= 62 ? -127.0 : 127.0;
    if (i >= kBaseRows) return i % 2 == 0 ? 100.0 : 100.49;
    return i % 62 == 7 ? 50 + (i % 3 == 0 ? 0.51 : 0.49) + random.uniform(-0.009, 0.009) : 0.0;
  });
}

TEST_CASE("the filter copes with clusters, however tight or far away") {
  Random random;
  for (const int64_t clusters : {1, 3, 40}) {
    for (const double spread : {0.0, 1e-6, 1e-2}) {
      CAPTURE(clusters, spread);
      const std::vector<double> centres = numbers(random.matrix(clusters, 40, TOPS_FLOAT32, 1000, 2000));
      check_filtered(40, [&](int64_t i, int64_t k) {
        return centres[i % clusters * 40 + k] * (1 + spread * random.uniform());
      });
    }
  }
}

TEST_CASE("the filter copes with any scale, with outliers and with rows that are not finite") {
  Random random;
  for (const double scale : {1e-42, 1e-25, 1e-13, 1e11, 1e25}) {
    CAPTURE(scale);
    check_filtered(24, [&](int64_t, int64_t) { return scale * random.uniform(); });
  }
  const std::vector<double> odd = {1e-30, 1e5, 1e30, 0, NAN, INFINITY};
  check_filtered(50,
                 [&](int64_t i, int64_t) { return random.uniform() * (i % 19 == 1 ? odd[i / 19 % 6] : 1); });
  check_filtered(50, [&](int64_t i, int64_t k) { return random.uniform() * (k == i % 50 ? 300 : 1); });
}

TEST_CASE("the filter gives up on a stretch where every row is better than the last, and comes back") {
  Random random;
  check_filtered(32, [&](int64_t i, int64_t) {
    return random.uniform() * (i > 1000 && i < 2000 ? 1e-3 : 1) +
           (i < 2000 ? static_cast<double>(2000 - i) / 100 : 0);
  });
}

}  // namespace
}  // namespace tops::test
