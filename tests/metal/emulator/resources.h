// The objects of the stand-in for Metal that commands refer to.
#pragma once

#include "metal/emulator/compiler.h"
#include "metal/emulator/objects.h"

namespace emulator {

inline constexpr UInteger kThreadgroupBytes = 32 << 10;

// Lies between pages that cannot be touched.
struct Buffer : Object {
  Buffer(Object& owner, size_t bytes);
  ~Buffer() override;
  void* contents() { return first; }

  Object& device;
  size_t length;
  size_t mapped;
  char* pages;
  char* first;
};

struct Pipeline : Object {
  Pipeline(Object& owner, Program compiled);
  UInteger max_threads();
  UInteger simd_width() { return 32; }
  UInteger threadgroup_memory();

  Object& device;
  Program program;
};

// An integer from the environment, by which a test changes the device.
UInteger setting(const char* name, UInteger usual);

Object* new_queue(Object& device);
Object* new_shared_event();

}  // namespace emulator
