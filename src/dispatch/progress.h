// The progress of one call or one run of a plan, and whether it has been cancelled.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace tops {

struct Frame;

class Progress {
 public:
  // As tops_host.should_stop.
  bool should_stop(const Frame& frame, int worker, double done) noexcept;

  // Whether `should_stop` has said so, and work may have been skipped.
  bool has_stopped() const { return has_stopped_.load(std::memory_order_relaxed); }

  // Whether it has lasted long enough to be reported. Only worker 0 may ask.
  bool is_long() const { return is_long_; }

  // For a plan, which keeps one for all its runs.

  void start_run() {
    has_stopped_.store(false, std::memory_order_relaxed);
    is_long_ = must_finish_ = false;
    next_report_ = {};
  }
  // From a step that `commits`, by writing what the caller holds, the run goes on to its end.
  void start_step(int64_t step, int64_t steps, bool commits) {
    step_ = step;
    steps_ = steps;
    done_ = 0;
    must_finish_ = must_finish_ || commits;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_report_due();

  std::atomic<bool> has_stopped_ = false;
  bool must_finish_ = false;
  bool is_long_ = false;
  Clock::time_point next_report_;  // zero until the first question, so that a small call reads no clock
  double done_ = 0;
  int64_t step_ = 0;
  int64_t steps_ = 1;
};

}  // namespace tops
