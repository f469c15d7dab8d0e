#include "dispatch/attributes.h"

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "base/names.h"
#include "core/sized.h"

namespace tops {
namespace {

constexpr int64_t kMaxListLength = 1 << 16;
// TOPS_DETAIL_INCOMPLETE of ops.h, whose inline helpers cannot make an error of their own.
constexpr tops_attr_type kIncomplete = INT32_MIN;

struct TypeRule {
  const char* description;
  std::array<tops_attr_type, 3> also_accepts = {};
};

constexpr std::array<TypeRule, TOPS_ATTR_FLOATS + 1> kTypeRules = {{
    {"nothing"},
    {"a bool", {TOPS_ATTR_INT}},
    {"an integer"},
    {"a float", {TOPS_ATTR_INT}},
    {"a string"},
    {"an element type", {TOPS_ATTR_STRING}},
    {"a list of integers", {TOPS_ATTR_INT}},
    {"a list of floats", {TOPS_ATTR_INT, TOPS_ATTR_FLOAT, TOPS_ATTR_INTS}},
}};

template <class... Parts> [[noreturn]] void refuse(const tops_attr_info& info, const Parts&... parts) {
  fail(TOPS_ERROR_ARGUMENT, "attribute '", info.name, "' ", parts...);
}

void check_type(const tops_attr_info& info, const tops_attr& given) {
  if (given.type == kIncomplete && (info.type == TOPS_ATTR_INTS || info.type == TOPS_ATTR_FLOATS)) {
    refuse(info, "has no count: set ", info.name, "_count, to TOPS_EMPTY_LIST if the list is empty");
  }
  if (given.type == kIncomplete) refuse(info, "must be given with TOPS_SET");
  if (!is_attr_type(given.type)) refuse(info, "has the unknown type code ", given.type);
  const TypeRule& rule = kTypeRules[info.type];
  if (given.type != info.type && std::ranges::count(rule.also_accepts, given.type) == 0) {
    refuse(info, "must be ", rule.description, ", not ", kTypeRules[given.type].description);
  }
  if (given.type == TOPS_ATTR_STRING && given.string == nullptr) refuse(info, "is a null string");
}

int64_t bool_value(const tops_attr_info& info, const tops_attr& given) {
  if (given.type == TOPS_ATTR_INT && given.integer != 0 && given.integer != 1) {
    refuse(info, "must be a bool, 0 or 1, not ", given.integer);
  }
  return given.integer != 0 ? 1 : 0;
}

int64_t dtype_value(const tops_attr_info& info, const tops_attr& given) {
  if (given.type == TOPS_ATTR_STRING) return find_dtype(given.string);
  if (!is_dtype(given.integer))
    refuse(info, "is ", given.integer, ", which is not the code of an element type");
  return given.integer;
}

double real_value(const tops_attr& given) {
  return given.type == TOPS_ATTR_INT ? static_cast<double>(given.integer) : given.real;
}

template <class T> std::span<const T> checked_list(const tops_attr_info& info, const T* list, int64_t count) {
  if (count < 0 || count > kMaxListLength) {
    refuse(info, "has a count of ", count, ", which is not between 0 and ", kMaxListLength);
  }
  if (list == nullptr && count > 0) refuse(info, "has a null list but a count of ", count);
  return {list, static_cast<size_t>(count)};
}

tops_attr omitted(const tops_attr_info& info) {
  return {sizeof(tops_attr), TOPS_ATTR_NONE, info.name, 0, 0, nullptr, nullptr, 0, nullptr};
}

}  // namespace

Attributes::Attributes(std::span<const tops_attr_info> schema, Lists lists)
    : schema_(schema),
      borrows_(lists == Lists::Borrowed),
      values_(static_cast<int>(schema.size())),
      pointers_(values_.size()),
      singles_(values_.size()) {
  for (int i = 0; i < values_.size(); ++i) {
    values_[i] = schema[i].default_value ? *schema[i].default_value : omitted(schema[i]);
    pointers_[i] = &values_[i];
  }
}

size_t Attributes::index_of(const char* name) const {
  const std::string_view wanted = &require(name, "an attribute's name");
  for (size_t i = 0; i < schema_.size(); ++i) {
    if (wanted == schema_[i].name) return i;
  }
  Names known;
  for (const tops_attr_info& info : schema_) known.emplace_back(info.name);
  fail(TOPS_ERROR_NOT_FOUND, unknown_name("attribute", wanted, known));
}

void Attributes::assign(const tops_attr* given, int32_t count) {
  require_array(given, count, "attrs");
  uint64_t seen = 0;
  for (int32_t i = 0; i < count; ++i) {
    const tops_attr attr = read_sized_at(given, i, "attrs");
    if (attr.type == TOPS_ATTR_NONE && attr.name == nullptr) continue;
    const size_t index = index_of(attr.name);
    if (attr.type == TOPS_ATTR_NONE) continue;
    if (((seen >> index) & 1) != 0) refuse(schema_[index], "is given twice");
    seen |= uint64_t{1} << index;
    set(index, attr);
  }
  for (size_t i = 0; i < schema_.size(); ++i) {
    if (schema_[i].required != 0 && values_[i].type == TOPS_ATTR_NONE) refuse(schema_[i], "is required");
  }
}

void Attributes::set(size_t index, const tops_attr& given) {
  const tops_attr_info& info = schema_[index];
  check_type(info, given);
  tops_attr& value = values_[index] = omitted(info);
  value.type = info.type;
  switch (info.type) {
    case TOPS_ATTR_BOOL:
      value.integer = bool_value(info, given);
      break;
    case TOPS_ATTR_INT:
      value.integer = given.integer;
      break;
    case TOPS_ATTR_FLOAT:
      value.real = real_value(given);
      break;
    case TOPS_ATTR_STRING:
      set_string(info, given.string, value);
      break;
    case TOPS_ATTR_DTYPE:
      value.integer = dtype_value(info, given);
      break;
    case TOPS_ATTR_FLOATS:
      set_reals(info, given, value);
      break;
    default:
      set_list(info, given, value);
  }
}

void Attributes::set_string(const tops_attr_info& info, const char* text, tops_attr& value) {
  if (info.choice_count == 0) {
    value.string = borrows_ ? text : strings_.emplace_front(text).c_str();
    return;
  }
  const std::span choices(info.choices, info.choice_count);
  const auto choice = std::ranges::find(choices, std::string_view(text));
  if (choice == choices.end()) {
    fail(TOPS_ERROR_ARGUMENT, unknown_name(info.name, text, Names(choices.begin(), choices.end())));
  }
  value.string = *choice;
  value.integer = choice - choices.begin();
}

void Attributes::set_list(const tops_attr_info& info, const tops_attr& given, tops_attr& value) {
  const bool single = given.type == TOPS_ATTR_INT;
  const int64_t* list =
      single ? &(singles_[static_cast<int>(&value - values_.begin())] = given.integer) : given.list;
  value.count = single ? 1 : given.count;
  checked_list(info, list, value.count);
  value.list = borrows_ ? list : lists_.emplace_front(list, list + value.count).data();
}

void Attributes::set_reals(const tops_attr_info& info, const tops_attr& given, tops_attr& value) {
  const auto copy = [this](auto list) {
    return std::span<const double>(reals_.emplace_front(list.begin(), list.end()));
  };
  std::span<const double> reals;
  if (given.type == TOPS_ATTR_FLOATS) {
    reals = checked_list(info, given.reals, given.count);
    if (!borrows_) reals = copy(reals);
  } else {
    reals = given.type == TOPS_ATTR_INTS ? copy(checked_list(info, given.list, given.count))
                                         : copy(std::array{real_value(given)});
  }
  value.reals = reals.data();
  value.count = std::ssize(reals);
}

}  // namespace tops
