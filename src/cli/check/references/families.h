// Each family's file adds the references of its ops.
#pragma once

#include "cli/check/reference.h"

namespace tops::conformance {

void add_casts(References& references);
void add_transforms(References& references);
void add_comparisons(References& references);
void add_arithmetic(References& references);
void add_reductions(References& references);
void add_distances(References& references);
void add_searches(References& references);
void add_rotary(References& references);

}  // namespace tops::conformance
