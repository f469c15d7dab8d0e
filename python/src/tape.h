// The tape: the ops that a trace has recorded, as steps on numbered values. Each step appends its description
// to a key. While the key is a prefix of a cached recording's, adding a step only compares a few bytes. From
// the first step that differs, the tape makes a recording of its own, and must find the layouts of each
// step's results. Inference gives most. For the rest it builds a graph, which is never compiled: sharing.h
// finds the plan.
#pragma once

#include "data_extents.h"
#include "graph.h"
#include "sharing.h"

namespace tops::python {

// A step that is refused leaves the tape as it was. After a run that fails, no step may follow.
class Tape {
 public:
  // Far smaller than its tensor, of which a long tape would have thousands.
  struct Scalar {
    static Scalar of(const tops_tensor* x);
    TensorRef tensor() const;

    tops_dtype dtype = TOPS_DTYPE_NONE;
    uint64_t bits = 0;
    double imaginary = 0;  // the other part of a complex number, which never decides a shape
  };

  struct Value {
    // Of an array: the caller's own elements.
    const tops_tensor* source() const { return (array ? array : elements).get(); }

    ValueId root;                  // itself, unless it is a view
    TensorRef elements = nullptr;  // of an array, or once it has been computed; of an argument, a placeholder
    TensorRef array = nullptr;     // if `elements` is a snapshot: what that was taken of
    ValueId parent = kNoValue;     // of a view
    std::unique_ptr<ViewStep> view = nullptr;
    Scalar scalar = {};
    AxisSet data_axes = 0;  // whose extents may depend on the data, in a held plan
    bool is_array = false;
    bool is_argument = false;  // of a held plan
  };

  struct Inputs {
    std::vector<const tops_tensor*> tensors;
    std::vector<TensorRef> made;  // those of them that nothing else holds
  };

  // The first steps, and how many values they make.
  struct Prefix {
    size_t step_count;
    ValueId value_count;
  };

  // With no cache, it is for a plan that the caller holds, which keeps the arrays and the scalars.
  Tape(Stream stream, RecordingCache::Use* cache);

  const Stream& stream() const { return stream_; }
  const tops_device* device() const { return tops_stream_device(stream_.handle.get()); }
  bool is_held() const { return cache_ == nullptr; }
  ValueId size() const { return static_cast<ValueId>(values_.size()); }
  const Value& operator[](ValueId value) const { return values_[value]; }
  bool holds_scalar(ValueId value) const {
    return value != kNoValue && values_[value].scalar.dtype != TOPS_DTYPE_NONE;
  }
  // A placeholder, or null for a scalar.
  const tops_tensor* layout(ValueId value) const { return recording_->layouts[value].get(); }
  // The value's root must have its elements.
  TensorRef elements(ValueId value) const;
  // Whether a call has been added that has not run.
  bool is_pending() const { return is_pending_; }
  bool has_advanced() const { return advances_; }
  int64_t example_extent() const { return example_extent_; }
  const std::string& key() const { return key_; }
  // The pairs of arrays that may share memory, of which a call writes at least one.
  std::vector<std::pair<ValueId, ValueId>> overlapping_writes() const;
  // Appends the layouts that the call's results would have if its scalars had these bits. Returns false if
  // inference refuses them.
  bool append_inferred(const CallStep& step, std::span<const uint64_t> scalars, std::string& layouts) const;

  // These come before all other values.
  ValueId add_argument(const tops_tensor* like);
  ValueId add_array(TensorRef elements, TensorRef array = nullptr);
  // A scalar or a shape-only tensor.
  ValueId add_literal(const tops_tensor* x);
  ValueId add_view(ValueId value, const ViewStep& step);
  // Returns the absent operands that the call makes. Their values are the last ones, in that order.
  std::span<const int> add_call(const Call& call, const Attributes& attributes,
                                std::span<const ValueId> operands, std::optional<int64_t> data_extent = {});
  // The last values are the gradients.
  void add_gradients(ValueId result, const std::vector<ValueId>& by);
  void add_checkpoint(bool begins);
  // Marks where the pending calls run. `advances` says that more steps will follow.
  void add_run(std::span<const ValueId> outputs, bool advances);
  // Ends the recording, and leaves it in the cache if there is one. No step may follow.
  void finish();

  // The plan of the last step, which is a run with these outputs.
  ReadyPlan plan(std::span<const ValueId> outputs, RecordingCache::Use& cache) const;
  // A held plan's arguments are the placeholders, unless they are given.
  Inputs inputs_for(const ReadyPlan& ready, std::span<const tops_tensor* const> arguments = {}) const;
  // Makes each null entry of `results`.
  void run(const ReadyPlan& ready, std::vector<TensorRef>& results) const;
  // The prefixes that end in a pending step which makes or writes one of these roots. Both are in order.
  std::vector<Prefix> prefixes_that_change(std::span<const ValueId> roots) const;
  Prefix whole() const { return {step_count_, size()}; }
  // After a run that failed: gives those of these pending results that the prefix makes their elements, as
  // they are at its end, by a plan that is not kept. If it fails, they keep the ones that they had.
  void compute(Prefix prefix, std::span<const ValueId> results);
  std::vector<ValueId> pending_results() const;
  void set_elements(ValueId root, TensorRef elements) { values_[root].elements = std::move(elements); }
  // The arrays and the earlier values that the pending calls may read.
  std::vector<ValueId> pending_reads() const;
  // Runs the pending calls and keeps all that they make, for gradients that are still to come.
  void advance();
  // Likewise for one call that has run already, and has made these.
  void advance_with(std::vector<TensorRef> results);

 private:
  template <class... Items> void append(const Items&... items) { append_bytes(key_, items...); }

  // A step's part of the key is appended first. Then it is found in the cache, or else recorded; then taken.
  const Step* find_step();
  Step& record_step(Step step);
  void take_step();
  template <class MakeStep> void add_step(MakeStep make_step) {
    if (find_step() == nullptr) record_step(make_step());
    take_step();
  }

  std::span<const Step> steps() const;
  Graph replay(Graph::Arrays arrays) const;
  void start_own_recording(bool is_input);
  bool infer(Step& step);
  void add_to_graph(Step& step);
  std::vector<int64_t> examples_for(const Step& step) const;
  bool add_at_another_example(const Step& step);
  ValueId add_input(Value value);
  std::vector<uint64_t> scalars_of(std::span<const ValueId> operands) const;
  std::vector<TensorRef> outputs_with(const CallStep& step, std::span<const uint64_t> scalars) const;
  bool append_results(const CallStep& step);
  void add_results(const CallStep& step);
  void note_read(ValueId value);
  std::vector<ValueId> earlier_reads() const;

  Stream stream_;
  RecordingCache::Use* cache_;
  std::shared_ptr<Recording> recording_;  // one of the cache's, unless `is_own_`
  bool is_own_ = false;
  std::optional<Graph> graph_;  // of all the steps of its own recording, once one has needed it
  size_t step_count_ = 0;
  std::string key_;
  size_t taken_bytes_ = 0;  // of the key
  std::vector<Value> values_;
  std::vector<ValueId> written_;  // arrays
  ValueId first_pending_ = 0;
  size_t first_pending_step_ = 0;
  std::vector<ValueId> earlier_reads_;  // by the pending steps
  int64_t example_extent_ = kExampleExtent;
  int checkpoint_depth_ = 0;
  bool has_examples_ = false;
  bool has_pending_gradient_ = false;
  bool is_pending_ = false;
  bool advances_ = false;
};

}  // namespace tops::python
