// The references of the built-in ops. FAMILY(x) calls add_x, which x's own file defines.
#include "conformance/references/families.h"

namespace tops::conformance {

// clang-format off
#define TOPS_FAMILIES(FAMILY) \
  FAMILY(casts) \
  FAMILY(transforms) \
  FAMILY(comparisons) \
  FAMILY(arithmetic) \
  FAMILY(reductions) \
  FAMILY(selection) \
  FAMILY(division) \
  FAMILY(maths) \
  FAMILY(special) \
  FAMILY(activations) \
  FAMILY(statistics) \
  FAMILY(scans) \
  FAMILY(sorting) \
  FAMILY(lookups) \
  FAMILY(quantile) \
  FAMILY(indexing) \
  FAMILY(counts) \
  FAMILY(building) \
  FAMILY(repeats) \
  FAMILY(random) \
  FAMILY(distances) \
  FAMILY(searches) \
  FAMILY(rotary) \
  FAMILY(softmaxes) \
  FAMILY(norms) \
  FAMILY(factorisations) \
  FAMILY(products) \
  FAMILY(einsum) \
  FAMILY(grouped_matmul) \
  FAMILY(quantised) \
  FAMILY(fourier) \
  FAMILY(convolutions) \
  FAMILY(attention) \
  FAMILY(sequences) \
  FAMILY(resampling) \
  FAMILY(resize) \
  FAMILY(grid_sample) \
  FAMILY(detection) \
  FAMILY(losses) \
  FAMILY(optimisers) \
  FAMILY(complex_functions) \
  FAMILY(complex_forms) \
  FAMILY(collectives)
// clang-format on

#define TOPS_DECLARE(name) void add_##name(References&);
TOPS_FAMILIES(TOPS_DECLARE)

void add_all(References& references) {
#define TOPS_ADD(name) add_##name(references);
  TOPS_FAMILIES(TOPS_ADD)
}

}  // namespace tops::conformance
