// What the tests of the file formats use.
#pragma once

#include <unistd.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <string>
#include <vector>

#include "client/handles.h"

namespace tops::test {

template <class T> std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string bytes_of(const client::Tensor& tensor) {
  REQUIRE(tops_tensor_is_contiguous(tensor.get()) == 1);
  const auto* first = static_cast<const char*>(tops_tensor_data(tensor.get()));
  return {first, first + tensor.count() * tops_dtype_size(tensor.dtype())};
}

template <class T> std::vector<T> counting(size_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), T{0});
  return values;
}

inline void expect_error(tops_error* error, tops_code code, const std::string& path,
                         const std::string& cause) {
  const client::Owned<tops_error, tops_error_release> owned(error);
  const std::string message = tops_error_message(error);
  CAPTURE(message, path, cause);
  CHECK(tops_error_code(error) == code);
  CHECK(message.find(path) != std::string::npos);
  CHECK(message.find(cause) != std::string::npos);
}

// The path of a pipe that holds `bytes`, which must fit its buffer, and then ends.
class FilledPipe {
 public:
  explicit FilledPipe(const std::string& bytes) {
    REQUIRE(pipe(ends_.data()) == 0);
    REQUIRE(write(ends_[1], bytes.data(), bytes.size()) == std::ssize(bytes));
    close(ends_[1]);
  }
  ~FilledPipe() { close(ends_[0]); }
  std::string path() const { return "/dev/fd/" + std::to_string(ends_[0]); }

 private:
  std::array<int, 2> ends_{};
};

}  // namespace tops::test
