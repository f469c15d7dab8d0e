// tensorops.Plan.
#pragma once

#include <tensorops/graph.h>

#include "invocation.h"

namespace tops::python {

class Plan {
 public:
  Plan(const tops_graph* graph, Stream stream);

  const tops_plan_info& info() const { return *tops_plan_describe(handle_.get()); }
  const char* dot() const;
  // `given` has an array or None for each output, or is empty. What is given is what is returned.
  nb::list run(const Invocation& invocation, const nb::tuple& given) const;

 private:
  struct Release {
    void operator()(tops_plan* plan) const;
  };

  Stream stream_;  // so that the package still counts it among those to wait for
  std::unique_ptr<tops_plan, Release> handle_;
};

void bind_plans(nb::module_& module);

}  // namespace tops::python
