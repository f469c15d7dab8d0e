// One GPU: its buffers, and the pipelines that have been compiled for it.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "backends/metal/api.h"

namespace tops::metal {

// Whoever calls any of these holds an AutoreleasePool.
class Device {
 public:
  // Returns how many there are.
  static int open_all();
  static Device& at(int index);

  Id handle() const { return handle_; }

  // Memory that the CPU and the GPU share.
  Ref new_buffer(int64_t bytes) const;

  // Lasts as long as the process.
  Id pipeline(std::string_view variant, int threads);

 private:
  Ref compile(std::string_view variant, int threads) const;
  std::string name() const;

  Ref handle_;
  std::mutex mutex_;
  std::map<std::string, Ref, std::less<>> pipelines_;
};

}  // namespace tops::metal
