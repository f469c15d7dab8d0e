// Attributes as the built-in ops declare them.
#pragma once

#include <tensorops/tensorops.h>

namespace tops {

// One attribute. If the caller omits it, it takes its default, or the call is refused, or it is left open: it
// then has no value, and the op decides what that means.
struct AttrSpec {
  const char* name = nullptr;
  tops_attr_type type = TOPS_ATTR_NONE;
  const char* doc = nullptr;
  enum class Omitted { Default, Refused, Open } omitted = Omitted::Open;
  double number = 0;              // the default of a bool or a number
  const char* choices = nullptr;  // separated by spaces
  const char* chosen = nullptr;   // the default choice; null for the first
  bool non_negative = false;
  bool is_divisor = false;
};

// An attribute with no default: its `doc` says what omitting it means.
constexpr AttrSpec open_attr(const char* name, tops_attr_type type, const char* doc) {
  return {name, type, doc};
}

// A float that stands for the result's largest value, with this sign, when it is omitted.
constexpr AttrSpec or_largest(const char* name, double sign, const char* doc) {
  return {name, TOPS_ATTR_FLOAT, doc, AttrSpec::Omitted::Open, sign};
}

// In ops.h, one that defaults to false is a plain field, and any other needs TOPS_SET.
constexpr AttrSpec flag(const char* name, const char* doc, bool value = false) {
  return {name, TOPS_ATTR_BOOL, doc, AttrSpec::Omitted::Default, value ? 1.0 : 0.0};
}

constexpr AttrSpec integer(const char* name, int value, const char* doc) {
  return {name, TOPS_ATTR_INT, doc, AttrSpec::Omitted::Default, static_cast<double>(value)};
}

constexpr AttrSpec real(const char* name, double value, const char* doc) {
  return {name, TOPS_ATTR_FLOAT, doc, AttrSpec::Omitted::Default, value};
}

// For an elementwise op: a float that must be 0 or more.
constexpr AttrSpec tolerance(const char* name, double value, const char* doc) {
  AttrSpec spec = real(name, value, doc);
  spec.non_negative = true;
  return spec;
}

// For an elementwise op of Typing::Maths: a float that must be neither 0 nor subnormal in float32.
constexpr AttrSpec divisor(const char* name, double value, const char* doc) {
  AttrSpec spec = real(name, value, doc);
  spec.is_divisor = true;
  return spec;
}

constexpr AttrSpec choice(const char* name, const char* choices, const char* doc,
                          const char* chosen = nullptr) {
  return {name, TOPS_ATTR_STRING, doc, AttrSpec::Omitted::Default, 0, choices, chosen};
}

constexpr AttrSpec required(AttrSpec spec) {
  spec.omitted = AttrSpec::Omitted::Refused;
  return spec;
}

}  // namespace tops
