// A plugin whose ops, backend and device type all have the names of built-in ones.
#include "namesake.h"

#include <algorithm>
#include <array>

#include "base/call.h"

namespace tops {
namespace {

const tops_host* host = nullptr;

void infer(Call call) { call.set_output(0, TOPS_FLOAT32, shape_of(*call.input(0))); }

// Whatever it is called, the op gives 42s.
void mark(Call call) {
  std::fill_n(reinterpret_cast<float*>(address_of(*call.output())), element_count(shape_of(*call.output())),
              42);
}

void refuse(Call /*call*/) { fail(TOPS_ERROR_DEVICE, "the plugin's kernel was asked"); }

// A driver with no devices is asked nothing else.
struct Unused {
  template <class Result, class... Arguments> using Function = Result (*)(Arguments...);
  template <class Result, class... Arguments>
  constexpr operator Function<Result, Arguments...>() const {  // NOLINT(google-explicit-constructor)
    return [](Arguments...) { return Result(); };
  }
};

tops_error* open(int32_t* /*count*/) {
  return host->error(TOPS_ERROR_DEVICE, "the plugin's driver was asked");
}

constexpr Unused kNo;
constexpr tops_driver kDriver = {sizeof(tops_driver),
                                 0,
                                 "cuda",
                                 0,
                                 open,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 kNo,
                                 nullptr,
                                 nullptr,
                                 nullptr,
                                 nullptr,
                                 nullptr,
                                 nullptr};

constexpr std::array kNames = {"cast", "copy", "sum", "multiply", "negative", "full"};
constexpr tops_slot_info kSlot = {sizeof(tops_slot_info), 0, "x", "", 0, 0, 0, 0, 0};

struct Plugin {
  Plugin() {
    for (size_t i = 0; i < kNames.size(); ++i) {
      infos[i] = {sizeof(tops_op_info), 0, kNames[i], "", "Gives 42s.", 1, 1, 0, 0, nullptr, 0, 0, ""};
      ops[i] = {sizeof(tops_op_def),
                &infos[i],
                &kSlot,
                &kSlot,
                nullptr,
                entry<infer>,
                nullptr,
                nullptr,
                nullptr,
                nullptr,
                nullptr};
      kernels[i] = {sizeof(tops_kernel), kNames[i], entry<mark>, nullptr, nullptr, nullptr, nullptr, 0, 0};
    }
    kernels.back() = {
        sizeof(tops_kernel), TOPS_BUILT_IN "sin", entry<refuse>, nullptr, nullptr, nullptr, nullptr, 0, 0};
  }

  std::array<tops_op_info, kNames.size()> infos{};
  std::array<tops_op_def, kNames.size()> ops{};
  std::array<tops_kernel, kNames.size() + 1> kernels{};
  tops_backend_def backend = {sizeof(tops_backend_def), 100, BASELINE_TIER, "cpu", kernels.data(),
                              kNames.size() + 1,        0};
  tops_plugin plugin = {
      sizeof(tops_plugin), TOPS_ABI_VERSION, "namesake", ops.data(), &backend, &kDriver, kNames.size(), 1, 1};
};

}  // namespace
}  // namespace tops

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  tops::host = host;
  static const tops::Plugin made;
  *plugin = &made.plugin;
  return nullptr;
}
