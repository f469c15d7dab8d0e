// What a trace does for the symbols that its function has stored, when their plan fails or is interrupted.
#include <algorithm>

#include "trace.h"

namespace tops::python {

// False after an error in the data, or in the arrays that the ops have read.
bool Trace::try_to_compute(Part& part, const std::vector<ValueId>& values) try {
  part.reads.check_all();
  part.tape.compute(values);
  return true;
} catch (const nb::python_error& error) {
  if (!is_library_error(error)) throw;
  return false;
}

void Trace::give_elements(const Part& part) {
  for (const std::weak_ptr<Symbol>& each : part.symbols) {
    const std::shared_ptr<Symbol> symbol = each.lock();
    if (symbol && !symbol->elements && part.tape[part.tape[symbol->value].root].elements)
      symbol->elements = part.tape.elements(symbol->value);
  }
}

// An eager function would have got as far as the first op that fails, which a search by halves finds. That is
// mostly before the first value that is still held, so the search starts there.
void Trace::keep_failed(std::unique_ptr<Part> part, const nb::python_error& error) {
  has_failed_ = true;
  has_failed_under_gradient_ = gradient_depth_ > 0;
  failed_ = std::move(part);
  if (is_library_error(error) && !failed_->communicates) {
    const std::vector<ValueId> roots = failed_->live_roots();
    const std::vector<ValueId> all = failed_->tape.pending_results();
    size_t good = 0;
    size_t most = roots.size();
    while (good < most) {
      const size_t count = good == 0 ? 1 : (good + most + 1) / 2;
      if (try_to_compute(*failed_, {all.begin(), std::ranges::upper_bound(all, roots[count - 1])})) {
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
  const std::unique_ptr<Part> part = std::move(failed_);
  if (!part || part->communicates) return;
  const std::vector<ValueId> roots = part->live_roots();
  if (!roots.empty() && try_to_compute(*part, roots)) give_elements(*part);
}

}  // namespace tops::python
