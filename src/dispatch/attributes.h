// Attribute values, checked against an op's schema and put in the one form that kernels read.
#pragma once

#include <tensorops/tensorops.h>

#include <forward_list>
#include <span>
#include <string>
#include <vector>

#include "base/slot_array.h"

namespace tops {

// A value for each attribute of a schema, in its order.
class Attributes {
 public:
  enum class Lists { Copied, Borrowed };  // and strings

  // Every value starts as its default, or omitted.
  explicit Attributes(std::span<const tops_attr_info> schema, Lists lists = Lists::Copied);
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;

  // Takes a caller's array, and fails unless every required attribute is in it.
  void assign(const tops_attr* given, int32_t count);

  void set(size_t index, const tops_attr& given);

  const tops_attr* const* values() const { return pointers_.begin(); }

 private:
  size_t index_of(const char* name) const;
  void set_string(const tops_attr_info& info, const char* text, tops_attr& value);
  void set_list(const tops_attr_info& info, const tops_attr& given, tops_attr& value);
  void set_reals(const tops_attr_info& info, const tops_attr& given, tops_attr& value);

  std::span<const tops_attr_info> schema_;
  bool borrows_;
  SlotArray<tops_attr, 8> values_;
  SlotArray<const tops_attr*, 8> pointers_;
  SlotArray<int64_t, 8> singles_;  // the list of a value that was given as one number
  std::forward_list<std::string> strings_;
  std::forward_list<std::vector<int64_t>> lists_;
  std::forward_list<std::vector<double>> reals_;
};

constexpr bool is_attr_type(tops_attr_type type) {
  return type >= TOPS_ATTR_BOOL && type <= TOPS_ATTR_FLOATS;
}

}  // namespace tops
