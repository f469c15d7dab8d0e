// The paths of the sorts, the scans and the indexing ops that only longer lines reach.
#include "backends/gpu/problems.h"

namespace tops::conformance {
namespace {

const Attr kFirstAxis = int_attr("axis", 0);
const Attr kLastAxis = int_attr("axis", -1);

void check_forward_of(const char* op, const Attrs& attrs, const Arrays& inputs) {
  check(forward_only({op, attrs, inputs}));
}

void check_topk(const Array& x, int64_t k, bool largest = true) {
  check_forward_of("topk", {int_attr("k", k), bool_attr("largest", largest)}, {x});
}

// Leaving out other lines changes how threads share this one, and must change no bit.
void check_scan(const char* op, const Array& x, size_t axis, Gradients gradients = Gradients::None) {
  Problem problem = {op, {int_attr("axis", static_cast<int64_t>(axis))}, {x}};
  problem.gradients = gradients;
  if (x.shape.size() == 2) problem.batches = {{1, 1 - axis, 1 - axis}};
  check(problem);
}

Array between(tops_dtype type, const Shape& shape, Real low, Real high) {
  return Random(count(shape)).between(type, shape, low, high);
}

}  // namespace

TEST_CASE("sorts within a block", "[sorting]") {
  for (const Shape& shape : {Shape{300, 17}, Shape{17, 257}, Shape{3, 2048}, Shape{2, 4096}})
    check_forward_of("argsort", {}, {values(TOPS_FLOAT32, shape)});
  check_forward_of("argsort", {bool_attr("descending", true)}, {values(TOPS_INT64, {3, 2047})});
  check_topk(values(TOPS_BFLOAT16, {2, 4095}), 4000);
}

TEST_CASE("radix sorts", "[sorting]") {
  check_forward_of("sort", {bool_attr("descending", true)}, {values(TOPS_FLOAT32, {2, 4097})});
  check_forward_of("argsort", {}, {values(TOPS_INT64, {4099})});
  check_forward_of("argsort", {}, {values(TOPS_BOOL, {8192})});
  check_topk(values(TOPS_BFLOAT16, {2, 8200}), 5000);
}

TEST_CASE("radix select", "[sorting]") {
  // Its survivors are thinned twice more, and the last segment has fewer than k.
  check_topk(values(TOPS_FLOAT32, {2, 12'300}, Values::Ordinary), 400);
  check_topk(values(TOPS_FLOAT32, {9001}, Values::Grid), 100, false);
  check_topk(values(TOPS_INT64, {2, 4100}), 1);
  // A segment has several tiles.
  check_topk(values(TOPS_BFLOAT16, {20'001}), 1100);
  // Every key is the one that pads a tile.
  check_topk(from_values(TOPS_FLOAT32, {5000}, Reals(5000, std::numeric_limits<Real>::quiet_NaN())), 9,
             false);
}

TEST_CASE("scans along and across lines", "[sorting]") {
  const auto ordinary = [](const Shape& shape) { return values(TOPS_FLOAT32, shape, Values::Ordinary); };
  check_scan("cumulative_sum", ordinary({2, 16'500}), 1, Gradients::Analytic);
  check_scan("cumulative_sum", ordinary({700, 48}), 1);
  check_scan("cumulative_sum", values(TOPS_FLOAT32, {8200, 3}, Values::RareNan), 0);
  check_scan("cumulative_prod", between(TOPS_FLOAT32, {8300, 3}, 0.99, 1.01), 0);
  check_scan("cumulative_sum", values(TOPS_INT64, {4, 8202}), 1);
}

TEST_CASE("whole rows by index", "[sorting]") {
  const Array table = values(TOPS_BFLOAT16, {5, 72}, Values::Ordinary);
  check({"take", {kFirstAxis}, {table, between(TOPS_INT64, {461}, -5, 4)}});
  check_forward_of("take", {kFirstAxis}, {values(TOPS_BOOL, {7, 6}), between(TOPS_INT32, {5501}, 0, 6)});
  check_forward_of("scatter", {kFirstAxis},
                   {values(TOPS_FLOAT32, {500, 68}), between(TOPS_INT64, {487, 1}, -500, 499),
                    values(TOPS_FLOAT32, {487, 68})});
}

TEST_CASE("scatters with long runs of one index", "[sorting]") {
  const auto ordinary = [](const Shape& shape) { return values(TOPS_FLOAT32, shape, Values::Ordinary); };
  Problem problem =
      forward_only({"scatter_add",
                    {kLastAxis},
                    {ordinary({2, 3}), between(TOPS_INT64, {2, 13'001}, 0, 2), ordinary({2, 13'001})}});
  problem.batches = {{0b111, 0, 0}};
  check(problem);
  // Integers show any value that is added twice or never. The runs are about as long as a piece.
  check_forward_of(
      "scatter_add", {kFirstAxis},
      {values(TOPS_INT64, {70}), between(TOPS_INT32, {4500}, -70, 69), values(TOPS_INT64, {4500})});
  check_forward_of("scatter", {kFirstAxis},
                   {ordinary({300}), between(TOPS_INT64, {4500}, 0, 299), ordinary({4500})});
}

TEST_CASE("pools of several planes at once", "[sorting]") {
  const Attrs windows = {list_attr("kernel", {3}), list_attr("stride", {2}), list_attr("padding", {1})};
  check({"max_pool", windows, {values(TOPS_FLOAT32, {3, 8, 37, 38}, Values::RareNan)}});
  // The sums overflow in one plane only.
  Reals numbers = values(TOPS_FLOAT32, {8, 1, 4100}, Values::Ordinary).values;
  std::fill_n(numbers.begin() + 4100, 100, 3e38);
  check_forward_of("average_pool", windows, {from_values(TOPS_FLOAT32, {8, 1, 4100}, numbers)});
}

TEST_CASE("sorts and scans that fill a card", "[.card][sorting]") {
  check_forward_of("argsort", {}, {values(TOPS_FLOAT32, {1'000'003})});
  check_forward_of("sort", {}, {values(wide(), {3, 100'003})});
  check_forward_of("argsort", {kFirstAxis}, {values(TOPS_FLOAT16, {1000, 700})});
  check_topk(values(TOPS_FLOAT32, {7, 150'001}, Values::Grid), 50);
  check_topk(values(TOPS_FLOAT32, {1'000'003}), 4000);
  check_scan("cumulative_sum", values(TOPS_FLOAT32, {2'000'004}, Values::Ordinary), 0);
  check_scan("cumulative_sum", values(TOPS_BFLOAT16, {20'001, 50}, Values::Ordinary), 0);
  check_forward_of(
      "scatter_add", {kFirstAxis},
      {values(TOPS_INT64, {3}), between(TOPS_INT64, {1'000'003}, 0, 2), values(TOPS_INT64, {1'000'003})});
}

}  // namespace tops::conformance
