#include "properties/examples.h"

#include <algorithm>

namespace tops::conformance {
namespace {

constexpr size_t kMaxElements = 700;
constexpr size_t kEnough = 40;
constexpr int kMaxRounds = 12;

bool is_usable(const Array& input) {
  return !input || (input.values.size() <= kMaxElements && tops_dtype_enabled(input.dtype) != 0) ||
         input.is_scalar;
}

}  // namespace

bool has_complex(const Problem& problem) {
  return is_complex(problem.dtype(problem.output.dtype)) ||
         std::ranges::any_of(problem.inputs, is_complex, &Array::dtype);
}

Examples::Examples(const References& references, const tops_op* op, uint64_t seed) : op_(op) {
  for (int round = 0; round < kMaxRounds && problems_.size() < kEnough; ++round) {
    const Reference* current = nullptr;
    Plan plan(op, false, seed * kMaxRounds + round, [&](const Problem& problem, int64_t, Random&) {
      if (variants_.empty() || variants_.back().reference != current || has_complex(problem))
        variants_.push_back({current, setting_of(problem), has_complex(problem)});
      if (std::ranges::all_of(problem.inputs, is_usable)) problems_.push_back(problem);
    });
    for (const auto& reference : references) {
      if (std::string_view(reference->op()) != tops_op_describe(op)->name) continue;
      current = reference.get();
      current->add_problems(plan);
    }
  }
}

const Reference* Examples::reference_for(const Problem& problem) const {
  const Reference* first = variants_.front().reference;
  const auto is_rival = [&](const Variant& each) {
    return each.reference != first && (has_complex(problem) || !each.is_complex);
  };
  if (std::ranges::none_of(variants_, is_rival)) return first;
  const auto found = std::ranges::find(variants_, setting_of(problem), &Variant::setting);
  return found == variants_.end() ? nullptr : found->reference;
}

std::string Examples::setting_of(const Problem& problem) const {
  std::string setting;
  for (int32_t i = 0; const tops_attr_info* attr = tops_op_attr(op_, i); ++i) {
    const tops_attr usual = attr->default_value != nullptr ? *attr->default_value : tops_attr{};
    if (attr->type == TOPS_ATTR_BOOL) setting += std::to_string(problem.integer(attr->name, usual.integer));
    if (attr->type == TOPS_ATTR_STRING)
      setting += problem.string(attr->name, usual.string ? usual.string : "");
  }
  if (!has_complex(problem)) return setting;
  for (const Array& input : problem.inputs)
    setting += !input ? '-' : is_complex(input.dtype) ? "cC"[input.is_scalar] : "rR"[input.is_scalar];
  return setting + (problem.attr("dtype") != nullptr ? "t" : "") + (problem.output ? "o" : "");
}

}  // namespace tops::conformance
