// Tracing. While a context has a trace, the ops that are called there go on its tape and give symbols. The
// tape runs as one plan when the function returns, or before an op that must run at once: one that writes an
// array, which Python may read next; reads a large array that Python may change next; has results whose sizes
// depend on the data; or is on another device. It also runs when Python reads a symbol's values.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "arguments.h"
#include "array_reads.h"
#include "held_tape.h"
#include "reach.h"

namespace tops::python {

class Trace {
 public:
  using Run = std::function<void(const Stream&)>;

  // With no `stream`, it takes the default one of the first argument that is not on the CPU, or else that of
  // the first op. With no `cache` it runs nothing, and is for a plan that the caller holds.
  Trace(const Stream* stream, RecordingCache* cache);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { end(); }

  // Records the call and sets its new outputs, or else gives the operands their elements and has `run` run
  // it. The last group is the one that it writes.
  void call(const Call& call, const Arguments& arguments, std::span<Operands* const> groups, const Run& run);
  Tensor view(const Tensor& tensor, const ViewStep& step);
  // Runs the ops that make the symbol, and gives its elements, which are read-only.
  TensorRef read(Symbol& symbol);
  bool is_for_plan() const { return !cache_; }
  const tops_device* device() { return tops_stream_device(stream().handle.get()); }

  Tensor detach(nb::handle array);
  // A symbol of its own, to differentiate by.
  Tensor variable(nb::handle array);
  void mark_checkpoint(bool begins);
  // Around a function that is differentiated. Returns whether another one is running.
  bool enter_gradient();
  void leave_gradient() { --gradient_depth_; }
  nb::list gradients(nb::handle result, const nb::tuple& by);
  // Symbols that have elements by now become ordinary tensors.
  void end();

  // Before the function runs: notes what it can reach from these objects.
  void survey(nb::handle objects);
  // The function is giving this tensor to another library, which may write it.
  void note_export(const tops_tensor* x);
  // Where the function has stored a symbol that gets no elements, puts back what was there. Returns whether
  // it found any.
  bool undo_stores();
  // Tries once more for the symbols of a failed run that are still held after that.
  void salvage();
  bool has_failed() const { return has_failed_; }

  // For a call. The symbol for one of its arguments. A Tensor stays itself, and ops take its symbol for it.
  nb::object argument(nb::handle array);
  // If `tensor` is such a Tensor, then so is its view from now on.
  void note_view(const Tensor& tensor, const Tensor& view);
  // Whether it is a symbol or has one, or is a view that the function has taken of a constant.
  bool owns(nb::handle array) const;
  // Whether an op has made it and it is row-major.
  bool is_result(nb::handle array) const;
  // Has `finish` write the elements to `target`.
  void deliver(nb::handle array, nb::handle target);
  void finish(bool delivers);

  // For a held plan. The symbols for all its arguments.
  nb::list inputs(const Invocation& invocation);
  // The same value, as a symbol that shows another device. All of a plan's values are on its own.
  Tensor shown_on(nb::handle symbol, nb::handle name);
  void output(nb::handle array);
  // Equal for traces whose plans do the same to the same arrays.
  nb::bytes key();
  // Arrays from outside, and the numbers of inputs.
  nb::tuple written() const;
  // No op may follow.
  HeldTape take_tape();

  // Other threads run their ops at once, and so does whatever interrupts the trace's own work, such as a
  // signal's handler. A task that starts during a trace gets a copy of the context, which may outlast it.
  bool is_recording() const { return !has_ended_ && !is_busy_ && thread_ == PyThread_get_thread_ident(); }

 private:
  // A stretch of the function with one tape. It ends at a run that leaves nothing still to be differentiated.
  struct Segment {
    Segment(const Stream& stream, RecordingCache::Use* cache, const std::vector<AddressRange>& exposed)
        : tape(stream, cache), reads(tape, exposed) {}

    // In order, those that have no elements and that Python holds a symbol of.
    std::vector<ValueId> live_roots() const;

    Tape tape;
    ArrayReads reads;
    std::vector<std::weak_ptr<Symbol>> symbols;  // those that have no elements yet
    std::vector<ValueId> outputs;                // that have a target, or are a held plan's
    std::vector<nb::object> targets;
    bool communicates = false;  // then it cannot run again, since the other ranks would not
  };

  // When an op runs: later, with the tape; now, after the tape so far has run; or now, with the tape left
  // pending.
  enum class Timing { Later, AfterTape, BesideTape };

  class Busy {
   public:
    explicit Busy(Trace& trace) : flag_(trace.is_busy_), before_(std::exchange(flag_, true)) {}
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { flag_ = before_; }

   private:
    bool& flag_;
    bool before_;
  };

  const Stream& stream();
  Segment& segment();
  Symbol* own_symbol(nb::handle object) const;
  std::shared_ptr<Symbol> symbol_for(ValueId value, Memory memory, const tops_device* shown = nullptr);
  std::shared_ptr<Symbol> symbol_over(TensorRef elements, Memory memory);
  Tensor as_symbol(nb::handle array);

  bool leaves_device(const Arguments& arguments, std::span<Operands* const> groups);
  void check_crossing(const Call& call, std::span<Operands* const> groups);
  Timing timing_of(const Call& call, std::span<Operands* const> groups) const;
  ValueId value_of(Symbol& symbol);
  ValueId value_of(nb::handle object, const tops_tensor* handle, bool is_written);
  // Good until its next call.
  std::span<const ValueId> values_of(std::span<Operands* const> groups);
  // Whether the ops that make it have yet to run.
  bool is_pending(const Symbol& symbol) const;
  TensorRef elements_of(Symbol& symbol);
  void give_operands_elements(std::span<Operands* const> groups);
  void give_results_symbols(Operands& outputs);
  void run_now(Timing timing, const Call& call, const Attributes& attributes,
               std::span<Operands* const> groups, const Run& run);
  void run_elsewhere(const Call& call, const Arguments& arguments, std::span<Operands* const> groups,
                     const Run& run);
  // Runs the ops so far. `written` are the outputs of an op that is to run next, if there is one.
  void catch_up(const Operands* written);
  void run_segment();
  void advance_segment(const Operands* written);
  std::unique_ptr<Segment> take_segment();
  void run_plan(Segment& segment);
  static void give_elements(const Segment& segment);
  static bool try_to_compute(Segment& segment, Tape::Prefix prefix, const std::vector<ValueId>& values);
  void keep_failed(std::unique_ptr<Segment> segment, const nb::python_error& error);

  Stream stream_;
  std::optional<RecordingCache::Use> cache_;
  unsigned long thread_ = PyThread_get_thread_ident();
  std::vector<AddressRange> exposed_;
  std::unique_ptr<Segment> segment_;
  std::unique_ptr<Segment> failed_;
  std::optional<Reachable> reach_;
  int64_t segment_number_ = 0;
  std::vector<std::weak_ptr<Symbol>> symbols_;  // those that are not the segment's
  std::vector<nb::object> written_;             // by a held plan: arrays, and the numbers of arguments
  std::unordered_map<const tops_tensor*, std::shared_ptr<Symbol>> tensor_arguments_;
  std::vector<TensorRef> constant_views_;
  std::vector<ValueId> operands_;
  int gradient_depth_ = 0;
  bool has_large_argument_ = false;  // on the CPU
  bool has_failed_ = false;
  bool has_failed_under_gradient_ = false;
  bool is_busy_ = false;
  bool has_ended_ = false;
};

// That of this context, or null.
Trace* current_trace();

inline bool is_symbol(const Tensor& tensor) {
  return tensor.symbol && tops_tensor_graph(tensor.get()) != nullptr;
}
// Fails unless the symbol's trace is this context's.
Trace& trace_of(const Symbol& symbol);
// For a symbol, a tensor with its values. Any other object stays itself.
nb::object with_values(nb::handle object);
// Refuses a symbol where no trace is recording.
void check_in_scope(const tops_tensor* tensor);

void bind_traces(nb::module_& module);

}  // namespace tops::python
