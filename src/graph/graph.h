// src/graph is the graph compiler: it records commands, differentiates them, and compiles them into a plan.
// include/tensorops/graph.h has the rules, and docs/internals/graph-compiler.md explains the design.
//
//   graph.h     This file: the graph that the C API records on, its symbols and its named axes
//   versions.h  Writes to results, which make new versions of them
//   ir/         The recorded nodes, values and buffers, which every other part reads or rewrites
//   autodiff/   Appends a backward pass to a recording
//   passes/     Scheduling, fusion, shape inference, preparing and memory planning
//   executor/   The plan, which applies the passes and then runs the steps
//
// To record exp(x), compile it and run it on a tensor like `example`:
//
//   const Ref<tops_graph> graph(new tops_graph(kCpu));
//   const TensorRef x = graph->input(example);
//   const tops_tensor* input = x.get();
//   tops_tensor* output = nullptr;
//   graph->forward(make_command("exp"), {&input, 1}, {&output, 1}, 0);
//   graph->output(*TensorRef(output));
//   tops_plan plan(graph->recording(), default_stream(), {});
//   tops_tensor* result = nullptr;
//   input = &example;
//   plan.run({&input, 1}, {&result, 1});
#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "graph/autodiff/checkpoints.h"
#include "graph/versions.h"

struct tops_graph final : tops::Counted {
 public:
  explicit tops_graph(const tops_device& device) : recording_(device), stream_(device, *this) {}

  tops_stream& stream() { return stream_; }

  tops::TensorRef input(const tops_tensor& like);
  tops::TensorRef scalar(const tops_tensor& like);
  void set_seed(const tops_tensor* seed, const tops_tensor* offset);
  tops::TensorRef bind(const tops_tensor& tensor);
  tops::TensorRef view(const tops_tensor& tensor, const tops::ViewStep& step);
  tops::TensorRef reshape_or_copy(const tops_tensor& tensor, const tops::Dims& shape);
  void output(const tops_tensor& tensor);
  void advance();

  void name_axis(const tops_tensor& symbol, int64_t axis, std::string_view name);
  int64_t size(std::string_view expression);
  void set_example_extent(int64_t extent);
  using Ports = std::vector<tops::graph::Port> tops::graph::Recording::*;
  void name_port(Ports ports, int32_t index, std::string_view name);

  void forward(const tops_command& command, tops::GivenTensors inputs, tops::GivenResults outputs,
               uint64_t wanted);
  void backward(const tops_command& command, const tops::BackwardArguments& given);
  void grad(const tops_tensor& result, const tops_tensor* seed, tops::GivenTensors by, tops_tensor** grads);
  void begin_checkpoint();
  void end_checkpoint();

  // A copy of all that is there so far.
  tops::graph::Recording recording() const;

 private:
  using Id = tops::graph::Id;
  class Entries;

  // Whether the tensor is one of this graph's symbols, or else on its device if it has elements.
  bool is_usable(const tops_tensor& tensor) const;
  void check_usable(const tops_tensor& tensor, std::string_view name) const;
  // It must be usable, and not a scalar or merely a shape.
  Id value_with_elements(const tops_tensor& tensor, const char* name);
  Id value_of(const tops_tensor* tensor);
  // The scalar input that a symbol stands for; any other tensor as it is.
  const tops_tensor& scalar_or_self(const tops_tensor& tensor) const;
  tops::TensorRef symbol_for(Id value);
  tops::TensorRef add_input(Id value);
  int64_t last_number() const { return std::max<int64_t>(command_count_ - 1, 0); }
  // With no operands yet.
  tops::graph::Node node_for(tops::graph::Node::Kind kind, const tops_command& command) const;
  void make_writable(tops::GivenResults targets);
  void record(tops::graph::Node node, Entries& written, tops::GivenResults results);

  mutable std::mutex mutex_;
  tops::graph::Recording recording_;
  tops::graph::Versions versions_{recording_};
  std::vector<tops::graph::Checkpoint> checkpoints_;
  int64_t open_checkpoints_ = 0;
  int checkpoint_start_ = 0;                       // the position at which the outermost of those began
  std::unique_ptr<tops::graph::History> history_;  // from the first gradient on
  tops_stream stream_;
  tops::graph::Seed seed_;                               // of the next random ops
  std::unordered_map<const tops_tensor*, Id> captured_;  // the dense tensors that were operands themselves
  std::unordered_set<Id> output_buffers_;
  Id past_buffers_ = 0;  // how many there were at the last advance
  int64_t command_count_ = 0;
  int64_t example_extent_ = 1;
};

namespace tops {

// Null unless the tensor is a symbol.
tops_graph* graph_of(const tops_tensor& tensor);

}  // namespace tops
