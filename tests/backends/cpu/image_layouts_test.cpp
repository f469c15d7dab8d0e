// Convolutions, the pools, upsample and batch_norm give the same bits in every layout and on any number of
// threads. A plan relies on that when it changes the layout of an intermediate.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numeric>
#include <random>

#include "client/handles.h"

namespace tops::test {
namespace {

using namespace client;

enum class Layout { RowMajor, ChannelsLast, SomeChannels, Scattered };
using enum Layout;

Tensor created(tops_dtype dtype, Shape shape, Layout layout) {
  const int64_t channels = shape[1];
  const int64_t last = std::ssize(shape) - 1;
  if (layout == RowMajor) return Tensor::create(dtype, shape);
  if (layout == Scattered) {
    shape[last] *= 2;
    return Tensor::create(dtype, shape).slice(last, 0, shape[last], 2).flip(0);
  }
  shape.erase(shape.begin() + 1);
  const int64_t skipped = layout == SomeChannels ? 3 : 0;
  shape.push_back(skipped + channels);
  Shape axes(last);
  std::iota(axes.begin(), axes.end(), 0);
  axes.insert(axes.begin() + 1, last);
  return Tensor::create(dtype, shape).permute(axes).slice(1, skipped, skipped + channels);
}

Tensor copied(const Tensor& x, const Tensor& to) { return Command("cast").forward({x}, {to})[0]; }

std::string bits_of(const Tensor& x) {
  const Tensor packed = copied(x, Tensor::create(x.dtype(), x.shape()));
  return {static_cast<const char*>(tops_tensor_data(packed.get())),
          static_cast<size_t>(x.count() * tops_dtype_size(x.dtype()))};
}

// Most channels are ordinary. Others have ties, a large mean, huge or tiny numbers, or an infinity and a NaN.
Tensor numbers(tops_dtype dtype, const Shape& shape, std::mt19937& engine) {
  Tensor x = Tensor::create(TOPS_FLOAT32, shape);
  const int64_t channels = shape[shape.size() > 1 ? 1 : 0];
  const int64_t plane = x.count() / channels / (shape.size() > 1 ? shape[0] : 1);
  const int64_t shift = engine() % 4;
  auto* values = x.data<float>();
  for (int64_t i = 0, end = x.count(); i < end; ++i) {
    const float value = static_cast<float>(engine()) * 0x1p-31F - 1;
    const std::array<float, 7> extremes = {std::round(value),
                                           3,
                                           6e4F + value,
                                           3e38F * value,
                                           1e-30F * value,
                                           value > 0.98F ? INFINITY : value,
                                           value > 0.98F ? NAN : value};
    const size_t kind = (i / plane % channels + shift) % 16 - 4;
    values[i] = kind < extremes.size() && shape.size() > 1 ? extremes[kind] : value;
  }
  return copied(x, Tensor::create(dtype, shape));
}

struct Arrangement {
  Layout x;
  Layout g;
  Layout result;
  int threads;
};

// Of the output and of each gradient.
std::vector<std::string> results(const Command& command, Tensors inputs, Tensor g, Arrangement how,
                                 bool in_place) {
  const Stream stream(how.threads);
  const tops_dtype dtype = g.dtype();
  const Tensor x = inputs[0];
  const auto fresh_x = [&] { return copied(x, created(dtype, x.shape(), how.x)); };
  inputs[0] = fresh_x();
  const Tensor out = in_place ? inputs[0] : created(dtype, g.shape(), how.result);
  std::vector<std::string> all = {bits_of(command.forward(inputs, {out}, stream)[0])};
  inputs[0] = fresh_x();
  g = copied(g, created(dtype, g.shape(), how.g));
  const Tensor to = in_place ? g : created(dtype, x.shape(), how.result);
  Tensors targets = {to};
  if (inputs.size() > 1 && inputs[1].shape().size() > 2)
    targets.push_back(created(dtype, inputs[1].shape(), how.result));
  for (const Tensor& gradient : command.backward(
           {g}, inputs, {}, inputs.size() > 1 ? (1 << std::min(command.info().input_count, 3)) - 1 : 1,
           targets, stream)) {
    if (gradient) all.push_back(bits_of(gradient));
  }
  return all;
}

void compare_layouts(const char* op, const Attrs& attrs, const Tensors& inputs, const Tensor& g) {
  for (int32_t i = 0; const tops_backend_info* tier = tops_op_backend(find_op(op), TOPS_FORWARD, i); ++i) {
    if (std::string_view(tier->device_type) != "cpu") continue;
    const Command command(op, attrs, tier->name);
    const auto expected = results(command, inputs, g, {RowMajor, RowMajor, RowMajor, 1}, false);
    for (const Arrangement how : {Arrangement{ChannelsLast, ChannelsLast, ChannelsLast, 3},
                                  {RowMajor, ChannelsLast, ChannelsLast, 2},
                                  {SomeChannels, RowMajor, RowMajor, 1},
                                  {Scattered, SomeChannels, Scattered, 7}}) {
      const bool in_place = std::string_view(op) == "batch_norm" && how.threads == 3;
      const auto found = results(command, inputs, g, how, in_place);
      REQUIRE(found.size() == expected.size());
      for (size_t result = 0; result < found.size(); ++result) {
        CAPTURE(op, inputs[0].shape(), tops_dtype_name(g.dtype()), inputs.size(), tier->name, how.threads,
                result);
        CHECK((found[result] == expected[result]));
      }
    }
  }
}

void check_layouts(const char* op, const Attrs& attrs, const Shape& shape, tops_dtype dtype,
                   int parameters = 0) {
  if (tops_dtype_enabled(dtype) == 0) return;
  std::mt19937 engine(shape[1]);
  Tensors inputs = {numbers(dtype, shape, engine)};
  for (int n = 0; n < parameters; ++n) inputs.push_back(numbers(dtype, {shape[1]}, engine));
  if (parameters == 4) inputs[4] = run("abs", {inputs[4]});
  compare_layouts(op, attrs, inputs, numbers(dtype, Command(op, attrs).infer(inputs)[0].shape(), engine));
}

// Each has a type, to keep the test quick. The last is enough work for several threads and tiles.
const std::vector<std::pair<Shape, tops_dtype>> kImages = {
    {{2, 1, 301}, TOPS_FLOAT32},    {{3, 3, 13, 9}, TOPS_FLOAT32},    {{2, 19, 7, 7}, TOPS_FLOAT64},
    {{2, 16, 9, 8}, TOPS_BFLOAT16}, {{1, 21, 5, 6, 7}, TOPS_FLOAT32}, {{5, 277, 5, 5}, TOPS_FLOAT32},
    {{1, 70, 37, 41}, TOPS_FLOAT32}};

}  // namespace

TEST_CASE("a convolution gives the same bits in every layout") {
  struct Layer {
    Shape x;
    Shape weight;
    int64_t groups;
    int64_t stride;
    tops_dtype dtype = TOPS_FLOAT32;
  };
  // Dense ones with one chain and with several, grouped and depthwise ones, and some with few outputs.
  const std::vector<Layer> layers = {
      {{2, 3, 29, 31}, {3, 3, 5, 5}, 1, 2},    {{3, 40, 9, 8}, {40, 40, 3, 3}, 1, 1},
      {{1, 70, 23, 19}, {70, 70, 1, 1}, 1, 2}, {{2, 18, 5, 6, 7}, {18, 9, 2, 3, 2}, 2, 1, TOPS_FLOAT64},
      {{2, 48, 30, 17}, {48, 1, 3, 3}, 48, 2}, {{2, 21, 400}, {21, 1, 7}, 21, 1, TOPS_BFLOAT16},
      {{2, 20, 25, 24}, {20, 4, 3, 3}, 5, 1},  {{1, 2, 90, 80}, {2, 1, 5, 3}, 2, 1},
      {{2, 15, 25, 24}, {15, 3, 3, 3}, 5, 1},  {{1, 136, 19, 9}, {136, 8, 3, 3}, 17, 2}};
  std::mt19937 engine(1);
  // All finite, since the others are recomputed by one method in any case.
  const auto ordinary = [&](tops_dtype dtype, const Shape& shape) {
    return numbers(dtype, {std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies())},
                   engine)
        .reshape(shape);
  };
  for (const auto& [shape, weight, groups, stride, dtype] : layers) {
    if (tops_dtype_enabled(dtype) == 0) continue;
    const Tensors inputs = {ordinary(dtype, shape), ordinary(dtype, weight), ordinary(dtype, {shape[1]})};
    const Attrs attrs = {int_attr("groups", groups), int_attr("stride", stride), int_attr("padding", 1)};
    for (const char* op : {"conv", "conv_transpose"})
      compare_layouts(op, attrs, inputs, ordinary(dtype, Command(op, attrs).infer(inputs)[0].shape()));
  }
}

TEST_CASE("a depthwise convolution reads a view whose pixels and channels overlap") {
  std::array<float, 25> ramp;
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  const Shape shape = {1, 16, 10};
  const Shape strides = {0, 1, 1};
  const Tensor x =
      Tensor::make(tops_tensor_wrap, ramp.data(), TOPS_FLOAT32, 3, shape.data(), strides.data(), nullptr);
  const Tensor weight = Tensor::of({16, 1, 3}, std::vector<float>(48, 1));
  const Command conv("conv", {int_attr("groups", 16)});
  const Tensor y = conv.forward({x, weight})[0];
  CHECK(y.slice(1, 0, 1).values<float>() == std::vector<float>{3, 6, 9, 12, 15, 18, 21, 24});
  const Tensor g = Tensor::of(y.shape(), std::vector<float>(128, 1));
  CHECK(conv.backward({g}, {x, weight}, {}, 0b10)[1].slice(0, 0, 1).values<float>() ==
        std::vector<float>{28, 36, 44});
}

TEST_CASE("a pool gives the same bits in every layout") {
  const Shape five = {5};
  const Shape three = {3};
  const Shape two = {2};
  const Shape one = {1};
  for (const auto& [shape, dtype] : kImages) {
    for (const char* op : {"max_pool", "average_pool"}) {
      check_layouts(op, {list_attr("kernel", three), list_attr("stride", two), list_attr("padding", one)},
                    shape, dtype);
      check_layouts(op, {list_attr("kernel", five), list_attr("stride", one)}, shape, dtype);
      check_layouts(op, {list_attr("kernel", two), list_attr("stride", five), list_attr("dilation", two)},
                    shape, dtype);
    }
  }
}

TEST_CASE("long windows, few channels and skipped pixels give the same bits in every layout") {
  struct Pool {
    Shape x;
    Shape kernel;
    Shape stride;
    Shape dilation = {1};
    tops_dtype dtype = TOPS_FLOAT32;
  };
  // The first mean of the decomposition has 15 to 200 terms, which are 1 to 18 apart in one layout or
  // another.
  const std::vector<Pool> pools = {{{2, 1, 1100}, {5}, {1}},
                                   {{2, 7, 1030}, {15}, {4}, {3}},
                                   {{2, 7, 1030}, {16}, {9}, {3}},
                                   {{2, 15, 300}, {200}, {25}},
                                   {{1, 16, 300}, {200}, {25}, {1}, TOPS_FLOAT16},
                                   {{2, 3, 70, 15}, {20, 3}, {7, 2}},
                                   {{2, 7, 35, 33}, {3}, {2}, {1}, TOPS_FLOAT64},
                                   {{2, 17, 21, 37}, {21, 37}, {1}},
                                   {{1, 17, 60}, {30}, {1}},
                                   {{1, 12, 12, 12, 3}, {6, 6, 2}, {1}}};
  for (const auto& [shape, kernel, stride, dilation, dtype] : pools) {
    const Attrs attrs = {list_attr("kernel", kernel), list_attr("stride", stride),
                         list_attr("dilation", dilation), int_attr("padding", 1)};
    for (const char* op : {"max_pool", "average_pool"}) check_layouts(op, attrs, shape, dtype);
  }
  for (const char* mode : {"nearest", "linear"}) {
    const Attrs attrs = {int_attr("size", 41), string_attr("mode", mode)};
    check_layouts("upsample", attrs, {2, 7, 19, 23}, TOPS_FLOAT32);
    check_layouts("upsample", attrs, {2, 17, 400}, TOPS_FLOAT32);
  }
}

TEST_CASE("a pool takes no memory for the pixels that it skips") {
  const Shape shape = {1, 16, int64_t{1} << 41};
  const Shape strides = {0, 0, 0};
  float three = 3;
  const Tensor x =
      Tensor::make(tops_tensor_wrap, &three, TOPS_FLOAT32, 3, shape.data(), strides.data(), nullptr);
  for (const char* op : {"max_pool", "average_pool"}) {
    for (const int64_t dilation : {int64_t{1}, int64_t{1} << 39}) {
      const Command pool(
          op, {int_attr("kernel", 2), int_attr("stride", int64_t{1} << 40), int_attr("dilation", dilation)});
      CHECK(pool.forward({x})[0].values<float>() == std::vector<float>(32, 3));
    }
  }
}

TEST_CASE("upsample gives the same bits in every layout") {
  const Shape size = {11};
  const Shape two = {2};
  for (const auto& [shape, dtype] : kImages) {
    check_layouts("upsample", {list_attr("size", size)}, shape, dtype);
    check_layouts("upsample", {list_attr("factor", two), string_attr("mode", "linear")}, shape, dtype);
  }
}

TEST_CASE("resize and adaptive_average_pool give the same bits in every layout") {
  const Shape size = {5};
  const std::vector<double> scales = {1.3};
  std::vector<std::pair<Shape, tops_dtype>> images = kImages;
  // Its planes are large enough to be taken in bands of rows.
  images.emplace_back(Shape{1, 17, 50, 49}, TOPS_FLOAT32);
  for (const auto& [shape, dtype] : images) {
    check_layouts("adaptive_average_pool", {list_attr("size", size)}, shape, dtype);
    check_layouts("adaptive_average_pool", {int_attr("size", 1)}, shape, dtype);
    check_layouts("resize", {reals_attr("scales", scales)}, shape, dtype);
    check_layouts("resize", {reals_attr("scales", scales), string_attr("mode", "cubic")}, shape, dtype);
    check_layouts("resize",
                  {list_attr("size", size), string_attr("mode", "linear"), bool_attr("antialias", true)},
                  shape, dtype);
  }
}

TEST_CASE("grid_sample gives the same bits in every layout") {
  if (tops_dtype_enabled(TOPS_FLOAT32) == 0) return;
  std::mt19937 engine(1);
  for (const int64_t channels : {1, 3, 7, 13, 70}) {
    const Tensors inputs = {numbers(TOPS_FLOAT32, {2, channels, 19, 23}, engine),
                            numbers(TOPS_FLOAT32, {2, 17, 31, 2}, engine)};
    compare_layouts("grid_sample", {}, inputs, numbers(TOPS_FLOAT32, {2, channels, 17, 31}, engine));
  }
}

TEST_CASE("batch_norm gives the same bits in every layout") {
  for (const int parameters : {2, 4}) {
    for (const auto& [shape, dtype] : kImages) check_layouts("batch_norm", {}, shape, dtype, parameters);
    check_layouts("batch_norm", {}, {2, 35, 3}, TOPS_FLOAT32, parameters);
    check_layouts("batch_norm", {}, {1100, 35}, TOPS_FLOAT32, parameters);
    check_layouts("batch_norm", {}, {9, 24, 15, 15}, TOPS_FLOAT16, parameters);
  }
}

}  // namespace tops::test
