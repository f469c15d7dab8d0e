// The kernels of this folder. docs/internals/distances.md describes the method.
#pragma once

#include "base/call.h"

namespace tops::cpu::pairs {

void cdist_forward(Call call);
void cdist_backward(Call call);
void matmul_forward(Call call);
void knn_forward(Call call);
void knn_backward(Call call);
void radius_search_forward(Call call);
void radius_search_backward(Call call);

}  // namespace tops::cpu::pairs
