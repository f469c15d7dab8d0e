#include "dispatch/progress.h"

#include "dispatch/checks.h"
#include "dispatch/frame.h"
#include "platform/float_state.h"

namespace tops {
namespace {

constexpr std::chrono::milliseconds kReportInterval(50);

bool overwrites_input(const Frame& frame) {
  const bool is_forward = frame.pass == TOPS_FORWARD;
  const std::span inputs(is_forward ? frame.inputs : frame.input_grads, frame.input_count);
  const std::span outputs(is_forward ? frame.outputs : frame.output_grads, frame.output_count);
  return std::ranges::any_of(inputs, [&](const tops_operand* x) {
    return x != nullptr && std::ranges::any_of(outputs, [&](const tops_operand* y) {
             return y != nullptr && is_in_place(*x, *y);
           });
  });
}

// Stopping would lose an operand's values, or leave other ranks waiting.
bool must_finish(const Frame& frame) {
  for (const Frame* each = &frame; each != nullptr; each = each->caller) {
    if (each->def.is_collective || overwrites_input(*each)) return true;
  }
  return false;
}

const char* outermost_op(const Frame& frame) {
  const Frame* each = &frame;
  while (each->caller != nullptr) each = each->caller;
  return each->def.listed.name;
}

}  // namespace

bool Progress::is_report_due() {
  const Clock::time_point now = Clock::now();
  if (now < next_report_) return false;
  is_long_ = next_report_ != Clock::time_point();
  next_report_ = now + kReportInterval;
  return is_long_;
}

bool Progress::should_stop(const Frame& frame, int worker, double done) noexcept {
  if (has_stopped()) return true;
  const tops_stream& stream = frame.stream;
  const bool reports = worker == 0 && stream.progress() != nullptr;
  if (reports && done >= 0) done_ = std::min(done, 1.0);
  const bool is_cancelled = stream.is_cancelled();
  if (!is_cancelled && !(reports && is_report_due())) return false;
  if (must_finish_ || must_finish(frame)) return false;
  if (!is_cancelled) {
    const DefaultFloatState float_state;  // whatever the host's function sets is undone
    const double share = (static_cast<double>(step_) + done_) / static_cast<double>(steps_);
    const int32_t answer = stream.progress()(stream.progress_context(), outermost_op(frame), share);
    next_report_ = Clock::now() + kReportInterval;
    if (answer == 0) return false;
  }
  has_stopped_.store(true, std::memory_order_relaxed);
  return true;
}

}  // namespace tops
