// A plan of the C API. tensorops.Plan is in _plan.py.
#pragma once

#include <tensorops/graph.h>

#include <span>
#include <vector>

#include "stream.h"
#include "tensor.h"

namespace tops::python {

class Executable {
 public:
  Executable(const tops_graph* graph, Stream stream);

  const tops_plan_info& info() const { return *tops_plan_describe(handle_.get()); }
  const Stream& stream() const { return stream_; }
  const char* dot() const;
  // Makes each null entry of `results`.
  void run(std::span<const tops_tensor* const> inputs, std::vector<TensorRef>& results) const;

 private:
  struct Release {
    void operator()(tops_plan* plan) const;
  };

  Stream stream_;  // so that the package still counts it among those to wait for
  std::unique_ptr<tops_plan, Release> handle_;
};

// One that Python holds.
struct HeldExecutable {
  std::shared_ptr<const Executable> executable;
};

// An array for a result to be written to.
TensorRef read_target(nb::handle array, const Stream& stream);

void bind_plans(nb::module_& module);

}  // namespace tops::python
