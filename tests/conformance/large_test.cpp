// Sizes that a reference in long double would take too long over.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstring>

#include "conformance/evaluate.h"
#include "conformance/samples.h"

namespace tops::conformance {
namespace {

// More than the caches hold, so that kernels stream their stores.
constexpr int64_t kUncachedBytes = 32 << 20;
constexpr uint8_t kGuard = 0xa5;
constexpr int64_t kGuardBytes = 256;

Bytes bytes_of(const Array& array) {
  const size_t size = size_of(array.dtype);
  Bytes bytes(array.bits.size() * size);
  for (size_t i = 0; i < array.bits.size(); ++i) std::memcpy(&bytes[i * size], &array.bits[i], size);
  return bytes;
}

// An array, again and again along a new first axis, with guards and at an odd alignment.
class Repeated {
 public:
  Repeated(const Array& array, int64_t times) : dtype_(array.dtype), shape_(array.shape) {
    const Bytes once = bytes_of(array);
    shape_.insert(shape_.begin(), times);
    bytes_.reserve(times * once.size() + 3 * kGuardBytes);
    bytes_.assign(start(), kGuard);
    for (int64_t i = 0; i < times; ++i) bytes_.insert(bytes_.end(), once.begin(), once.end());
    bytes_.insert(bytes_.end(), kGuardBytes, kGuard);
  }

  client::Tensor tensor() { return client::Tensor::wrap(&bytes_[start()], dtype_, shape_); }
  void erase() { std::fill(bytes_.begin(), bytes_.end(), kGuard); }
  bool operator==(const Repeated&) const = default;

 private:
  int64_t start() const { return kGuardBytes + size_of(dtype_); }

  tops_dtype dtype_;
  Shape shape_;
  Bytes bytes_;
};

void check_repeated(const Target& backend, const Problem& problem) {
  const Array once = evaluate(backend, problem);
  const int64_t times =
      kUncachedBytes / std::max(std::ssize(bytes_of(once)), std::ssize(bytes_of(problem.inputs[0]))) + 1;
  std::vector<Repeated> inputs;
  client::Tensors tensors;
  inputs.reserve(problem.inputs.size());
  const client::Stream& stream = backend.streams[1];
  for (const Array& input : problem.inputs)
    tensors.push_back(near(stream, inputs.emplace_back(input, times).tensor()));
  const Repeated expected(once, times);
  Repeated out = expected;
  out.erase();
  const client::Tensor result = near(stream, out.tensor());
  command_for(problem, backend.name).forward(tensors, {result}, stream);
  bring_back(stream, result, out.tensor());
  CHECK((out == expected));
}

}  // namespace

TEST_CASE("results too big for the caches have the bits of small ones", "[huge]") {
  const Target& backend = each_backend();
  require_types({TOPS_BOOL, TOPS_INT8, TOPS_FLOAT16, TOPS_FLOAT32});
  Random random(1);
  const auto rows = [&random](tops_dtype type) { return random.array(type, {7, 134}, Values::Ordinary); };
  const Array x = rows(TOPS_FLOAT32);
  const Array positions = random.array(TOPS_INT8, {7}, Values::Ordinary);
  // Reductions read these in another way than short ones.
  const auto long_rows = [&random](tops_dtype type) {
    return random.array(type, {3, 8333}, Values::Ordinary);
  };
  const Attrs last_axis = {list_attr("axes", {-1})};
  for (const Problem& problem :
       std::vector<Problem>{{"copy", {}, {x}},
                            {"cast", {dtype_attr("dtype", TOPS_FLOAT16)}, {x}},
                            {"cast", {dtype_attr("dtype", TOPS_FLOAT32)}, {rows(TOPS_INT8)}},
                            {"abs", {}, {rows(TOPS_INT8)}},
                            {"square", {}, {rows(TOPS_FLOAT16)}},
                            {"add", {}, {x, rows(TOPS_FLOAT32)}},
                            {"less", {}, {x, rows(TOPS_FLOAT32)}},
                            {"rotate_half", {bool_attr("negate", true)}, {x}},
                            {"rope", {}, {x, positions}},
                            {"sum", last_axis, {x}},
                            {"sum", last_axis, {long_rows(TOPS_FLOAT32)}},
                            {"min", last_axis, {long_rows(TOPS_FLOAT32)}},
                            {"exp", {}, {x}},
                            {"var", last_axis, {x}},
                            {"argmax", {int_attr("axis", -1)}, {x}},
                            {"cumulative_sum", {int_attr("axis", -1)}, {x}},
                            {"distance", last_axis, {x, rows(TOPS_FLOAT32)}}}) {
    check_repeated(backend, problem);
  }
}

}  // namespace tops::conformance
