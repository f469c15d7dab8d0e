// A cap on the process's address space.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>

#include "support/sanitizers.h"

namespace tops::test {

// While it lives, the process can map only so many more bytes.
class MemoryCap {
 public:
  explicit MemoryCap(int64_t bytes) {
    getrlimit(RLIMIT_AS, &before_);
    int64_t pages = 0;
    if (kIsSanitized || !(std::ifstream("/proc/self/statm") >> pages)) return;
    const rlimit capped = {static_cast<rlim_t>(pages * sysconf(_SC_PAGESIZE) + bytes), before_.rlim_max};
    rlimit now{};
    // QEMU takes the call, and ignores it.
    holds_ = setrlimit(RLIMIT_AS, &capped) == 0 && getrlimit(RLIMIT_AS, &now) == 0 &&
             now.rlim_cur == capped.rlim_cur;
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

  // False on a system that has no such cap, and under a sanitizer, which maps what it likes.
  bool holds() const { return holds_; }

 private:
#ifdef HAS_SANITIZER_MALLOC
  static constexpr bool kIsSanitized = true;
#else
  static constexpr bool kIsSanitized = false;
#endif

  rlimit before_{};
  bool holds_ = false;
};

}  // namespace tops::test
