// What every entry point of the C API runs its body through.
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
