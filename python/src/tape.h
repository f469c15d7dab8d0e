// The tape: the ops that a trace has recorded, as steps on numbered values. Each step appends its description
// to a key. While the key is a prefix of a cached recording's, adding a step only compares a few bytes. At
// the first step that differs, all the steps so far are replayed into a new graph.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "commands.h"
#include "recording.h"
#include "symbol.h"

namespace tops::python {

// One pass of a command, on its arrays of operands laid end to end. The last array is the one it writes.
struct Call {
  tops_error* on(tops_stream* stream, tops_tensor** operands) const;
  int first_output() const { return pass == TOPS_FORWARD ? counts[0] : counts[0] + counts[1] + counts[2]; }

  CommandRef command;
  tops_pass pass;
  std::array<int32_t, 4> counts;
  uint64_t wanted;
  uint64_t accumulate;
};

// A step that is refused leaves the tape as it was. After a run that fails, no step may follow.
class Tape {
 public:
  // Far smaller than its tensor, of which a long tape would have thousands.
  struct Scalar {
    static Scalar of(const tops_tensor* x);
    TensorRef tensor() const;

    tops_dtype dtype = TOPS_DTYPE_NONE;
    uint64_t bits = 0;
  };

  struct Value {
    // Of an array: the caller's own elements.
    const tops_tensor* source() const { return (array ? array : elements).get(); }

    ValueId root;                  // itself, unless it is a view
    TensorRef elements = nullptr;  // of an array, or once it has been computed
    TensorRef array = nullptr;     // if `elements` is a snapshot: what that was taken of
    ValueId parent = kNoValue;     // of a view
    std::unique_ptr<ViewStep> view = nullptr;
    Scalar scalar = {};
    bool is_array = false;
    bool is_argument = false;  // of a plan that the caller holds
  };

  // With no cache, it is for a plan that the caller holds, which keeps the arrays and the scalars.
  Tape(Stream stream, RecordingCache* cache);

  ValueId size() const { return static_cast<ValueId>(values_.size()); }
  const Value& operator[](ValueId value) const { return values_[value]; }
  TensorRef placeholder(ValueId value) const;
  // The value's root must have its elements.
  TensorRef elements(ValueId value) const;
  // Whether a call has been added that has not run.
  bool is_pending() const { return is_pending_; }
  bool has_advanced() const { return advances_; }
  const std::string& key() const { return key_; }

  ValueId add_argument(TensorRef like);
  ValueId add_array(TensorRef elements, TensorRef array = nullptr);
  // A scalar or a shape-only tensor.
  ValueId add_literal(const tops_tensor* x);
  ValueId add_view(ValueId value, const ViewStep& step);
  // Returns the absent operands that the call makes. Their values are the last ones, in that order.
  std::span<const int> add_call(const Call& call, const Attributes& attributes,
                                std::span<const ValueId> operands);
  // The last values are the gradients.
  void add_gradients(ValueId result, const std::vector<ValueId>& by);

  // A plan for the pending calls.
  std::shared_ptr<const Executable> compile(const std::vector<ValueId>& outputs);
  // Makes each null entry of `results`.
  void run(const Executable& executable, std::vector<TensorRef>& results) const;
  // After a run that failed: gives these pending results their elements, by a plan that is not kept.
  void compute(const std::vector<ValueId>& outputs);
  std::vector<ValueId> pending_results() const;
  void set_elements(ValueId root, TensorRef elements) { values_[root].elements = std::move(elements); }
  // All that the pending calls may read, in the order in which `advance` gives it to their plan.
  std::vector<ValueId> pending_inputs() const;
  // Runs the pending calls and keeps all that they make, for gradients that are still to come.
  void advance();
  // Likewise for one call that has run already, and has made these.
  void advance_with(std::vector<TensorRef> results);

  // Leaves the recording in the cache. No step may follow.
  void keep(RecordingCache::Use& use);

 private:
  using Record = decltype(Step::record);

  template <class... Parts> void append(const Parts&... parts) {
    // NOLINTBEGIN(bugprone-sizeof-expression)
    std::array<char, (sizeof parts + ...)> bytes;
    char* end = bytes.data();
    ((end = std::copy_n(reinterpret_cast<const char*>(&parts), sizeof parts, end)), ...);
    // NOLINTEND(bugprone-sizeof-expression)
    key_.append(bytes.data(), bytes.size());
  }
  template <class T> void append_list(std::span<const T> items) {
    append(static_cast<int32_t>(items.size()));
    key_.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
  }

  // A step's part of the key is appended first. Then it is found in the cache, or else recorded; then taken.
  const Step* find_step();
  Step& record_step(Record record);
  void take_step();
  template <class MakeRecord> const Step& add_step(MakeRecord make_record);

  const tops_tensor* symbol(ValueId value) const { return recording_->graph.symbols[value].get(); }
  Graph replay(Graph::Arrays arrays, size_t step_count) const;
  void start_own_recording();
  ValueId add_input(Value value);
  std::string scalars_of(std::span<const ValueId> operands) const;
  bool holds_scalar(ValueId value) const {
    return value != kNoValue && values_[value].scalar.dtype != TOPS_DTYPE_NONE;
  }
  bool append_results(const Call& call, std::span<const ValueId> operands, const Step& step);
  // Makes the outputs, whose elements these are, inputs of what follows.
  void pass(const std::vector<ValueId>& outputs, bool marks_outputs, std::vector<TensorRef>& results);
  void note_read(ValueId value);
  void run(const Executable& executable, std::span<const ValueId> inputs,
           std::vector<TensorRef>& results) const;
  const Step& add_run(const std::vector<ValueId>& outputs, bool advances);
  Graph replay_pending(std::span<const ValueId> inputs) const;
  void check_gradients_through_writes(const Record& record) const;
  void append_overlaps();

  Stream stream_;
  RecordingCache* cache_;
  std::shared_ptr<Recording> recording_;  // one of the cache's, unless `is_own_`
  bool is_own_ = false;
  size_t step_count_ = 0;
  bool ends_in_run_ = false;
  std::string key_;
  size_t taken_bytes_ = 0;  // of the key
  std::vector<Value> values_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> written_;
  ValueId first_pending_ = 0;
  size_t first_pending_step_ = 0;
  std::vector<ValueId> earlier_reads_;  // by the pending steps
  bool has_pending_gradient_ = false;
  bool is_pending_ = false;
  bool advances_ = false;
};

}  // namespace tops::python
