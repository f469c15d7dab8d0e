// Entries of a backend's table of kernels.
#pragma once

#include "base/call.h"

namespace tops {

template <void (*Forward)(Call)> constexpr tops_kernel kernel(const char* op) {
  return {sizeof(tops_kernel), op, entry<Forward>, nullptr, nullptr};
}
template <void (*Forward)(Call), void (*Backward)(Call)> constexpr tops_kernel kernel(const char* op) {
  return {sizeof(tops_kernel), op, entry<Forward>, entry<Backward>, nullptr};
}

}  // namespace tops
