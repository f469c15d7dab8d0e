// Writing a file whole or not at all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "platform/descriptor.h"

namespace tops {

// New content for `path`, which appears whole on `commit` or not at all. Where the system has O_TMPFILE the
// content has no name until then, so a process that is killed leaves nothing behind.
class AtomicFile {
 public:
  // `mode` is for a file that does not exist yet.
  explicit AtomicFile(const char* path, unsigned mode = 0666);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  int64_t size() const { return size_; }
  void write(std::string_view bytes);
  // Over bytes that have been written.
  void overwrite(int64_t offset, std::string_view bytes);
  // Waits for the disk. `commit` does so too, but is quick and unlikely to fail after this.
  void flush();
  void commit();

 private:
  void copy_to_named();
  bool link_into_place();
  void rename_into_place();

  std::string target_;
  std::string temporary_;  // empty while the content has no name, and once it has the target's
  Descriptor file_;
  int64_t size_ = 0;
};

}  // namespace tops
