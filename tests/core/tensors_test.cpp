// Tensors, the caller's memory, views and DLPack.
#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <random>

#include "support/api.h"

namespace tops::test {
namespace {

constexpr int64_t kHuge = int64_t{1} << 62;

tops_wrap_options counted(int& releases, bool read_only = false) {
  return {sizeof(tops_wrap_options),
          read_only ? 1 : 0,
          nullptr,
          0,
          [](void* count) { ++*static_cast<int*>(count); },
          &releases};
}

TEST_CASE("a new tensor is row-major and aligned") {
  for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0, 3}, Shape(16, 1), Shape{3, 1 << 19}}) {
    const Tensor x = Tensor::create(TOPS_FLOAT32, shape);
    CHECK(x.shape() == shape);
    CHECK(tops_tensor_kind(x.get()) == TOPS_KIND_DENSE);
    CHECK(tops_tensor_is_contiguous(x.get()) == 1);
    CHECK(reinterpret_cast<uintptr_t>(x.data<float>()) % 64 == 0);
    CHECK(std::string(tops_device_name(tops_tensor_device(x.get()))) == "cpu");
  }
  CHECK(Tensor::create(TOPS_INT8, {2, 3, 4}).strides() == Shape{12, 4, 1});
}

TEST_CASE("absurd tensors are errors") {
  CHECK_REFUSED(Tensor::create(TOPS_FLOAT32, {2, -1}), SHAPE, "[2, -1]", "negative");
  CHECK_REFUSED(Tensor::create(TOPS_FLOAT32, Shape(17, 1)), SHAPE, "rank 17");
  CHECK_REFUSED(Tensor::create(TOPS_INT8, {kHuge, 4}), SHAPE, "overflows");
  CHECK_REFUSED(Tensor::create(TOPS_INT8, {kHuge, 0, 4}), SHAPE, "overflows");
  CHECK_REFUSED(Tensor::create(TOPS_FLOAT32, {kHuge}), SHAPE, "byte size", "overflows");
  CHECK_REFUSED(Tensor::create(TOPS_INT8, {INT64_MAX}), MEMORY, "cannot allocate");
  CHECK_REFUSED(Tensor::create(0, {1}), TYPE, "0 is not");
  CHECK_REFUSED(Tensor::shape_only(TOPS_FLOAT64, {kHuge}), SHAPE, "overflows");
  tops_tensor* tensor = nullptr;
  CHECK_ERROR(tops_tensor_create(nullptr, TOPS_INT8, 2, nullptr, &tensor), ARGUMENT, "shape is null");
  CHECK_ERROR(tops_tensor_create(nullptr, TOPS_INT8, -1, nullptr, &tensor), SHAPE, "rank -1");
  CHECK_ERROR(tops_tensor_create(nullptr, TOPS_INT8, 0, nullptr, nullptr), ARGUMENT, "is null");
  CHECK_ERROR(tops_tensor_flip(nullptr, 0, &tensor), ARGUMENT, "tensor is null");
  CHECK(tensor == nullptr);
  CHECK_REFUSED(run("negative", {floats({1}).broadcast({int64_t{1} << 55})}), MEMORY,
                "negative: ", "allocate");
}

TEST_CASE("scalars keep their exact value") {
  CHECK(*Tensor::scalar_int(INT64_MIN).data<int64_t>() == INT64_MIN);
  CHECK(*Tensor::scalar_uint(UINT64_MAX).data<uint64_t>() == UINT64_MAX);
  CHECK(*Tensor::scalar_float(0.1).data<double>() == 0.1);
  CHECK(*Tensor::make(tops_scalar_bool, 256).data<uint8_t>() == 1);
  CHECK(tops_tensor_kind(Tensor::scalar_int(1).get()) == TOPS_KIND_SCALAR);
  CHECK_REFUSED(Tensor::scalar_int(1).broadcast({2}), ARGUMENT, "scalar");
}

TEST_CASE("wrapped memory is released once, after the last view") {
  Floats memory = {1, 2, 3, 4};
  int releases = 0;
  tops_wrap_options options = counted(releases);
  options.byte_offset = 4;
  Tensor x = Tensor::wrap(memory.data(), TOPS_FLOAT32, {3}, {}, &options);
  CHECK(x.data<float>() == &memory[1]);
  CHECK(tops_tensor_byte_offset(x.get()) == 0);
  Tensor view = x.flip(0);
  x = {};
  CHECK(releases == 0);
  CHECK(values(view) == Floats{4, 3, 2});
  view = {};
  CHECK(releases == 1);
}

TEST_CASE("a refused wrap does not release") {
  alignas(8) std::array<char, 16> memory{};
  int releases = 0;
  const tops_wrap_options options = counted(releases);
  const auto wrap = [&](void* data, const Shape& shape, const Shape& strides) {
    return Tensor::wrap(data, TOPS_FLOAT32, shape, strides, &options);
  };
  CHECK_REFUSED(wrap(&memory[2], {2}, {}), ARGUMENT, "misaligned", "4 bytes");
  CHECK_REFUSED(wrap(nullptr, {2}, {}), ARGUMENT, "data is null");
  CHECK_REFUSED(wrap(memory.data(), {2}, {kHuge}), SHAPE, "strides", "overflows");
  CHECK_REFUSED(wrap(memory.data(), {1}, {INT64_MIN}), SHAPE, "overflows");
  CHECK_REFUSED(wrap(memory.data(), {2, 2, 2, 2}, Shape(4, kHuge / 7)), SHAPE, "overflows");
  CHECK_REFUSED(wrap(memory.data(), {2}, {-kHuge / 16}), SHAPE, "below the start");
  CHECK(releases == 0);
  CHECK(wrap(nullptr, {0, 3}, {}).count() == 0);
  CHECK(releases == 1);
}

TEST_CASE("read-only memory and its views are refused as outputs") {
  Floats memory = {1, 2};
  int releases = 0;
  const tops_wrap_options options = counted(releases, true);
  const Tensor x = Tensor::wrap(memory.data(), TOPS_FLOAT32, {2}, {}, &options);
  CHECK(values(run("negative", {x})) == Floats{-1, -2});
  CHECK_REFUSED(Command("negative").forward({floats({5, 6})}, {x.flip(0)}), ARGUMENT,
                "output 'out' is read-only");
  CHECK(memory == Floats{1, 2});
}

TEST_CASE("views show the right elements") {
  const Tensor x = counting({2, 3});
  CHECK(x.reshape({-1, 2}).shape() == Shape{3, 2});
  CHECK(x.reshape({6}).data<float>() == x.data<float>());
  CHECK(values(x.permute({-1, 0})) == Floats{0, 3, 1, 4, 2, 5});
  CHECK(values(x.slice(-1, 0, 3, 2)) == Floats{0, 2, 3, 5});
  CHECK(values(x.slice(1, 1, 3, INT64_MAX)) == Floats{1, 4});
  CHECK(x.slice(0, 2, 2).flip(0).shape() == Shape{0, 3});
  CHECK(values(x.flip(1).slice(0, 1, 2)) == Floats{5, 4, 3});
  CHECK(values(x.slice(1, 2, 3).broadcast({1, 2, 2})) == Floats{2, 2, 5, 5});
  CHECK(tops_tensor_is_contiguous(x.permute({1, 0}).get()) == 0);
  CHECK(tops_tensor_is_contiguous(x.slice(0, 1, 2).flip(0).get()) == 1);
  const Tensor shape_only = Tensor::shape_only(TOPS_INT8, {2, 3}).permute({1, 0});
  CHECK(shape_only.shape() == Shape{3, 2});
  CHECK(tops_tensor_kind(shape_only.get()) == TOPS_KIND_SHAPE);
}

TEST_CASE("impossible views are errors") {
  const Tensor x = counting({2, 3});
  CHECK_REFUSED(x.reshape({4, -1}), SHAPE, "[2, 3]", "[4, -1]");
  CHECK_REFUSED(x.reshape({-1, -1}), SHAPE, "more than one");
  CHECK_REFUSED(x.slice(0, 0, 0).reshape({0, -1}), SHAPE, "any extent");
  CHECK_REFUSED(x.permute({1, 0}).reshape({6}), SHAPE, "would need a copy");
  CHECK_REFUSED(x.permute({0, 0}), SHAPE, "each axis");
  CHECK_REFUSED(x.permute({0}), SHAPE, "each axis");
  CHECK_REFUSED(x.flip(2), SHAPE, "axis 2");
  CHECK_REFUSED(x.slice(1, 0, 4), SHAPE, "0 to 4", "axis 1");
  CHECK_REFUSED(x.slice(1, 2, 1), SHAPE, "2 to 1");
  CHECK_REFUSED(x.slice(1, 0, 1, 0), ARGUMENT, "step");
  CHECK_REFUSED(x.broadcast({3, 3}), SHAPE, "does not broadcast");
  CHECK_REFUSED(x.broadcast({-1, 2, 3}), SHAPE, "negative");
  CHECK_REFUSED(x.broadcast({kHuge, 2, 3}), SHAPE, "overflows");
}

// The values are offsets, so strides exist for a shape exactly if those of its first steps give them all.
bool has_strides(const Floats& offsets, const Shape& shape) {
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    float offset = offsets[0];
    for (int64_t axis = std::ssize(shape) - 1, step = 1; axis >= 0; step *= shape[axis--]) {
      const int64_t position = i / step % shape[axis];
      if (position > 0) offset += static_cast<float>(position) * (offsets[step] - offsets[0]);
    }
    if (offset != offsets[i]) return false;
  }
  return true;
}

TEST_CASE("reshape succeeds exactly when strides exist") {
  std::mt19937 random(1);
  const auto below = [&](int64_t n) { return static_cast<int64_t>(random() % n); };
  std::array<int, 2> outcomes{};
  for (int trial = 0; trial < 3000; ++trial) {
    Tensor x = counting({4, 1, 6, 4});
    if (below(2) == 0) x = x.slice(below(4), 0, 1).broadcast({4, 1 + below(2), 6, 4});
    if (below(2) == 0) x = x.slice(2 + below(2), 0, 2 + 2 * below(2), 1 + below(2));
    if (below(3) == 0) x = x.flip(below(4));
    if (below(3) == 0) x = x.permute({2, 1, 0, 3});
    Shape shape;
    for (int64_t rest = x.count(); rest > 1 && shape.size() < 15; rest /= shape.back()) {
      const int64_t extent = shape.size() == 14 ? rest : 1 + below(12);
      shape.push_back(rest % extent == 0 ? extent : rest);
    }
    CAPTURE(x.shape(), x.strides(), shape);
    const bool possible = has_strides(values(x), shape);
    ++outcomes[possible ? 1 : 0];
    if (possible) {
      REQUIRE(values(x.reshape(shape)) == values(x));
    } else {
      CHECK_REFUSED(x.reshape(shape), SHAPE, "would need a copy");
    }
  }
  CHECK((outcomes[0] > 300 && outcomes[1] > 300));
}

struct Producer {
  Floats memory = {0, 1, 2, 3, 4, 5};
  Shape shape = {2, 3};
  int deletions = 0;
  DLManagedTensorVersioned managed = {
      {1, 0},
      this,
      [](DLManagedTensorVersioned* self) { ++static_cast<Producer*>(self->manager_ctx)->deletions; },
      0,
      {memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0}};

  Tensor import() { return Tensor::make(tops_tensor_from_dlpack, &managed); }
};

TEST_CASE("DLPack tensors come in with no copy") {
  Producer producer;
  CHECK(producer.import().data<float>() == producer.memory.data());
  CHECK(producer.deletions == 1);

  Shape reversed = {-3, -1};
  producer.managed.dl_tensor.strides = reversed.data();
  producer.managed.dl_tensor.byte_offset = 20;
  producer.managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  producer.managed.version.minor = 99;
  producer.managed.deleter = nullptr;
  const Tensor x = producer.import();
  CHECK(values(run("square", {x})) == Floats{25, 16, 9, 4, 1, 0});
  CHECK(tops_tensor_is_read_only(x.get()) == 1);
}

TEST_CASE("a refused DLPack tensor stays the producer's") {
  Producer producer;
  const auto import_with = [&](auto change) {
    const DLManagedTensorVersioned saved = producer.managed;
    change(producer.managed.dl_tensor);
    tops_tensor* tensor = nullptr;
    tops_error* error = tops_tensor_from_dlpack(&producer.managed, &tensor);
    producer.managed = saved;
    return error;
  };
  CHECK_ERROR(import_with([&](DLTensor&) { producer.managed.version = {2, 1}; }), ARGUMENT, "version 2.1");
  CHECK_ERROR(import_with([](DLTensor& x) { x.dtype = {kDLComplex, 32, 1}; }), TYPE, "code 5", "32 bits");
  CHECK_ERROR(import_with([](DLTensor& x) { x.dtype.lanes = 4; }), TYPE, "4 lanes");
  CHECK_ERROR(import_with([](DLTensor& x) { x.device.device_type = kDLHexagon; }), DEVICE, "device type 16");
  CHECK_ERROR(import_with([](DLTensor& x) { x.ndim = 40; }), SHAPE, "rank 40");
  CHECK_ERROR(import_with([](DLTensor& x) { x.byte_offset = 1; }), ARGUMENT, "misaligned");
  CHECK_ERROR(import_with([](DLTensor& x) { x.byte_offset = UINT64_MAX; }), SHAPE, "overflows");
  CHECK_ERROR(tops_tensor_from_dlpack(&producer.managed, nullptr), ARGUMENT, "is null");
  CHECK(producer.deletions == 0);
}

TEST_CASE("an exported tensor keeps its memory until the consumer is done") {
  Floats memory = {1, 2, 3};
  int releases = 0;
  const tops_wrap_options options = counted(releases, true);
  DLManagedTensorVersioned* managed = nullptr;
  check(tops_tensor_to_dlpack(Tensor::wrap(memory.data(), TOPS_FLOAT32, {3}, {}, &options).flip(0).get(),
                              &managed));
  const DLTensor& x = managed->dl_tensor;
  CHECK(managed->version.major == 1);
  CHECK(managed->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
  CHECK((x.data == &memory[2] && x.byte_offset == 0 && x.ndim == 1 && x.shape[0] == 3 && x.strides[0] == -1));
  CHECK(x.device.device_type == kDLCPU);
  CHECK(releases == 0);
  managed->deleter(managed);
  CHECK(releases == 1);
  CHECK_ERROR(tops_tensor_to_dlpack(Tensor::scalar_int(1).get(), &managed), ARGUMENT, "scalar");
}

DLManagedTensorVersioned* exported(const Tensor& x) {
  DLManagedTensorVersioned* managed = nullptr;
  check(tops_tensor_to_dlpack(x.get(), &managed));
  return managed;
}

// Another library's tensor over an export, which it hides.
struct Relay {
  DLManagedTensorVersioned managed;
  DLManagedTensorVersioned* inner;
  int* alive;

  static Tensor round_trip(const Tensor& x, int& alive) {
    DLManagedTensorVersioned* inner = exported(x);
    auto* relay = new Relay{*inner, inner, &alive};
    ++alive;
    relay->managed.manager_ctx = relay;
    relay->managed.deleter = [](DLManagedTensorVersioned* self) {
      const auto* finished = static_cast<Relay*>(self->manager_ctx);
      --*finished->alive;
      finished->inner->deleter(finished->inner);
      delete finished;
    };
    return Tensor::make(tops_tensor_from_dlpack, &relay->managed);
  }
};

TEST_CASE("round trips through another library do not pile up") {
  constexpr int64_t kTurns = 500;
  for (const auto [front, back] : {std::array<int64_t, 2>{0, 0}, {1, 0}, {0, 1}}) {
    Floats memory(kTurns + 1, 7);
    int releases = 0;
    int alive = 0;
    int peak = 0;
    const tops_wrap_options options = counted(releases);
    Tensor x = Tensor::wrap(memory.data(), TOPS_FLOAT32, {kTurns + 1}, {}, &options);
    for (int turn = 0; turn < kTurns; ++turn) {
      x = Relay::round_trip(Tensor::make(tops_tensor_slice, x.get(), 0, front, x.shape()[0] - back, 1),
                            alive);
      peak = std::max(peak, alive);
    }
    CHECK(peak < 10);
    CHECK(x.data<float>() == &memory[front * kTurns]);
    CHECK(releases == 0);
    x = Tensor();
    CHECK((releases == 1 && alive == 0));
  }
}

TEST_CASE("two exports of the same bytes each keep their own owner") {
  Floats memory = {1, 2, 3};
  std::array<int, 2> releases = {};
  std::array<DLManagedTensorVersioned*, 2> exports = {};
  for (const int i : {0, 1}) {
    const tops_wrap_options options = counted(releases[i]);
    exports[i] = exported(Tensor::wrap(memory.data(), TOPS_FLOAT32, {3}, {}, &options));
  }
  exports[0]->deleter(exports[0]);
  CHECK(releases == std::array{1, 0});
  exports[1]->deleter(exports[1]);
  CHECK(releases == std::array{1, 1});
}

TEST_CASE("a long chain of release callbacks takes little stack") {
  float element = 1;
  int releases = 0;
  tops_wrap_options options = counted(releases);
  tops_tensor* last = nullptr;
  for (int link = 0; link < 200000; ++link) {
    check(tops_tensor_wrap(&element, TOPS_FLOAT32, 0, nullptr, nullptr, &options, &last));
    options.release = [](void* before) { tops_tensor_release(static_cast<tops_tensor*>(before)); };
    options.context = last;
  }
  tops_tensor_release(last);
  CHECK(releases == 1);
}

TEST_CASE("every type has its DLPack code, both ways") {
  constexpr std::array kCodes = {kDLBool,  kDLInt,           kDLInt,         kDLInt,     kDLInt,    kDLUInt,
                                 kDLUInt,  kDLUInt,          kDLUInt,        kDLFloat,   kDLBfloat, kDLFloat,
                                 kDLFloat, kDLFloat8_e4m3fn, kDLFloat8_e5m2, kDLComplex, kDLComplex};
  for (tops_dtype dtype = TOPS_BOOL; dtype <= kLastDtype; ++dtype) {
    DLManagedTensorVersioned* managed = nullptr;
    check(tops_tensor_to_dlpack(Tensor::create(dtype, {}).get(), &managed));
    CHECK(managed->dl_tensor.dtype.code == kCodes[dtype - 1]);
    CHECK(managed->dl_tensor.dtype.bits == 8 * tops_dtype_size(dtype));
    CHECK(Tensor::make(tops_tensor_from_dlpack, managed).dtype() == dtype);
  }
}

}  // namespace
}  // namespace tops::test
