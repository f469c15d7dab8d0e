#include <bit>
#include <cmath>

#include "backends/cpu/support.h"

namespace tops::test {
namespace {

void check_against_reference(const Metric& metric, const Tensor& x, const Tensor& y) {
  const int64_t width = x.shape()[1];
  const int64_t columns = y.shape()[0];
  const std::vector<double> xs = numbers(x);
  const std::vector<double> ys = numbers(y);
  std::vector<Exact> expected;
  for (int64_t n = 0; n < x.shape()[0] * columns; ++n) {
    expected.push_back(reference(metric, &xs[n / columns * width], &ys[n % columns * width], width));
  }
  for (const char* tier : tiers()) {
    const Tensor result = cdist(metric, x, y, tier);
    const std::vector<double> values = numbers(result);
    size_t n = 0;
    while (n < values.size() && expected[n].admits(values[n], result.dtype())) ++n;
    CAPTURE(tier, metric.name, metric.p, x.shape(), y.shape(), tops_dtype_name(x.dtype()));
    if (n < values.size()) FAIL("pair " << n << " is " << values[n] << ", not " << expected[n].value);
    CHECK(values.size() == expected.size());
  }
}

// The whole matrix against parts of it that take other paths through the GEMM: one row (no packing), an odd
// corner (other positions in the tiles), and more threads.
void check_same_bits(const Metric& metric, const Tensor& x, const Tensor& y) {
  const int64_t rows = x.shape()[0];
  const int64_t columns = y.shape()[0];
  for (const char* tier : tiers()) {
    CAPTURE(tier, metric.name, metric.p, x.shape(), y.shape(), tops_dtype_name(x.dtype()));
    const Tensor whole = cdist(metric, x, y, tier);
    CHECK(identical(numbers(cdist(metric, x, y, tier, 3)), numbers(whole)));
    CHECK(identical(numbers(cdist(metric, x.slice(0, 1, rows), y.slice(0, 3, columns), tier)),
                    numbers(whole.slice(0, 1, rows).slice(1, 3, columns))));
    for (int64_t i = 0; i < std::min<int64_t>(rows, 4); ++i) {
      CHECK(identical(numbers(cdist(metric, x.slice(0, i, i + 1), y, tier)),
                      numbers(whole.slice(0, i, i + 1))));
    }
  }
}

// Jaccard's bound is for elements that are not negative.
double lowest_for(const Metric& metric) { return metric.name == "jaccard" ? 0 : -1; }

TEST_CASE("cdist is accurate and keeps its bits at the edges of vectors, chains and slabs") {
  Random random;
  for (const tops_dtype dtype : {TOPS_FLOAT32, TOPS_FLOAT64}) {
    for (const int64_t width : {1, 17, 64, 65, 128, 515, 1024, 1027, 3100}) {
      for (const Metric& metric : metrics()) {
        const Tensor x = random.matrix(7, width, dtype, lowest_for(metric));
        const Tensor y = random.matrix(67, width, dtype, lowest_for(metric));
        check_against_reference(metric, x.slice(0, 0, width > 128 ? 1 : 7),
                                y.slice(0, 0, width > 128 ? 5 : 67));
        check_same_bits(metric, x, y);
      }
    }
  }
}

TEST_CASE("cdist covers several bands, blocks and panels") {
  Random random;
  for (const Metric& metric : {Metric{"euclidean"}, Metric{"cosine_distance"}}) {
    for (const Shape& size : {Shape{2100, 20, 5}, Shape{101, 1100, 3}, Shape{400, 70, 1100}}) {
      const Tensor x = random.matrix(size[0], size[2]);
      const Tensor y = random.matrix(size[1], size[2]);
      if (size[2] < 100) check_against_reference(metric, x, y);
      check_same_bits(metric, x, y);
    }
  }
}

TEST_CASE("minkowski is accurate for each p that has a kernel of its own") {
  Random random;
  for (const double p : {0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 40.0}) {
    check_against_reference({"minkowski", p}, random.matrix(5, 70, TOPS_FLOAT32, -50, 50),
                            random.matrix(9, 70));
  }
}

TEST_CASE("a million equal terms lose no accuracy") {
  const Tensor x = matrix(1, 1, [](int64_t, int64_t) { return 0.1; }).broadcast({5, 1'000'000});
  const Tensor y = matrix(1, 1, [](int64_t, int64_t) { return 0.0; }).broadcast({1, 1'000'000});
  const Real expected = Real{0.1F} * 1000;
  for (const char* tier : tiers()) {
    const std::vector<double> tiled = numbers(cdist({"euclidean"}, x, y, tier));
    CHECK(Exact{expected, expected}.admits(tiled[4], TOPS_FLOAT32));
    CHECK(numbers(cdist({"euclidean"}, y, x, tier)) == tiled);
  }
}

TEST_CASE("huge, tiny, zero, duplicate and distant rows mix in one tile") {
  Random random;
  const std::vector<double> scales = {1, 1e25, 1e-25, 0, 1e-42, 1e36, 1e-19};
  for (const int64_t width : {3, 100}) {
    const Tensor x = matrix(21, width, [&](int64_t i, int64_t) {
      return i >= 14 ? 30000 + random.uniform(0, 0.01) : scales[i % 7] * random.uniform(0.1, 1);
    });
    for (const Metric& metric : {Metric{"euclidean"}, Metric{"sqeuclidean"}, Metric{"minkowski", 3},
                                 Metric{"minkowski", 2.2}, Metric{"cosine_similarity"}}) {
      check_against_reference(metric, x, x);
      check_same_bits(metric, x, x);
    }
  }
}

TEST_CASE("a zero is believed only if no element could have underflowed") {
  for (const double odd_one : {0.0, 1e-30}) {
    const Tensor x =
        matrix(20, 70, [&](int64_t i, int64_t k) { return k == 69 ? (i == 17 ? odd_one : 0) : 1.5; });
    const Tensor zeros =
        matrix(20, 70, [&](int64_t i, int64_t k) { return k == 69 && i == 17 ? odd_one : 0; });
    check_against_reference({"euclidean"}, x, x.slice(0, 0, 16));
    check_against_reference({"euclidean"}, x.slice(0, 0, 16), x);
    check_against_reference({"cosine_similarity"}, zeros, x);
    check_against_reference({"cosine_similarity"}, x, zeros);
  }
}

TEST_CASE("NaNs and underflowed zeros have the same bits on every path") {
  const std::vector<double> values = {NAN, -NAN, INFINITY, -1e-30, 1e-30, -INFINITY};
  const Tensor x = matrix(12, 70, [&](int64_t i, int64_t k) { return values[k == i ? i / 2 : 3 + i % 2]; });
  for (const Metric& metric : metrics()) check_same_bits(metric, x.flip(0), x);
  for (const Metric& metric : metrics()) check_same_bits(metric, x.slice(0, 6, 12), x);
}

TEST_CASE("a row's cosine with itself is exactly 1") {
  Random random;
  for (const tops_dtype dtype : {TOPS_FLOAT32, TOPS_BFLOAT16, TOPS_INT8}) {
    for (const int64_t width : {2, 64, 384, 1500}) {
      const Tensor x = random.matrix(20, width, dtype, 1, 100);
      for (const char* tier : tiers()) {
        const std::vector<double> cosines = numbers(cdist({"cosine_similarity"}, x, x, tier));
        for (size_t i = 0; i < 20; ++i) CHECK(cosines[i * 21] == 1);
      }
    }
  }
}

TEST_CASE("16-bit floats give the bits of the same values in float32") {
  Random random;
  for (const tops_dtype dtype : {TOPS_BFLOAT16, TOPS_FLOAT16}) {
    for (const int64_t width : {40, 69, 384, 1030}) {
      // The second scale makes subnormal products, which an instruction for bfloat16 would flush.
      for (const double scale : {1.0, 1e-20}) {
        const Tensor x = random.matrix(9, width, dtype, -scale, scale);
        const Tensor y = random.matrix(70, width, dtype, -scale, scale);
        for (const Metric& metric : bilinear_metrics()) {
          for (const char* tier : tiers()) {
            CAPTURE(tier, metric.name, width, scale, tops_dtype_name(dtype));
            CHECK(identical(numbers(cdist(metric, x, y, tier)),
                            numbers(cdist(metric, cast(x, TOPS_FLOAT32), cast(y, TOPS_FLOAT32), tier))));
          }
          check_same_bits(metric, x, y);
        }
      }
    }
  }
}

TEST_CASE("8-bit rows are accurate at their extremes, up to and past the width that int32 holds") {
  Random random;
  for (const tops_dtype dtype : {TOPS_INT8, TOPS_UINT8}) {
    const double low = dtype == TOPS_INT8 ? -128 : 0;
    for (const int64_t width : {3, 64, 131, 33025, 33026}) {
      const Tensor x = matrix(
          width > 1000 ? 5 : 70, width,
          [&](int64_t i, int64_t) {
            return low + (i < 2 ? 255.0 * static_cast<double>(i) : random.uniform(0, 256));
          },
          dtype);
      for (const Metric& metric : bilinear_metrics()) {
        check_against_reference(metric, x, x);
        check_same_bits(metric, x, x);
      }
    }
  }
}

TEST_CASE("bit_hamming counts rows of any length") {
  Random random;
  for (const int64_t width : {1, 9, 64, 4100}) {
    const Tensor x = random.matrix(19, width, TOPS_UINT8, 0, 256);
    const std::vector<uint8_t> bytes = x.values<uint8_t>();
    std::vector<double> expected(size_t{19} * 19);
    for (int64_t n = 0; n < std::ssize(expected) * width; ++n) {
      const int64_t pair = n / width;
      expected[pair] +=
          std::popcount<uint8_t>(bytes[pair / 19 * width + n % width] ^ bytes[pair % 19 * width + n % width]);
    }
    for (const char* tier : tiers()) CHECK(numbers(cdist({"bit_hamming"}, x, x, tier)) == expected);
    check_same_bits({"bit_hamming"}, x, x);
  }
}

TEST_CASE("the counting metrics tell 64-bit integers apart by their true values") {
  const int64_t big = int64_t{1} << 60;
  const Tensor x = Tensor::of<int64_t>({1, 4}, {big + 1, -1, 7, big}).broadcast({5, 4});
  const Tensors others = {Tensor::of<int64_t>({1, 4}, {big, 1, 7, big}),
                          Tensor::of<uint64_t>({1, 4}, {big, UINT64_MAX, 7, big}),
                          Tensor::of<double>({1, 4}, {0x1p60, NAN, 7, 0x1p60})};
  for (const char* tier : tiers()) {
    for (const Tensor& y : others) {
      CHECK(numbers(cdist({"hamming"}, x, y, tier)) == std::vector<double>(5, 0.5));
      CHECK(numbers(cdist({"mismatches"}, x, y, tier)) == std::vector<double>(5, 2));
    }
  }
}

TEST_CASE("slices may lie along any axes, and the output may have any strides") {
  Random random;
  const Tensor x = random.matrix(6, 5 * 7 * 20).reshape({6, 5, 7, 20}).flip(3);
  const Tensor rows = cast(x.permute({0, 2, 1, 3}), TOPS_FLOAT32).reshape({42, 100});
  const Shape axes = {1, 3};
  const Metric metric = {"euclidean"};
  for (const char* tier : tiers()) {
    const Tensor out = Tensor::create(TOPS_FLOAT32, {42, 42}).permute({1, 0}).flip(0);
    Command("cdist", metric.attrs({list_attr("axes", axes)}), tier).forward({x, x}, {out});
    CHECK(identical(numbers(out), numbers(cdist(metric, rows, rows, tier))));
  }
}

}  // namespace
}  // namespace tops::test
