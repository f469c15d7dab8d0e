// The elementwise ops on complex numbers. Each part of an operand is a real operand of the map.
#include <vector>

#include "backends/common/complex_call.h"
#include "backends/common/formulas.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
// These need the primitives that common/formulas.h brings.
// clang-format off
#include "formula/all.h"
#include "formula/complex.h"
#include "formula/complex_ops.h"
// clang-format on

namespace tops::gpu {
namespace {

struct ComplexOp {
  void run(Call call, const ComplexCall& operands, int member) const {
    constexpr std::array kMembers = {"forward", "backward", "backward_second", "backward_third"};
    check_types(call);
    std::vector<View> parts;
    const auto add_parts = [&](const tops_operand& x) {
      if (!is_complex(x.dtype)) return parts.push_back(View(x));
      for (const int which : {0, 1}) parts.push_back(View(x).part(which));
    };
    add_parts(operands.output);
    const size_t outputs = parts.size();
    std::string arguments;
    for (const tops_operand* x : operands.inputs()) {
      const size_t first = parts.size() - outputs;
      add_parts(*x);
      arguments += concat(arguments.empty() ? "" : ", ", "Pair<V>{x[", first, "], ",
                          is_complex(x->dtype) ? concat("x[", first + 1, "]") : "V(0)", "}");
    }
    std::vector<const tops_operand*> all(parts.size());
    std::ranges::transform(parts, all.begin(), [](View& part) { return part.operand(); });
    map(call, {concat(formula, "::", kMembers[member], "<V>(", arguments, ")"), operands.type},
        std::span(all).first(outputs), std::span(all).subspan(outputs));
  }

  const char* formula;
  ComplexSpec spec;
};

#define TOPS_ENTRY(Formula, ...) ComplexOp{#Formula, {__VA_ARGS__}},
constexpr std::array kOps = {TOPS_COMPLEX_OPS(TOPS_ENTRY)};
#undef TOPS_ENTRY

}  // namespace

void add_complex(KernelList& kernels) { add_complex_formulas<ComplexOp>(kernels, kOps); }

}  // namespace tops::gpu
