// A program bound to the sizes of some inputs. It holds no memory on the device, and one run at a time uses
// it.
#pragma once

#include <optional>

#include "graph/executor/binder.h"

namespace tops::graph {

// All that a binding depends on: the shapes and strides of the inputs that vary, and the named scalars.
using SizeKey = std::vector<int64_t>;

// It allocates only if `key` has never been written for this program.
void write_key(const Program& program, GivenTensors inputs, SizeKey& key);

class Binding {
 public:
  // The inputs must have been checked. If `are_recorded`, they are the program's own. The program and the
  // stream must outlive this.
  Binding(const Program& program, tops_stream& stream, GivenTensors inputs, bool are_recorded);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;

  const SizeKey& key() const { return key_; }
  // What it counts for in a plan's limit.
  size_t weight() const { return first_.tensors.size() + first_.steps.size(); }
  const BoundSegment& first() const { return first_; }
  Workspace& workspace() { return workspace_; }

  // Starts a run with these inputs' scalars, and gives its first segment.
  BoundSegment& start(GivenTensors inputs);
  // Gives a later segment, once `set_result` has had each result of the dynamic op before it.
  BoundSegment& next(const Segment& segment);
  void set_result(Id value, const tops_tensor& made) { binder_->inference().set_layout(value, made); }

  // Points a segment's operands at a run's memory.
  void place(BoundSegment& segment, const tops_tensor& arena, std::span<const tops_tensor* const> blocks);
  // Lets go of the run's tensors.
  void finish() noexcept;

 private:
  const Program& program_;
  SizeKey key_;
  Values values_;
  Workspace workspace_;
  std::unique_ptr<Binder> binder_;  // kept only if there are later segments
  ShapeInference::Cursor after_first_;
  BoundSegment first_;
  BoundSegment later_;
  const void* first_arena_ = nullptr;  // where the operands of the first segment point
};

}  // namespace tops::graph
