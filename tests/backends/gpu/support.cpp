#include "backends/gpu/support.h"

#include <cstdlib>

namespace tops::test {

std::string device_type() {
  const char* type = std::getenv("TEST_DEVICE");
  if (type == nullptr) throw std::runtime_error("set TEST_DEVICE to cuda or metal");
  return type;
}

const tops_device* device(int index) {
  const tops_device* found = nullptr;
  check(tops_device_find((device_type() + ":" + std::to_string(index)).c_str(), &found));
  return found;
}

const tops_device* second_device() {
  try {
    return device(1);
  } catch (const Error& error) {
    if (error.code() == TOPS_ERROR_NOT_FOUND) SKIP("there is only one device");
    throw;
  }
}

Stream wrap_stream(const tops_device* on, void* native) {
  return Stream(
      tops_stream_options{sizeof(tops_stream_options), 0, on, nullptr, nullptr, native, 1, nullptr, nullptr});
}

Tensor copy_to(const tops_device* target, const Tensor& x, const Stream& stream) {
  return Command("copy").forward({x}, {Tensor::create(x.dtype(), x.shape(), target)}, stream)[0];
}

Floats fetch(const Tensor& x, const Stream& stream) {
  const Tensor on_host = copy_to(nullptr, x, stream);
  stream.wait();
  return values(on_host);
}

Tensor plus_one(const Tensor& x, const Stream& stream) {
  return Command("add").forward({x, Tensor::scalar_int(1)}, {}, stream)[0];
}

}  // namespace tops::test
