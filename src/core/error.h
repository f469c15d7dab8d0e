// The errors that cross the C API.
#pragma once

#include <tensorops/tensorops.h>

#include <memory>
#include <string_view>

#include "base/error.h"

struct tops_error {
  tops_code code;
  bool names_op;  // the message already starts with the op in which it arose
  const char* message;
};

namespace tops {

// Never returns null. Bytes that would break "one line of UTF-8" become '?'.
tops_error* make_error(tops_code code, const char* message) noexcept;

struct ErrorRelease {
  void operator()(tops_error* error) const noexcept;
};
using OwnedError = std::unique_ptr<tops_error, ErrorRelease>;

// The exception in flight, as an error. Call these only from a catch block.
inline OwnedError caught_error() { return OwnedError(current_error(make_error)); }

// Throws it again with the op's name in front. Of a chain of nested runs, only the innermost adds its name.
[[noreturn]] void rethrow_in_op(std::string_view op, tops_pass pass = TOPS_FORWARD, bool nested = false);

// Throws it again with `context` in front.
[[noreturn]] void rethrow_with(std::string_view context);

// Fails if an argument that must point somewhere is null.
template <class T> T& require(T* pointer, const char* name) {
  if (pointer == nullptr) fail(TOPS_ERROR_ARGUMENT, name, " is null");
  return *pointer;
}

// Fails unless `count` elements can be at `array`.
inline void require_array(const void* array, int64_t count, const char* name) {
  if (count < 0) fail(TOPS_ERROR_ARGUMENT, name, " has a negative count, ", count);
  if (count > 0 && array == nullptr) fail(TOPS_ERROR_ARGUMENT, name, " is null but its count is ", count);
}

}  // namespace tops
