// Writing GGUF files. tensorops/io.h has the rules.
#pragma once

#include <tensorops/io.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "core/tensor.h"
#include "platform/atomic_file.h"

namespace tops::io {

// A caller's lists. `formats` is empty or goes with the names. Null entries are refused here.
struct GgufContent {
  std::span<const char* const> names;
  std::span<const tops_tensor* const> tensors;
  std::span<const char* const> formats;
  std::span<const char* const> keys;
  std::span<const tops_gguf_value* const> values;
};

void save_gguf(const char* path, const GgufContent& content);

}  // namespace tops::io

// The header of every part is written at the start, so that what is wrong with it is found before any work.
struct tops_gguf_writer {
 public:
  tops_gguf_writer(const char* path, const tops::io::GgufContent& content);

  void append(const tops_tensor& elements);
  void commit();

  // A tensor whose elements are awaited.
  struct Slot {
    std::string name;
    tops_dtype dtype;
    int64_t missing_bytes;
    int64_t part = 0;
  };

 private:
  void begin(const tops::io::GgufContent& content);
  void check_open() const;
  void with_part(int64_t part, tops::FunctionRef<void(tops::AtomicFile&)> body);
  void pad(tops::AtomicFile& file) const;
  void skip_complete_slots();

  std::string path_;
  int64_t alignment_ = 0;
  std::vector<Slot> slots_;
  size_t next_ = 0;  // the first slot that lacks elements
  std::vector<std::unique_ptr<tops::AtomicFile>> parts_;
  bool is_open_ = true;
};
