#include "conformance/session.h"

#include <algorithm>
#include <utility>

namespace tops::conformance {
namespace {

constexpr size_t kMaxFailureTexts = 10;

// Names the elements of `operands` that are broadcast to `index` of `shape`.
void append_elements(std::string& text, const std::vector<Operand>& operands, const tops_op* op,
                     decltype(input_slot) slot_info, const char* prefix, const Shape& shape, int64_t index) {
  for (int32_t slot = 0; slot < client::count_of(operands); ++slot) {
    const Array* array = operands[slot].array;
    if (array == nullptr || !broadcasts_to(array->shape, shape)) continue;
    const int64_t own = broadcast_indices(array->shape, shape)[index];
    text.append(text.empty() ? "; there " : ", ").append(prefix).append(slot_info(op, slot)->name);
    text.append(" is ").append(element_text(*array, own));
  }
}

// A mismatch in words, with the operands' elements at that index.
std::string explain(const Call& call, size_t slot, const Mismatch& mismatch) {
  const tops_op* op = client::built_in_op(call.problem->op);
  const auto index = static_cast<int32_t>(slot);
  const std::string name = call.pass == TOPS_FORWARD
                               ? tops_op_output(op, index)->name
                               : std::string("the gradient of ") + input_slot(op, index)->name;
  const Array& form = call.results[slot].start;
  std::string elements;
  if (form && mismatch.index >= 0) {
    append_elements(elements, call.inputs, op, input_slot, "", form.shape, mismatch.index);
    append_elements(elements, call.output_grads, op, tops_op_output, "the gradient of ", form.shape,
                    mismatch.index);
  }
  return name + mismatch.text + elements;
}

std::vector<const Placement*> placements_for(const Call& call) {
  const bool can_overwrite = std::any_of(call.results.begin(), call.results.end(),
                                         [](const Result& result) { return result.over != nullptr; });
  std::vector<const Placement*> list;
  for (const Placement& placement : placements()) {
    if (placement.results != Results::InPlace || can_overwrite) list.push_back(&placement);
  }
  return list;
}

}  // namespace

Session::Session(const Reference& reference, const Problem& problem, std::string origin, Random& random,
                 std::span<const Target> targets, OpReport& report)
    : reference_(reference),
      problem_(problem),
      origin_(std::move(origin)),
      random_(random),
      targets_(targets),
      report_(report),
      op_(client::built_in_op(problem.op)) {}

Exacts Session::allow_flushing(Exacts results) const {
  for (Exact& result : results) result.may_flush = targets_[0].flushes_subnormals;
  return results;
}

const Placement& Session::any_placement(const Call& call) {
  const std::vector<const Placement*> choices = placements_for(call);
  return *choices[1 + random_.below(std::ssize(choices) - 1)];
}

void Session::expect(const std::string& what, const Call& call, const Placement& placement,
                     const Inspector& inspect) {
  const Trial trial(call, placement);
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Outcome outcome = trial.run(targets_[i]);
    if (!outcome.fault.empty()) {
      record(what, targets_[i], placement, outcome.fault);
    } else if (outcome.code == TOPS_ERROR_UNSUPPORTED) {
      count_skip(report_, std::string(targets_[i].name) + " does not take it: " + outcome.message, 1);
    } else if (outcome.code != TOPS_OK) {
      record(what, targets_[i], placement, "it was refused: " + outcome.message);
    } else {
      record(what, targets_[i], placement, inspect(outcome.results, i));
    }
  }
}

void Session::expect_within_bounds(const std::string& what, const Call& call, const Placement& placement,
                                   Judges& judges) {
  expect(what, call, placement,
         [&](const Arrays& results, size_t) { return inspect(call, results, judges); });
}

std::vector<Arrays> Session::expect_in_placements(const std::string& what, const Call& call,
                                                  std::span<Judges> judges) {
  std::vector<const Placement*> chosen = placements_for(call);
  if (!problem_.all_layouts) chosen = {chosen[0], &any_placement(call)};
  std::vector<Arrays> contiguous(targets_.size());
  for (const Placement* placement : chosen) {
    expect(what, call, *placement, [&](const Arrays& results, size_t target) {
      if (placement == &placements()[0]) contiguous[target] = results;
      std::string fault = inspect(call, results, judges[judges.size() == 1 ? 0 : target]);
      if (!fault.empty() || placement != &placements()[1] || targets_[target].is_vendor) return fault;
      return compare_bits(call, results, contiguous[target], "with aligned operands");
    });
  }
  return contiguous;
}

void Session::expect_refusal(const std::string& what, const Call& call) {
  const Placement& placement = placements()[0];
  const Trial trial(call, placement);
  for (const Target& target : targets_) {
    Outcome outcome = trial.run(target);
    if (outcome.code == TOPS_OK) outcome.fault = "it was not refused";
    if (outcome.code == TOPS_ERROR_INTERNAL) outcome.fault = "it met an internal error: " + outcome.message;
    record(what, target, placement, outcome.fault);
  }
}

void Session::record(const std::string& what, const Target& target, const Placement& placement,
                     const std::string& fault) {
  record(fault.empty() ? "" : what + " on " + target.name + ", " + placement.name, fault);
}

void Session::record(const std::string& what, const std::string& fault) {
  ++(fault.empty() ? report_.cases.passed : report_.cases.failed);
  // One text for each problem, so that the few that are kept show different faults.
  if (fault.empty() || has_failed_ || report_.failures.size() >= kMaxFailureTexts) return;
  has_failed_ = true;
  report_.failures.push_back(to_text(problem_) + ", " + what + ": " + fault + " (" + origin_ + ")");
}

bool Session::skip_for(const std::vector<tops_dtype>& types) {
  for (const tops_dtype type : types) {
    const bool is_built = tops_dtype_enabled(type) != 0;
    if (is_built && (kRealIsWide || size_of(part_type(type)) < 8)) continue;
    const char* reason =
        is_built ? " is too wide for this platform's long double" : " is left out of this build";
    count_skip(report_, std::string(tops_dtype_name(type)) + reason, std::ssize(targets_));
    return true;
  }
  return false;
}

std::string inspect(const Call& call, const Arrays& results, Judges& judges) {
  for (size_t slot = 0; slot < judges.size(); ++slot) {
    std::optional<Judge>& judge = judges[slot];
    if (!judge || !call.results[slot].wanted) continue;
    if (const Mismatch mismatch = judge->inspect(results[slot])) return explain(call, slot, mismatch);
  }
  return "";
}

std::string compare_bits(const Call& call, const Arrays& results, const Arrays& earlier, const char* when) {
  for (size_t slot = 0; slot < earlier.size(); ++slot) {
    if (!earlier[slot]) continue;
    const Mismatch mismatch = first_difference(results[slot], earlier[slot]);
    if (mismatch) return explain(call, slot, {mismatch.index, mismatch.text + " as " + when});
  }
  return "";
}

const Array* overwritable(const std::vector<Operand>& operands, uint64_t mask, const Exact& result,
                          Random& random) {
  std::vector<const Array*> fitting;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const Array* array = operands[slot].array;
    if (array == nullptr || !has_bit(mask, slot) || array->is_scalar || array->repeated != 0) continue;
    if (array->dtype == result.dtype && array->shape == result.shape) fitting.push_back(array);
  }
  return fitting.empty() ? nullptr : random.pick(fitting);
}

void count_skip(OpReport& report, const std::string& reason, int64_t cases) {
  report.cases.skipped += cases;
  std::vector<std::string>& reasons = report.skip_reasons;
  if (std::find(reasons.begin(), reasons.end(), reason) == reasons.end()) reasons.push_back(reason);
}

}  // namespace tops::conformance
