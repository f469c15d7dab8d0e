#include "runtime/device.h"

#include <charconv>

#include "runtime/error.h"
#include "runtime/names.h"
#include "runtime/registry.h"

namespace tops {
namespace {

int64_t parse_index(std::string_view name, std::string_view digits) {
  uint32_t index = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, index);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    fail(TOPS_ERROR_ARGUMENT, "device ", quoted(name), " must have an index after its colon, as in 'cuda:1'");
  }
  return index;
}

}  // namespace

void DeviceType::open() {
  int32_t count = 0;
  const OwnedError error(driver_.open(&count));
  opened_ = true;
  if (error) {
    failure_ = error->message;
    return;
  }
  for (int32_t i = 0; i < count; ++i) names_.push_back(concat(driver_.device_type, ":", i));
  for (int32_t i = 0; i < count; ++i) {
    devices_.push_back({names_[i].c_str(), &driver_, i, (driver_.flags & TOPS_DRIVER_HANDLES) == 0});
  }
}

const tops_device& DeviceType::device(int64_t index) {
  const std::lock_guard lock(mutex_);
  if (!opened_) open();
  const char* type = driver_.device_type;
  if (!failure_.empty()) fail(TOPS_ERROR_DEVICE, "the ", type, " driver did not open: ", failure_);
  if (index < 0 || index >= std::ssize(devices_)) {
    fail(TOPS_ERROR_NOT_FOUND, "there is no device ", type, ":", index, "; the driver found ",
         devices_.size());
  }
  return devices_[index];
}

const tops_device& find_device(std::string_view name) {
  const size_t colon = name.find(':');
  const std::string_view type = name.substr(0, colon);
  const int64_t index = colon == std::string_view::npos ? 0 : parse_index(name, name.substr(colon + 1));
  if (type == kCpu.name) {
    if (index != 0) fail(TOPS_ERROR_NOT_FOUND, "there is no device cpu:", index, "; the CPU is one device");
    return kCpu;
  }
  Names known = {kCpu.name};
  for (const auto& candidate : registry().device_types()) {
    if (type == candidate->driver().device_type) return candidate->device(index);
    known.emplace_back(candidate->driver().device_type);
  }
  fail(TOPS_ERROR_NOT_FOUND, unknown_name("device", type, known));
}

}  // namespace tops
