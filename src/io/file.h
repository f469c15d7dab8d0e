// Reading, mapping and replacing files. Errors say what went wrong, and `naming_file` adds the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/error.h"

namespace tops::io {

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

 private:
  int fd_ = -1;
};

// A regular file or a pipe, read from start to end.
class InputFile {
 public:
  explicit InputFile(const char* path);

  int descriptor() const { return file_.get(); }
  bool is_regular() const { return regular_; }
  // Of a regular file: its bytes when it was opened, and how many of those have not been read.
  int64_t size() const { return size_; }
  int64_t remaining() const { return remaining_; }

  // How many of the next `wanted` bytes exist. It uses no more memory than a pipe really delivers, and none
  // for a regular file, so a size from an untrusted header can be checked with it.
  int64_t available(int64_t wanted);

  // Fails if the file ends first.
  void read(std::byte* to, int64_t count);
  // Of a regular file.
  void skip(int64_t count);
  // Fewer than `count` bytes only if the file ends first.
  std::string read_text(int64_t count);

 private:
  int64_t read_some(void* to, int64_t count);

  Descriptor file_;
  bool regular_ = false;
  int64_t size_ = 0;
  int64_t remaining_ = 0;
  std::string ahead_;  // what `available` has taken from a pipe
  int64_t ahead_used_ = 0;
};

// The whole of a regular file that is not empty, as read-only memory. It needs the file open no longer.
class Mapping {
 public:
  explicit Mapping(const InputFile& file);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  size_t size_;
  void* data_;
};

// New content for `path`, which appears whole on `commit` or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(const char* path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, int64_t count);
  void commit();

 private:
  std::string target_;
  std::string temporary_;  // empty once it has been renamed
  Descriptor file_;
  int64_t written_ = 0;
};

// Something that is recognised by how it starts, only to say why it cannot be read.
struct Refusal {
  std::string_view start;
  const char* what;
};

// The start of `text` in quotes, with whatever is not printable ASCII escaped, for a message about a file's
// content.
std::string excerpt(std::string_view text);

// Puts the action and the file in front of any error's message.
template <class Body> auto naming_file(const char* action, const char* path, Body body) {
  if (*path == '\0') fail(TOPS_ERROR_ARGUMENT, action, ": the path is empty");
  try {
    return body();
  } catch (...) {
    const OwnedError cause = caught_error();
    fail(cause->code, action, ": ", path, ": ", cause->message);
  }
}

}  // namespace tops::io
