// Each rank can work out every rank's data, and so checks its own result with plain loops.
#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>

#include "distributed/support.h"

namespace tops::test {
namespace {

using Doubles = std::vector<double>;

// Small, so that every type holds them and their sums.
double element(int rank, int64_t index) {
  return static_cast<double>((index * 7 + int64_t{rank} * 5 + index / 3) % 23);
}

int64_t count_in(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Tensor typed(const Shape& shape, const Doubles& numbers, tops_dtype dtype) {
  return run("cast", {Tensor::of<double>(shape, numbers)}, {dtype_attr("dtype", dtype)});
}

Doubles doubles(const Tensor& x) {
  return run("cast", {to_host(x)}, {dtype_attr("dtype", TOPS_FLOAT64)}).values<double>();
}

Tensor own_data(const Shape& shape, tops_dtype dtype, int salt = 0) {
  Doubles numbers(count_in(shape));
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = element(world().rank + salt, static_cast<int64_t>(i));
  return typed(shape, numbers, dtype);
}

struct Case {
  std::string_view op;
  const char* reduction = nullptr;
  int root = -1;
  int cut = -1;  // axes
  int joined = -1;

  Attrs attrs() const {
    Attrs all;
    if (reduction != nullptr) all.push_back(string_attr("reduction", reduction));
    if (root >= 0) all.push_back(int_attr("root", root));
    if (cut >= 0 || joined >= 0) all.push_back(int_attr("axis", cut >= 0 ? cut : joined));
    if (cut >= 0 && joined >= 0) all.push_back(int_attr("concat_axis", joined));
    return all;
  }

  Shape result_shape(Shape shape) const {
    if (cut >= 0) shape[cut] /= world().size;
    if (joined >= 0) shape[joined] *= world().size;
    return shape;
  }

  double combined(int64_t index) const {
    Doubles all;
    for (int rank = 0; rank < world().size; ++rank) all.push_back(element(rank, index));
    const std::string_view how = reduction;
    if (how == "max" || how == "min") return how == "max" ? std::ranges::max(all) : std::ranges::min(all);
    return std::reduce(all.begin(), all.end()) / (how == "mean" ? world().size : 1);
  }

  // For a matrix.
  Doubles expected(const Shape& shape) const {
    const Shape out = result_shape(shape);
    Shape part = shape;
    if (cut >= 0) part[cut] /= world().size;
    Doubles numbers;
    for (int64_t i = 0; i < count_in(out); ++i) {
      Shape at = {i / out[1], i % out[1]};
      int source = root;
      if (joined >= 0) {
        source = static_cast<int>(at[joined] / part[joined]);
        at[joined] %= part[joined];
      }
      if (cut >= 0) at[cut] += world().rank * part[cut];
      const int64_t index = at[0] * shape[1] + at[1];
      const bool gets_zeros = op == "reduce" && world().rank != root;
      numbers.push_back(gets_zeros ? 0 : reduction != nullptr ? combined(index) : element(source, index));
    }
    return numbers;
  }
};

std::vector<Case> cases() {
  const int last = world().size - 1;
  std::vector<Case> all = {{.op = "broadcast", .root = last}};
  for (const char* how : {"sum", "mean", "max", "min"}) {
    all.push_back({"all_reduce", how});
    all.push_back({"reduce", how, last / 2});
    for (const int axis : {0, 1}) all.push_back({.op = "reduce_scatter", .reduction = how, .cut = axis});
  }
  for (const int joined : {0, 1}) {
    all.push_back({.op = "all_gather", .joined = joined});
    for (const int cut : {0, 1}) all.push_back({.op = "all_to_all", .cut = cut, .joined = joined});
  }
  return all;
}

bool is(const Case& each, std::string_view reduction) {
  return each.reduction != nullptr && each.reduction == reduction;
}

// The same elements, column by column and backwards.
Tensor scattered(const Tensor& x) {
  const Tensor transposed = run("copy", {x.permute({1, 0}).flip(0)});
  return to_device(transposed).flip(0).permute({1, 0});
}

// An emulated GPU is slow to compile each type's kernels.
std::vector<tops_dtype> types() {
  if (!is_on_cpu()) return {TOPS_FLOAT32, TOPS_BFLOAT16};
  std::vector<tops_dtype> all;
  for (tops_dtype dtype = TOPS_INT8; dtype <= TOPS_FLOAT64; ++dtype) {
    if (tops_dtype_enabled(dtype) != 0) all.push_back(dtype);
  }
  return all;
}

}  // namespace

TEST_CASE("every collective, in every type and layout", "[device]") {
  for (const Case& each : cases()) {
    const int64_t unit = each.cut >= 0 ? world().size : 1;
    for (const Shape& shape : {Shape{5 * unit, 7 * unit}, Shape{0, 3 * unit}, Shape{unit, unit}}) {
      for (const tops_dtype dtype : types()) {
        if (is(each, "mean") && dtype < TOPS_FLOAT16) continue;
        CAPTURE(each.op, each.reduction != nullptr ? each.reduction : "", each.cut, each.joined, shape,
                tops_dtype_name(dtype));
        const Tensor x = own_data(shape, dtype);
        const Shape out = each.result_shape(shape);
        const Doubles expected =
            run("cast", {typed(out, each.expected(shape), dtype)}, {dtype_attr("dtype", TOPS_FLOAT64)})
                .values<double>();
        const auto run_on = [&](const Tensor& input, const Tensor& output) {
          const Tensor result = world().run(std::string(each.op).c_str(), input, each.attrs(), output);
          CHECK(result.shape() == out);
          CHECK(doubles(result) == expected);
        };
        run_on(to_device(x), {});
        run_on(scattered(x), scattered(own_data(out, dtype)));
        if (each.cut >= 0 || each.joined >= 0) continue;
        for (const Tensor& in_place : {to_device(x), scattered(x)}) run_on(in_place, in_place);
      }
    }
  }
}

// Over all the ranks, <f(x), g> = <x, f'(g)>.
TEST_CASE("each backward is the adjoint", "[device]") {
  const auto total_product = [](const Tensor& a, const Tensor& b) {
    const Doubles left = doubles(a);
    const double own = std::inner_product(left.begin(), left.end(), doubles(b).begin(), 0.0);
    return world().command("all_reduce").forward({Tensor::of<double>({}, {own})})[0].values<double>()[0];
  };
  for (const Case& each : cases()) {
    CAPTURE(each.op, each.reduction != nullptr ? each.reduction : "", each.cut, each.joined);
    const Command command = world().command(std::string(each.op).c_str(), each.attrs());
    const Shape shape = {2 * int64_t{world().size}, 3 * int64_t{world().size}};
    const Tensor x = to_device(own_data(shape, TOPS_FLOAT32));
    const Tensor g = scattered(own_data(each.result_shape(shape), TOPS_FLOAT32, 2));
    if (is(each, "max") || is(each, "min")) {
      CHECK_REFUSED(command.backward({g}, {x}, {}, 1, {}, stream()), UNSUPPORTED, "only sum and mean");
      continue;
    }
    const double forward = total_product(command.forward({x}, {}, stream())[0], g);
    const double backward = total_product(x, command.backward({g}, {x}, {}, 1, {}, stream())[0]);
    CHECK(forward > 0);
    CHECK(std::abs(forward - backward) <= 1e-6 * forward);
  }
}

// Past 2 KB, MPICH reduces by another algorithm.
TEST_CASE("a long tensor is reduced in place to every root") {
  const Shape shape = {1, 1000};
  for (int root = 0; root < world().size; ++root) {
    const Case sum = {"reduce", "sum", root};
    const Tensor x = own_data(shape, TOPS_FLOAT32);
    CHECK(doubles(world().run("reduce", x, sum.attrs(), x)) == sum.expected(shape));
  }
}

TEST_CASE("16-bit floats are added in float32", "[device]") {
  // One at a time, each 1 would be lost beside 256.
  const Tensor x =
      to_device(typed({2}, {world().rank == 0 ? 256.0 : 1, world().rank == 1 ? 256.0 : 1}, TOPS_BFLOAT16));
  const double exact = 255 + world().size;
  const Doubles expected =
      doubles(to_device(typed({2}, {exact, world().size > 1 ? exact : 1}, TOPS_BFLOAT16)));
  CHECK(doubles(world().run("all_reduce", x)) == expected);
}

TEST_CASE("a NaN on any rank is the maximum and the minimum") {
  Floats numbers(world().size + 1, 1);
  numbers[world().rank] = std::nanf("");
  for (const char* how : {"max", "min"}) {
    const Floats result = values(world().run("all_reduce", floats(numbers), reduction(how)));
    CHECK(std::ranges::count_if(result, [](float x) { return std::isnan(x); }) == world().size);
    CHECK(result.back() == 1);
  }
}

TEST_CASE("integers wrap, and bools have any and all") {
  const auto sum_of = [](auto number) {
    return world()
        .run("all_reduce", Tensor::of({256}, std::vector(256, number)))
        .template values<decltype(number)>()[100];
  };
  CHECK(sum_of(uint8_t{200}) == static_cast<uint8_t>(200 * world().size));
  CHECK(sum_of(int32_t{INT32_MAX}) == static_cast<int32_t>(int64_t{INT32_MAX} * world().size));
  const Tensor flags = typed({3}, {0, world().rank == 0 ? 1.0 : 0.0, 1}, TOPS_BOOL);
  CHECK(doubles(world().run("all_reduce", flags, reduction("max"))) == Doubles{0, 1, 1});
  CHECK(doubles(world().run("all_reduce", flags, reduction("min"))) ==
        Doubles{0, world().size == 1 ? 1.0 : 0.0, 1});
}

TEST_CASE("a bool arrives as 0 or 1") {
  const Tensor flags = Tensor::of<uint8_t>({2}, {0, 200}, TOPS_BOOL);
  CHECK(world().run("broadcast", flags).values<uint8_t>() == std::vector<uint8_t>{0, 1});
}

TEST_CASE("a mean's gradient is divided before it is narrowed") {
  if (world().size == 1) SKIP("it would overflow");
  const Tensor x = typed({1}, {0}, TOPS_FLOAT16);
  const Tensor g = floats({30000 * static_cast<float>(world().size + 1)});
  CHECK(std::isfinite(doubles(world().command("reduce", reduction("mean")).backward({g}, {x}, {}, 1)[0])[0]));
}

TEST_CASE("a sum that rounds has the same bits on every rank") {
  const int64_t count = GENERATE(3, 100003);
  const Tensor x = run("sin", {counting({count}, 0.37F * static_cast<float>(world().rank))});
  const Tensor sum = world().run("all_reduce", x);
  CHECK((bits_of(world().run("broadcast", sum)) == bits_of(sum)));
}

}  // namespace tops::test
