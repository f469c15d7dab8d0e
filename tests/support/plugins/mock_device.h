// What a test can see and set in the mock device plugin, which exports it as `mock_state`.
#pragma once

#include <cstdint>

struct MockState {
  int opens = 0;
  int64_t live_bytes = 0;
  int64_t limit_bytes = int64_t{1} << 30;
  int live_queues = 0;
  int live_events = 0;
  int queued = 0;
  int violations = 0;  // uses of memory that was released, out of range or on another device
  bool fault = false;  // the next wait reports one
};
