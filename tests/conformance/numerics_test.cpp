// Inputs that break other libraries, with the right answers written out. Each runs on every backend.
#include <dlpack/dlpack.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "conformance/evaluate.h"
#include "conformance/samples.h"

namespace tops::conformance {
namespace {

constexpr Real kDistanceTolerance = 1e-5L;

Array floats(const Reals& values) { return row(TOPS_FLOAT32, values); }

Problem distance(const char* metric, const Array& x, const Array& y) {
  return {"distance", {string_attr("metric", metric)}, {x, y}};
}

Problem cdist(const char* metric, const Array& x, const Array& y) {
  return {"cdist", {string_attr("metric", metric)}, {x, y}};
}

Problem cast(const Array& x, tops_dtype dtype) {
  require_types({dtype});
  return {"cast", {dtype_attr("dtype", dtype)}, {x}};
}

}  // namespace

TEST_CASE("Euclidean cdist of near rows far from the origin does not cancel") {
  const Target& backend = each_backend();
  const Problem problem = cdist("euclidean", tiled(floats({30000, 40000}), {26, 2}), floats({30003, 40004}));
  CHECK(is_near(evaluate(backend, problem), Reals(26, 5), kDistanceTolerance));
  CHECK(is_near(gradient(backend, problem, 0), tiled(floats({-0.6L, -0.8L}), {26, 2}).values,
                kDistanceTolerance));
}

TEST_CASE("the cosine of huge and of tiny vectors is that of ordinary ones") {
  const Target& backend = each_backend();
  for (const auto op : {distance, cdist}) {
    for (const Real s : {1e25L, 1e-25L}) {
      const Problem problem = op("cosine_similarity", floats({3 * s, 4 * s}), floats({4 * s, 3 * s}));
      CHECK(is_near(evaluate(backend, problem), {0.96L}, kDistanceTolerance));
    }
  }
}

TEST_CASE("the cosine of a vector with itself is exactly 1") {
  const Target& backend = each_backend();
  Arrays vectors = {floats({1, 4}), floats({1e25L, 4e25L}), floats({1e-25L, 4e-25L})};
  Random random(1);
  for (int64_t width = 1; width < 1000; width += 1 + width / 4) {
    vectors.push_back(random.array(TOPS_FLOAT32, {width}, Values::Ordinary));
  }
  for (const auto op : {distance, cdist}) {
    for (const Array& x : vectors) {
      CHECK(evaluate(backend, op("cosine_similarity", x, x)).values == Reals{1});
      CHECK(evaluate(backend, op("cosine_distance", x, x)).values == Reals{0});
    }
  }
}

TEST_CASE("the cosine of parallel vectors stays within -1 and 1") {
  const Target& backend = each_backend();
  Array multiples{TOPS_FLOAT32, {200, 3}};
  for (int i = -100; i < 100; ++i)
    multiples.values.insert(multiples.values.end(), {i * 0.1L, i * 0.4L, i * 0.7L});
  multiples = from_values(TOPS_FLOAT32, multiples.shape, multiples.values);
  for (const auto op : {distance, cdist}) {
    Problem problem = op("cosine_similarity", multiples, floats({1, 4, 7}));
    problem.attrs.push_back(list_attr("axes", {-1}));
    const Reals cosines = evaluate(backend, problem).values;
    CHECK(std::all_of(cosines.begin(), cosines.end(), [](Real cosine) { return std::abs(cosine) <= 1; }));
  }
}

TEST_CASE("zero vectors have a cosine of 0 and a Jaccard distance of 0, with no gradient") {
  const Target& backend = each_backend();
  const Array zero = floats({0, 0});
  for (const auto op : {distance, cdist}) {
    for (const Problem& problem :
         {op("cosine_similarity", zero, floats({3, 4})), op("jaccard", zero, zero)}) {
      CHECK(evaluate(backend, problem).values == Reals{0});
      CHECK(gradient(backend, problem, 0).values == zero.values);
      CHECK(gradient(backend, problem, 1).values == zero.values);
    }
  }
}

TEST_CASE("a distance's gradient at distance 0 is 0") {
  const Target& backend = each_backend();
  const Array x = floats({0.3L, 4, 1.7L});
  for (const auto op : {distance, cdist}) {
    for (const char* metric : {"manhattan", "euclidean", "sqeuclidean", "chebyshev", "minkowski",
                               "cosine_distance", "jaccard", "hamming", "mismatches"}) {
      CHECK(gradient(backend, op(metric, x, x), 0).values == Reals(3, 0));
    }
    for (const double p : {0.5, 3.0}) {
      Problem problem = op("minkowski", x, x);
      problem.attrs.push_back(float_attr("p", p));
      CHECK(gradient(backend, problem, 0).values == Reals(3, 0));
    }
  }
}

TEST_CASE("a norm neither overflows nor drifts") {
  const Target& backend = each_backend();
  for (const auto op : {distance, cdist}) {
    const Problem problem = op("euclidean", floats({3e25L, 4e25L}), floats({0, 0}));
    CHECK(is_near(evaluate(backend, problem), {5e25L}, kDistanceTolerance));
  }
  constexpr int64_t kLength = 4'000'000;
  const auto tenths = client::Tensor::of({kLength}, std::vector<float>(kLength, 0.1F));
  const auto zeros = client::Tensor::of({kLength}, std::vector<float>(kLength, 0));
  for (const char* op : {"distance", "cdist"}) {
    const float norm = *evaluate(backend, op, {tenths, zeros}).data<float>();
    CHECK(std::abs(norm - 200) <= 200 * kDistanceTolerance);
  }
  CHECK(
      is_near(evaluate(backend, {"vector_norm", {}, {floats({3e25L, 4e25L})}}), {5e25L}, kDistanceTolerance));
  CHECK(std::abs(*evaluate(backend, "vector_norm", {tenths}).data<float>() - 200) <=
        200 * kDistanceTolerance);
}

TEST_CASE("the distance between unsigned integers does not wrap") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT32});
  for (const auto op : {distance, cdist}) {
    for (const char* metric : {"euclidean", "manhattan", "chebyshev"}) {
      CHECK(evaluate(backend, op(metric, row(TOPS_UINT8, {10}), row(TOPS_UINT8, {30}))).values == Reals{20});
    }
  }
}

TEST_CASE("a float saturates to an integer in the tail as in a whole vector") {
  const Target& backend = each_backend();
  require_float64(backend);
  CHECK(evaluate(backend, cast(row(TOPS_FLOAT64, Reals(9, 5e9)), TOPS_UINT32)).values ==
        Reals(9, 4294967295));
}

TEST_CASE("a cast to bfloat16 rounds once") {
  const Target& backend = each_backend();
  require_float64(backend);
  CHECK(evaluate(backend, cast(row(TOPS_FLOAT64, {1 + 0x1p-8L + 0x1p-40L}), TOPS_BFLOAT16)).values ==
        Reals{1.0078125});
  CHECK(evaluate(backend, cast(row(TOPS_INT32, {0x1p30L + 0x1p22L + 1}), TOPS_BFLOAT16)).values ==
        Reals{1082130432});
}

TEST_CASE("comparisons use true values") {
  const Target& backend = each_backend();
  require_float64(backend);
  require_types({TOPS_BOOL});
  const Array above = from_bits(TOPS_INT64, {1}, {(Bits{1} << 60) + 1});
  CHECK(evaluate(backend, {"equal", {}, {above, row(TOPS_FLOAT64, {0x1p60L})}}).values == Reals{0});
  CHECK(evaluate(backend, {"greater", {}, {above, row(TOPS_FLOAT64, {0x1p60L})}}).values == Reals{1});
  CHECK(evaluate(backend, {"equal", {}, {row(TOPS_UINT8, {44}), scalar(TOPS_INT64, 300)}}).values ==
        Reals{0});
}

TEST_CASE("seventeen equal inputs give seventeen equal results") {
  const Target& backend = each_backend();
  for (const char* op : {"sigmoid", "sin", "reciprocal", "cube", "times_one_minus"}) {
    for (const Real x : {-1.75L, 0.3L}) {
      const Reals results = evaluate(backend, {op, {}, {floats(Reals(17, x))}}).values;
      CHECK(results == Reals(17, results.at(0)));
    }
  }
}

TEST_CASE("the harmonic sum has the same bits on one thread and on more") {
  const Target& backend = each_backend();
  Reals terms(100'000);
  for (size_t k = 0; k < terms.size(); ++k) terms[k] = Real{1} / (k + 1);
  // `evaluate` fails if the thread count changes a bit.
  CHECK(is_near(evaluate(backend, {"sum", {}, {floats(terms)}}), {12.090146129863428L}, 4e-6L));
}

TEST_CASE("a reversed view works through DLPack") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT32});
  const client::Tensor reversed =
      near(backend.streams[1], client::Tensor::of<float>({4}, {1, 2, 3, 4})).flip(0);
  DLManagedTensorVersioned* managed = nullptr;
  client::check(tops_tensor_to_dlpack(reversed.get(), &managed));
  CHECK(managed->dl_tensor.strides[0] == -1);
  const auto imported = client::Tensor::make(tops_tensor_from_dlpack, managed);
  const client::Tensor squares = evaluate(backend, "square", {imported});
  CHECK(squares.values<float>() == std::vector<float>{16, 9, 4, 1});
}

TEST_CASE("the lowest int64 and division by zero raise no signal") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT32});
  const Array least = row(TOPS_INT64, {-0x1p63L});
  CHECK(evaluate(backend, {"divide", {}, {least, row(TOPS_INT64, {-1})}}).values == Reals{0x1p63L});
  for (const char* op : {"multiply", "truncate_divide", "floor_divide"})
    CHECK(evaluate(backend, {op, {}, {least, row(TOPS_INT64, {-1})}}).values == least.values);
  for (const char* op : {"remainder", "fmod"})
    CHECK(evaluate(backend, {op, {}, {least, row(TOPS_INT64, {-1})}}).values == Reals{0});
  for (const char* op : {"truncate_divide", "floor_divide", "remainder", "fmod"})
    CHECK(evaluate(backend, {op, {}, {row(TOPS_INT64, {-7, 0, 7}), row(TOPS_INT64, {0})}}).values ==
          Reals(3, 0));
  CHECK(evaluate(backend, {"negative", {}, {least}}).values == least.values);
  CHECK(evaluate(backend, {"abs", {}, {least}}).values == least.values);
  CHECK(evaluate(backend, {"reciprocal", {}, {row(TOPS_INT64, {0, -1, 1, 2})}}).values == Reals{0, -1, 1, 0});
}

TEST_CASE("float16 ones summed along axis 0 do not stall at 2048") {
  const Target& backend = each_backend();
  for (const int64_t columns : {1, 2, 40}) {
    const Array ones = tiled(row(TOPS_FLOAT16, {1}), {5000, columns});
    CHECK(evaluate(backend, {"sum", {list_attr("axes", {0})}, {ones}}).values == Reals(columns, 5000));
  }
}

TEST_CASE("rope in bfloat16 does not round the position") {
  const Target& backend = each_backend();
  const Problem problem{"rope", {}, {row(TOPS_BFLOAT16, {1, 0}), from_values(TOPS_INT64, {}, {3001})}};
  CHECK(is_near(evaluate(backend, problem), {-0.71L, -0.70L}, 0.01L));
}

}  // namespace tops::conformance
