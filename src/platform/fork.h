// Short work that a forked child must find either done or not begun.
#pragma once

#include <atomic>

namespace tops {

// While one exists, other threads wait before they fork or make another ForkDelay. One thread may nest them.
class ForkDelay {
 public:
  ForkDelay() noexcept;
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

// What the lambda `make` returned at the first call that did not throw: a pointer or a number that is not
// zero. A static variable would do, but a child that is forked during its initialisation waits for it for
// ever.
template <class Make> auto made_once(Make make) {
  static constinit std::atomic<decltype(make())> made{};
  if (const auto result = made.load(std::memory_order_acquire)) return result;
  const ForkDelay delay;
  if (!made.load()) made = make();
  return made.load();
}

}  // namespace tops
