#include "trace.h"

#include <algorithm>

#include "foreign.h"
#include "operand.h"

namespace tops::python {
namespace {

// A ContextVar that holds a Trace or None.
PyObject* context_variable = nullptr;

[[noreturn]] void refuse_escaped() {
  fail(TOPS_ERROR_ARGUMENT,
       "the tensor is a symbol that has escaped its trace, to another thread or from a function that did not "
       "run "
       "to its end; return it from the traced function instead");
}

bool is_dense(const tops_tensor* x) { return tops_tensor_kind(x) == TOPS_KIND_DENSE; }

// `handle` is the import of `array`.
TensorRef held(nb::handle array, const tops_tensor* handle) {
  return as_tensor(array) != nullptr ? retain(handle) : hold(array, retain(handle)).handle;
}

// Read-only memory of another library may have a writable name too.
bool is_constant(nb::handle array) {
  const Tensor* tensor = as_tensor(array);
  return tensor != nullptr && !tensor->origin && tops_tensor_is_read_only(tensor->get()) != 0;
}

// Most symbols are soon dropped, and their memory is free only once the list has dropped them too.
void note(std::vector<std::weak_ptr<Symbol>>& symbols, const std::shared_ptr<Symbol>& symbol) {
  if (symbols.size() == symbols.capacity()) {
    std::erase_if(symbols, std::mem_fn(&std::weak_ptr<Symbol>::expired));
    symbols.reserve(2 * symbols.size() + 8);
  }
  symbols.push_back(symbol);
}

template <class Visit> void for_each_entry(std::span<Operands* const> groups, Visit visit) {
  for (Operands* operands : groups) {
    for (int i = 0; i < operands->size(); ++i) visit(*operands, i, operands == groups.back());
  }
}

}  // namespace

Trace::Trace(const Stream* stream, RecordingCache* cache) : cache_(cache) {
  if (stream != nullptr) stream_ = *stream;
  if (cache != nullptr) use_ = cache->start_call();
}

const Stream& Trace::stream() {
  if (!stream_.handle) stream_ = default_stream(nullptr);
  return stream_;
}

Trace::Segment& Trace::segment() {
  if (!segment_) segment_ = std::make_unique<Segment>(stream(), cache_, exposed_);
  return *segment_;
}

void Trace::end() {
  if (std::exchange(has_ended_, true)) return;
  tensor_arguments_.clear();
  const std::unique_ptr<Segment> last = take_segment();
  for (const std::weak_ptr<Symbol>& each : symbols_) {
    const std::shared_ptr<Symbol> symbol = each.lock();
    if (!symbol) continue;
    symbol->trace = nullptr;
    if (symbol->elements) symbol->handle = std::move(symbol->elements);
  }
  symbols_.clear();
  written_.clear();
  failed_.reset();
  reach_.reset();
}

void Trace::survey(nb::handle objects) {
  const Reachable& reach = reach_.emplace(objects);
  if (!has_large_argument_) return;
  for (const nb::object& array : reach.arrays()) exposed_.push_back(memory_of(array));
}

void Trace::note_export(const tops_tensor* x) {
  if (!has_large_argument_ || !is_dense(x) || !is_cpu(tops_tensor_device(x))) return;
  const AddressRange range = AddressRange::of(x);
  if (std::ranges::find(exposed_, range) != exposed_.end()) return;
  exposed_.push_back(range);
  if (segment_) segment_->reads.note_exposed(range);
}

// ---- Symbols

Symbol* Trace::own_symbol(nb::handle object) const {
  const Tensor* tensor = object.is_valid() ? as_tensor(object) : nullptr;
  if (tensor == nullptr) return nullptr;
  if (!is_symbol(*tensor)) {
    const auto found = tensor_arguments_.find(tensor->get());
    return found != tensor_arguments_.end() ? found->second.get() : nullptr;
  }
  if (tensor->symbol->trace != this) refuse_escaped();
  return tensor->symbol.get();
}

std::shared_ptr<Symbol> Trace::symbol_for(ValueId value, Memory memory) {
  auto symbol = std::make_shared<Symbol>(
      Symbol{segment_->tape.placeholder(value), this, memory, nullptr, value, segment_number_});
  note(segment_->symbols, symbol);
  return symbol;
}

std::shared_ptr<Symbol> Trace::symbol_over(TensorRef elements, Memory memory) {
  auto symbol = std::make_shared<Symbol>(Symbol{placeholder_for(elements.get()), this, memory});
  symbol->elements = std::move(elements);
  note(symbols_, symbol);
  return symbol;
}

nb::object Trace::argument(nb::handle array) {
  Tensor tensor = keep_array(array, stream_.handle.get());
  if (!is_dense(tensor.get())) return nb::borrow(array);
  const tops_device* device = tops_tensor_device(tensor.get());
  if (!stream_.handle && !is_cpu(device)) stream_ = default_stream(device);
  has_large_argument_ = has_large_argument_ || (is_cpu(device) && !is_small(tensor.get()));
  std::shared_ptr<Symbol> symbol = symbol_over(retain(tensor.get()), Memory::Argument);
  if (as_tensor(array) == nullptr) return to_python({nullptr, tensor.origin, std::move(symbol)});
  tensor_arguments_.try_emplace(tensor.get(), std::move(symbol));
  return nb::borrow(array);
}

void Trace::note_view(const Tensor& tensor, const Tensor& view) {
  if (tensor_arguments_.contains(tensor.get()))
    tensor_arguments_.try_emplace(view.get(), symbol_over(retain(view.get()), Memory::Argument));
}

nb::list Trace::inputs(const Invocation& invocation) {
  stream_ = invocation.stream();
  nb::list symbols;
  for (const TensorRef& array : invocation.arrays()) {
    const ValueId value = segment().tape.add_argument(retain(array.get()));
    symbols.append(to_python({nullptr, nullptr, symbol_for(value, Memory::Argument)}));
  }
  return symbols;
}

Tensor Trace::as_symbol(nb::handle array) {
  Tensor tensor = keep_array(array, stream().handle.get());
  if (own_symbol(array) != nullptr)
    return is_symbol(tensor) ? std::move(tensor)
                             : Tensor{nullptr, tensor.origin, tensor_arguments_.at(tensor.get())};
  if (!is_dense(tensor.get())) fail(TOPS_ERROR_ARGUMENT, "the tensor is shape-only, not a symbol or dense");
  return {nullptr, tensor.origin, symbol_over(retain(tensor.get()), Memory::Outside)};
}

// The view of an array needs no step, so a slice that moves from call to call needs no new plan.
Tensor Trace::view(const Tensor& tensor, const ViewStep& step) {
  const Busy busy(*this);
  Symbol& of = *tensor.symbol;
  if (of.elements && step.kind != ViewStep::Kind::Same)
    return {nullptr, tensor.origin, symbol_over(step.of(of.elements.get()), of.memory)};
  const ValueId value = value_of(of);
  return {nullptr, tensor.origin, symbol_for(segment_->tape.add_view(value, step), of.memory)};
}

Tensor Trace::detach(nb::handle array) { return view(as_symbol(array), {ViewStep::Kind::Same}); }

// A tape that has advanced costs more at each further run, so it serves only one outermost gradient.
bool Trace::enter_gradient() {
  if (gradient_depth_ == 0 && segment_ && segment_->tape.has_advanced()) finish(true);
  if (gradient_depth_ == 0) has_failed_under_gradient_ = false;
  return gradient_depth_++ > 0;
}

nb::list Trace::gradients(nb::handle result, const nb::tuple& by) {
  if (has_failed_under_gradient_) fail(TOPS_ERROR_ARGUMENT, "grad: an op of the function has failed");
  const Tensor of = as_symbol(result);
  std::vector<Tensor> leaves;
  for (const nb::handle leaf : by) leaves.push_back(as_symbol(leaf));
  const Busy busy(*this);
  std::vector<ValueId> values;
  values.reserve(leaves.size());
  for (const Tensor& leaf : leaves) values.push_back(value_of(*leaf.symbol));
  const ValueId value = value_of(*of.symbol);
  const ValueId first = segment_->tape.size();
  segment_->tape.add_gradients(value, values);
  nb::list made;
  for (ValueId gradient = first; gradient < segment_->tape.size(); ++gradient)
    made.append(to_python({nullptr, nullptr, symbol_for(gradient, Memory::Private)}));
  return made;
}

// ---- Operands

ValueId Trace::value_of(Symbol& symbol) {
  if (symbol.tape_number == segment_number_) return symbol.value;
  if (!symbol.elements)
    fail(TOPS_ERROR_ARGUMENT, "the tensor has no values, since an op before it has failed");
  const tops_device* own = tops_stream_device(stream().handle.get());
  if (const tops_device* device = tops_tensor_device(symbol.elements.get()); device != own) {
    fail(TOPS_ERROR_DEVICE, std::string("an array is on ") + tops_device_name(device) +
                                " but the function runs on " + tops_device_name(own) +
                                "; copy it there before the call");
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
  if (!is_for_plan() && !is_written) {
    if (is_small(handle)) return own.reads.add_snapshot(handle);
    if (!is_cpu(tops_tensor_device(handle)))
      return own.tape.add_array(copy_on(stream_.handle.get(), handle), held(object, handle));
  }
  return own.reads.add_watched(held(object, handle),
                               is_constant(object) ? Memory::Constant : Memory::Outside);
}

std::span<const ValueId> Trace::values_of(std::span<Operands* const> groups) {
  operands_.clear();
  for_each_entry(groups, [&](const Operands& operands, int i, bool is_written) {
    operands_.push_back(value_of(operands.object(i), operands[i], is_written));
  });
  return operands_;
}

TensorRef Trace::elements_of(Symbol& symbol) {
  return symbol.elements ? retain(symbol.elements.get()) : segment().tape.elements(value_of(symbol));
}

void Trace::check_operand(const Operands& operands, int entry, bool is_written) {
  const Symbol* symbol = own_symbol(operands.object(entry));
  if (symbol != nullptr && is_written && symbol->memory == Memory::Private) {
    fail(TOPS_ERROR_ARGUMENT,
         operands.label(entry) +
             " is the result of an op of the traced function, which cannot be overwritten; "
             "leave it out for a new one");
  }
  if (symbol == nullptr && !is_dense(operands[entry])) return;
  const tops_device* device = tops_tensor_device(operands[entry]);
  const tops_device* own = tops_stream_device(stream().handle.get());
  if (device == own) return;
  fail(TOPS_ERROR_DEVICE, operands.label(entry) + " is on " + tops_device_name(device) +
                              " but the function runs on " + tops_device_name(own) +
                              "; copy it there before the call, or give compile a stream");
}

// ---- Calls

// Under a gradient, the backward pass would read a large array later all the same, unless no gradient can
// lead to the op. One may lead to any array after a write.
Trace::Timing Trace::timing_of(const Call& call, std::span<Operands* const> groups) const {
  const uint32_t flags = tops_op_describe(tops_command_op(call.command.get()))->flags;
  if (is_for_plan() || (flags & TOPS_OP_DYNAMIC_SHAPE) != 0) return Timing::Later;
  bool writes = false;
  bool reads_large = false;
  for_each_entry(groups, [&](const Operands& operands, int i, bool is_written) {
    const tops_tensor* x = operands[i];
    if (x == nullptr) return;
    writes = writes || is_written;
    reads_large = reads_large || (is_dense(x) && !is_small(x) && !owns(operands.object(i)));
  });
  if (writes || (reads_large && gradient_depth_ == 0)) return Timing::AfterTape;
  if (!reads_large || (segment_ && (segment_->tape.has_advanced() || segment_->communicates)))
    return Timing::Later;
  bool is_ready = true;
  for_each_entry(groups, [&](const Operands& operands, int i, bool) {
    const Symbol* symbol = own_symbol(operands.object(i));
    is_ready = is_ready && (symbol == nullptr || symbol->elements);
  });
  return is_ready ? Timing::BesideTape : Timing::Later;
}

void Trace::call(const Call& call, const Arguments& arguments, std::span<Operands* const> groups,
                 const std::function<void(const Stream&)>& run) {
  const Busy busy(*this);
  // A device's default stream is how an op with no tensor input says where it runs.
  const tops_stream* named = arguments.named_stream();
  const tops_stream* own = stream().handle.get();
  if (named != nullptr && named != own && named != default_stream(tops_stream_device(own)).handle.get())
    fail(TOPS_ERROR_ARGUMENT, "a traced function runs on one stream; give this one to tensorops.compile");
  try {
    for_each_entry(groups, [&](const Operands& operands, int i, bool is_written) {
      if (operands[i] != nullptr) check_operand(operands, i, is_written);
    });
  } catch (nb::python_error& error) {
    fail_within(error, tops_op_describe(tops_command_op(call.command.get()))->name);
  }
  if (const Timing timing = timing_of(call, groups); timing != Timing::Later)
    return run_now(timing, call, arguments.attributes(), groups, run);

  Operands& outputs = *groups.back();
  const std::span<const ValueId> values = values_of(groups);
  const std::span<const int> made = segment().tape.add_call(call, arguments.attributes(), values);
  segment_->communicates = segment_->communicates || arguments.attributes().has_communicator();
  ValueId value = segment_->tape.size() - static_cast<ValueId>(made.size());
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const ValueId root = segment_->tape[values[call.first_output() + i]].root;
    written_.push_back(segment_->tape[root].is_argument ? nb::int_(root) : nb::borrow(outputs.object(i)));
  }
  for (const int entry : made)
    outputs.set_result(entry - call.first_output(), {nullptr, nullptr, symbol_for(value++, Memory::Private)});
}

// Under a gradient a call that writes goes on the tape too, since the backward pass may lead through it.
void Trace::run_now(Timing timing, const Call& call, const Attributes& attributes,
                    std::span<Operands* const> groups, const std::function<void(const Stream&)>& run) {
  const bool is_taped = gradient_depth_ > 0 && timing == Timing::AfterTape;
  const std::span<const ValueId> values = is_taped ? values_of(groups) : std::span<const ValueId>();
  if (timing == Timing::AfterTape) is_taped ? advance_segment(*groups.back()) : run_segment();
  failed_.reset();  // the op may overwrite what that has read
  for_each_entry(groups, [&](Operands& operands, int i, bool) {
    if (Symbol* symbol = own_symbol(operands.object(i))) operands.replace(i, elements_of(*symbol));
  });
  run(stream_);

  Operands& outputs = *groups.back();
  std::vector<TensorRef> made;
  ValueId value = kNoValue;
  if (is_taped) {
    const size_t count = segment_->tape.add_call(call, attributes, values).size();
    value = segment_->tape.size() - static_cast<ValueId>(count);
  }
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    if (outputs.object(i).is_valid()) {
      if (is_taped) segment_->reads.note_write(outputs[i]);
      continue;
    }
    made.push_back(retain(outputs[i]));
    outputs.set_result(i, {nullptr, nullptr,
                           is_taped ? symbol_for(value++, Memory::Private)
                                    : symbol_over(retain(outputs[i]), Memory::Private)});
  }
  if (is_taped) segment_->tape.advance_with(std::move(made));
}

// ---- The context

Trace* current_trace() {
  PyObject* value = nullptr;
  if (PyContextVar_Get(context_variable, nullptr, &value) != 0) throw nb::python_error();
  const nb::object held = nb::steal(value);  // the context holds it too
  if (value == nullptr || held.is_none()) return nullptr;
  Trace* trace = nb::inst_ptr<Trace>(held);
  return trace->is_recording() ? trace : nullptr;
}

Trace& trace_of(const Symbol& symbol) {
  if (symbol.trace == nullptr || symbol.trace != current_trace()) refuse_escaped();
  return *symbol.trace;
}

void check_in_scope(const tops_tensor* tensor) {
  if (tops_tensor_graph(tensor) != nullptr && current_trace() == nullptr) refuse_escaped();
}

void bind_traces(nb::module_& module) {
  context_variable = checked(PyContextVar_New("tensorops.trace", nullptr)).release().ptr();
  module.attr("trace_variable") = nb::handle(context_variable);
  nb::class_<RecordingCache>(module, "RecordingCache", nb::is_final())
      .def(nb::init())
      .def_ro("compile_count", &RecordingCache::compile_count)
      .def("__len__", &RecordingCache::size);
  nb::class_<Trace>(module, "Trace", nb::is_final())
      .def(nb::init<const Stream*, RecordingCache*>(), nb::arg().none(), nb::arg().none())
      .def("enter_gradient", &Trace::enter_gradient)
      .def("leave_gradient", &Trace::leave_gradient)
      .def("survey", &Trace::survey)
      .def("undo_stores", &Trace::undo_stores)
      .def("salvage", &Trace::salvage)
      .def_prop_ro("has_failed", &Trace::has_failed)
      .def("argument", &Trace::argument)
      .def("owns", &Trace::owns)
      .def("inputs", &Trace::inputs)
      .def("detach", &Trace::detach)
      .def("gradients", &Trace::gradients)
      .def("is_result", &Trace::is_result, nb::arg().none())
      .def("deliver", &Trace::deliver)
      .def("finish", &Trace::finish)
      .def("output", &Trace::output)
      .def("key", &Trace::key)
      .def("written", &Trace::written)
      .def("compile", &Trace::compile)
      .def("end", &Trace::end);
  module.def("current_trace", current_trace, nb::rv_policy::reference);
}

}  // namespace tops::python
