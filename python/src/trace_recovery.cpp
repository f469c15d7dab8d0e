// What a trace does for the symbols that its function has stored, when their plan fails or is interrupted.
#include <algorithm>

#include "trace.h"

namespace tops::python {

// False after an error in the data, or in the arrays that the ops have read.
bool Trace::try_to_compute(Segment& segment, Tape::Prefix prefix, const std::vector<ValueId>& values) try {
  segment.reads.check_all();
  segment.tape.compute(prefix, values);
  return true;
} catch (const nb::python_error& error) {
  if (!is_library_error(error)) throw;
  return false;
}

void Trace::give_elements(const Segment& segment) {
  for (const std::weak_ptr<Symbol>& each : segment.symbols) {
    const std::shared_ptr<Symbol> symbol = each.lock();
    if (symbol && !symbol->elements && segment.tape[segment.tape[symbol->value].root].elements)
      symbol->elements = segment.tape.elements(symbol->value);
  }
}

// An eager function would have got as far as the first op that fails, which a binary search finds. That is
// mostly before the first value that is still held, so the search starts there. Each success is of a longer
// prefix than the last, and replaces its elements.
void Trace::keep_failed(std::unique_ptr<Segment> segment, const nb::python_error& error) {
  has_failed_ = true;
  has_failed_under_gradient_ = gradient_depth_ > 0;
  failed_ = std::move(segment);
  if (is_library_error(error) && !failed_->communicates) {
    const std::vector<Tape::Prefix> prefixes = failed_->tape.prefixes_that_change(failed_->live_roots());
    const std::vector<ValueId> all = failed_->tape.pending_results();
    size_t good = 0;
    size_t most = prefixes.size();
    while (good < most) {
      const size_t count = good == 0 ? 1 : (good + most + 1) / 2;
      if (try_to_compute(*failed_, prefixes[count - 1], all)) {
        good = count;
      } else {
        most = count - 1;
      }
    }
  }
  give_elements(*failed_);
}

bool Trace::undo_stores() {
  const auto is_lost = [&](nb::handle object) {
    const Tensor* tensor = as_tensor(object);
    return tensor != nullptr && tensor->symbol && tensor->symbol->trace == this && !tensor->symbol->elements;
  };
  return reach_ && (has_failed_ || is_for_plan()) && reach_->undo(is_lost, is_for_plan());
}

void Trace::salvage() {
  const Busy busy(*this);
  const std::unique_ptr<Segment> segment = std::move(failed_);
  if (!segment || segment->communicates) return;
  const std::vector<ValueId> roots = segment->live_roots();
  if (!roots.empty() && try_to_compute(*segment, segment->tape.whole(), roots)) give_elements(*segment);
}

}  // namespace tops::python
