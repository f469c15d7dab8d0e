// capi has the `extern "C"` functions of include/tensorops. Each checks its pointers and calls into src.
//
//   barrier.h    This file: the exception barrier, which also sets the default floating-point modes
//   exports.map  The exported symbols and their versions. A new function must be listed there
//   *.cpp        The functions, by subject: basics, tensors, streams, registry, commands, graphs, plans,
//                scopes, io and communicators
//
// No exception may reach a C caller, so a function that can fail runs its body through `api` or `api_result`:
//
//   tops_error* tops_dtype_find(const char* name, tops_dtype* dtype) {
//     return api_result(dtype, "dtype", [&] { return find_dtype(&require(name, "name")); });
//   }
#pragma once

#include <utility>

#include "core/error.h"
#include "platform/float_state.h"

namespace tops {

// For a function that returns an error.
template <class Body> tops_error* api(Body&& body) noexcept {
  const DefaultFloatState float_state;
  return guard(make_error, std::forward<Body>(body));
}

// For one that hands back a value. The destination is checked first, and written only on success.
template <class T, class Make> tops_error* api_result(T* destination, const char* name, Make make) noexcept {
  return api([&] {
    require(destination, name);
    *destination = make();
  });
}

// The same for one that only makes a handle. It does no arithmetic on floats, and reading their modes would
// be a good part of its time.
template <class T, class Make> tops_error* api_handle(T** destination, const char* name, Make make) noexcept {
  return guard(make_error, [&] {
    require(destination, name);
    *destination = make();
  });
}

// For a getter that may be the first call, and so run discovery: zero or null if that runs out of memory.
template <class Get> auto api_getter(Get get) noexcept {
  decltype(get()) value{};
  const OwnedError ignored(guard(make_error, [&] { value = get(); }));
  return value;
}

// Null if the index is out of range.
template <class Items> auto* item_at(const Items& items, int32_t index) {
  return index >= 0 && index < std::ssize(items) ? &items[index] : nullptr;
}

}  // namespace tops
