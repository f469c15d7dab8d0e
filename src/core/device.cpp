#include "core/device.h"

#include <algorithm>

#include "core/error.h"

namespace tops {

void DeviceType::open() {
  int32_t count = 0;
  OwnedError error(driver_.open(&count));
  if (error && error->code == TOPS_ERROR_MEMORY) check(error.release());
  failure_ = std::move(error);
  count_ = std::max(count, 0);
  opened_ = true;
}

// It goes on from where a lack of memory stopped it.
void DeviceType::list_devices() {
  names_.reserve(count_);
  devices_.reserve(count_);
  for (auto i = static_cast<int32_t>(devices_.size()); i < count_; ++i) {
    const char* name = names_.emplace_back(concat(driver_.device_type, ":", i)).c_str();
    devices_.push_back({name, &driver_, i, (driver_.flags & TOPS_DRIVER_HANDLES) == 0});
  }
}

const tops_device& DeviceType::device(int64_t index) {
  const std::lock_guard lock(mutex_);
  if (!opened_) open();
  const char* type = driver_.device_type;
  if (failure_) fail(TOPS_ERROR_DEVICE, "the ", type, " driver did not open: ", failure_->message);
  list_devices();
  if (index < 0 || index >= std::ssize(devices_)) {
    fail(TOPS_ERROR_NOT_FOUND, "there is no device ", type, ":", index, "; the driver found ",
         devices_.size());
  }
  return devices_[index];
}

}  // namespace tops
