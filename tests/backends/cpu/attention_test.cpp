// A query's result has the same bits however the keys that it does not see are hidden, in any block of
// queries, in any layout and on any number of threads.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "client/handles.h"

namespace tops::test {
namespace {

using namespace client;

constexpr int64_t kHeads = 4;
constexpr int64_t kKeys = 150;

Tensor copied(const Tensor& x, const Tensor& to) { return Command("cast").forward({x}, {to})[0]; }

std::string bits_of(const Tensor& x) {
  const Tensor packed = copied(x, Tensor::create(x.dtype(), x.shape()));
  return {static_cast<const char*>(tops_tensor_data(packed.get())),
          static_cast<size_t>(x.count() * tops_dtype_size(x.dtype()))};
}

// A view of [1, kKeys, heads, width]. The row at `odd` is multiplied by `factor`.
Tensor heads(tops_dtype dtype, int64_t count, int64_t width, int64_t odd, float factor,
             std::mt19937& engine) {
  Tensor x = Tensor::create(TOPS_FLOAT32, {1, kKeys, count, width});
  auto* values = x.data<float>();
  for (int64_t i = 0, end = x.count(); i < end; ++i)
    values[i] = (static_cast<float>(engine()) * 0x1p-31F - 1) * (i / (count * width) == odd ? factor : 2);
  return copied(x, Tensor::create(dtype, x.shape())).permute({0, 2, 1, 3});
}

Tensor causal_mask() {
  Tensor mask = Tensor::create(TOPS_FLOAT32, {kKeys, kKeys});
  auto* entries = mask.data<float>();
  for (int64_t i = 0; i < kKeys * kKeys; ++i) entries[i] = i % kKeys <= i / kKeys ? 0 : -INFINITY;
  return mask;
}

void check_hiding(const char* tier, tops_dtype dtype, int64_t key_heads, int64_t width) {
  CAPTURE(tier, tops_dtype_name(dtype), key_heads, width);
  std::mt19937 engine(width);
  // In float32, query 40's scores overflow, and so do the unnormalised sums of the queries from 100 on.
  const Tensor q = heads(dtype, kHeads, width, 40, 3e38F, engine);
  const Tensor k = heads(dtype, key_heads, width, 145, NAN, engine);
  const Tensor v = heads(dtype, key_heads, width, 100, 3e38F, engine);
  const Tensor prefill = Command("attention", {bool_attr("causal", true), float_attr("scale", 1)}, tier)
                             .forward({q, k, v}, {}, Stream(1))[0];
  const Command plain("attention", {float_attr("scale", 1)}, tier);
  const Tensor added = causal_mask();
  const Tensor seen = run("isfinite", {added});
  for (const Tensor& mask : {added, seen}) {
    const Tensor out = Tensor::create(dtype, {1, kKeys, kHeads, width}).permute({0, 2, 1, 3});
    plain.forward({q, k, v, mask}, {out}, Stream(mask.dtype() == TOPS_BOOL ? 19 : 2));
    CHECK((bits_of(out.slice(2, 0, 145)) == bits_of(prefill.slice(2, 0, 145))));
  }
  for (const int64_t query : {0, 7, 8, 40, 99, 100, 128, 144}) {
    CAPTURE(query);
    const auto one = [query](const Tensor& x, int axis) { return x.slice(axis, query, query + 1); };
    const std::string expected = bits_of(one(prefill, 2));
    CHECK((bits_of(plain.forward({one(q, 2), k.slice(2, 0, query + 1), v.slice(2, 0, query + 1)})[0]) ==
           expected));
    CHECK((bits_of(plain.forward({one(q, 2), k, v, one(seen, 0)})[0]) == expected));
    CHECK((bits_of(one(plain.forward({q, k, v, one(added, 0)})[0], 2)) == expected));
  }
}

}  // namespace

TEST_CASE("attention gives a query the same bits however its keys are hidden") {
  for (int32_t i = 0; const tops_backend_info* tier = tops_op_backend(find_op("attention"), TOPS_FORWARD, i);
       ++i) {
    if (std::string_view(tier->device_type) != "cpu") continue;
    check_hiding(tier->name, TOPS_FLOAT32, kHeads, 16);
    check_hiding(tier->name, TOPS_FLOAT32, 2, 5);
    if (tops_dtype_enabled(TOPS_FLOAT64) != 0) check_hiding(tier->name, TOPS_FLOAT64, 1, 8);
  }
}

TEST_CASE("with no queries, attention reads no mask and gives the keys a gradient of zeros") {
  constexpr int64_t kManyKeys = 1 << 20;
  const Tensor q = Tensor::create(TOPS_FLOAT32, {1, 1, 0, 1});
  const Tensor k = Tensor::of({1, 1, kManyKeys, 1}, std::vector<float>(kManyKeys, 1));
  const Tensor mask = Tensor::create(TOPS_FLOAT32, {1, 1, 0, kManyKeys});
  const Tensor found = Command("attention").backward({q}, {q, k, k, mask}, {}, 0b10)[1];
  CHECK((found.values<float>() == std::vector<float>(kManyKeys, 0)));
}

}  // namespace tops::test
