// graph/executor has the plan, which is a compiled graph.
//
//   plan.h                    This file
//   program.h                 The steps that the passes leave, which hold for all sizes
//   binder.h, binding.h       Those steps at one set of sizes, with their kernels and their memory planned
//   pool.h                    The bindings and the arenas that runs borrow
//   run.h                     One run, which makes an ordinary call for each step
//   arguments.h, scalars.h    Checking a run's tensors, and copying its scalars to the steps
//   description.h, profile.h  What a plan tells of itself, and of a run
//
// For a graph with one input and one output:
//
//   tops_plan plan(graph.recording(), default_stream(), {});
//   tops_tensor* result = nullptr;  // the first run creates it, and the second writes it again
//   plan.run({&first_batch, 1}, {&result, 1});
//   plan.run({&second_batch, 1}, {&result, 1});
#pragma once

#include "graph/executor/description.h"
#include "graph/executor/pool.h"
#include "graph/executor/profile.h"

struct tops_plan {
 public:
  tops_plan(tops::graph::Recording recording, tops_stream& stream, const tops_compile_options& options);

  void run(tops::GivenTensors inputs, tops::GivenResults outputs, tops_profile* profile = nullptr);
  void prepare(tops::GivenTensors inputs, tops::GivenResults outputs);

  const tops::graph::Description& description() const { return description_; }
  tops_plan_usage usage() const;
  const char* dot() const;

 private:
  const tops::graph::BoundSegment& warm_up(tops::graph::Pool::Loan& loan, tops::GivenTensors inputs,
                                           bool are_recorded);

  tops::Ref<tops_stream> stream_;
  tops::graph::Program program_;
  tops::graph::ArgumentChecks checks_;
  tops::graph::Description description_;
  tops::graph::Pool pool_;
  mutable std::mutex dot_mutex_;
  mutable std::string dot_;
};
