// grouped_matmul's slots, and its gradients as products that a backend has kernels for.
#pragma once

#include "base/call.h"

namespace tops::grouped {

enum Slot { kA, kB, kOffsets, kBias };

// to[group] = x[its rows]^T y[its rows], for matrices x and y that have a row for each of a's.
struct GroupSums {
  View x;
  View y;
  View to;
};

// The backward pass. It calls `write` for the gradients of b and of the bias.
void backward(Call call, void (*write)(Call, GroupSums));

}  // namespace tops::grouped
