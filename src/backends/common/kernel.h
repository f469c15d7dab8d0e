// Entries of a backend's table of kernels.
#pragma once

#include <span>
#include <vector>

#include "base/call.h"

namespace tops {

template <void (*Forward)(Call)> constexpr tops_kernel kernel(const char* op) {
  return {sizeof(tops_kernel), op, entry<Forward>, nullptr, nullptr};
}
template <void (*Forward)(Call), void (*Backward)(Call)> constexpr tops_kernel kernel(const char* op) {
  return {sizeof(tops_kernel), op, entry<Forward>, entry<Backward>, nullptr};
}

// A backend's kernels. Each file of kernels defines `void add_NAME(KernelList&)`, and has a line in the
// backend's families.cpp.
class KernelList {
 public:
  void add(std::span<const tops_kernel> kernels) { all_.insert(all_.end(), kernels.begin(), kernels.end()); }
  std::span<const tops_kernel> all() const { return all_; }

 private:
  std::vector<tops_kernel> all_;
};

}  // namespace tops
