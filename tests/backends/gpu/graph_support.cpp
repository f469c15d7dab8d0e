#include "backends/gpu/graph_support.h"

#include <dlfcn.h>

#include <cstdlib>

namespace tops::test {

std::optional<emulator::Counts> counts_during(const std::function<void()>& work) {
  const char* file = std::getenv("EMULATOR_LIBRARY");
  if (file == nullptr) {
    work();
    return std::nullopt;
  }
  void* library = dlopen(file, RTLD_NOW | RTLD_NOLOAD);
  REQUIRE(library != nullptr);
  const auto* now = static_cast<const emulator::Counts*>(dlsym(library, "emulator_counts"));
  REQUIRE(now != nullptr);
  const emulator::Counts before = *now;
  work();
  return emulator::Counts{now->launches - before.launches, now->allocations - before.allocations,
                          now->compilations - before.compilations};
}

void OnDevice::check_same_bits(const Tensors& found, const Tensors& expected) const {
  REQUIRE(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    const Tensors on_host = {copy_to(nullptr, found[i], stream), copy_to(nullptr, expected[i], stream)};
    stream.wait();
    CAPTURE(i);
    CHECK((bits_of(on_host[0]) == bits_of(on_host[1])));
  }
}

Tensors OnDevice::run_prepared(const Plan& plan, const Tensors& inputs, const Tensors& likes,
                               std::optional<int64_t> launches) const {
  Tensors outputs;
  for (const Tensor& like : likes) outputs.push_back(Tensor::create(like.dtype(), like.shape(), device()));
  if (const auto counts = counts_during([&] { plan.run(inputs, outputs); })) {
    CHECK(counts->allocations == 0);
    CHECK(counts->compilations == 0);
    if (launches) CHECK(counts->launches == *launches);
  }
  return outputs;
}

}  // namespace tops::test
