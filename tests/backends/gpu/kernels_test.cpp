// Problems that are large enough to get kernels for their very types and strides, judged by the conformance
// runner. Its own problems are mostly small, and those share the general kernels.
#include "backends/gpu/problems.h"
#include "conformance/references/metric_samples.h"
#include "conformance/references/quantised_samples.h"

namespace tops::conformance {
namespace {

Problem of_metric(const char* op, const char* metric, tops_dtype type, const Shape& x, const Shape& y,
                  Cloud cloud = Cloud::Ordinary, const Attrs& more = {}) {
  Random random(count(x));
  Sample sample = {more, type, type, cloud};
  sample.attrs.push_back(string_attr("metric", metric));
  if (cloud != Cloud::Ordinary && cloud != Cloud::Grid) sample.gradients = Gradients::None;
  Problem problem = sample.problem(x, y, random);
  problem.op = op;
  return problem;
}

}  // namespace

TEST_CASE("maps in every placement") {
  Problem problem =
      forward_only({"add", {}, {values(TOPS_FLOAT32, {3, 100, 132}), values(TOPS_FLOAT32, {3, 100, 132})}});
  problem.all_layouts = true;
  check(problem);
}

TEST_CASE("maps of other widths, with tails and broadcasts") {
  check({"abs", {}, {values(TOPS_INT8, {33001})}});
  check({"square", {}, {values(TOPS_BFLOAT16, {33001}, Values::Ordinary)}});
  check({"less", {}, {values(TOPS_INT64, {257, 130}), values(wide(), {130})}});
  check({"isclose", {}, {values(TOPS_FLOAT32, {257, 132}), values(TOPS_FLOAT16, {257, 1})}});
  check(forward_only(
      {"clip", {}, {values(wide(), {33001}), scalar(TOPS_INT64, -1), scalar(TOPS_FLOAT64, 2.5)}}));
  check(forward_only({"cast", {dtype_attr("dtype", TOPS_FLOAT16)}, {values(TOPS_FLOAT32, {33001})}}));
  check(forward_only({"cast", {dtype_attr("dtype", TOPS_UINT8)}, {values(TOPS_FLOAT32, {33001})}}));
}

TEST_CASE("transposes") {
  for (const Shape& shape : {Shape{201, 167}, Shape{1001, 37}}) {
    const Problem problem = {"cast", {dtype_attr("dtype", wide())}, {values(TOPS_INT16, shape)}};
    const Placement transposed = {"transposed", {.order = Order::ColumnMajor}};
    const Outcome outcome = Trial(forward_call(problem), transposed).run(target());
    INFO(outcome.message << outcome.fault);
    REQUIRE((outcome.code == TOPS_OK && outcome.fault.empty()));
    CHECK((from_bits(wide(), shape, outcome.results[0].bits).values == problem.inputs[0].values));
  }
}

TEST_CASE("rotations") {
  const Array x = values(TOPS_FLOAT32, {5, 211, 64}, Values::Ordinary);
  check({"rotate_half", {bool_attr("negate", true)}, {x}});
  check({"rope", {}, {x, values(TOPS_INT32, {211}, Values::Ordinary)}});
}

TEST_CASE("reductions") {
  const Attrs last = {list_attr("axes", {-1})};
  check({"sum", {}, {values(TOPS_FLOAT32, {600'001}, Values::Ordinary)}});
  check({"sum", {list_attr("axes", {0})}, {values(TOPS_FLOAT16, {1031, 67}, Values::Ordinary)}});
  check({"sum", last, {values(TOPS_INT8, {4099, 12})}});
  check(of_metric("distance", "euclidean", TOPS_FLOAT32, {131, 384}, {131, 384}, Cloud::Ordinary, last));
  check(
      of_metric("distance", "cosine_distance", TOPS_FLOAT32, {9, 5001}, {9, 5001}, Cloud::Magnitudes, last));
  check(of_metric("distance", "dot", TOPS_BFLOAT16, {131, 384}, {131, 384}, Cloud::NotFinite, last));
}

TEST_CASE("elementary functions") {
  check({"gelu", {}, {values(TOPS_FLOAT32, {33001})}});
  check(forward_only({"sin", {}, {values(wide(), {33001})}}));
  check(forward_only({"pow", {}, {values(TOPS_FLOAT32, {33001}), values(TOPS_FLOAT32, {33001})}}));
  check(forward_only({"remainder", {}, {values(TOPS_INT32, {33001}), values(TOPS_INT32, {33001})}}));
  check(forward_only({"cast", {dtype_attr("dtype", TOPS_FLOAT8_E4M3FN)}, {values(TOPS_FLOAT32, {33001})}}));
}

TEST_CASE("statistics") {
  check({"var", {list_attr("axes", {-1})}, {values(TOPS_FLOAT32, {9, 5001}, Values::Ordinary)}});
  check(forward_only(
      {"logsumexp", {list_attr("axes", {0})}, {values(TOPS_FLOAT16, {1031, 67}, Values::RareNan)}}));
  check({"argmax", {}, {values(TOPS_FLOAT32, {301, 2001}, Values::Grid)}});
}

TEST_CASE("scans and sorts") {
  const Attrs first = {int_attr("axis", 0)};
  check({"cumulative_sum", {}, {values(TOPS_FLOAT32, {300'001}, Values::Ordinary)}});
  check({"cumulative_prod", first, {values(TOPS_INT32, {1031, 37}, Values::Grid)}});
  check({"argsort", first, {values(TOPS_FLOAT32, {11'003, 3})}});
  check(forward_only({"topk", {int_attr("k", 70)}, {values(TOPS_INT8, {3, 11'003})}}));
}

TEST_CASE("indexing and counting") {
  Random random(1);
  const Array x = values(TOPS_FLOAT32, {211, 167}, Values::Ordinary);
  const Attrs first = {int_attr("axis", 0)};
  check({"take", first, {x, random.between(TOPS_INT32, {307}, -200, 200)}});
  check(forward_only({"scatter", first, {x, random.between(TOPS_INT64, x.shape, -200, 200), x}}));
  check({"nonzero", {}, {values(TOPS_INT8, {211, 167}, Values::Grid)}});
  check({"histogram", {}, {x}});
  check({"searchsorted", {}, {from_values(TOPS_FLOAT32, {5}, {-2, -0.5, 0, 0, 1.5}), x}});
}

TEST_CASE("random numbers") {
  check({"random_normal", {list_attr("shape", {33001}), int_attr("seed", 1), int_attr("offset", 3)}});
  check({"dropout", {int_attr("seed", 7)}, {values(TOPS_BFLOAT16, {33001}, Values::Ordinary)}});
}

TEST_CASE("all pairs") {
  const auto pairs = [](const char* metric, tops_dtype type, const Shape& x, const Shape& y, Cloud cloud) {
    Problem problem = of_metric("cdist", metric, type, x, y, cloud);
    if (cloud == Cloud::Clustered) problem.batches = {{0b01, 0, 0}, {0b10, 0, 1}};
    check(problem);
  };
  pairs("euclidean", TOPS_FLOAT32, {131, 76}, {140, 76}, Cloud::Clustered);
  pairs("euclidean", TOPS_FLOAT32, {131, 76}, {140, 76}, Cloud::Ordinary);
  pairs("cosine_similarity", TOPS_FLOAT32, {131, 67}, {139, 67}, Cloud::Magnitudes);
  pairs("jaccard", TOPS_FLOAT16, {40, 132}, {203, 132}, Cloud::NotFinite);
  pairs("chebyshev", wide(), {5, 4100}, {53, 4100}, Cloud::NotFinite);
  pairs("dot", TOPS_INT8, {131, 80}, {140, 80}, Cloud::FullRange);
  pairs("bit_hamming", TOPS_UINT8, {131, 96}, {140, 96}, Cloud::FullRange);
}

TEST_CASE("problems that compute in float64") {
  check({"match",
         {string_attr("condition", "within_eps")},
         {values(TOPS_INT32, {33001}), values(TOPS_FLOAT32, {33001})}});
  check(of_metric("cdist", "euclidean", TOPS_INT32, {131, 60}, {140, 60}, Cloud::FullRange,
                  {dtype_attr("dtype", TOPS_FLOAT32)}));
}

TEST_CASE("searches") {
  check(of_metric("knn", "euclidean", TOPS_FLOAT32, {1, 56}, {20011, 56}, Cloud::Ordinary,
                  {int_attr("k", 10)}));
  check(forward_only(
      of_metric("knn", "dot", TOPS_FLOAT32, {70, 8}, {3001, 8}, Cloud::Grid, {int_attr("k", 1100)})));
  check(forward_only(of_metric("radius_search", "manhattan", TOPS_FLOAT32, {70, 8}, {3001, 8}, Cloud::Grid,
                               {float_attr("radius", 6)})));
}

TEST_CASE("stacks of matrices") {
  const auto ordinary = [](tops_dtype type, const Shape& shape) {
    return values(type, shape, Values::Ordinary);
  };
  check({"matmul", {}, {ordinary(TOPS_FLOAT32, {3, 1, 70, 40}), ordinary(TOPS_BFLOAT16, {2, 40, 68})}});
  check(forward_only({"matmul", {}, {ordinary(TOPS_BFLOAT16, {4100, 256}), ordinary(TOPS_FLOAT32, {256})}}));
  check({"matmul", {}, {values(TOPS_INT8, {2, 70, 112}), values(TOPS_UINT8, {112, 68})}});
}

TEST_CASE("quantised products") {
  Random random(1);
  // The last sample alone gets the smallest tile, and must have the same bits.
  for (const char* format : {"q4_k", "int4"}) {
    Problem problem = quantised_product_problem(block_format(format), {67, 512}, {11}, TOPS_FLOAT32, random);
    problem.op = "quantized_matmul";
    check(forward_only(problem));
  }
}

TEST_CASE("quantize gives the CPU's bytes") {
  if (tops_dtype_enabled(TOPS_UINT8) == 0) SKIP("uint8 is left out of this build");
  int32_t index = 0;
  while (std::string_view(tops_backend_at(index)->device_type) != "cpu") ++index;
  const Target cpu(*tops_backend_at(index));
  Random random(1);
  const Array x = with_few_not_finite(values(TOPS_FLOAT32, {40, 256}, Values::Ordinary), random);
  for (const BlockFormat& format : block_formats()) {
    if (format.is_plain()) continue;
    const Problem problem = {"quantize", {string_attr("format", format.name)}, {x}};
    const Call call = forward_call(problem);
    const Trial trial(call, placements()[0]);
    const Outcome outcome = trial.run(target());
    INFO(format.name << outcome.message << outcome.fault);
    REQUIRE((outcome.code == TOPS_OK && outcome.fault.empty()));
    CHECK(outcome.results[0].bits == trial.run(cpu).results.at(0).bits);
  }
}

TEST_CASE("normalisations") {
  check({"softmax", {}, {values(TOPS_FLOAT16, {131, 257}, Values::Ordinary)}});
  check({"layer_norm",
         {},
         {values(TOPS_FLOAT32, {33, 1001}, Values::Ordinary),
          values(TOPS_BFLOAT16, {1001}, Values::Ordinary)}});
  Random random(1);
  const Array each = random.between(TOPS_FLOAT32, {5}, 0.5, 2);
  check(forward_only(
      {"batch_norm", {}, {values(TOPS_FLOAT16, {2, 5, 3304}, Values::Ordinary), each, {}, each, each}}));
}

TEST_CASE("attention over several tiles") {
  Random random(1);
  const auto qkv = [&](tops_dtype cache, const Shape& q, const Shape& v) {
    return Arrays{random.between(TOPS_FLOAT32, q, -2, 2),
                  random.between(cache, {v[0], v[1], v[2], q[3]}, -2, 2),
                  random.between(cache, v, -2, 2),
                  {},
                  {}};
  };
  const Attrs causal = {bool_attr("causal", true)};
  // Its last query alone is a step of decoding, whose keys are shared out, and must give the same bits.
  Problem prefill = {"attention", causal, qkv(TOPS_BFLOAT16, {1, 2, 70, 20}, {1, 1, 150, 12})};
  prefill.batches = {{1, 2, 2}};
  check(prefill);

  // The values take two bands, and one sample's last part of keys is past its length.
  Problem masked = {
      "attention", {float_attr("softcap", 1.5)}, qkv(TOPS_FLOAT32, {2, 3, 2, 70}, {2, 1, 131, 133})};
  masked.inputs[3] = random.between(TOPS_FLOAT16, {2, 131}, -2, 2);
  masked.inputs[4] = from_values(TOPS_INT32, {2}, {131, 67});
  check(masked);

  Problem widest = {"attention", causal, qkv(wide(), {1, 1, 67, 5}, {1, 1, 70, 3})};
  widest.inputs[3] = values(TOPS_BOOL, {67, 70}, Values::Grid);
  check(widest);
}

TEST_CASE("convolutions over several tiles") {
  const auto layer = [](const char* op, const Attrs& attrs, const Shape& x, const Shape& weight,
                        int64_t outputs) {
    return Problem{
        op,
        attrs,
        {values(TOPS_FLOAT32, x, Values::Ordinary), values(TOPS_BFLOAT16, weight, Values::Ordinary),
         values(TOPS_FLOAT32, {outputs}, Values::Ordinary)}};
  };
  // Both sides have more than a tile of channels, and the weight's gradient has two parts.
  check(layer("conv", {list_attr("stride", {2}), list_attr("padding", {1})}, {2, 66, 521}, {67, 66, 3}, 67));
  check(layer("conv_transpose",
              {list_attr("stride", {2, 3, 4}), list_attr("dilation", {2}), list_attr("padding", {1}),
               int_attr("groups", 2)},
              {2, 4, 3, 5, 4}, {4, 5, 2, 3, 3}, 10));
  // It has too many phases, and so is left to the decomposition.
  check(forward_only(layer("conv_transpose", {list_attr("stride", {9})}, {1, 2, 2, 2}, {2, 2, 9, 9}, 2)));
}

TEST_CASE("pools and upsample") {
  const Array x = values(TOPS_FLOAT32, {2, 3, 75, 77}, Values::Ordinary);
  const Attrs windows = {list_attr("kernel", {3}), list_attr("stride", {2}), list_attr("padding", {1})};
  check({"max_pool", windows, {x}});
  check({"average_pool", windows, {x}});
  check({"upsample", {list_attr("size", {101, 60}), string_attr("mode", "linear")}, {x}});
  // The sum overflows, and the mean does not.
  check(forward_only({"average_pool",
                      {list_attr("kernel", {3})},
                      {from_values(TOPS_FLOAT32, {1, 1, 3}, {3e38, 3e38, 1e38})}}));
  // Its window is too large for one thread.
  check(forward_only({"max_pool", {list_attr("kernel", {33})}, {values(TOPS_FLOAT32, {1, 2, 33, 35})}}));
}

TEST_CASE("training") {
  const Array x = values(TOPS_FLOAT32, {40001}, Values::Ordinary);
  const Array zeros = from_values(TOPS_FLOAT32, x.shape, Reals(x.values.size()));
  const Array grad = values(TOPS_BFLOAT16, x.shape, Values::Ordinary);
  check({"adamw", {}, {x, grad, scalar(TOPS_FLOAT64, 0.5), zeros, zeros, scalar(TOPS_INT64, 1)}});
  check({"mse_loss", {}, {x, grad}});
  check({"cross_entropy",
         {float_attr("label_smoothing", 0.1), int_attr("ignore_index", 3)},
         {values(TOPS_BFLOAT16, {5, 7001}, Values::Ordinary),
          from_values(TOPS_INT64, {5}, {0, 7000, 3, 256, 4099})}});
}

// A real card has so many multiprocessors that only such a problem gets the largest tiles.
TEST_CASE("all pairs that fill a card", "[.card]") {
  for (const char* metric : {"euclidean", "cosine_distance", "manhattan"}) {
    check(of_metric("cdist", metric, TOPS_FLOAT32, {1801, 20}, {1500, 20}, Cloud::NotFinite));
  }
  check(forward_only(of_metric("knn", "euclidean", TOPS_FLOAT32, {130, 20}, {40'000, 20}, Cloud::Clustered,
                               {int_attr("k", 10)})));
}

}  // namespace tops::conformance
