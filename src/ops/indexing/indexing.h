// What the ops that write by index share.
#pragma once

#include "ops/schema.h"

namespace tops::ops {

// The inference of an op with scatter's slots. One that `computes` takes no bools, and keeps a scalar's
// digits.
void infer_scattering(Call call, bool computes);

// The slots x, indices and values. Both gradients have these needs.
std::vector<Slot> scattering_inputs(Needs needs);

}  // namespace tops::ops
