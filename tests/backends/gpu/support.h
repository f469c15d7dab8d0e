// The tests that CUDA and Metal share, and their helpers. TEST_DEVICE names the device under test.
//
//   kernels_test.cpp, rows_test.cpp, sorting_test.cpp  large problems, judged through problems.h
//   chains_test.cpp, plans_test.cpp                    fused kernels and plans, through graph_support.h
//   streams_test.cpp                                   streams, events and memory
//   emulator/                                          compiling a kernel for the host, and running its grid
//
//   const Stream stream(0, device());
//   const Tensor x = copy_to(device(), counting({3000}), stream);
//   CHECK(fetch(plus_one(x, stream), stream) == values(counting({3000}, 1)));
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
