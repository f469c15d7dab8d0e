// Forward calls: slots, inference, who runs them, and what a failure leaves behind.
#include <array>

#include "support/api.h"

namespace tops::test {
namespace {

constexpr float kHigh = 1;
constexpr float kLow = 2;
constexpr float kParts = 3;

float route(const char* high, const char* low, const char* parts, const char* backend = nullptr) {
  const Attrs attrs = {string_attr("high", high), string_attr("low", low), string_attr("parts", parts)};
  return values(Command("probe_route", attrs, backend).forward({floats({0})})[0])[0];
}

Tensor nested(const char* op, const Tensor& x, const char* backend = nullptr) {
  return Command("probe_nested", {string_attr("op", op)}, backend).forward({x})[0];
}

TEST_CASE("backends are asked best first, then the decomposition") {
  CHECK(route("take", "take", "take") == kHigh);
  CHECK(route("decline", "take", "take") == kLow);
  CHECK(route("decline", "decline", "take") == kParts);
  CHECK_REFUSED(route("decline", "decline", "decline"), UNSUPPORTED, "probe-high declined: high says no",
                "probe-low declined: low says no", "decomposition declined: parts says no");
  CHECK(message_of([] { route("fail", "take", "take"); }) == "probe_route: high broke");
  CHECK_REFUSED(route("decline", "fail", "take"), DEVICE, "low broke");
}

TEST_CASE("a named backend is the only one asked, and the first for nested ops") {
  CHECK(route("take", "take", "take", "probe-low") == kLow);
  CHECK(route("take", "decline", "take", "probe-low") == kParts);
  CHECK_REFUSED(Command("negative", {}, "probe-low").forward({floats({1})}), UNSUPPORTED,
                "negative: backend 'probe-low' has no kernel");
  CHECK(values(nested("probe_route", floats({0}))) == Floats{kHigh});
  CHECK(values(nested("probe_route", floats({0}), "probe-low")) == Floats{kLow});
  CHECK(values(nested("negative", floats({4}), "probe-low")) == Floats{-4});
}

TEST_CASE("nested runs are checked and bounded, and name each op once") {
  CHECK(message_of([] { nested("probe_nested", floats({0})); }) ==
        "probe_nested: ops are nested more than 16 deep");
  CHECK(message_of([] { nested("add", floats({0})); }) ==
        "probe_nested: add: input 'y' is required but is missing");
  CHECK_REFUSED(nested("ad", floats({0})), NOT_FOUND, "probe_nested: unknown op 'ad'");
  CHECK_REFUSED(nested("sum", floats({0, 1})), SHAPE, "probe_nested: sum: output 'out' has shape [2]");
  CHECK_REFUSED(nested("probe_positive", floats({0})), SLOTS, "cannot be nested");
}

TEST_CASE("no kernel runs for an empty output") {
  CHECK(run("probe_route", {floats({})}, {string_attr("high", "fail")}).shape() == Shape{0});
}

TEST_CASE("optional outputs are made only when wanted or given") {
  const Command weigh("probe_weigh");
  const Tensors inputs = {floats({1}), floats({10})};
  CHECK(!weigh.forward(inputs)[1]);
  CHECK(values(weigh.forward(inputs, {}, {}, 2)[1]) == Floats{42});
  CHECK(values(weigh.forward(inputs, {{}, floats({0})})[1]) == Floats{42});

  const std::array<const tops_tensor*, 2> handles = {inputs[0].get(), inputs[1].get()};
  Tensor out;
  check(tops_forward(weigh.get(), nullptr, handles.data(), 2, out.slot(), 1, ~uint64_t{0}));
  CHECK(values(out) == Floats{21});
}

TEST_CASE("a variadic slot takes any number of tensors") {
  const Command weigh("probe_weigh");
  const Tensor one = floats({1});
  CHECK(values(weigh.forward(Tensors(100, one))[0]) == Floats{5050});
  CHECK(values(weigh.forward({one, one, {}, {}})[0]) == Floats{3});
  CHECK_REFUSED(weigh.forward({one, one, {}, one}), SLOTS, "input 'rest[1]'", "missing");
  CHECK_REFUSED(weigh.forward({one}), SLOTS, "input 'rest[0]'", "missing");
}

TEST_CASE("the validator names the legal sets of inputs") {
  const Tensor x = counting({1, 2});
  CHECK_REFUSED(run("rope", {x}), SLOTS, "given are (x)", "(x, positions)", "(x, cos, sin)");
  CHECK_REFUSED(run("rope", {x, {}, counting({1, 1})}), SLOTS, "given are (x, cos)");
  CHECK_REFUSED(run("negative", {x, x}), SLOTS, "inputs has 2 entries but the op has 1: (x)");
  CHECK(values(run("negative", {floats({1}), {}, {}})) == Floats{-1});
}

TEST_CASE("null handles and bad counts are errors") {
  const Command command("negative");
  const Tensor x = floats({1});
  const tops_tensor* input = x.get();
  tops_tensor* out = nullptr;
  CHECK_ERROR(tops_forward(nullptr, nullptr, &input, 1, &out, 1, 0), ARGUMENT, "command is null");
  CHECK_ERROR(tops_forward(command.get(), nullptr, nullptr, 1, &out, 1, 0), ARGUMENT,
              "negative: inputs is null");
  CHECK_ERROR(tops_forward(command.get(), nullptr, &input, 1, nullptr, 1, 0), ARGUMENT, "outputs is null");
  CHECK_ERROR(tops_forward(command.get(), nullptr, &input, -1, &out, 1, 0), ARGUMENT, "negative count");
  CHECK_ERROR(tops_forward(command.get(), nullptr, &input, 1, &out, 0, 0), SLOTS, "output 'out' is required");
  CHECK_ERROR(tops_infer(nullptr, &input, 1, &out, 1), ARGUMENT, "command is null");
  CHECK_ERROR(tops_backward(nullptr, nullptr, &input, 1, &input, 1, nullptr, 0, &out, 1, 1, 0), ARGUMENT,
              "command");
  CHECK_ERROR(tops_backward(command.get(), nullptr, nullptr, 1, &input, 1, nullptr, 0, &out, 1, 1, 0),
              ARGUMENT, "output_grads is null");
  CHECK_ERROR(tops_backward_needs(command.get(), 1, nullptr), ARGUMENT, "needs is null");
  CHECK(out == nullptr);
  CHECK_REFUSED(command.forward({x.reshape({})}, {Tensor::scalar_float(0)}), SLOTS,
                "output 'out' is a scalar");
}

TEST_CASE("inference needs only shapes") {
  const Tensor big = Tensor::shape_only(TOPS_FLOAT32, {int64_t{1} << 40, 1});
  const Tensor out = Command("add").infer({big, floats({1, 2})})[0];
  CHECK(out.shape() == Shape{int64_t{1} << 40, 2});
  CHECK(tops_tensor_kind(out.get()) == TOPS_KIND_SHAPE);
  CHECK_REFUSED(Command("add").infer({big, big.permute({1, 0})}), SHAPE, "add: ", "overflows");
  CHECK_REFUSED(Command("probe_positive").infer({big}), UNSUPPORTED, "depend on the data");
}

TEST_CASE("an op with data-dependent sizes allocates its outputs") {
  const Command positive("probe_positive");
  const Tensors outputs = positive.forward({floats({1, -2, 3})});
  CHECK(values(outputs[0]) == Floats{1, 3});
  CHECK(values(outputs[1]) == Floats{1, 3});
  CHECK(positive.forward({floats({})})[0].shape() == Shape{0});
  CHECK_REFUSED(positive.forward({floats({1})}, {floats({0})}), SLOTS, "output 'out' must be null");
}

TEST_CASE("a failing plugin leaves the caller's array as it was") {
  const Tensor x = floats({1});
  const tops_tensor* input = x.get();
  std::array<tops_tensor*, 2> outputs{};
  const auto with_fault = [&](const char* fault) {
    const Command command("probe_positive", {string_attr("fault", fault)});
    return tops_forward(command.get(), nullptr, &input, 1, outputs.data(), 2, 0);
  };
  CHECK_ERROR(with_fault("fail"), DEVICE, "probe_positive: broke halfway");
  CHECK_ERROR(with_fault("forget"), INTERNAL, "did not allocate output 'again'");
  CHECK_ERROR(with_fault("unset"), INTERNAL, "did not set output 'out'");
  CHECK_ERROR(with_fault("rank"), SHAPE, "rank 17");
  CHECK(outputs == std::array<tops_tensor*, 2>{});
}

TEST_CASE("temporaries are aligned, and recycled by their stream") {
  const auto scratch = [](const Stream& stream, int64_t count, int64_t mark) {
    const Command command("probe_scratch", {int_attr("count", count), int_attr("mark", mark)});
    return values(command.forward({}, {}, stream)[0]);
  };
  // So large that the C library would hand back fresh, zeroed pages.
  constexpr int64_t kCount = 5'000'000;
  const std::array<Stream, 2> streams = {Stream(), Stream(1)};
  for (const Stream& stream : streams) {
    CHECK(scratch(stream, kCount, 11) == Floats{1, 0});
    CHECK(scratch(stream, 3, 12)[0] == 1);
    CHECK(scratch(stream, kCount, 11) == Floats{1, 1});
  }
  CHECK_REFUSED(scratch({}, int64_t{1} << 55, 0), MEMORY, "probe_scratch: ", "cannot allocate");
}

TEST_CASE("a type that the build leaves out is a clear error") {
  for (tops_dtype dtype = TOPS_BOOL; dtype <= kLastDtype; ++dtype) {
    const Tensor x = Tensor::create(dtype, {0});
    const Attrs to_type = {dtype_attr("dtype", dtype)};
    if (tops_dtype_enabled(dtype) != 0) {
      CHECK(run("copy", {x}).dtype() == dtype);
      continue;
    }
    CHECK_REFUSED(run("copy", {x}), TYPE, "input 'x'", tops_dtype_name(dtype), "TENSOROPS_DTYPES");
    CHECK_REFUSED(run("cast", {floats({1})}, to_type), TYPE, "output 'out'", "TENSOROPS_DTYPES");
  }
}

TEST_CASE("the example plugin's op runs forward and backward") {
  const Command softshrink("softshrink", {float_attr("threshold", 1)});
  const Tensor x = floats({3, 0.5, -1, -2}).flip(0);
  CHECK(values(softshrink.forward({x})[0]) == Floats{-1, 0, 0, 2});
  CHECK(values(softshrink.backward({floats({5, 6, 7, 8})}, {x}, {}, 1)[0]) == Floats{5, 0, 0, 8});
  CHECK(values(softshrink.forward({counting({40000}, 1)}, {}, Stream(3))[0]) == values(counting({40000})));
  CHECK_REFUSED(run("softshrink", {x}, {float_attr("threshold", -1)}), ARGUMENT, "softshrink: threshold");
}

}  // namespace
}  // namespace tops::test
