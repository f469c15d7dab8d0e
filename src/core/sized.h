// Structs that start with their size, which may come from older or newer headers than ours.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/error.h"

namespace tops {

template <class T> size_t shared_size(const T* given, const char* name) {
  uint32_t size = 0;
  std::memcpy(&size, &require(given, name), sizeof size);
  if (size == 0 || size % alignof(T) != 0) {
    fail(TOPS_ERROR_ARGUMENT, name, " has size ", size, "; set its size field with sizeof");
  }
  return std::min<size_t>(size, sizeof(T));
}

// Fields that the other side does not know are zero.
template <class T> T read_sized(const T* given, const char* name) {
  T value{};
  std::memcpy(&value, given, shared_size(given, name));
  value.size = sizeof(T);
  return value;
}

template <class T> T read_sized_at(const T* array, int64_t index, const char* name) {
  shared_size(array, name);
  const auto* element = reinterpret_cast<const std::byte*>(array) + index * array->size;
  const T value = read_sized(reinterpret_cast<const T*>(element), name);
  if (std::memcmp(element, array, sizeof array->size) != 0) {
    fail(TOPS_ERROR_ARGUMENT, name, " has elements of different sizes");
  }
  return value;
}

// Fails if a newer caller has set a field that this version does not know. A plugin's unknown fields are only
// offers, and can be ignored; a caller's are requests.
template <class T> void refuse_later_fields(const T* given, const char* name) {
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + shared_size(given, name), bytes + given->size,
                  [](char byte) { return byte != 0; })) {
    fail(TOPS_ERROR_UNSUPPORTED, name, " has size ", given->size, " and sets a field past the ", sizeof(T),
         " bytes that this version of the library knows");
  }
}

// All zeros for null.
template <class T> T read_options(const T* given) {
  if (given == nullptr) return {};
  refuse_later_fields(given, "options");
  return read_sized(given, "options");
}

// Leaves the size, and fields that we do not know, as they are.
template <class T> void write_sized(T value, T* given, const char* name) {
  const size_t size = shared_size(given, name);
  value.size = given->size;
  std::memcpy(given, &value, size);
}

}  // namespace tops
