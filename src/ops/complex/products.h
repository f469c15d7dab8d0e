// The decompositions of the ops that multiply many complex numbers together.
#pragma once

#include "base/call.h"

namespace tops::ops {

void complex_matmul(Call call);
void complex_prod(Call call);
void complex_prod_backward(Call call);
void complex_cumulative_prod(Call call);
void complex_cumulative_prod_backward(Call call);

}  // namespace tops::ops
