// A descriptor of cuDNN's graph API, as its emulator keeps it.
#pragma once

#include <cudnn.h>

#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "backends/cuda/emulator/vendor.h"

namespace emulator {

struct Descriptor {
  // Each word holds one value in its first bytes. A descriptor is held as a copy.
  struct Attribute {
    cudnnBackendAttributeType_t type;
    std::vector<int64_t> words;
    std::vector<std::shared_ptr<const Descriptor>> links;
  };

  bool has(int name) const { return attributes.contains(name); }
  const Attribute& at(int name) const {
    insist(has(name), "each required attribute is set");
    return attributes.at(name);
  }
  const std::vector<int64_t>& list(int name) const { return at(name).words; }
  const Descriptor& link(int name) const { return *at(name).links.at(0); }
  template <class T> T value(int name) const {
    T result{};
    std::memcpy(static_cast<void*>(&result), list(name).data(),
                sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return result;
  }
  bool flag(int name) const { return has(name) && value<bool>(name); }

  cudnnBackendDescriptorType_t kind;
  std::map<int, Attribute> attributes = {};
  bool is_final = false;
};

// The memory of each tensor that is not virtual, by its id.
using VariantPack = std::map<int64_t, void*>;

// Runs the operations in their order, and rounds each result to its tensor's type.
void run_operations(const Descriptor& graph, const VariantPack& pack, bool rounds_to_tf32);

}  // namespace emulator
