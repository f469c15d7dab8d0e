// An op as the registry holds it: a checked copy of its definition, and the kernels found for it.
#pragma once

#include <tensorops/plugin.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/device.h"
#include "dispatch/attributes.h"

namespace tops {

constexpr uint64_t bit(int slot) { return uint64_t{1} << slot; }
constexpr bool has_bit(uint64_t mask, int slot) { return (mask & bit(slot)) != 0; }

// An op's inputs or its outputs. A call's arrays have an entry for each slot, and more for a variadic one.
struct Slots {
  std::vector<tops_slot_info> infos;
  int count = 0;
  uint64_t all = 0;
  uint64_t required = 0;
  bool variadic = false;

  int slot_of(int entry) const { return std::min(entry, count - 1); }
  const tops_slot_info& at(int entry) const { return infos[slot_of(entry)]; }
  // Whether the mask has the bit of the entry's slot.
  bool selects(uint64_t mask, int entry) const { return has_bit(mask, slot_of(entry)); }
  // "x", or "parts[2]".
  std::string name(int entry) const;
  // "(x, y)".
  std::string names(uint64_t mask) const;
};

struct Backend {
  tops_backend_info info;
  std::vector<tops_kernel> kernels;
  const tops_driver* driver = nullptr;  // null for the CPU
  bool is_built_in = false;
  bool has_device = false;  // false if no plugin brought its device type

  bool is_vendor() const { return (info.flags & TOPS_BACKEND_VENDOR) != 0; }
  bool serves(const tops_device& device) const { return has_device && driver == device.driver; }
};

// One pass of a kernel, or of a decomposition.
struct Kernel {
  const Backend* backend;  // null for a decomposition
  tops_call_fn run;
  tops_call_fn prepare;  // may be null
  const void* data;
  uint64_t derived_inputs = 0;
  bool takes_complex = true;

  const char* name() const { return backend != nullptr ? backend->info.name : "decomposition"; }
};

}  // namespace tops

struct tops_op {
  // Fails if the definition is invalid.
  explicit tops_op(const tops_op_def& def);

  bool has(uint32_t flag) const { return (info.flags & flag) != 0; }

  // Whether it is the built-in op of that name, and not a plugin's.
  bool is(std::string_view name) const { return is_built_in && info.name == name; }

  tops_op_info info;
  tops_op_info listed;  // for callers: the same, but with the qualified name if a plugin has taken its own
  bool is_built_in = false;
  bool is_collective = false;  // other ranks wait for it, so it runs even if it has no elements or no reader
  tops::Slots inputs;
  tops::Slots outputs;
  std::vector<tops_attr_info> attrs;
  std::unique_ptr<tops::Attributes> defaults;  // what `attrs` points into
  tops_call_fn infer;
  const void* data;
  // By pass. Kernels are best first.
  std::array<tops::Kernel, 2> decompositions;  // `run` is null where there is none
  std::array<std::vector<tops::Kernel>, 2> kernels;
};

namespace tops {

// Fails unless `name` is made of letters, digits, '_', '-' and '.'.
void check_name(const char* name, const char* what);
// The same for a name that refers to something, and so may be qualified.
void check_reference(const char* name, const char* what);

// The slots that the gradients of the inputs in `wanted` need.
tops_needs backward_needs(const tops_op& op, uint64_t wanted);

}  // namespace tops
