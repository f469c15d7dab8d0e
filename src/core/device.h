// Devices, and the drivers behind them.
#pragma once

#include <tensorops/plugin.h>

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

struct tops_device {
  const char* name;
  const tops_driver* driver;  // null for the CPU
  int32_t index;
  bool has_addresses;  // else memory is a handle and an offset
};

namespace tops {

inline constexpr tops_device kCpu = {"cpu", nullptr, 0, true};

inline const tops_device& device_or_cpu(const tops_device* device) { return device ? *device : kCpu; }

// A plugin's driver, opened when one of its devices is first asked for.
class DeviceType {
 public:
  explicit DeviceType(const tops_driver& driver) : driver_(driver) {}

  const tops_driver& driver() const { return driver_; }
  const tops_device& device(int64_t index);

  // Before any device is asked for.
  void rename(const char* name) { driver_.device_type = name; }

  bool is_built_in = false;

 private:
  void open();
  void list_devices();

  tops_driver driver_;
  std::mutex mutex_;
  bool opened_ = false;
  OwnedError failure_;
  int32_t count_ = 0;
  std::vector<std::string> names_;
  std::vector<tops_device> devices_;
};

}  // namespace tops
