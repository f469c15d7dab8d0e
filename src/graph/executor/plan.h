// graph/executor has the plan, which is a compiled graph. Its constructor applies the passes and allocates
// the arena. A run then makes one ordinary call for each step.
//
//   plan.h       This file
//   arguments.h  Checks the tensors that a run is given
//   scalars.h    Copies a run's scalars and seeds to the steps that read them
//
// For a graph with one input and one output:
//
//   tops_plan plan(graph.recording(), default_stream(), {});
//   tops_tensor* result = nullptr;  // the first run creates it, and the second writes it again
//   plan.run({&first_batch, 1}, {&result, 1});
//   plan.run({&second_batch, 1}, {&result, 1});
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
  struct ArgumentOperand {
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
  tops::graph::DryRunRecords dry_runs_;
  tops::graph::Arena arena_;
  tops::TensorRef memory_;
  std::vector<tops::TensorRef> tensors_;  // for each value that a step has
  std::vector<tops_tensor*> operands_;    // the reads and writes of one step after another
  std::vector<ArgumentOperand> argument_operands_;
  std::vector<tops::TensorRef> created_;  // for each output, during a run
  tops::Workspace workspace_;
  size_t first_commit_;  // the first step that writes an input or a bound tensor
  tops_plan_info info_;
  tops::PerProcessMutex run_mutex_;
  mutable std::mutex dot_mutex_;
  mutable std::string dot_;
};
