// Lists of things with a `name`, as the formats that hold many tensors keep them.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "base/names.h"
#include "core/error.h"
#include "core/tensor.h"

namespace tops::io {

// Fails with `code` if two have the same name. `what` is their plural.
template <class Item> void sort_by_name(std::vector<Item>& items, tops_code code, const char* what) {
  std::sort(items.begin(), items.end(), [](const Item& a, const Item& b) { return a.name < b.name; });
  const auto twin = std::ranges::adjacent_find(items, {}, &Item::name);
  if (twin != items.end()) fail(code, "two ", what, " are named ", tops::quoted(twin->name));
}

// For finding by name the items of a list that keeps another order.
struct NameIndex {
  std::string_view name;
  size_t index;
};

// Sorted. Fails as sort_by_name does.
template <class Item>
std::vector<NameIndex> index_by_name(const std::vector<Item>& items, tops_code code, const char* what) {
  std::vector<NameIndex> index(items.size());
  for (size_t i = 0; i < items.size(); ++i) index[i] = {items[i].name, i};
  sort_by_name(index, code, what);
  return index;
}

// Where the name is or would be.
template <class Item> int64_t position_by_name(const std::vector<Item>& sorted, std::string_view name) {
  return std::ranges::partition_point(sorted, [&](const Item& x) { return x.name < name; }) - sorted.begin();
}

// Null if there is none.
template <class Item> const Item* find_by_name(const std::vector<Item>& sorted, std::string_view name) {
  const int64_t position = position_by_name(sorted, name);
  return position < std::ssize(sorted) && sorted[position].name == name ? &sorted[position] : nullptr;
}

// Fails if there is none, and suggests the nearest.
template <class Item> const Item& find_tensor(const std::vector<Item>& sorted, std::string_view name) {
  if (const Item* found = find_by_name(sorted, name)) return *found;
  // A file's names can be of any length and number. The message may list them, and the search for the nearest
  // takes a hundred steps for each byte, so it sees only those that sort nearby.
  constexpr size_t kMaxListedLength = 256;
  constexpr int64_t kNearby = 1000;
  const int64_t position = position_by_name(sorted, name);
  const auto end = std::min<int64_t>(position + kNearby, std::ssize(sorted));
  Names known;
  for (auto i = std::max<int64_t>(position - kNearby, 0); i < end; ++i)
    known.push_back(std::string_view(sorted[i].name).substr(0, kMaxListedLength));
  fail(TOPS_ERROR_NOT_FOUND, unknown_name("tensor", name, known));
}

// Puts "WHAT 'NAME': " in front of the message of one of our errors.
template <class Body> auto naming(const char* what, std::string_view name, Body body) {
  try {
    return body();
  } catch (const Error& cause) {
    fail(cause.code(), what, " ", tops::quoted(name), ": ", cause.what());
  }
}

// ---- A caller's lists ------------------------------------------------------------------------------------

template <class T> std::span<T> checked_span(T* array, int32_t count, const char* name) {
  require_array(array, count, name);
  return {array, static_cast<size_t>(count)};
}

template <class T> T* element(std::span<T* const> array, size_t index, const char* name) {
  if (array[index] == nullptr) fail(TOPS_ERROR_ARGUMENT, name, "[", index, "] is null");
  return array[index];
}

struct NamedTensor {
  std::string_view name;
  const tops_tensor* tensor;
};

inline std::vector<NamedTensor> named_tensors(std::span<const char* const> names,
                                              std::span<const tops_tensor* const> tensors) {
  std::vector<NamedTensor> items;
  items.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    items.push_back({element(names, i, "names"), element(tensors, i, "tensors")});
  }
  return items;
}

}  // namespace tops::io
