// One run of a plan.
#pragma once

#include "graph/executor/pool.h"
#include "graph/executor/profile.h"

namespace tops::graph {

class Run {
 public:
  // All must outlive this. `profile` may be null.
  Run(const Program& program, const ArgumentChecks& checks, tops_stream& stream, tops_profile* profile)
      : program_(program), checks_(checks), stream_(stream), profile_(profile), hold_(stream) {}

  void execute(Pool& pool, GivenTensors inputs, GivenResults outputs);

 private:
  void run_segments(Pool::Loan& loan, GivenTensors inputs, GivenResults outputs);
  void provide_results(const Segment& segment, const BoundSegment& bound, Runner& runner,
                       GivenResults outputs);
  void run_steps(BoundSegment& bound, Workspace& workspace, const tops_tensor& arena, Pool::Loan& loan);
  void run_step(BoundSegment::Step& step, BoundSegment& bound, Workspace& workspace, const tops_tensor& arena,
                Runner& runner);
  void own_results(const Node& dynamic, tops_tensor** made, Runner& runner) const;
  void use_results(const Node& dynamic, Binding& binding, Runner& runner, GivenResults outputs);
  Block block_of(Id value) const { return program_.blocks[program_.r.buffer_of(value)]; }
  void refuse_collectives(std::string_view reason) const;

  const Program& program_;
  const ArgumentChecks& checks_;
  tops_stream& stream_;
  tops_profile* profile_;
  tops_stream::Hold hold_;  // it may drop tensors, whose release callbacks must find the run over
  size_t started_ = 0;      // how many of the program's steps have
};

}  // namespace tops::graph
