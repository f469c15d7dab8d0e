// The op `probe_form`, which copies a tensor. It reads a constant through a derived form, which is a copy
// too. It runs on the CPU and on the mock device.
#include "forms.h"

#include "base/call.h"

extern "C" {
TOPS_API constinit FormsState forms_state;
}

namespace tops {
namespace {

void infer(Call call) { call.set_output(0, call.input(0)->dtype, shape_of(*call.input(0))); }

void copy_to(Call call, const tops_operand& form, bool is_source) {
  const tops_operand& x = *call.input(0);
  View typed(form);
  typed.reinterpret(x.dtype);
  typed.shape = shape_of(x);
  typed.strides = row_major_strides(typed.shape);
  call.run("copy", {is_source ? typed.operand() : &x}, is_source ? call.output() : typed.operand());
}

tops_error* make(const tops_call* call, void* /*context*/, const tops_operand* form) {
  ++forms_state.makes;
  if (const tops_code code = forms_state.on_make != nullptr ? forms_state.on_make(call) : 0)
    return call->host->error(code, "the test asked for this");
  return guard(call->host->error, [&] { copy_to(Call(call), *form, false); });
}

void restore(const tops_operand* form, const int64_t* /*parameters*/, const tops_operand* view) {
  ++forms_state.restores;
  std::memcpy(address_of(*view), address_of(*form), form->shape[0]);
}

void forward(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_form_def def = {.size = sizeof(tops_form_def),
                             .parameter_count = 0,
                             .name = "forms.copy",
                             .parameters = nullptr,
                             .bytes = element_count(shape_of(x)) * dtype_size(x.dtype),
                             .make = make,
                             .context = nullptr,
                             .restore = contiguous_count(x) >= 0 ? restore : nullptr};
  const tops_operand* form = nullptr;
  check(call->host->derived_form(call.get(), &x, &def, &form));
  if (form == nullptr) return call.run("copy", {&x}, call.output());
  ++forms_state.calls_with_form;
  copy_to(call, *form, true);
}

constexpr tops_op_info kInfo = {sizeof(tops_op_info),
                                TOPS_OP_TAKES_STORAGE_TYPES | TOPS_OP_TAKES_COMPLEX,
                                "probe_form",
                                "probe",
                                nullptr,
                                1,
                                1,
                                0,
                                0,
                                nullptr,
                                0,
                                0,
                                nullptr};
constexpr tops_slot_info kInput = {sizeof(tops_slot_info), 0, "x", nullptr, 0, 0, 0, 0, 0};
constexpr tops_slot_info kOutput = {sizeof(tops_slot_info), 0, "out", nullptr, 0, 0, 0, 0, 0};
constexpr tops_op_def kOp = {sizeof(tops_op_def),
                             &kInfo,
                             &kInput,
                             &kOutput,
                             nullptr,
                             entry<infer>,
                             nullptr,
                             nullptr,
                             nullptr,
                             nullptr,
                             nullptr};
constexpr tops_kernel kKernel = {
    sizeof(tops_kernel),      "probe_form", entry<forward>, nullptr, nullptr, entry<forward>, nullptr, 1,
    TOPS_KERNEL_TAKES_COMPLEX};
constexpr std::array<tops_backend_def, 2> kBackends = {
    {{sizeof(tops_backend_def), -1, "forms_cpu", "cpu", &kKernel, 1, 0},
     {sizeof(tops_backend_def), -1, "forms_mock", "mock", &kKernel, 1, 0}}};
constexpr tops_plugin kPlugin = {
    sizeof(tops_plugin), TOPS_ABI_VERSION, "forms", &kOp, kBackends.data(), nullptr, 1, kBackends.size(), 0};

}  // namespace
}  // namespace tops

tops_error* tops_plugin_open(const tops_host* /*host*/, const tops_plugin** plugin) {
  *plugin = &tops::kPlugin;
  return nullptr;
}
