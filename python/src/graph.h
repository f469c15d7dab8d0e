// A graph of the C API that is recorded from the steps of a tape.
#pragma once

#include <unordered_map>

#include "recording.h"

namespace tops::python {

class Tape;

class Graph {
 public:
  // How it takes those of the tape's arrays and scalars that do not vary.
  enum class Arrays { Inputs, Bound };

  Graph(const Tape& tape, Arrays arrays);
  // All of a part, to be compiled. `freedoms` has one for each group of its outline, or is empty. `sizes`
  // are the outline's for those, and become the first inputs.
  Graph(const Tape& tape, const Part& part, std::span<const Freedom> freedoms,
        std::span<const TensorRef> sizes);

  // A step that is refused leaves the graph as it was.
  void add(const Tape& tape, const Step& step);
  void add_all(const Tape& tape, std::span<const Step> steps, bool with_checkpoints);

  const tops_graph* get() const { return handle_.get(); }
  ValueId size() const { return static_cast<ValueId>(symbols_.size()); }
  tops_tensor* symbol(ValueId value) const { return value != kNoValue ? symbols_[value].get() : nullptr; }
  // The values that a plan is given after its sizes, in order.
  const std::vector<ValueId>& inputs() const { return inputs_; }
  // The operands that the last call made.
  const std::vector<int>& new_entries() const { return new_entries_; }

 private:
  void record(const Tape& tape, const InputStep& step);
  void record(const Tape& tape, const ViewOfStep& step);
  void record(const Tape& tape, const CallStep& step);
  void record(const Tape& tape, const GradientStep& step);
  void record(const Tape& tape, const CheckpointStep& step);
  void record(const Tape&, const RunStep&) {}
  void record(const Tape& tape, const AdvanceStep& step);

  TensorRef array_symbol(ValueId value, const tops_tensor* x, bool is_input);
  void add_outputs(std::span<const ValueId> values);
  std::vector<tops_tensor*> symbols_for(std::span<const ValueId> values) const;
  std::string name_axis(const tops_tensor* symbol, int64_t axis);
  int64_t token_for(const std::string& expression);
  TensorRef view_by_names(const tops_tensor* x, const ViewStep& step);
  // That of the outline's next group.
  Freedom take_freedom();
  void put_tokens(std::span<int64_t> sizes);

  std::shared_ptr<tops_graph> handle_;
  Arrays arrays_;
  std::vector<TensorRef> symbols_;
  std::vector<ValueId> inputs_;
  std::vector<int> new_entries_;
  std::span<const Freedom> freedoms_;  // of the steps still to come
  std::vector<int64_t> tokens_;        // of the sizes
  size_t used_tokens_ = 0;
  int name_count_ = 0;
  int open_checkpoints_ = 0;
  // Of a held plan: the gradients of which `symbols_` has a row-major copy that no call has written.
  std::unordered_map<ValueId, TensorRef> uncopied_;
};

}  // namespace tops::python
