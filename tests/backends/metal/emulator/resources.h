// The emulated Metal objects that commands refer to.
#pragma once

#include "backends/metal/emulator/compiler.h"
#include "backends/metal/emulator/objects.h"

namespace emulator {

inline constexpr UInteger kThreadgroupBytes = 32 << 10;

// Lies between pages that cannot be touched.
struct Buffer : Object {
  Buffer(Object& owner, size_t bytes, UInteger its_options);
  ~Buffer() override;
  void* contents() {
    require(storage_mode() == 0, "the contents of a buffer that is not shared were asked for");
    return first;
  }
  UInteger storage_mode() { return options >> 4 & 15; }
  UInteger hazard_tracking() { return is_tracked() ? 2 : 1; }
  bool is_tracked() const { return (options >> 8 & 3) != 1; }

  Object& device;
  UInteger options;
  Held<Object> last_encoder;  // if it is not tracked
  size_t length;
  size_t mapped;
  char* pages;
  char* first;
};

struct Pipeline : Object {
  Pipeline(Object& owner, Program compiled);
  UInteger max_threads();
  UInteger simd_width();
  UInteger threadgroup_memory();

  Object& device;
  Program program;
};

// An integer from the environment, by which a test changes the device.
UInteger setting(const char* name, UInteger usual);

Object* new_queue(Object& device);
Object* new_shared_event();

}  // namespace emulator
