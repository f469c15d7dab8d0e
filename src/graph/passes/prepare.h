// Prepares a plan's steps: learns which kernels take each, and how much scratch memory they need.
#pragma once

#include <forward_list>
#include <unordered_map>

#include "dispatch/workspace.h"
#include "graph/passes/step_memory.h"

namespace tops::graph {

// Memory that seems to be on the device, for operands that have none yet. Where memory has addresses, no
// allocator gives these.
Operand nowhere_on(const tops_device& device);

class Preparer {
 public:
  // All must outlive this. Afterwards `workspace` can replay any of the records without allocating.
  Preparer(tops_stream& stream, Workspace& workspace, std::forward_list<Preparation>& records);

  // `memories` has a number for each tensor, equal for those that may overlap, or kNoId if it has no
  // elements. Steps that differ only in where their operands lie share a record. Fails if no backend takes
  // the step.
  const Preparation& prepare(const Node& node, const tops_command& command, std::span<tops_tensor*> tensors,
                             std::span<const Id> memories);

 private:
  void find_regions(const Node& node, std::span<const Id> memories);
  void write_signature(const Node& node, const tops_command& command);

  tops_stream& stream_;
  Workspace& workspace_;
  std::forward_list<Preparation>& records_;
  Operand scratch_;
  StepMemory step_;
  std::vector<std::pair<Id, int>> entries_;  // the step's, sorted by memory
  std::string signature_;
  std::unordered_map<std::string, const Preparation*> known_;
};

}  // namespace tops::graph
