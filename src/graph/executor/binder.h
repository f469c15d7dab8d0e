// Binds a program's steps to sizes, one segment after another: it infers the shapes, prepares the kernels and
// plans the memory.
#pragma once

#include "graph/executor/program.h"
#include "graph/executor/scalars.h"
#include "graph/passes/prepare.h"
#include "graph/passes/stacks.h"

namespace tops::graph {

// A segment at one set of sizes. A run has only to point its operands at that run's memory.
struct BoundSegment {
  struct Step {
    const Node* node;
    size_t index;  // of the program's step that it is, or is a member of
    tops_command command;
    size_t first_operand = 0;
    const Preparation* preparation = nullptr;
    int64_t scratch = 0;  // an offset in the arena
    int64_t loops = -1;   // how many parallel loops it had in its last run, if there was one
  };
  struct Placed {
    tops_tensor* tensor;
    Block block;
    int64_t offset;
  };

  std::vector<Step> steps;
  std::vector<tops_tensor*> operands;  // the reads and writes of one step after another
  std::vector<Placed> in_arena;
  std::vector<Placed> in_blocks;
  std::vector<TensorRef> results;  // the layout of each of Segment::results
  int64_t arena_bytes = 0;
  ScalarCopies scalars;

  // What those point into.
  std::vector<TensorRef> tensors;
  std::forward_list<FusedCall> chains;
  std::forward_list<StackCall> stacks;
  std::forward_list<Node> sums;
  std::forward_list<Preparation> preparations;
};

class Binder {
 public:
  // All must outlive this. `values` starts as a copy of the program's.
  Binder(const Program& program, tops_stream& stream, Values& values, Workspace& workspace);

  ShapeInference& inference() { return inference_; }

  // The segments before it must have been bound, and their dynamic ops' results given to `inference`.
  BoundSegment bind(const Segment& segment, bool is_recorded);

 private:
  void add_step(const Node& node, size_t index, BoundSegment& bound);
  bool add_chain(const Node& node, size_t index, BoundSegment& bound);
  void stack_convs(BoundSegment& bound);
  void add_operands(BoundSegment& bound);
  tops_tensor* operand_for(Id value, BoundSegment& bound);
  Id root_of(Id value) const;

  const Program& program_;
  tops_stream& stream_;
  Values& values_;
  Workspace& workspace_;
  ShapeInference inference_;
  MemoryPlanner planner_;
  Operand nowhere_;

  // For the segment that is being bound. An entry counts if it has this `round_`.
  template <class T> struct Stamped {
    int64_t round = 0;
    T entry = {};
  };
  int64_t round_ = 0;
  std::vector<Stamped<tops_tensor*>> operands_;  // by value
  std::vector<Stamped<int64_t>> addresses_;      // by root: how far into `nowhere_` it seems to lie
  int64_t next_address_ = 0;
  std::vector<Id> placed_roots_;  // for each of BoundSegment::in_arena
};

}  // namespace tops::graph
