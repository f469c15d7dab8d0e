// What the fuzz targets share. A target throws where a reader breaks a promise, and nothing catches that.
#pragma once

#include <tensorops/io.h>

#include <chrono>
#include <string>

#include "client/handles.h"
#include "support/scratch_folder.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace tops::test {

inline void require(bool holds, const std::string& promise) {
  if (!holds) throw std::logic_error("it is not true that " + promise);
}

inline const ScratchFolder& folder() {
  static const ScratchFolder made;
  return made;
}

// Opening a file that has only just been written waits for the clock's next tick.
inline std::string backdated(const std::string& path) {
  std::filesystem::last_write_time(path,
                                   std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
  return path;
}

// Whether the call succeeded. A small file that can be opened is never the cause of another kind of error.
inline bool succeeds(tops_error* error, const std::string& path) {
  const client::Owned<tops_error, tops_error_release> owned(error);
  if (error == nullptr) return true;
  const tops_code code = tops_error_code(error);
  const std::string message = tops_error_message(error);
  const bool lacks_shard = code == TOPS_ERROR_IO && message.find(": shard '") != std::string::npos;
  require(code == TOPS_ERROR_FORMAT || code == TOPS_ERROR_TYPE || code == TOPS_ERROR_SHAPE || lacks_shard,
          "the content is blamed: " + message);
  require(message.find(path) != std::string::npos && message.size() < 2000,
          "a short message names the file: " + message);
  return false;
}

inline std::string bytes_of(const client::Tensor& x) {
  require(tops_tensor_is_contiguous(x.get()) == 1, "a tensor is row-major");
  const auto* first = static_cast<const char*>(tops_tensor_data(x.get()));
  return {first, first + x.count() * tops_dtype_size(x.dtype())};
}

inline bool is_like(const client::Tensor& a, const client::Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape();
}

}  // namespace tops::test
