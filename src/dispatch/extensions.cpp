#include "dispatch/extensions.h"

#include "base/call.h"

namespace tops {
namespace {

// An op as version 1.0 had it.
struct Released {
  std::string_view op;
  int inputs;
  int outputs;
  int attrs;
  // Whether the call gives those a shape or a type that was refused then. A backward pass may lack an input.
  bool (*is_new_form)(Call) = nullptr;
};

bool attention_form(Call call) {
  const auto is_new = [&](int slot) {
    return call.input(slot)->rank != 4 || call.input(slot)->shape[0] != call.input(0)->shape[0];
  };
  return is_new(0) || is_new(1) || is_new(2);
}

bool has_float_positions(Call call) { return call.input(1) != nullptr && is_float(call.input(1)->dtype); }

bool lacks_batch(Call call) {
  return call.input(0) != nullptr && call.input(1) != nullptr && call.input(0)->rank < call.input(1)->rank;
}

bool gives_bools(Call call) { return call->pass == TOPS_FORWARD && call.output()->dtype == TOPS_BOOL; }

constexpr auto kReleased = std::to_array<Released>({
    {"adam", 6, 3, 4},
    {"adamw", 6, 3, 4},
    {"add", 2, 1, 0, gives_bools},
    {"attention", 5, 1, 4, attention_form},
    {"binary_cross_entropy", 3, 1, 3},
    {"cdist", 2, 1, 5},
    {"conv", 3, 1, 5, lacks_batch},
    {"conv_transpose", 3, 1, 6, lacks_batch},
    {"histogram", 1, 1, 3},
    {"knn", 2, 2, 6},
    {"max_pool", 1, 1, 5},
    {"multiply", 2, 1, 0, gives_bools},
    {"rmsprop", 5, 3, 4},
    {"rope", 4, 1, 3, has_float_positions},
});

bool is_default(const tops_attr& attr, const tops_attr_info& info) {
  const tops_attr* usual = info.default_value;
  if (usual == nullptr) return attr.type == TOPS_ATTR_NONE;
  return info.type == TOPS_ATTR_FLOAT ? attr.real == usual->real : attr.integer == usual->integer;
}

}  // namespace

bool uses_extension(const tops_op& op, const tops_call& call) {
  const auto* then = std::ranges::find_if(kReleased, [&](const Released& each) { return op.is(each.op); });
  if (then == kReleased.end()) return false;
  for (int i = then->inputs; i < call.input_count; ++i) {
    if (call.inputs[i] != nullptr) return true;
  }
  for (int i = then->outputs; call.pass == TOPS_FORWARD && i < call.output_count; ++i) {
    if (call.outputs[i] != nullptr) return true;
  }
  for (int i = then->attrs; i < op.info.attr_count; ++i) {
    if (!is_default(*call.attrs[i], op.attrs[i])) return true;
  }
  return then->is_new_form != nullptr && then->is_new_form(Call(&call));
}

}  // namespace tops
