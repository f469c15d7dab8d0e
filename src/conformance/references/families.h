// Each family's file adds the references of its ops.
#pragma once

#include "conformance/reference.h"

namespace tops::conformance {

void add_casts(References& references);
void add_transforms(References& references);
void add_comparisons(References& references);
void add_arithmetic(References& references);
void add_reductions(References& references);
void add_selection(References& references);
void add_division(References& references);
void add_maths(References& references);
void add_activations(References& references);
void add_statistics(References& references);
void add_scans(References& references);
void add_sorting(References& references);
void add_indexing(References& references);
void add_counts(References& references);
void add_building(References& references);
void add_random(References& references);
void add_distances(References& references);
void add_searches(References& references);
void add_rotary(References& references);
void add_softmaxes(References& references);
void add_norms(References& references);
void add_products(References& references);
void add_convolutions(References& references);
void add_attention(References& references);
void add_resampling(References& references);
void add_losses(References& references);
void add_optimisers(References& references);
void add_collectives(References& references);

}  // namespace tops::conformance
