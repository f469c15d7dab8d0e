#include "conformance/problem.h"

#include <algorithm>

#include "client/handles.h"

namespace tops::conformance {
namespace {

std::string value_text(const Attr& attr) {
  if (attr.type == TOPS_ATTR_BOOL) return attr.integer != 0 ? "true" : "false";
  if (attr.type == TOPS_ATTR_FLOAT) return to_text(attr.real);
  if (attr.type == TOPS_ATTR_STRING) return attr.string;
  if (attr.type == TOPS_ATTR_DTYPE) return tops_dtype_name(static_cast<tops_dtype>(attr.integer));
  if (attr.type == TOPS_ATTR_FLOATS) {
    std::string text;
    for (const double number : attr.reals) text.append(text.empty() ? "" : ", ").append(to_text(number));
    return "[" + text + "]";
  }
  return attr.type == TOPS_ATTR_INTS ? to_text(attr.list) : std::to_string(attr.integer);
}

}  // namespace

Attr bool_attr(const char* name, bool value) { return {name, TOPS_ATTR_BOOL, value ? 1 : 0}; }
Attr int_attr(const char* name, int64_t value) { return {name, TOPS_ATTR_INT, value}; }
Attr float_attr(const char* name, double value) { return {name, TOPS_ATTR_FLOAT, 0, value}; }
Attr string_attr(const char* name, const char* value) { return {name, TOPS_ATTR_STRING, 0, 0, value}; }
Attr dtype_attr(const char* name, tops_dtype value) { return {name, TOPS_ATTR_DTYPE, value}; }
Attr list_attr(const char* name, const Shape& values) {
  return {name, TOPS_ATTR_INTS, 0, 0, nullptr, values};
}
Attr reals_attr(const char* name, const std::vector<double>& values) {
  return {name, TOPS_ATTR_FLOATS, 0, 0, nullptr, {}, values};
}

const Array& Problem::input(size_t slot) const {
  static const Array absent;
  return slot < inputs.size() ? inputs[slot] : absent;
}

const Attr* Problem::attr(std::string_view name) const {
  for (const Attr& given : attrs) {
    if (given.name == name) return &given;
  }
  return nullptr;
}

int64_t Problem::integer(std::string_view name, int64_t fallback) const {
  const Attr* given = attr(name);
  return given != nullptr ? given->integer : fallback;
}

int64_t Problem::entry(std::string_view name, size_t index, int64_t fallback) const {
  const Attr* found = attr(name);
  return found != nullptr ? found->list[index % found->list.size()] : fallback;
}

double Problem::real(std::string_view name, double fallback) const {
  const Attr* given = attr(name);
  return given != nullptr ? given->real : fallback;
}

std::string_view Problem::string(std::string_view name, std::string_view fallback) const {
  const Attr* given = attr(name);
  return given != nullptr ? given->string : fallback;
}

Exact totals(tops_dtype dtype, const Shape& shape, const std::vector<Sum>& sums) {
  Exact exact{dtype, shape, Reals(sums.size()), Reals(sums.size())};
  for (size_t i = 0; i < sums.size(); ++i) {
    exact.values[i] = sums[i].value();
    exact.scales[i] = sums[i].magnitude();
  }
  return exact;
}

const tops_slot_info* input_slot(const tops_op* op, int32_t entry) {
  return tops_op_input(op, std::min(entry, tops_op_describe(op)->input_count - 1));
}

Problem without_subnormals(Problem problem) {
  problem.flushes = true;
  for (Array& input : problem.inputs) {
    for (size_t i = 0; is_float(part_type(input.dtype)) && i < input.values.size(); ++i) {
      if (!(std::abs(input.values[i]) < std::numeric_limits<float>::min())) continue;
      input.values[i] = std::copysign(Real{0}, input.values[i]);
      input.bits[i] = encode(input.dtype, input.values[i]);
    }
  }
  return problem;
}

std::string to_text(const Problem& problem) {
  const tops_op* op = client::built_in_op(problem.op);
  std::string list;
  const auto add = [&list](const char* name, const std::string& value) {
    list.append(list.empty() ? "" : ", ").append(name).append("=").append(value);
  };
  for (int32_t slot = 0; slot < client::count_of(problem.inputs); ++slot) {
    if (problem.inputs[slot]) add(input_slot(op, slot)->name, to_text(problem.inputs[slot]));
  }
  for (const Attr& attr : problem.attrs) add(attr.name, value_text(attr));
  if (problem.output) add(tops_op_output(op, 0)->name, to_text(problem.output));
  return std::string(problem.op) + "(" + list + ")";
}

GradientSums::GradientSums(const Problem& problem) : problem_(problem) {
  for (const Array& input : problem.inputs) sums_.emplace_back(input.values.size());
}

Exacts GradientSums::totals(uint64_t summed) const {
  Exacts gradients;
  for (size_t slot = 0; slot < sums_.size(); ++slot) {
    const Array& input = problem_.inputs[slot];
    gradients.push_back(conformance::totals(input.dtype, input.shape, sums_[slot]));
    gradients.back().summed = has_bit(summed, slot);
  }
  return gradients;
}

}  // namespace tops::conformance
