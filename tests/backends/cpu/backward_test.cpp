#include <catch2/matchers/catch_matchers_string.hpp>

#include <cmath>

#include "backends/cpu/support.h"

namespace tops::test {
namespace {

struct Link {
  int64_t i;
  int64_t j;
  double weight;
};
using Links = std::vector<Link>;

Links reversed(Links links) {
  for (Link& link : links) std::swap(link.i, link.j);
  return links;
}

std::vector<Exact> expected_gradient(const Metric& metric, const Tensor& x, const Tensor& y,
                                     const Links& links) {
  const int64_t width = x.shape()[1];
  const std::vector<double> xs = numbers(x);
  const std::vector<double> ys = numbers(y);
  std::vector<Exact> total(xs.size());
  for (const Link& link : links) {
    const std::vector<Exact> terms =
        reference_gradient(metric, &xs[link.i * width], &ys[link.j * width], width);
    for (int64_t k = 0; k < width; ++k) {
      total[link.i * width + k].value += link.weight * terms[k].value;
      total[link.i * width + k].magnitude += std::abs(link.weight) * terms[k].magnitude;
    }
  }
  return total;
}

void check_gradient(const Tensor& gradient, const std::vector<Exact>& expected) {
  const std::vector<double> values = numbers(gradient);
  REQUIRE(values.size() == expected.size());
  for (size_t n = 0; n < values.size(); ++n) {
    if (!expected[n].admits(values[n], gradient.dtype())) {
      FAIL("element " << n << " is " << values[n] << ", not " << expected[n].value);
    }
  }
}

void check_cdist(const Metric& metric, const Tensor& x, const Tensor& y, const Tensor& weights) {
  const int64_t columns = y.shape()[0];
  Links links;
  for (const double weight : numbers(weights)) {
    links.push_back({std::ssize(links) / columns, std::ssize(links) % columns, weight});
  }
  const std::vector<Exact> dx = expected_gradient(metric, x, y, links);
  const std::vector<Exact> dy = expected_gradient(metric, y, x, reversed(links));
  for (const char* tier : tiers()) {
    CAPTURE(tier, metric.name, metric.p, x.shape(), tops_dtype_name(x.dtype()));
    const Command command("cdist", metric.attrs(), tier);
    const Tensors one = command.backward({weights}, {x, y}, {}, 0b11, {}, Stream(1));
    const Tensors three = command.backward({weights}, {x, y}, {}, 0b11, {}, Stream(3));
    check_gradient(one[0], dx);
    check_gradient(one[1], dy);
    CHECK(identical(numbers(one[0]), numbers(three[0])));
    CHECK(identical(numbers(one[1]), numbers(three[1])));
  }
}

// Sixty-fourths differ exactly, so the reference sees the same ties as the kernels.
Tensor on_grid(Random& random, int64_t rows, int64_t width, tops_dtype dtype) {
  return matrix(
      rows, width, [&](int64_t, int64_t) { return std::floor(random.uniform(1, 200)) / 64; }, dtype);
}

TEST_CASE("cdist's gradients are accurate for every metric and do not depend on the threads") {
  Random random;
  for (const tops_dtype dtype : {TOPS_FLOAT32, TOPS_FLOAT64}) {
    for (const Shape& size : {Shape{19, 35, 5}, Shape{3, 17, 1030}}) {
      for (const Metric& metric : metrics()) {
        check_cdist(metric, on_grid(random, size[0], size[2], dtype),
                    on_grid(random, size[1], size[2], dtype), random.matrix(size[0], size[1], dtype));
      }
    }
  }
}

TEST_CASE("gradients are rescaled, and are zero at distance zero") {
  Random random;
  const std::vector<double> scales = {1, 1e25, 1e-25};
  const Tensor x = matrix(6, 70, [&](int64_t i, int64_t) { return scales[i % 3] * random.uniform(0.5, 1); });
  for (const Metric& metric : {Metric{"euclidean"}, Metric{"minkowski", 3}, Metric{"cosine_distance"}}) {
    check_cdist(metric, x, x, random.matrix(6, 6));
  }
}

TEST_CASE("a gradient summed over very many partners loses no accuracy") {
  const auto tenth = [](int64_t, int64_t) { return 0.1; };
  check_cdist({"dot"}, matrix(1, 1, tenth), matrix(100'000, 1, tenth), matrix(1, 100'000, tenth));
}

TEST_CASE("knn's gradients follow the indices") {
  Random random;
  const Metric metric = {"euclidean"};
  const Tensor queries = random.matrix(40, 70);
  const Tensor base = random.matrix(60, 70);
  const Tensor weights = random.matrix(40, 18);
  for (const char* tier : tiers()) {
    const Command command("knn", metric.attrs({int_attr("k", 18)}), tier);
    const Tensor indices = command.forward({queries, base})[1];
    Links links;
    for (const double weight : numbers(weights)) {
      links.push_back({std::ssize(links) / 18, indices.data<int64_t>()[links.size()], weight});
    }
    const Tensors gradients = command.backward({weights}, {queries, base}, {{}, indices}, 0b11);
    check_gradient(gradients[0], expected_gradient(metric, queries, base, links));
    check_gradient(gradients[1], expected_gradient(metric, base, queries, reversed(links)));

    for (const int64_t stray : {-1, 60}) {
      indices.data<int64_t>()[100] = stray;
      CHECK_THROWS_WITH(command.backward({weights}, {queries, base}, {{}, indices}, 0b11),
                        Catch::Matchers::ContainsSubstring("indices holds " + std::to_string(stray)));
    }
  }
}

TEST_CASE("a self-join's gradient reaches both rows of each pair") {
  Random random;
  const Metric metric = {"cosine_distance"};
  const Tensor x = random.matrix(50, 9);
  for (const char* tier : tiers()) {
    const Command command("radius_search", metric.attrs({float_attr("radius", 0.9)}), tier);
    const Tensors found = command.forward({x});
    const int64_t count = found[0].count();
    REQUIRE(count > 100);
    const Tensor weights = random.matrix(1, count).reshape({count});
    Links links;
    for (int64_t n = 0; n < count; ++n) {
      const Link link = {found[0].data<int64_t>()[n], found[1].data<int64_t>()[n], weights.data<float>()[n]};
      links.insert(links.end(), {link, {link.j, link.i, link.weight}});
    }
    check_gradient(command.backward({{}, {}, weights}, {x}, {found[0], found[1]}, 0b1)[0],
                   expected_gradient(metric, x, x, links));
  }
}

}  // namespace
}  // namespace tops::test
