// Calls from many threads at once.
#pragma once

#include <atomic>
#include <functional>
#include <latch>
#include <thread>
#include <vector>

namespace tops::test {

// On how many threads `body` returned true. They all start together.
inline int count_passes(int threads, const std::function<bool(int)>& body) {
  std::atomic<int> passed = 0;
  std::latch start(threads);
  std::vector<std::thread> callers(threads);
  for (int i = 0; i < threads; ++i) {
    callers[i] = std::thread([&, i] {
      start.arrive_and_wait();
      if (body(i)) ++passed;
    });
  }
  for (std::thread& caller : callers) caller.join();
  return passed;
}

}  // namespace tops::test
