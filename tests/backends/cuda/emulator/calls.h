// How often the emulated driver has been asked for what takes a real one long.
#pragma once

#include <cstdint>

namespace emulator {

struct Calls {
  int64_t context_pushes;
  int64_t event_records;
  int64_t queries;       // of events and streams
  int64_t synchronises;  // the same
};

}  // namespace emulator

// A test finds this in libcuda.so.1. The driver writes under its own lock.
extern "C" [[gnu::visibility("default")]] emulator::Calls emulator_calls;
