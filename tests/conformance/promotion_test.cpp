// The rules for mixed types and scalars, written out rather than computed.
#include <catch2/catch_test_macros.hpp>

#include "conformance/evaluate.h"

namespace tops::conformance {
namespace {

constexpr tops_dtype no = TOPS_DTYPE_NONE;
constexpr tops_dtype i8 = TOPS_INT8, i16 = TOPS_INT16, i32 = TOPS_INT32, i64 = TOPS_INT64;
constexpr tops_dtype u8 = TOPS_UINT8, u16 = TOPS_UINT16, u32 = TOPS_UINT32, u64 = TOPS_UINT64;
constexpr tops_dtype f16 = TOPS_FLOAT16, b16 = TOPS_BFLOAT16, f32 = TOPS_FLOAT32, f64 = TOPS_FLOAT64;

// In the order of kAllTypes. The upper half mirrors this one.
// clang-format off
constexpr tops_dtype kPromotion[13][13] = {
    /* bool */ {TOPS_BOOL},
    /* i8   */ {i8,  i8},
    /* i16  */ {i16, i16, i16},
    /* i32  */ {i32, i32, i32, i32},
    /* i64  */ {i64, i64, i64, i64, i64},
    /* u8   */ {u8,  i16, i16, i32, i64, u8},
    /* u16  */ {u16, i32, i32, i32, i64, u16, u16},
    /* u32  */ {u32, i64, i64, i64, i64, u32, u32, u32},
    /* u64  */ {u64, no,  no,  no,  no,  u64, u64, u64, u64},
    /* f16  */ {f16, f16, f16, f16, f16, f16, f16, f16, f16, f16},
    /* b16  */ {b16, b16, b16, b16, b16, b16, b16, b16, b16, f32, b16},
    /* f32  */ {f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32},
    /* f64  */ {f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64},
};
// clang-format on

Problem add(const Array& x, const Array& y) { return {"add", {}, {x, y}}; }

bool is_built(tops_dtype type) { return type == no || tops_dtype_enabled(type) != 0; }

}  // namespace

TEST_CASE("two tensors promote as the Array API says") {
  const Target& backend = each_backend();
  require_float64(backend);
  for (size_t i = 0; i < kAllTypes.size(); ++i) {
    for (size_t j = 0; j < kAllTypes.size(); ++j) {
      const tops_dtype expected = i >= j ? kPromotion[i][j] : kPromotion[j][i];
      if (!is_built(kAllTypes[i]) || !is_built(kAllTypes[j]) || !is_built(expected)) continue;
      // A tensor of rank 0 is not a scalar, and widens like any other.
      const Problem problem = add(row(kAllTypes[i], {1}), from_values(kAllTypes[j], {}, {1}));
      INFO(to_text(problem));
      if (expected == no) {
        CHECK(is_refused(backend, problem));
      } else {
        CHECK(evaluate(backend, problem).dtype == expected);
      }
    }
  }
}

TEST_CASE("a scalar does not widen a tensor of its own kind") {
  const Target& backend = each_backend();
  require_float64(backend);
  for (const tops_dtype type : kAllTypes) {
    if (type == TOPS_BOOL || !is_built(type)) continue;
    CHECK(evaluate(backend, add(row(type, {1}), scalar(i64, 2))).dtype == type);
    CHECK(evaluate(backend, add(scalar(u64, 2), row(type, {1}))).dtype == type);
    if (is_float(type)) CHECK(evaluate(backend, add(row(type, {1}), scalar(f64, 0.5))).dtype == type);
  }
}

TEST_CASE("a scalar of a higher kind gives float32 or int64") {
  const Target& backend = each_backend();
  require_types({f32, i64});
  const Array halves = evaluate(backend, add(row(i64, {1}), scalar(f64, 0.5)));
  CHECK(halves.dtype == f32);
  CHECK(halves.values == Reals{1.5});
  CHECK(evaluate(backend, add(row(TOPS_BOOL, {1}), scalar(i64, 2))).dtype == i64);
}

TEST_CASE("beside a float tensor a scalar is rounded first, but to no less than float32 in arithmetic") {
  const Target& backend = each_backend();
  require_float64(backend);
  require_types({TOPS_BOOL});
  for (const tops_dtype type : {f32, f16, b16}) {
    CHECK(evaluate(backend, {"equal", {}, {row(type, {0.1}), scalar(f64, 0.1)}}).values == Reals{1});
    CHECK(evaluate(backend, {"subtract", {}, {row(type, {0.1}), scalar(f64, 0.1)}}).values ==
          Reals{round_to(type, round_to(type, 0.1) - round_to(f32, 0.1))});
    CHECK(evaluate(backend, {"equal", {}, {row(type, {0.1}), from_values(f64, {}, {0.1})}}).values ==
          Reals{0});
  }
}

TEST_CASE("beside an integer tensor a scalar is compared by its true value") {
  const Target& backend = each_backend();
  require_types({TOPS_BOOL});
  const Array bytes = row(u8, {0, 2, 255});
  CHECK(evaluate(backend, {"less", {}, {bytes, scalar(i64, 256)}}).values == Reals{1, 1, 1});
  CHECK(evaluate(backend, {"equal", {}, {bytes, scalar(i64, -1)}}).values == Reals{0, 0, 0});
  CHECK(evaluate(backend, {"greater_equal", {}, {bytes, scalar(f64, 2.5)}}).values == Reals{0, 0, 1});
  CHECK(evaluate(backend, {"less", {}, {row(i64, {-1}), row(u64, {0x1p63L})}}).values == Reals{1});
}

TEST_CASE("in integer arithmetic a scalar must fit, and the result wraps") {
  const Target& backend = each_backend();
  const Array bytes = row(u8, {2});
  CHECK(evaluate(backend, add(bytes, scalar(i64, 255))).values == Reals{1});
  CHECK(is_refused(backend, add(bytes, scalar(i64, 256))));
  CHECK(is_refused(backend, add(bytes, scalar(i64, -1))));
  CHECK(is_refused(backend, add(row(i64, {0}), scalar(u64, 0x1p63L))));
  CHECK(evaluate(backend, {"clip", {}, {bytes, scalar(i64, -5), scalar(i64, 300)}}).values == Reals{2});
}

}  // namespace tops::conformance
