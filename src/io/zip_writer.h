// Writing zip archives. They always use zip64, so that sizes need not be known beforehand.
#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "platform/atomic_file.h"

namespace tops::io {

class ZipWriter {
 public:
  using Write = FunctionRef<void(std::string_view)>;

  ZipWriter(const char* path, bool deflates) : file_(path), deflates_(deflates) {}

  // `name` is UTF-8. `produce` passes the content, in any number of parts, to the function that it is given.
  void add(std::string_view name, FunctionRef<void(Write)> produce);
  // The archive appears whole, or not at all.
  void commit();

 private:
  AtomicFile file_;
  bool deflates_;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace tops::io
