// src/io moves tensors into and out of the library: .npy, .npz, .safetensors and GGUF files, and DLPack.
// include/tensorops/io.h has the rules. Every file is treated as untrusted input.
//
//   npy.h, npy_header.h                       .npy files
//   npz.h, zip_{format,reader,writer}.h       .npz files, and the zip archives that they are
//   safetensors.h, safetensors_*.h, json.h    .safetensors files, and the index of a sharded model
//   gguf.h, gguf_*.h                          GGUF files, whole or in parts
//   dlpack.h, exposure.h                      Sharing memory with other libraries, and with the caller
//   file.h                                    This file: reading and mapping files
//   elements.h                                Packing a strided tensor's elements for a file
//   named.h, tensor_cache.h                   Finding a file's tensors by name, and sharing loaded ones
//
// A reader says only what went wrong, and `naming_file` puts the action and the path in front:
//
//   const TensorRef x = naming_file("npy_load", path, [&] {
//     InputFile file(path);
//     return file.if_unchanged([&] { return read_npy(file); });
//   });
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/error.h"
#include "platform/descriptor.h"

namespace tops::io {

// Bytes that are read from start to end.
class Input {
 public:
  virtual ~Input() = default;

  // How many of the next `wanted` bytes exist. It uses no more memory than a pipe really delivers, and none
  // for anything else, so a size from an untrusted header can be checked with it.
  virtual int64_t available(int64_t wanted) = 0;
  // Fails if the bytes end first.
  virtual void read(std::byte* to, int64_t count) = 0;

  // Fewer than `count` bytes only if they end first.
  std::string read_text(int64_t count);
};

// A regular file or a pipe.
class InputFile : public Input {
 public:
  explicit InputFile(const char* path, int flags = 0);

  int descriptor() const { return file_.get(); }
  bool is_regular() const { return S_ISREG(opened_.st_mode); }
  void require_regular() const;

  int64_t available(int64_t wanted) override;
  void read(std::byte* to, int64_t count) override;

  // The rest is for a regular file. Its bytes when it was opened, and how many of those have not been read.
  int64_t size() const { return opened_.st_size; }
  int64_t remaining() const { return remaining_; }
  void skip(int64_t count);

  // These two leave the position alone, which threads and forked children share.
  void read_at(int64_t offset, std::byte* to, int64_t count) const;
  std::string text_at(int64_t offset, int64_t count) const;

  // What `body` returns, unless the file is written to between its opening and the end of `body`. That is the
  // error then, in place of whatever `body` made of the new bytes.
  template <class Body> auto if_unchanged(Body body) const {
    check_unchanged();
    auto result = [&] {
      try {
        return body();
      } catch (const Error&) {
        check_unchanged();
        throw;
      }
    }();
    check_unchanged();
    return result;
  }

 protected:
  const struct stat& opened() const { return opened_; }

 private:
  int64_t read_some(void* to, int64_t count);
  void check_unchanged() const;
  bool has_unexplained_change(const struct stat& now) const;

  std::string path_;
  Descriptor file_;
  struct stat opened_ {};
  int64_t remaining_ = 0;
  std::string ahead_;  // what `available` has taken from a pipe
  int64_t ahead_used_ = 0;
};

// A regular file that stays open, to be read later.
class KeptFile final : public InputFile {
 public:
  explicit KeptFile(const char* path);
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

// Something that is recognised by how it starts, only to say why it cannot be read.
struct Refusal {
  std::string_view start;
  const char* what;
};

// Fails because a file that begins with `start` is not a `format`, and says what it is if that can be told.
// `own` words some formats with advice that suits this reader.
[[noreturn]] void fail_other_format(const char* format, std::string_view start,
                                    std::span<const Refusal> own = {});

bool is_utf8(std::string_view text);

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
