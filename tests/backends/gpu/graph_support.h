// Plans on the device under test.
#pragma once

#include <optional>

#include "backends/gpu/emulator/counts.h"
#include "backends/gpu/support.h"
#include "graph/programs.h"

namespace tops::test {

// What the driver is asked to do during some work. Only an emulator tells.
std::optional<emulator::Counts> counts_during(const std::function<void()>& work);

class OnDevice {
 public:
  Tensor up(const Tensor& x) const { return copy_to(device(), x, stream); }
  Tensor noise(const Shape& shape, uint64_t seed = 0, tops_dtype dtype = TOPS_FLOAT32) const {
    return up(random_tensor(dtype, shape, seed));
  }

  // Waits for the stream.
  void check_same_bits(const Tensors& found, const Tensors& expected) const;

  // Runs a plan into new tensors like `likes`, and checks that it allocates and compiles nothing, and that it
  // launches as many kernels as is given.
  Tensors run_prepared(const Plan& plan, const Tensors& inputs, const Tensors& likes,
                       std::optional<int64_t> launches = {}) const;

  Stream stream = Stream(0, device());
  Ops eager = Ops(stream.get());
};

}  // namespace tops::test
