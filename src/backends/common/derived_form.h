// Derived forms of constants, for kernels in C++: wrappers over tops_host.derived_form and need_elements.
//
//   const std::array<int64_t, 1> parameters = {kLanes};
//   const auto pack = [&](const tops_operand& form) { ... };
//   const tops_operand* form = derived_form(call, y, {"cpu.panels", parameters, bytes, unpack}, pack);
//   if (form == nullptr) need_elements(call, y);
#pragma once

#include <span>

#include "base/call.h"
#include "base/function_ref.h"

namespace tops {

// The fields of tops_form_def.
struct FormSpec {
  const char* name;
  std::span<const int64_t> parameters;
  int64_t bytes;
  decltype(tops_form_def::restore) restore = nullptr;
};

using FormMaker = FunctionRef<void(const tops_operand& form)>;

// Null if the kernel must do without.
inline const tops_operand* derived_form(Call call, const tops_operand& view, const FormSpec& spec,
                                        FormMaker make) {
  const auto run = [](const tops_call* running, void* context, const tops_operand* form) noexcept {
    return guard(running->host->error, [&] { (*static_cast<FormMaker*>(context))(*form); });
  };
  const tops_form_def def = {sizeof(tops_form_def),
                             static_cast<int32_t>(spec.parameters.size()),
                             spec.name,
                             spec.parameters.data(),
                             spec.bytes,
                             run,
                             &make,
                             spec.restore};
  const tops_operand* form = nullptr;
  check(call->host->derived_form(call.get(), &view, &def, &form));
  return form;
}

inline void need_elements(Call call, const tops_operand& view) {
  check(call->host->need_elements(call.get(), &view));
}

// A kernel that calls need_elements itself for the inputs in a mask.
constexpr tops_kernel with_derived_inputs(tops_kernel kernel, uint64_t inputs) {
  kernel.derived_inputs = inputs;
  return kernel;
}

}  // namespace tops
