// What a plan tells of itself.
#pragma once

#include "graph/executor/arguments.h"
#include "graph/executor/binder.h"

namespace tops::graph {

struct Description {
  // It points into the program.
  Description(const Program& program, const ArgumentChecks& checks);
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

  // Fills in the rest of `plan`, from the first segment at the recorded sizes.
  void count_steps(const Program& program, const BoundSegment& first);

  tops_plan_info plan;
  std::vector<tops_value_info> inputs;
  std::vector<tops_value_info> outputs;

 private:
  std::forward_list<std::vector<const char*>> axis_names_;
};

}  // namespace tops::graph
