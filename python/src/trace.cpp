#include "trace.h"

#include <algorithm>

#include "foreign.h"
#include "operand.h"
#include "values.h"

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

// Most symbols are soon dropped, and their memory is free only once the list has dropped them too.
void note(std::vector<std::weak_ptr<Symbol>>& symbols, const std::shared_ptr<Symbol>& symbol) {
  if (symbols.size() == symbols.capacity()) {
    std::erase_if(symbols, std::mem_fn(&std::weak_ptr<Symbol>::expired));
    symbols.reserve(2 * symbols.size() + 8);
  }
  symbols.push_back(symbol);
}

}  // namespace

Trace::Trace(const Stream* stream, RecordingCache* cache) {
  if (stream != nullptr) stream_ = *stream;
  if (cache != nullptr) cache_.emplace(*cache);
}

const Stream& Trace::stream() {
  if (!stream_.handle) stream_ = default_stream(nullptr);
  return stream_;
}

Trace::Segment& Trace::segment() {
  if (!segment_) segment_ = std::make_unique<Segment>(stream(), cache_ ? &*cache_ : nullptr, exposed_);
  return *segment_;
}

void Trace::end() {
  if (std::exchange(has_ended_, true)) return;
  tensor_arguments_.clear();
  constant_views_.clear();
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
  if (!has_large_argument_ || !is_dense(x) || is_constant(x) || !is_cpu(tops_tensor_device(x))) return;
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

std::shared_ptr<Symbol> Trace::symbol_for(ValueId value, Memory memory, const tops_device* shown) {
  const Tape& tape = segment_->tape;
  const bool is_here = shown == nullptr || shown == tape.device();
  auto symbol = std::make_shared<Symbol>(
      Symbol{is_here ? retain(tape.layout(value)) : placeholder_for(tape.layout(value), shown), this, memory,
             nullptr, value, segment_number_, tape[value].data_axes});
  note(segment_->symbols, symbol);
  return symbol;
}

std::shared_ptr<Symbol> Trace::symbol_over(TensorRef elements, Memory memory) {
  auto symbol = std::make_shared<Symbol>(
      Symbol{placeholder_for(elements.get(), tops_tensor_device(elements.get())), this, memory});
  symbol->elements = std::move(elements);
  note(symbols_, symbol);
  return symbol;
}

nb::object Trace::argument(nb::handle array) {
  Tensor tensor = keep_array(array, stream_.handle.get());
  if (!is_dense(tensor.get())) return nb::borrow(array);
  const tops_device* device = tops_tensor_device(tensor.get());
  if (!stream_.handle && !is_cpu(device)) stream_ = default_stream(device);
  // It needs no symbol, since an op may read it at any time.
  if (is_constant(tensor.get()) && as_tensor(array) != nullptr) return nb::borrow(array);
  has_large_argument_ = has_large_argument_ || (is_cpu(device) && !is_small(tensor.get()));
  std::shared_ptr<Symbol> symbol = symbol_over(retain(tensor.get()), Memory::Argument);
  if (as_tensor(array) == nullptr) return to_python({nullptr, tensor.origin, std::move(symbol)});
  tensor_arguments_.try_emplace(tensor.get(), std::move(symbol));
  return nb::borrow(array);
}

void Trace::note_view(const Tensor& tensor, const Tensor& view) {
  if (is_constant(tensor.get())) {
    constant_views_.push_back(retain(view.get()));
  } else if (tensor_arguments_.contains(tensor.get())) {
    tensor_arguments_.try_emplace(view.get(), symbol_over(retain(view.get()), Memory::Argument));
  }
}

bool Trace::owns(nb::handle array) const {
  return own_symbol(array) != nullptr ||
         std::ranges::find(constant_views_, tensor_of(array), &TensorRef::get) != constant_views_.end();
}

nb::list Trace::inputs(const Invocation& invocation) {
  stream_ = invocation.stream();
  nb::list symbols;
  for (const TensorRef& array : invocation.arrays()) {
    // An array on another device comes to the plan as a row-major copy.
    const tops_tensor* x = array.get();
    const bool is_moved = is_elsewhere(x, device());
    const TensorRef like = is_moved ? make(tops_tensor_shape_only, tops_tensor_dtype(x), tops_tensor_rank(x),
                                           tops_tensor_shape(x))
                                    : retain(x);
    const ValueId value = segment().tape.add_argument(like.get());
    symbols.append(to_python(
        {nullptr, nullptr, symbol_for(value, Memory::Argument, is_moved ? tops_tensor_device(x) : nullptr)}));
  }
  return symbols;
}

Tensor Trace::as_symbol(nb::handle array) {
  Tensor tensor = keep_array(array, stream_.handle.get());
  if (!stream_.handle) stream_ = default_stream(tops_tensor_device(tensor.get()));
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
  std::shared_ptr<Symbol> view;
  if (of.elements && step.kind != ViewStep::Kind::Same) {
    view = symbol_over(step.of(of.elements.get()), of.memory);
  } else {
    const ValueId value = value_of(of);
    view = symbol_for(segment_->tape.add_view(value, step), of.memory, tops_tensor_device(of.handle.get()));
  }
  view->is_detached = of.is_detached;
  return {nullptr, tensor.origin, std::move(view)};
}

Tensor Trace::variable(nb::handle array) {
  Tensor leaf = view(as_symbol(array), {ViewStep::Kind::Same});
  leaf.symbol->is_detached = false;
  return leaf;
}

// No gradient reaches another device anyway.
Tensor Trace::detach(nb::handle array) {
  Tensor tensor = as_symbol(array);
  if (is_elsewhere(tensor.symbol->elements.get(), device())) return tensor;
  Tensor detached = view(tensor, {ViewStep::Kind::Same});
  detached.symbol->is_detached = true;
  return detached;
}

Tensor Trace::shown_on(nb::handle symbol, nb::handle name) {
  const Tensor tensor = as_symbol(symbol);
  const tops_device* shown = read_device(name);
  const Busy busy(*this);
  return {nullptr, nullptr, symbol_for(value_of(*tensor.symbol), tensor.symbol->memory, shown)};
}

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

// Only a backward pass has any use for it.
void Trace::mark_checkpoint(bool begins) {
  const Busy busy(*this);
  if (gradient_depth_ > 0) segment().tape.add_checkpoint(begins);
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

nb::object with_values(nb::handle object) {
  const Tensor* tensor = as_tensor(object);
  if (tensor == nullptr || !is_symbol(*tensor)) return nb::borrow(object);
  return to_python({trace_of(*tensor->symbol).read(*tensor->symbol), tensor->origin});
}

void check_in_scope(const tops_tensor* tensor) {
  if (tops_tensor_graph(tensor) != nullptr && current_trace() == nullptr) refuse_escaped();
}

void bind_traces(nb::module_& module) {
  context_variable = checked(PyContextVar_New("tensorops.trace", nullptr)).release().ptr();
  module.attr("trace_variable") = nb::handle(context_variable);
  nb::class_<RecordingCache>(module, "RecordingCache", nb::is_final())
      .def(nb::init<uint32_t>())
      .def_prop_ro("compile_count", &RecordingCache::compile_count)
      .def_prop_ro("plan_count", &RecordingCache::plan_count)
      .def_prop_ro("recording_count", &RecordingCache::recording_count)
      .def_prop_ro("arena_bytes", &RecordingCache::arena_bytes);
  nb::class_<Trace>(module, "Trace", nb::is_final())
      .def(nb::init<const Stream*, RecordingCache*>(), nb::arg().none(), nb::arg().none())
      .def("enter_gradient", &Trace::enter_gradient)
      .def("leave_gradient", &Trace::leave_gradient)
      .def("mark_checkpoint", &Trace::mark_checkpoint)
      .def_prop_ro("is_for_plan", &Trace::is_for_plan)
      .def_prop_ro("device", [](Trace& self) { return device_name(self.device()); })
      .def("survey", &Trace::survey)
      .def("undo_stores", &Trace::undo_stores)
      .def("salvage", &Trace::salvage)
      .def_prop_ro("has_failed", &Trace::has_failed)
      .def("argument", &Trace::argument)
      .def("owns", &Trace::owns)
      .def("inputs", &Trace::inputs)
      .def("detach", &Trace::detach)
      .def("variable", &Trace::variable)
      .def("shown_on", &Trace::shown_on)
      .def("gradients", &Trace::gradients)
      .def("is_result", &Trace::is_result, nb::arg().none())
      .def("deliver", &Trace::deliver)
      .def("finish", &Trace::finish)
      .def("output", &Trace::output)
      .def("key", &Trace::key)
      .def("written", &Trace::written)
      .def("take_tape", &Trace::take_tape)
      .def("end", &Trace::end);
  module.def("current_trace", current_trace, nb::rv_policy::reference);
}

}  // namespace tops::python
