// What is particular to Metal.
#include "gpu/support.h"

namespace tops::test {

TEST_CASE("float64 is declined, and the next call works") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Stream stream(0, device());
  const Tensor x = copy_to(device(), counting({1, 2}), stream);
  const Tensor wide = copy_to(device(), Tensor::of<double>({1, 2}, {1, 2}), stream);
  const tops_attr to_float64 = dtype_attr("dtype", TOPS_FLOAT64);
  CHECK_REFUSED(plus_one(wide, stream), UNSUPPORTED, "add", "Metal has no float64");
  CHECK_REFUSED(Command("cast", {to_float64}).forward({x}, {}, stream), UNSUPPORTED, "Metal has no float64");
  CHECK_REFUSED(Command("radius_search", {float_attr("radius", 1), to_float64}).forward({x, x}, {}, stream),
                UNSUPPORTED, "Metal has no float64");
  CHECK(fetch(plus_one(x, stream), stream) == Floats{1, 2});
}

TEST_CASE("views are offsets into one buffer, which is bound once") {
  const Stream stream(0, device());
  const Tensor x = copy_to(device(), counting({6}), stream);
  const Tensor low = x.slice(0, 0, 3);
  const Tensor high = x.slice(0, 3, 6);
  CHECK(tops_tensor_data(high.get()) == tops_tensor_data(x.get()));
  CHECK(tops_tensor_byte_offset(high.get()) == 12);
  Command("add").forward({low, high}, {high}, stream);
  CHECK(fetch(x, stream) == Floats{0, 1, 2, 3, 5, 7});
}

// Only the emulator is sure to notice.
TEST_CASE("a command buffer's error is reported at the next wait, once", "[.fault]") {
  const Stream stream(0, device());
  const Tensor x = copy_to(device(), counting({4}), stream);
  const tops_wrap_options options = {sizeof(options), 1, device(), 0, nullptr, nullptr};
  plus_one(Tensor::wrap(tops_tensor_data(x.get()), TOPS_FLOAT32, {400}, {}, &options), stream);
  CHECK_REFUSED(stream.wait(), DEVICE, "Metal failed", "address fault");
  CHECK(fetch(plus_one(x, stream), stream) == Floats{1, 2, 3, 4});
}

}  // namespace tops::test
