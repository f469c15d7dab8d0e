// Narrow products through the C API, on the micro-kernels that TENSOROPS_CPU and TENSOROPS_CPU_FEATURES
// choose.
#include <catch2/generators/catch_generators.hpp>
#include <cstdlib>
#include <map>

#include "constants/support.h"
#include "narrow/reference.h"
#include "platform/cpu_features.h"

namespace tops::test {
namespace {

std::string named_feature() {
  const char* name = std::getenv("TENSOROPS_CPU_FEATURES");  // NOLINT(concurrency-mt-unsafe)
  return name != nullptr ? name : "";
}

bool has_backend(std::string_view name) {
  for (int32_t i = 0; i < tops_backend_count(); ++i) {
    if (unqualified(tops_backend_at(i)->name) == name) return true;
  }
  return false;
}

// The library would quietly use another kernel. Plain NEON leaves bytes to the plain GEMM, too.
void need_kernel(uint32_t trade) {
  const CpuFeatures has = cpu_features();
  const std::map<std::string, bool> usable = {
      {"avx_vnni", has.avx_vnni && has_backend("avx2")},
      {"avx512_vnni", has.avx512_vnni && has_backend("avx512")},
      {"avx512_bf16", has.avx512_bf16 && has_backend("avx512")},
      {"amx_int8,amx_bf16", has_backend("avx512") && has.amx_int8 && request_amx()},
      {"arm_dotprod,arm_bf16", has.arm_dotprod}};
  const std::string name = named_feature();
  if (usable.contains(name) && !usable.at(name)) SKIP("this processor lacks " << name);
  if (name.empty() && has_backend("neon") && trade != TOPS_TRADE_BFLOAT16)
    SKIP("this tier has no such kernel by default");
}

template <class T> Tensor tensor_of(const Lines<T>& lines) {
  return Tensor::of({lines.count, lines.depth}, lines.elements);
}

// A constant b, which is stored as either b or its transpose.
template <class T> Tensor factor_of(const Lines<T>& columns, bool is_row_major) {
  return is_row_major ? constant(transposed(tensor_of(columns))) : transposed(constant(tensor_of(columns)));
}

Tensor traded(uint32_t trades, const Tensor& a, const Tensor& b, const Stream& stream = {}) {
  const Graph graph;
  return graph.output({graph.ops()("matmul", {graph.input(a), b})})
      .compile(Fusion::On, stream, trades)
      .run({a})[0];
}

uint32_t each_trade() {
  const uint32_t trade = GENERATE(as<uint32_t>(), TOPS_TRADE_INT8, TOPS_TRADE_BFLOAT16);
  need_kernel(trade);
  return trade;
}

TEST_CASE("a traded product keeps its bound, whatever its rows and columns hold") {
  const uint32_t trade = each_trade();
  const Stream stream(3);
  std::mt19937 engine(1);
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 17, 25, 33, 110}) {
    for (const Content content : {Content::Ordinary, Content::Hostile}) {
      const auto depth =
          static_cast<int64_t>(rows == 7 ? 2100 : 32 + engine() % 5 * (rows % 2 == 0 ? 32 : 37));
      const auto columns = static_cast<int64_t>(32 + engine() % (rows % 3 == 0 ? 400 : 70));
      CAPTURE(trade, rows, depth, columns, content);
      const Lines<float> a = float_lines(rows, depth, content, engine);
      const Lines<float> b = float_lines(columns, depth, content, engine);
      const Tensor factor = factor_of(b, engine() % 2 == 0);
      const Tensor found = traded(trade, tensor_of(a), factor, stream);
      const std::string fault = first_fault(a, b, trade == TOPS_TRADE_INT8, values(found));
      CAPTURE(fault);
      REQUIRE(fault.empty());
      if (content == Content::Hostile) continue;
      // The plain GEMM would keep the bound too.
      REQUIRE(bits_of(found) != bits_of(run("matmul", {tensor_of(a), transposed(tensor_of(b))})));
    }
  }
}

TEST_CASE("a row has the same bits in any batch, in any layout and on any number of threads") {
  const uint32_t trade = each_trade();
  std::mt19937 engine(2);
  const Tensor a = tensor_of(float_lines(210, 200, Content::Hostile, engine));
  const Tensor b = factor_of(float_lines(330, 200, Content::Ordinary, engine), true);
  const Tensor whole = traded(trade, a, b, Stream(1));
  const int64_t form_bytes = derived_bytes(b);
  CHECK(form_bytes < byte_count(b) * (trade == TOPS_TRADE_INT8 ? 35 : 65) / 100);
  for (const int32_t threads : {2, 5, 64}) {
    const Stream stream(threads);
    for (const int64_t rows : {1, 3, 8, 32, 201}) {
      CAPTURE(trade, threads, rows);
      const Tensor part = run("copy", {a.slice(0, 9, 9 + rows)});
      REQUIRE(bits_of(traded(trade, part, b, stream)) == bits_of(whole.slice(0, 9, 9 + rows)));
    }
  }
  CHECK(bits_of(traded(trade, a.reshape({3, 70, 200}), b)) == bits_of(whole.reshape({3, 70, 330})));
  CHECK(bits_of(traded(trade, transposed(run("copy", {transposed(a)})), b)) == bits_of(whole));
  CHECK(bits_of(traded(trade, a.slice(0, 0, 1).reshape({200}), b)) ==
        bits_of(whole.slice(0, 0, 1).reshape({330})));
  CHECK(derived_bytes(b) == form_bytes);
}

TEST_CASE("a traded product takes an epilogue, and is joined with others") {
  const uint32_t trade = each_trade();
  const Tensor a = noise({37, 96});
  const Tensor b = constant(noise({96, 250}, 2));
  const Tensor product = traded(trade, a, b);
  const Tensor residual = noise({37, 250}, 3);
  for (const Tensor& bias : {noise({250}, 4), noise({37, 250}, 5), noise({37, 1}, 6)}) {
    for (const char* activation : {"relu", "gelu"}) {
      const auto finish = [&](const Ops& ops, const Tensor& x) {
        return ops(activation, {ops("add", {x, residual})});
      };
      const Graph graph;
      graph.output({finish(graph.ops(), graph.ops()("matmul", {graph.input(a), b, bias}))});
      check_same_bits(graph.compile(Fusion::On, {}, trade).run({a}),
                      {finish(Ops(), run("add", {product, bias}))});
    }
  }

  // The last is no constant, and so has no form.
  const Tensors factors = {b, constant(noise({96, 40}, 7)), constant(noise({96, 70}, 8)), noise({96, 64}, 9)};
  const Graph graph;
  const Tensor x = graph.input(a);
  Tensors outputs;
  Tensors expected;
  for (const Tensor& factor : factors) {
    outputs.push_back(graph.ops()("matmul", {x, factor}));
    expected.push_back(is_constant(factor) ? traded(trade, a, factor) : run("matmul", {a, factor}));
  }
  check_same_bits(graph.output(outputs).compile(Fusion::On, Stream(3), trade).run({a}), expected);
}

TEST_CASE("a product that no narrow kernel suits has the eager bits") {
  const Shape shape = GENERATE(Shape{31, 64}, Shape{64, 31}, Shape{2, 64, 64});
  const Tensor a = noise({2, 5, shape.end()[-2]});
  const Tensor b = constant(noise(shape, 2));
  CHECK(is_same(traded(TOPS_TRADE_INT8 | TOPS_TRADE_BFLOAT16, a, b), run("matmul", {a, b})));
}

TEST_CASE("a product of bytes by a constant is exact, and its form replaces the elements") {
  need_kernel(0);
  NEEDS_DTYPE(TOPS_INT8);
  const Stream stream(3);
  const Command matmul("matmul");
  std::mt19937 engine(3);
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 8, 17, 33, 110}) {
    const auto depth = static_cast<int64_t>(rows == 3 ? 2100 : 32 + engine() % 200);
    const auto columns = static_cast<int64_t>(32 + engine() % 300);
    CAPTURE(rows, depth, columns);
    const auto b = byte_lines<int8_t>(columns, depth, engine);
    const Tensor factor = factor_of(b, engine() % 2 == 0);
    const auto check_with = [&](const auto& a) {
      std::vector<int32_t> expected = exact_product(a, b);
      const Tensor sums = Tensor::of({rows, columns}, expected);
      const auto product = [&](const Tensor& bias, const Tensor& out) {
        return Ops(stream.get())
            .all(matmul, {tensor_of(a), factor, bias}, {out})[0]
            .template values<int32_t>();
      };
      REQUIRE(product({}, Tensor::create(TOPS_INT32, {rows, columns})) == expected);
      for (int32_t& sum : expected) sum *= 2;
      REQUIRE(product(sums, sums) == expected);
    };
    check_with(byte_lines<int8_t>(rows, depth, engine));
    check_with(byte_lines<uint8_t>(rows, depth, engine));
    CHECK(derived_bytes(factor) >= byte_count(factor));
    CHECK(run("copy", {transposed(factor)}).values<int8_t>() == b.elements);
  }
}

}  // namespace
}  // namespace tops::test
