// How much an emulated driver has been asked to do.
#pragma once

#include <cstdint>

namespace emulator {

struct Counts {
  int64_t launches;
  int64_t allocations;   // of device memory
  int64_t compilations;  // or loads from a cache on disk
};

}  // namespace emulator

// A test finds this in the library that EMULATOR_LIBRARY names. The driver writes under its own lock.
extern "C" [[gnu::visibility("default")]] emulator::Counts emulator_counts;
