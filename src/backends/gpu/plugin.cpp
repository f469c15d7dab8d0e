#include "backends/gpu/plugin.h"

#include <vector>

#include "backends/gpu/kernels.h"

namespace tops::gpu {
namespace {

// Below the CPU tiers, so that the first backend listed is one that every machine can run.
constexpr int32_t kPriority = 5;

struct Plugin {
  Plugin(const tops_driver& its_driver, std::initializer_list<Vendor> vendors)
      : driver(its_driver), name(driver.device_type) {
    add_all(kernels);
    add(driver.device_type, kernels.all(), kPriority, 0);
    for (const Vendor& vendor : vendors) add(vendor.name, vendor.kernels, kPriority + 1, TOPS_BACKEND_VENDOR);
    const auto count = static_cast<int32_t>(backends.size());
    plugin = {sizeof(plugin), TOPS_ABI_VERSION, name.c_str(), nullptr, backends.data(), &driver, 0, count, 1};
  }

  void add(const char* backend, std::span<const tops_kernel> table, int32_t priority, uint64_t flags) {
    if (table.empty()) return;
    backends.push_back({sizeof(tops_backend_def), priority, backend, driver.device_type, table.data(),
                        static_cast<int32_t>(table.size()), flags});
  }

  tops_driver driver;
  QualifiedName name;
  KernelList kernels;
  std::vector<tops_backend_def> backends;
  tops_plugin plugin;
};

}  // namespace

void check_types(Call call) {
  const auto check_slots = [](const tops_operand* const* slots, int count) {
    for (int slot = 0; slots != nullptr && slot < count; ++slot) {
      if (slots[slot] != nullptr && slots[slot]->kind == TOPS_KIND_DENSE)
        check_type(part_type(slots[slot]->dtype));
    }
  };
  for (const auto* slots : {call->inputs, call->input_grads}) check_slots(slots, call->input_count);
  for (const auto* slots : {call->outputs, call->output_grads}) check_slots(slots, call->output_count);
}

tops_error* open_plugin(const tops_host* host, const tops_driver& driver, const tops_plugin** plugin,
                        std::initializer_list<Vendor> vendors) {
  return guard(host->error, [&] {
    // Never destroyed: other threads may still be calling while the process exits.
    static const auto* const made = new Plugin(driver, vendors);
    *plugin = &made->plugin;
  });
}

}  // namespace tops::gpu
