// Events, each of which marks a point in a queue. Work on the CPU is done when its call returns, so there an
// event holds nothing.
#pragma once

#include "base/error.h"
#include "core/device.h"
#include "core/transport_faults.h"

struct tops_event {
 public:
  tops_event(const tops_device& device, void* queue) : driver_(device.driver) {
    if (driver_) tops::check(driver_->event_record(queue, &handle_));
  }
  tops_event(const tops_event&) = delete;
  tops_event& operator=(const tops_event&) = delete;
  ~tops_event() {
    if (driver_) driver_->event_release(handle_);
  }

  const tops_driver* driver() const { return driver_; }
  void* handle() const { return handle_; }

  bool done() const {
    int32_t passed = 1;
    if (driver_) tops::check(driver_->event_query(handle_, &passed));
    faults.check();
    return passed != 0;
  }

  void wait() const {
    if (driver_) tops::check(driver_->event_wait(handle_));
    faults.check();
  }

  tops::FaultWatch faults;  // its stream's, when it was recorded

 private:
  const tops_driver* driver_;
  void* handle_ = nullptr;
};
