// The times of the steps of one run, and their presentation as a table and as a trace.
#pragma once

#include <tensorops/graph.h>

#include <chrono>
#include <deque>

#include "dispatch/loop_times.h"
#include "dispatch/workspace.h"
#include "graph/ir/node.h"

struct tops_profile {
 public:
  // A run calls these. The first returns where each step is to note its parallel loops.
  tops::LoopTimes& start(tops_stream& stream);
  void start_step(const tops::graph::Node& node, const tops::Preparation& preparation,
                  tops_tensor* const* operands);
  void end_step(tops_stream& stream);
  void finish();

  const std::vector<tops_step_info>& steps() const { return steps_; }
  const std::string& table() const { return table_; }
  const std::string& trace() const { return trace_; }

 private:
  using Clock = std::chrono::steady_clock;

  double now() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void write_table();
  void write_trace();

  Clock::time_point start_;
  std::vector<tops_step_info> steps_;
  tops::LoopTimes step_loops_;
  std::vector<std::vector<tops::LoopTimes::Entry>> loops_;  // by step
  std::deque<std::string> texts_;                           // what the steps point at
  std::string table_;
  std::string trace_;
};
