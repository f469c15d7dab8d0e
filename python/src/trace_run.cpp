// The part of Trace that runs what has been recorded, or hands it to a plan that the caller holds.
#include <algorithm>

#include "foreign.h"
#include "peer_streams.h"
#include "trace.h"

namespace tops::python {

// Symbols that have no elements by the time that the segment ends will never have any.
std::unique_ptr<Trace::Segment> Trace::take_segment() {
  ++segment_number_;
  if (segment_) {
    std::erase_if(segment_->symbols, std::mem_fn(&std::weak_ptr<Symbol>::expired));
    symbols_.insert(symbols_.end(), segment_->symbols.begin(), segment_->symbols.end());
  }
  return std::move(segment_);
}

void Trace::catch_up(const Operands* written) {
  gradient_depth_ > 0 ? advance_segment(written) : run_segment();
}

// Ops that are recorded later read these elements later, so nobody else may write them.
TensorRef Trace::read(Symbol& symbol) {
  if (is_for_plan()) {
    fail(TOPS_ERROR_ARGUMENT,
         "the tensor is a symbol of a plan, and has no values; compute with tensorops.ops, choose with "
         "ops.where, and return what you want to read");
  }
  const Busy busy(*this);
  if (is_pending(symbol)) catch_up(nullptr);
  TensorRef elements = elements_of(symbol);
  const tops_tensor* x = elements.get();
  if (tops_tensor_device(x) == device() && !is_cpu(device())) wait_for(stream_);
  return tops_tensor_is_read_only(x) != 0 ? std::move(elements) : alias_of(x, tops_tensor_dtype(x), true);
}

void Trace::advance_segment(const Operands* written) try {
  for (const ValueId value : segment().tape.pending_reads()) segment_->reads.check(value);
  for (int i = 0; written != nullptr && i < written->size(); ++i) {
    Symbol* symbol = own_symbol(written->object(i));
    if ((*written)[i] == nullptr || (symbol != nullptr && is_pending(*symbol))) continue;
    segment_->reads.check_overlapping(symbol != nullptr ? elements_of(*symbol).get() : (*written)[i]);
  }
  segment_->tape.advance();
} catch (const nb::python_error& error) {
  keep_failed(take_segment(), error);
  throw;
} catch (...) {
  take_segment();
  throw;
}

std::vector<ValueId> Trace::Segment::live_roots() const {
  std::vector<ValueId> roots;
  for (const std::weak_ptr<Symbol>& each : symbols) {
    const std::shared_ptr<Symbol> symbol = each.lock();
    if (symbol && !tape[tape[symbol->value].root].elements) roots.push_back(tape[symbol->value].root);
  }
  std::ranges::sort(roots);
  roots.erase(std::ranges::unique(roots).begin(), roots.end());
  return roots;
}

// Its outputs are what Python still holds.
void Trace::run_plan(Segment& segment) {
  Tape& tape = segment.tape;
  if (!tape.is_pending() && segment.targets.empty()) return tape.finish();
  const std::vector<ValueId> roots = segment.live_roots();
  std::vector<TensorRef> results;
  results.reserve(segment.targets.size() + roots.size());
  for (const nb::object& target : segment.targets) results.push_back(read_target(target, stream_));
  segment.outputs.insert(segment.outputs.end(), roots.begin(), roots.end());
  results.resize(segment.outputs.size());
  tape.add_run(segment.outputs, false);
  // Only a held plan's trace has no cache, and it runs nothing.
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
  const ReadyPlan plan = tape.plan(segment.outputs, *cache_);
  tape.finish();
  segment.reads.check_all();
  tape.run(plan, results);
  for (size_t i = 0; i < segment.targets.size(); ++i) {
    mark_written(segment.targets[i]);
    order_after_write(segment.targets[i], results[i].get(), stream_.handle.get());
  }
  for (size_t i = 0; i < roots.size(); ++i)
    tape.set_elements(roots[i], std::move(results[segment.targets.size() + i]));
}

void Trace::run_segment() {
  std::unique_ptr<Segment> segment = take_segment();
  if (!segment) return;
  try {
    run_plan(*segment);
  } catch (const nb::python_error& error) {
    keep_failed(std::move(segment), error);
    throw;
  }
  give_elements(*segment);
}

bool Trace::is_result(nb::handle array) const {
  const Symbol* symbol = own_symbol(array);
  return symbol != nullptr && symbol->memory == Memory::Private &&
         tops_tensor_is_contiguous(symbol->handle.get()) != 0;
}

void Trace::output(nb::handle array) {
  const Tensor tensor = as_symbol(array);
  const Busy busy(*this);
  const ValueId value = value_of(*tensor.symbol);
  segment_->outputs.push_back(value);
}

void Trace::deliver(nb::handle array, nb::handle target) {
  output(array);
  segment_->targets.push_back(nb::borrow(target));
}

void Trace::finish(bool delivers) {
  const Busy busy(*this);
  if (segment_ && !delivers) {
    segment_->outputs.clear();
    segment_->targets.clear();
  }
  run_segment();
}

nb::bytes Trace::key() {
  std::string text = segment().tape.key();
  text.append(reinterpret_cast<const char*>(segment_->outputs.data()),
              segment_->outputs.size() * sizeof(ValueId));
  return nb::bytes(text.data(), text.size());
}

nb::tuple Trace::written() const {
  nb::list all;
  for (const nb::object& each : written_) all.append(each);
  return nb::tuple(all);
}

HeldTape Trace::take_tape() {
  const Busy busy(*this);
  segment().reads.check_all();
  const std::unique_ptr<Segment> last = take_segment();
  return {std::move(last->tape), std::move(last->outputs)};
}

}  // namespace tops::python
