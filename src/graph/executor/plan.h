// A compiled graph.
#pragma once

#include <tensorops/graph.h>

#include "graph/executor/arguments.h"
#include "graph/executor/scalars.h"
#include "graph/passes/dry_run.h"
#include "platform/locks.h"

struct tops_plan {
 public:
  tops_plan(tops::graph::Recording recording, tops_stream& stream, const tops_compile_options& options);

  void run(tops::GivenTensors inputs, tops::GivenResults outputs);

  const tops_plan_info& info() const { return info_; }
  const char* dot() const;

 private:
  // An operand that lies in the memory of one of a run's inputs or outputs.
  struct Moving {
    tops_tensor* tensor;
    int argument;  // the outputs follow the inputs
    int64_t offset;
  };

  void place_values(const tops::graph::InPlaceRoots& roots);
  void refuse_collectives(size_t started, std::string_view reason) const;

  tops::Ref<tops_stream> stream_;
  tops::graph::Recording program_;
  tops::graph::RunScalars scalars_;
  tops::graph::ArgumentChecks checks_;
  tops::graph::Scripts scripts_;
  tops::graph::Arena arena_;
  tops::TensorRef memory_;
  std::vector<tops::TensorRef> tensors_;  // for each value that a step has
  std::vector<tops_tensor*> operands_;    // the reads and writes of one step after another
  std::vector<Moving> moving_;
  std::vector<tops::TensorRef> created_;  // for each output, during a run
  tops::Workspace workspace_;
  size_t first_commit_;  // the first step that writes an input or a bound tensor
  tops_plan_info info_;
  tops::graph::PerProcessMutex run_mutex_;
  mutable std::mutex dot_mutex_;
  mutable std::string dot_;
};
