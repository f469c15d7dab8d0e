#include "platform/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include "base/error.h"

namespace tops {

bool Descriptor::open(const char* path, int flags, unsigned mode) {
  fd_ = retry_if_interrupted([&] { return ::open(path, flags | O_CLOEXEC | O_NOCTTY, mode); });
  return fd_ >= 0;
}

// EINVAL comes from a file system that has nothing to flush to.
bool Descriptor::sync() const {
  return retry_if_interrupted([&] { return fsync(fd_); }) == 0 || errno == EINVAL;
}

bool Descriptor::close() { return fd_ < 0 || ::close(std::exchange(fd_, -1)) == 0; }

void fail_io(const char* action, int code) {
  fail(TOPS_ERROR_IO, "cannot ", action, ": ", std::generic_category().message(code));
}

}  // namespace tops
