// Errors travel as exceptions inside C++ code, and become `tops_error` at a C boundary.
#pragma once

#include <tensorops/tensorops.h>

#include <concepts>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <utility>

namespace tops {

class Error : public std::exception {
 public:
  Error(tops_code code, std::string message) : code_(code), message_(std::move(message)) {}
  tops_code code() const { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  tops_code code_;
  std::string message_;
};

// An error that came back across a C boundary and is passed on as it is. Whoever catches it owns it.
struct ForeignError {
  tops_error* error;
};

inline void check(tops_error* error) {
  if (error != nullptr) throw ForeignError{error};
}

// A type can be part of a message once it has an overload of `append_to`.
// These are not inline, as each of the many messages would get a copy.
void append_to(std::string& text, std::string_view part);
void append_to(std::string& text, double value);
void append_integer(std::string& text, int64_t value);
void append_integer(std::string& text, uint64_t value);
template <std::integral T> void append_to(std::string& text, T value) {
  append_integer(text, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>{value});
}

template <class... Parts> std::string concat(const Parts&... parts) {
  std::string text;
  (append_to(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(tops_code code, const Parts&... parts) {
  throw Error(code, concat(parts...));
}

using ErrorFactory = tops_error* (*)(tops_code, const char*);

// Turns the exception in flight into an error. Call it only from a catch block.
tops_error* current_error(ErrorFactory make) noexcept;

// The exception barrier: every function that C code calls runs its body through this.
template <class Body> tops_error* guard(ErrorFactory make, Body&& body) noexcept {
  try {
    std::forward<Body>(body)();
    return nullptr;
  } catch (...) {
    return current_error(make);
  }
}

}  // namespace tops
