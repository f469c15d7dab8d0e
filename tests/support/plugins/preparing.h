// What the plugin preparing.cpp has been asked to do. Tests find it by its name, `preparing_counts`.
#pragma once

#include <cstdint>

struct PreparingCounts {
  int64_t prepares;    // calls of the prepare function of the backend `even`
  int64_t runs;        // calls of its kernel
  int64_t plain_runs;  // calls of the kernel of `plain`
  int64_t nested;      // built-in ops that were offered to `counter`
};
