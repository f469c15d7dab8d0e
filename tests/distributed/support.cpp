#include "distributed/support.h"

#include <cstdlib>

namespace tops::test {

Communicator::Communicator(tops_communicator_options options) {
  options.size = sizeof options;
  check(tops_communicator_create(&options, &number));
  rank = tops_communicator_rank(number);
  size = tops_communicator_size(number);
}

Command Communicator::command(const char* op, Attrs attrs) const {
  attrs.push_back(int_attr("communicator", number));
  return Command(op, attrs);
}

Tensor Communicator::run(const char* op, const Tensor& x, const Attrs& attrs, const Tensor& out) const {
  return command(op, attrs).forward({x}, {out}, stream())[0];
}

const Communicator& world() {
  static const auto* const only = new Communicator();
  return *only;
}

const Stream& stream() {
  static const auto* const only = [] {
    const char* name = std::getenv("TEST_DEVICE");
    const tops_device* device = nullptr;
    check(tops_device_find(name != nullptr ? name : "cpu", &device));
    return new Stream(0, device);
  }();
  return *only;
}

bool is_on_cpu() { return tops_stream_device(stream().get()) == tops_stream_device(nullptr); }

Tensor to_device(const Tensor& x) {
  const Tensor room = Tensor::create(x.dtype(), x.shape(), tops_stream_device(stream().get()));
  return Command("copy").forward({x}, {room}, stream())[0];
}

Tensor to_host(const Tensor& x) {
  Tensor copy = Command("copy").forward({x}, {Tensor::create(x.dtype(), x.shape())}, stream())[0];
  stream().wait();
  return copy;
}

}  // namespace tops::test
