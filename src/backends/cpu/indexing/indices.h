// The check that comes before any index is used.
#pragma once

#include "base/call.h"

namespace tops::cpu {

// The call's second input as int64. Fails if any is outside its first input's `axis`.
const tops_operand& checked_indices(Call call);

}  // namespace tops::cpu
