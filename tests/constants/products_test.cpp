// matmul and conv with a constant operand: the bits of a plain one, from forms that are shared and capped.
#include <algorithm>
#include <array>
#include <catch2/generators/catch_generators.hpp>
#include <random>

#include "constants/support.h"

namespace tops::test {
namespace {

class Draw {
 public:
  explicit Draw(uint64_t seed) : engine_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  template <class T> T of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  tops_dtype float_type() {
    const tops_dtype dtype =
        of<tops_dtype>({TOPS_FLOAT32, TOPS_FLOAT32, TOPS_FLOAT64, TOPS_FLOAT16, TOPS_BFLOAT16});
    return tops_dtype_enabled(dtype) != 0 ? dtype : TOPS_FLOAT32;
  }

 private:
  std::mt19937_64 engine_;
};

// Puts arbitrary bits in a few places, and a signalling NaN in one.
void add_oddities(const Tensor& x, Draw& draw) {
  auto* bytes = static_cast<unsigned char*>(tops_tensor_data(x.get()));
  const int64_t size = tops_dtype_size(x.dtype());
  for (int i = 0; i < 8; ++i) bytes[draw.below(byte_count(x))] = static_cast<unsigned char>(draw.below(256));
  const uint64_t nan = size == 8                   ? 0xfff0000000000001
                       : size == 4                 ? 0xff800001
                       : x.dtype() == TOPS_FLOAT16 ? 0xfc01
                                                   : 0xff81;
  std::memcpy(bytes + draw.below(x.count()) * size, &nan, size);
}

// A stack of matrices as a view of a larger tensor, which can be made of the plain one or of the constant.
class Weights {
 public:
  Weights(Shape shape, tops_dtype dtype, Draw& draw)
      : is_transposed_(draw.below(2) == 0),
        is_flipped_(draw.below(6) == 0),
        margins_{draw.of<int64_t>({0, 0, 0, 3}), draw.of<int64_t>({0, 0, 0, 5})} {
    if (is_transposed_) std::swap(shape.end()[-1], shape.end()[-2]);
    shape.end()[-2] += margins_[0];
    shape.end()[-1] += margins_[1];
    plain = noise(shape, draw.below(1000), dtype);
    if (draw.below(4) == 0) add_oddities(plain, draw);
    frozen = constant(plain);
  }

  Tensor view(Tensor x) const {
    const Shape shape = x.shape();
    x = x.slice(-2, margins_[0], shape.end()[-2]).slice(-1, margins_[1], shape.end()[-1]);
    if (is_flipped_) x = x.flip(-1);
    return is_transposed_ ? transposed(x) : x;
  }

  Tensor plain;
  Tensor frozen;

 private:
  bool is_transposed_;
  bool is_flipped_;
  std::array<int64_t, 2> margins_;
};

Shape joined(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

TEST_CASE("a product with a constant has the bits of a product with a plain tensor") {
  // Each CPU tier has panels of its own.
  std::vector<Command> commands;
  for (int32_t i = 0; i < tops_backend_count(); ++i) {
    const std::string_view name = unqualified(tops_backend_at(i)->name);
    if (name == "sse2" || name == "avx2" || name == "avx512" || name == "neon")
      commands.emplace_back("matmul", Attrs{}, tops_backend_at(i)->name);
  }
  if (commands.empty()) commands.emplace_back("matmul");
  const std::array streams = {Stream(1), Stream(3)};
  constexpr int kCases = 300;
  int with_forms = 0;
  for (int seed = 0; seed < kCases; ++seed) {
    Draw draw(seed);
    const auto inner = draw.of<int64_t>({1, 7, 40, 64, 65, 131, 256, 515, 1024, 2090});
    const int64_t outer = draw.of<int64_t>({3, 16, 40, 150, inner < 200 ? 600 : 70}) + draw.below(3);
    const auto batch = draw.of<Shape>({{}, {}, {}, {2}, {1, 2}, {2, 1}});
    const auto other_batch = draw.of<Shape>({{}, {}, {2}, {2, 2}});
    const bool is_left = draw.below(3) == 0;
    const tops_dtype dtype = draw.float_type();
    const tops_dtype other_dtype = draw.below(3) == 0 ? draw.float_type() : dtype;
    const Weights weights(is_left ? joined(batch, outer, inner) : joined(batch, inner, outer), dtype, draw);
    const Command& matmul = commands[seed % commands.size()];
    // One constant meets few rows and many, and so its plain elements may come and go.
    for (const int64_t rows : {1 + draw.below(4), 5 + draw.below(30), 1 + draw.below(4)}) {
      CAPTURE(seed, inner, outer, rows, batch, other_batch, is_left, dtype, other_dtype);
      const Tensor other = noise(
          is_left ? joined(other_batch, inner, rows) : joined(other_batch, rows, inner), seed, other_dtype);
      const Tensor bias = draw.below(3) == 0 ? noise({is_left ? rows : outer}, 2, dtype) : Tensor();
      const auto product = [&](const Tensor& base) {
        const Tensor w = weights.view(base);
        return matmul.forward({is_left ? w : other, is_left ? other : w, bias}, {},
                              streams[draw.below(2)])[0];
      };
      REQUIRE(is_same(product(weights.frozen), product(weights.plain)));
    }
    with_forms += derived_bytes(weights.frozen) > 0 ? 1 : 0;
    CAPTURE(seed);
    REQUIRE(is_same(run("copy", {weights.frozen}), weights.plain));
  }
  CHECK(with_forms > kCases / 3);
}

TEST_CASE("a product's gradients have the same bits") {
  const Tensor w = noise({96, 200});
  const Tensor frozen = constant(w);
  const Tensor x = noise({10, 200}, 2);
  const Tensor g = linear(x, frozen);
  const Command matmul("matmul");
  const Tensors expected = matmul.backward({g}, {x, transposed(w)}, {}, 3);
  const Tensors gradients = matmul.backward({g}, {x, transposed(frozen)}, {}, 3);
  CHECK(is_same(gradients[0], expected[0]));
  CHECK(is_same(gradients[1], expected[1]));
  CHECK(derived_bytes(frozen) >= 2 * byte_count(w));
}

TEST_CASE("a conv with constant filters has the same bits") {
  for (int seed = 0; seed < 40; ++seed) {
    Draw draw(seed);
    const auto groups = draw.of<int64_t>({1, 1, 2});
    const auto side = draw.of<int64_t>({1, 3, 3, 7});
    const int64_t channels = 8 + draw.below(30);
    const tops_dtype dtype = draw.float_type();
    CAPTURE(seed, groups, side, channels, dtype);
    const Tensor w = noise({groups * (4 + draw.below(30)), channels, side, side}, seed, dtype);
    const Tensor frozen = constant(w);
    const Command conv("conv", {int_attr("groups", groups)});
    // The smallest image goes through im2col, and the last has results to repair.
    for (const int64_t extent : {side + 14, side, side + 15}) {
      const Tensor x = noise({2, groups * channels, extent, extent}, 1, dtype);
      if (extent == side + 15) add_oddities(x, draw);
      REQUIRE(bits_of(conv.forward({x, frozen})[0]) == bits_of(conv.forward({x, w})[0]));
    }
    if (dtype == TOPS_FLOAT32 && side > 1) CHECK(derived_bytes(frozen) > 0);
    REQUIRE(is_same(run("copy", {frozen}), w));
  }
}

TEST_CASE("constant filters of slim groups keep their bits and their elements") {
  for (const char* op : {"conv", "conv_transpose"}) {
    for (const int64_t size : {2, 4, 8}) {
      CAPTURE(op, size);
      const Tensor w = noise({131 * size, size, 5, 5});
      const Tensor frozen = constant(w);
      const Tensor x = noise({1, 131 * size, 6, 5}, 1);
      const Command conv(op, {int_attr("groups", 131)});
      CHECK(bits_of(conv.forward({x, frozen})[0]) == bits_of(conv.forward({x, w})[0]));
      CHECK(derived_bytes(frozen) > 0);
      CHECK(is_same(run("copy", {frozen}), w));
    }
  }
}

TEST_CASE("calls of any number of rows, views and plans share one form") {
  const tops_dtype dtype = GENERATE(as<tops_dtype>(), TOPS_FLOAT32, TOPS_FLOAT16);
  if (tops_dtype_enabled(dtype) == 0) return;
  const Tensor w = noise({128, 256}, 1, dtype);
  const Tensor frozen = constant(w);
  CHECK(derived_bytes(frozen) == 0);
  for (const int64_t rows : {1, 2, 3, 4, 5, 50}) {
    const Tensor x = noise({rows, 256}, 2);
    const Tensor expected = linear(x, w);
    const Graph graph;
    const Plan plan = graph.output({graph.ops()("matmul", {graph.input(x), transposed(frozen)})}).compile();
    if (rows == 1) CHECK(derived_bytes(frozen) == 0);
    CHECK(is_same(plan.run({x})[0], expected));
    CHECK(derived_bytes(frozen) == byte_count(w));
    CHECK(is_same(linear(x, frozen.reshape({2, 64, 256}).reshape({128, 256})), expected));
    CHECK(bytes_of(run("matmul", {frozen, x.slice(0, 0, 1).reshape({256})})) ==
          bytes_of(expected.slice(0, 0, 1)));
  }
  CHECK(derived_bytes(frozen.slice(0, 1, 2)) == byte_count(w));
  CHECK(derived_bytes(w) == 0);
}

TEST_CASE("a constant that is an input of a plan has its form too") {
  const Tensor x = noise({3, 256});
  const Tensor w = noise({128, 256}, 2);
  const Tensor other = noise({128, 256}, 3);
  const Tensor frozen = constant(w);
  const Graph graph;
  const Tensor symbol = graph.input(w);
  const Plan plan =
      graph.output({graph.ops()("matmul", {x, transposed(symbol)}), graph.ops()("exp", {symbol})}).compile();
  for (const Tensor& given : {frozen, other, frozen}) {
    const Tensor& plain = is_constant(given) ? w : other;
    const Tensors results = plan.run({given});
    CHECK(is_same(results[0], linear(x, plain)));
    CHECK(is_same(results[1], run("exp", {plain})));
  }
  CHECK(derived_bytes(frozen) == byte_count(w));
}

TEST_CASE("sliding slices do not grow a constant's forms without bound") {
  const Tensor w = noise({400, 128});
  const Tensor frozen = constant(w);
  const Tensor x = noise({2, 128}, 2);
  for (int64_t first = 0; first < 300; ++first)
    REQUIRE(is_same(linear(x, frozen.slice(0, first, first + 64)), linear(x, w.slice(0, first, first + 64))));
  CHECK(derived_bytes(frozen) > byte_count(w));
  CHECK(derived_bytes(frozen) <= 3 * byte_count(w) + (17 << 10));
  CHECK(is_same(run("copy", {frozen}), w));
}

}  // namespace
}  // namespace tops::test
