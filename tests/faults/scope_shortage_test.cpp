// Scopes, with every allocation failing in turn.
#include <tensorops/ops.h>

#include <array>
#include <cstdlib>

#include "faults/shortage.h"

namespace tops::test {
namespace {

// No result is checked before the end. A null that passed for an omitted bound would change `result`, and one
// that reached a required slot would give another error than a lack of memory.
tops_error* run_program(const tops_tensor* data, double* result) {
  const std::array<int64_t, 1> flat = {-1};
  tops_scope* s = tops_scope_begin(nullptr);
  tops_scope_defer(s, std::free, std::malloc(8));
  tops_scope* inner = tops_scope_enter(s);
  tops_clip_options bounds{};
  bounds.min = tops_scope_float(s, 1);
  bounds.max = tops_scope_float(inner, 4);
  tops_tensor* x = tops_s_clip(inner, tops_scope_constant(inner, data), &bounds);
  x = tops_scope_leave(inner, tops_s_topk(inner, x, 2, nullptr).values);

  tops_scope* g = tops_scope_enter_graph(s);
  tops_tensor* input = tops_scope_name_axis(g, tops_scope_input(g, x), 0, "rows");
  tops_tensor* grad = nullptr;
  tops_scope_grad(g, tops_s_sum(g, tops_s_square(g, input, nullptr), nullptr), nullptr, &input, 1, &grad);
  tops_scope_output(g, grad);
  tops_plan* plan = tops_scope_compile(s, tops_scope_graph(g), nullptr);
  tops_scope_leave(g, nullptr);

  tops_tensor* y = nullptr;
  tops_scope_run(s, plan, &x, 1, &y, 1);
  y = tops_scope_to_cpu(s, tops_scope_flip(s, y, 0));
  y = tops_scope_reshape_or_copy(s, tops_scope_transpose(s, y, 0, 1), 1, flat.data());
  *result = tops_scope_item_float(s, tops_s_sum(s, tops_s_add_into(s, y, y, y, nullptr), nullptr));
  return tops_scope_end(s);
}

TEST_CASE("a scope survives the failure of each allocation", "[scope]") {
  NEEDS_HEAP();
  const Tensor data = counting({2, 3});
  fail_each_allocation([&](Shortage& call) {
    double result = 0;
    call(run_program, data.get(), &result);
    if (result != 4 * (2 + 1 + 4 + 4)) throw std::logic_error("the result is wrong");
  });
}

}  // namespace
}  // namespace tops::test
