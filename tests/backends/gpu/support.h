// Tensors on the device under test, which TEST_DEVICE names.
#pragma once

#include "support/api.h"

namespace tops::test {

std::string device_type();
const tops_device* device(int index = 0);
// Skips the test case if there is none.
const tops_device* second_device();

Stream wrap_stream(const tops_device* on, void* native);

// A null `target` is the CPU.
Tensor copy_to(const tops_device* target, const Tensor& x, const Stream& stream);
// Waits for the stream.
Floats fetch(const Tensor& x, const Stream& stream);
Tensor plus_one(const Tensor& x, const Stream& stream);

}  // namespace tops::test
