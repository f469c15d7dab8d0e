// The emulator's form of a cubin: this header, then a shared library for the host.
#pragma once

#include <cstdint>

namespace emulator {

struct ImageHeader {
  static constexpr uint64_t kMagic = 0x6465'7461'6c75'6d65;

  uint64_t magic;
  uint64_t size;
  int64_t architecture;
};

}  // namespace emulator
