// File descriptors, and the errors of system calls on them.
#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <utility>

namespace tops {

// macOS refuses a read or a write of 2 GiB or more.
inline constexpr int64_t kMaxTransfer = int64_t{1} << 30;

class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  // These three return false and set errno on failure.
  bool open(const char* path, int flags, unsigned mode = 0);
  bool sync() const;
  bool close();

  int get() const { return fd_; }
  void swap(Descriptor& other) noexcept { std::swap(fd_, other.fd_); }

 private:
  int fd_ = -1;
};

// TOPS_ERROR_IO, saying "cannot ACTION: REASON".
[[noreturn]] void fail_io(const char* action, int code = errno);

template <class Call> auto retry_if_interrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// With its trailing slash; empty for a bare name.
inline std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace tops
