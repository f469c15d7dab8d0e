#include "calls.h"

#include <algorithm>
#include <bit>

#include "foreign.h"
#include "gil.h"
#include "peer_streams.h"
#include "trace.h"
#include "values.h"

namespace tops::python {
namespace {

uint64_t bit(int slot) { return slot < 64 ? uint64_t{1} << slot : 0; }

// How many entries the C array needs for the slots in `mask` and the required ones.
int entries_for(const Slots& slots, uint64_t mask) {
  return std::max(slots.required_count, static_cast<int>(std::bit_width(mask)));
}

// Before the keywords are read, or topk(x, 3) would be told only that k is missing.
void check_positional_count(const Callee& op, int positional) {
  if (positional <= op.inputs.count() || op.inputs.variadic) return;
  fail(TOPS_ERROR_SLOTS, op.name() + (": takes at most " + std::to_string(op.inputs.count())) +
                             " by position but got " + std::to_string(positional) +
                             "; attributes are keywords");
}

void read_inputs(const Callee& op, const Arguments& arguments, PyObject* const* values, int positional,
                 Operands& inputs) {
  const auto given_twice = [&](int entry) {
    fail(TOPS_ERROR_SLOTS, "input " + op.inputs.label(entry) + " is given twice");
  };
  const auto set = [&](int entry, nb::handle value) {
    if (inputs[entry] != nullptr) given_twice(entry);
    const bool is_rest = entry >= positional - 1 && op.inputs.has(entry, TOPS_SLOT_VARIADIC);
    if (is_rest) return inputs.set_from(entry, value, arguments.named_stream());
    if (is_sequence(value) && op.inputs.has(entry, TOPS_SLOT_VARIADIC))
      fail(TOPS_ERROR_SLOTS, "nothing may follow a list of inputs by position; attributes are keywords");
    inputs.set(entry, value, arguments.named_stream());
  };
  inputs.grow(positional);
  for (int i = 0; i < positional; ++i) set(i, values[i]);
  for (const auto& [slot, value] : arguments.named_inputs) {
    if (slot < positional) given_twice(slot);
    set(slot, value);
  }
}

// One result stands alone, and optional outputs that were not asked for leave no gap.
nb::object forward_results(const Slots& slots, Operands& outputs) {
  if (outputs.size() == 1 && !slots.variadic) return outputs.result(0);
  nb::list results;
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) results.append(outputs.result(i));
  }
  if (results.size() == 1 && !slots.variadic) return results[0];
  return nb::tuple(results);
}

bool is_inexact_tensor(const tops_tensor* x) {
  return tops_tensor_kind(x) != TOPS_KIND_SCALAR && is_inexact(x);
}

// The inputs that have a gradient. A required one that was left out, its values not being needed, counts.
uint64_t differentiable(const Slots& slots, const Operands& inputs) {
  uint64_t mask = 0;
  for (int i = 0; i < std::max(slots.count(), inputs.size()); ++i) {
    const bool has_one =
        inputs[i] != nullptr ? is_inexact_tensor(inputs[i]) : !slots.has(i, TOPS_SLOT_OPTIONAL);
    if (has_one && slots.has(i, TOPS_SLOT_DIFFERENTIABLE)) mask |= bit(slots.slot_of(i));
  }
  // With none, ask for the first, so that the library says why there is none.
  return mask != 0 ? mask : 1;
}

uint64_t accumulated(const Slots& slots, nb::handle option, const Operands& gradients) {
  if (!option.is_valid() || option.is(Py_False)) return 0;
  uint64_t given = 0;
  for (int i = 0; i < gradients.size(); ++i) {
    if (gradients[i] != nullptr) given |= bit(slots.slot_of(i));
  }
  const uint64_t mask = option.is(Py_True) ? given : slots.mask_of(option);
  if ((mask & ~given) != 0 || (option.is(Py_True) && given == 0)) {
    fail(TOPS_ERROR_SLOTS, "accumulate needs the gradient to add to in out");
  }
  return mask;
}

// Runs a call that writes `outputs`. A refused call has written nothing, but an interrupted one may have.
template <class Run> void run_into(const Operands& outputs, const Stream& stream, Run run) {
  const auto mark = [&] {
    for (int i = 0; i < std::ssize(outputs.objects()); ++i) {
      const nb::handle given = outputs.object(i);
      if (!given.is_valid()) continue;
      mark_written(given);
      order_after_write(given, outputs[i], stream.handle.get());
    }
  };
  try {
    without_gil(run);
  } catch (const nb::python_error& error) {
    if (!is_library_error(error)) mark();
    throw;
  }
  mark();
}

}  // namespace

nb::object call_forward(Callee& op, PyObject* const* values, int positional, PyObject* names) {
  check_positional_count(op, positional);
  Trace* trace = current_trace();
  const Arguments arguments(op, values + positional, names, trace != nullptr);
  Operands inputs("input", op.inputs, trace != nullptr);
  Operands outputs("output", op.outputs, trace != nullptr);
  uint64_t wanted = 0;
  try {
    read_inputs(op, arguments, values, positional, inputs);
    outputs.set_from(0, arguments.option(kOut), arguments.named_stream());
    if (arguments.option(kWant).is_valid()) wanted = op.outputs.mask_of(arguments.option(kWant));
  } catch (nb::python_error& error) {
    fail_within(error, op.name());
  }
  outputs.grow(entries_for(op.outputs, wanted));

  const auto run = [&](const Stream& stream) {
    run_into(outputs, stream, [&] {
      return tops_forward(arguments.command(), stream.handle.get(), inputs.data(), inputs.size(),
                          outputs.data(), outputs.size(), wanted);
    });
  };
  if (trace == nullptr) {
    run(arguments.stream_for(std::array{&inputs, &outputs}));
  } else {
    const Call call = {arguments.shared_command(), TOPS_FORWARD, {inputs.size(), outputs.size()}, wanted, 0};
    trace->call(call, arguments, std::array{&inputs, &outputs}, std::cref(run));
  }
  return forward_results(op.outputs, outputs);
}

nb::object call_backward(Callee& op, PyObject* const* values, int positional, PyObject* names) {
  Trace* trace = current_trace();
  const Arguments arguments(op, values + positional, names, trace != nullptr);
  Operands grads("the gradient of output", op.outputs, trace != nullptr);
  Operands inputs("input", op.inputs, trace != nullptr);
  Operands outputs("output", op.outputs, trace != nullptr);
  Operands results("the gradient of input", op.inputs, trace != nullptr);
  uint64_t wanted = 0;
  uint64_t accumulate = 0;
  try {
    if (positional > 0) fail(TOPS_ERROR_ARGUMENT, "backward takes keywords only: grads, inputs, outputs");
    grads.set_from(0, arguments.option(kGrads), arguments.named_stream());
    inputs.set_from(0, arguments.option(kInputs), arguments.named_stream());
    outputs.set_from(0, arguments.option(kOutputs), arguments.named_stream());
    results.set_from(0, arguments.option(kOut), arguments.named_stream());
    const nb::handle want = arguments.option(kWant);
    wanted = want.is_valid() ? op.inputs.mask_of(want) : differentiable(op.inputs, inputs);
    accumulate = accumulated(op.inputs, arguments.option(kAccumulate), results);
  } catch (nb::python_error& error) {
    fail_within(error, op.name());
  }
  results.grow(std::max(inputs.size(), entries_for(op.inputs, wanted)));

  const auto run = [&](const Stream& stream) {
    run_into(results, stream, [&] {
      return tops_backward(arguments.command(), stream.handle.get(), grads.data(), grads.size(),
                           inputs.data(), inputs.size(), outputs.data(), outputs.size(), results.data(),
                           results.size(), wanted, accumulate);
    });
  };
  if (trace == nullptr) {
    run(arguments.stream_for(std::array{&grads, &inputs, &outputs, &results}));
  } else {
    const std::array counts = {grads.size(), inputs.size(), outputs.size(), results.size()};
    trace->call({arguments.shared_command(), TOPS_BACKWARD, counts, wanted, accumulate}, arguments,
                std::array{&grads, &inputs, &outputs, &results}, std::cref(run));
  }
  nb::object gradients = checked(PyTuple_New(results.size()));
  for (int i = 0; i < results.size(); ++i)
    PyTuple_SET_ITEM(gradients.ptr(), i, results.result(i).release().ptr());
  return gradients;
}

}  // namespace tops::python
