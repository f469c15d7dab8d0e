// A plan of the C API. tensorops.Plan is in _plan.py.
#pragma once

#include <tensorops/graph.h>

#include <span>
#include <vector>

#include "stream.h"
#include "tensor.h"

namespace tops::python {

using ProfileRef = std::unique_ptr<tops_profile, decltype(&tops_profile_release)>;

class Executable {
 public:
  using Inputs = std::span<const tops_tensor* const>;

  // `trades` has tops_trade bits.
  Executable(const tops_graph* graph, Stream stream, uint32_t trades = 0);

  const tops_plan_info& info() const { return *tops_plan_describe(handle_.get()); }
  tops_plan_usage usage() const;
  const char* dot() const;
  // Fails if the plan does not take inputs of these sizes.
  void prepare(Inputs inputs) const;
  // Makes each null entry of `results`. With `profile`, it times the steps.
  void run(Inputs inputs, std::vector<TensorRef>& results, ProfileRef* profile = nullptr) const;

 private:
  struct Release {
    void operator()(tops_plan* plan) const;
  };

  Stream stream_;  // so that the package still counts it among those to wait for
  std::unique_ptr<tops_plan, Release> handle_;
};

// An array for a result to be written to.
TensorRef read_target(nb::handle array, const Stream& stream);

}  // namespace tops::python
