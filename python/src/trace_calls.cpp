// The part of Trace that takes an op's call: it finds the operands' values, and decides when the op runs.
#include <algorithm>

#include "foreign.h"
#include "trace.h"

namespace tops::python {
namespace {

// `handle` is the import of `array`.
TensorRef held(nb::handle array, const tops_tensor* handle) {
  return as_tensor(array) != nullptr ? retain(handle) : hold(array, retain(handle)).handle;
}

// Visits the operands that are present.
template <class Visit> void for_each_operand(std::span<Operands* const> groups, Visit visit) {
  for (Operands* operands : groups) {
    for (int i = 0; i < operands->size(); ++i) {
      if ((*operands)[i] != nullptr) visit(*operands, i, operands == groups.back());
    }
  }
}

}  // namespace

// ---- Operands

ValueId Trace::value_of(Symbol& symbol) {
  if (symbol.tape_number == segment_number_) return symbol.value;
  if (!symbol.elements)
    fail(TOPS_ERROR_ARGUMENT, "the tensor has no values, since an op before it has failed");
  if (const tops_device* other = tops_tensor_device(symbol.elements.get()); other != device()) {
    fail(TOPS_ERROR_DEVICE, std::string("an array is on ") + tops_device_name(other) +
                                " but the function runs on " + tops_device_name(device()) +
                                "; copy it there first");
  }
  symbol.value = segment().reads.add_watched(retain(symbol.elements.get()), symbol.memory);
  symbol.tape_number = segment_number_;
  return symbol.value;
}

ValueId Trace::value_of(nb::handle object, const tops_tensor* handle, bool is_written) {
  if (handle == nullptr) return kNoValue;
  if (Symbol* symbol = own_symbol(object)) {
    const bool is_known = symbol->tape_number == segment_number_;
    const ValueId value = value_of(*symbol);
    if (is_known && symbol->memory != Memory::Private) segment_->reads.check(value);
    return value;
  }
  Segment& own = segment();
  if (!is_dense(handle)) return own.tape.add_literal(handle);
  if (!is_for_plan() && !is_written && !is_constant(handle)) {
    if (is_small(handle)) return own.reads.add_snapshot(handle);
    if (!is_cpu(tops_tensor_device(handle)))
      return own.tape.add_array(copy_on(stream_.handle.get(), handle), held(object, handle));
  }
  return own.reads.add_watched(held(object, handle), Memory::Outside);
}

std::span<const ValueId> Trace::values_of(std::span<Operands* const> groups) {
  operands_.clear();
  for (const Operands* operands : groups) {
    for (int i = 0; i < operands->size(); ++i)
      operands_.push_back(value_of(operands->object(i), (*operands)[i], operands == groups.back()));
  }
  return operands_;
}

bool Trace::is_pending(const Symbol& symbol) const {
  if (symbol.elements || symbol.tape_number != segment_number_) return false;
  const Tape& tape = segment_->tape;
  return !tape[tape[symbol.value].root].elements;
}

TensorRef Trace::elements_of(Symbol& symbol) {
  return symbol.elements ? retain(symbol.elements.get()) : segment().tape.elements(value_of(symbol));
}

void Trace::give_operands_elements(std::span<Operands* const> groups) {
  failed_.reset();  // the op may overwrite what that has read
  for_each_operand(groups, [&](Operands& operands, int i, bool) {
    if (Symbol* symbol = own_symbol(operands.object(i))) operands.replace(i, elements_of(*symbol));
  });
}

// ---- When an op runs

// A device's default stream is how an op with no tensor input says where it runs.
bool Trace::leaves_device(const Arguments& arguments, std::span<Operands* const> groups) {
  if (!stream_.handle)
    stream_ = default_stream(tops_stream_device(arguments.stream_for(groups).handle.get()));
  const tops_stream* named = arguments.named_stream();
  bool leaves = named != nullptr && tops_stream_device(named) != device();
  if (named != nullptr && named != stream_.handle.get() &&
      (leaves ? is_for_plan() : named != default_stream(device()).handle.get()))
    fail(TOPS_ERROR_ARGUMENT, "a traced function runs on one stream; give this one to tensorops.compile");
  for_each_operand(groups, [&](const Operands& operands, int i, bool) {
    leaves = leaves || is_elsewhere(operands[i], device());
  });
  return leaves;
}

// A held plan runs on one device, but can copy to and from arrays on another.
void Trace::check_crossing(const Call& call, std::span<Operands* const> groups) {
  for_each_operand(groups, [&](const Operands& operands, int i, bool) {
    if (!is_elsewhere(operands[i], device()) || (call.crosses_devices() && is_dense(operands[i]))) return;
    fail(TOPS_ERROR_DEVICE, std::string(call.op().name) + ": " + operands.label(i) + " is on " +
                                tops_device_name(tops_tensor_device(operands[i])) + " but the plan runs on " +
                                tops_device_name(device()) +
                                "; move it with Tensor.to, or give compile a stream");
  });
}

// Under a gradient, the backward pass would read a large array later all the same, unless no gradient can
// lead to the op. One may lead to any array after a write.
Trace::Timing Trace::timing_of(const Call& call, std::span<Operands* const> groups) const {
  if (is_for_plan()) return Timing::Later;
  bool writes = false;  // what Python could read without the trace's knowing
  bool reads_large = false;
  bool is_ready = true;
  for_each_operand(groups, [&](const Operands& operands, int i, bool is_written) {
    const tops_tensor* x = operands[i];
    const Symbol* symbol = own_symbol(operands.object(i));
    writes = writes || (is_written && (symbol == nullptr || !is_pending(*symbol)));
    reads_large = reads_large || (symbol == nullptr && is_dense(x) && !is_constant(x) && !is_small(x));
    is_ready = is_ready && (symbol == nullptr || symbol->elements);
  });
  if (writes || call.is_dynamic() || (reads_large && gradient_depth_ == 0)) return Timing::AfterTape;
  if (!reads_large || (segment_ && (segment_->tape.has_advanced() || segment_->communicates)))
    return Timing::Later;
  return is_ready ? Timing::BesideTape : Timing::Later;
}

// ---- Calls

void Trace::call(const Call& call, const Arguments& arguments, std::span<Operands* const> groups,
                 const Run& run) {
  const Busy busy(*this);
  if (leaves_device(arguments, groups)) {
    if (!is_for_plan()) return run_elsewhere(call, arguments, groups, run);
    check_crossing(call, groups);
  }
  if (const Timing timing = timing_of(call, groups); timing != Timing::Later)
    return run_now(timing, call, arguments.attributes(), groups, run);

  Operands& outputs = *groups.back();
  const std::span<const ValueId> values = values_of(groups);
  Tape& tape = segment().tape;
  const std::span<const int> made = tape.add_call(call, arguments.attributes(), values);
  segment_->communicates = segment_->communicates || arguments.attributes().has_communicator();
  ValueId value = tape.size() - static_cast<ValueId>(made.size());
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const Tape::Value& root = tape[tape[values[call.first_output() + i]].root];
    if (root.is_argument) written_.push_back(nb::int_(root.root));
    if (root.is_array) written_.push_back(nb::borrow(outputs.object(i)));
  }
  for (const int entry : made)
    outputs.set_result(entry - call.first_output(), {nullptr, nullptr, symbol_for(value++, Memory::Private)});
}

// Under a gradient the call goes on the tape too, since the backward pass may lead through it.
void Trace::run_now(Timing timing, const Call& call, const Attributes& attributes,
                    std::span<Operands* const> groups, const Run& run) {
  const bool is_taped = gradient_depth_ > 0 && timing == Timing::AfterTape;
  const std::span<const ValueId> values = is_taped ? values_of(groups) : std::span<const ValueId>();
  Operands& outputs = *groups.back();
  if (timing == Timing::AfterTape) catch_up(&outputs);
  give_operands_elements(groups);
  run(stream_);
  if (!is_taped) return give_results_symbols(outputs);

  std::optional<int64_t> extent;
  if (call.is_dynamic()) {
    std::vector<const tops_tensor*> handles;
    for (Operands* operands : groups)
      handles.insert(handles.end(), operands->data(), operands->data() + operands->size());
    extent = data_extent_of(call, handles, device());
  }
  const size_t count = segment_->tape.add_call(call, attributes, values, extent).size();
  ValueId value = segment_->tape.size() - static_cast<ValueId>(count);
  std::vector<TensorRef> made;
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    if (outputs.object(i).is_valid()) {
      segment_->reads.note_write(outputs[i]);
    } else {
      made.push_back(retain(outputs[i]));
      outputs.set_result(i, {nullptr, nullptr, symbol_for(value++, Memory::Private)});
    }
  }
  segment_->tape.advance_with(std::move(made));
}

void Trace::give_results_symbols(Operands& outputs) {
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr && !outputs.object(i).is_valid())
      outputs.set_result(i, {nullptr, nullptr, symbol_over(retain(outputs[i]), Memory::Private)});
  }
}

// A tape is of one device, so this call is on none, and no gradient could pass it.
void Trace::run_elsewhere(const Call& call, const Arguments& arguments, std::span<Operands* const> groups,
                          const Run& run) {
  bool needs_tape = false;
  bool uses_device = false;
  for_each_operand(groups, [&](const Operands& operands, int i, bool is_written) {
    const Symbol* symbol = own_symbol(operands.object(i));
    const bool is_here = tops_tensor_device(operands[i]) == device();
    uses_device = uses_device || is_here;
    needs_tape = needs_tape || (is_written && is_here) || (symbol != nullptr && is_pending(*symbol));
    if (gradient_depth_ > 0 && call.crosses_devices() && symbol != nullptr && is_here &&
        (is_written || (is_inexact(operands[i]) && !symbol->is_detached))) {
      fail(TOPS_ERROR_UNSUPPORTED, std::string(call.op().name) + ": no gradient passes between devices; " +
                                       (is_written ? "leave out " : "detach ") + operands.label(i));
    }
  });
  if (needs_tape) catch_up(nullptr);
  give_operands_elements(groups);
  const bool stays = uses_device && !is_cpu(device()) && arguments.named_stream() == nullptr;
  const Stream where = stays ? stream_ : arguments.stream_for(groups);
  if (uses_device && where.handle != stream_.handle) wait_for(stream_);
  run(where);
  // What reads a copy next, on its other device, is on no stream with it.
  if (call.crosses_devices()) wait_for(where);
  give_results_symbols(*groups.back());
}

}  // namespace tops::python
