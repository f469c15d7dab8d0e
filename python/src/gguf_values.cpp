#include "gguf_values.h"

#include <array>

namespace tops::python {
namespace {

int64_t number_bytes(tops_gguf_type type) {
  constexpr auto kByCode = std::to_array<int64_t>({1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8});
  return kByCode.at(type);
}

nb::object packed_item(const tops_gguf_value& value, int64_t index) {
  if (value.type == TOPS_GGUF_ARRAY) return packed_value(*tops_gguf_value_array(&value, index));
  int64_t length = 0;
  const char* text = tops_gguf_value_string(&value, index, &length);
  return checked(PyUnicode_DecodeUTF8(text, length, "surrogateescape"));
}

nb::object packed_items(const tops_gguf_value& value) {
  if (const int64_t each = number_bytes(value.type); each != 0)
    return checked(PyBytes_FromStringAndSize(static_cast<const char*>(value.items), value.count * each));
  nb::list items;
  for (int64_t i = 0; i < value.count; ++i) items.append(packed_item(value, i));
  return nb::tuple(items);
}

}  // namespace

nb::tuple packed_value(const tops_gguf_value& value) {
  return nb::make_tuple(value.type, value.is_array != 0, packed_items(value));
}

GgufValues::GgufValues(const nb::tuple& packed) {
  for (const tops_gguf_value& value : unpack_all(packed)) pointers_.push_back(&value);
}

const std::vector<tops_gguf_value>& GgufValues::unpack_all(const nb::tuple& packed) {
  std::vector<tops_gguf_value>& values = arrays_.emplace_back();
  for (const nb::handle item : packed) values.push_back(unpack(nb::cast<nb::tuple>(item)));
  return values;
}

tops_gguf_value GgufValues::unpack(const nb::tuple& packed) {
  const auto type = nb::cast<tops_gguf_type>(packed[0]);
  tops_gguf_value value = {sizeof value, type, nb::cast<bool>(packed[1]), 0, nullptr, nullptr};
  if (const int64_t each = number_bytes(type); each != 0) {
    const auto numbers = nb::cast<nb::bytes>(packed[2]);
    value.count = static_cast<int64_t>(numbers.size()) / each;
    value.items = numbers.c_str();
    return value;
  }
  const auto items = nb::cast<nb::tuple>(packed[2]);
  value.count = static_cast<int64_t>(items.size());
  if (type == TOPS_GGUF_ARRAY) {
    value.items = unpack_all(items).data();
    return value;
  }
  std::vector<const char*>& texts = texts_.emplace_back();
  std::vector<int64_t>& lengths = lengths_.emplace_back();
  for (const nb::handle item : items) {
    const auto text = nb::cast<nb::bytes>(item);
    texts.push_back(text.c_str());
    lengths.push_back(static_cast<int64_t>(text.size()));
  }
  value.items = static_cast<const void*>(texts.data());
  value.lengths = lengths.data();
  return value;
}

}  // namespace tops::python
