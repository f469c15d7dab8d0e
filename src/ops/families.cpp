// The built-in ops, in the order of the reference pages. FAMILY(x) calls add_x, which x's own file defines.
#include "ops/schema.h"

namespace tops::ops {

// clang-format off
#define TOPS_FAMILIES(FAMILY) \
  FAMILY(casts) \
  FAMILY(elementwise) \
  FAMILY(complex) \
  FAMILY(reductions) \
  FAMILY(statistics) \
  FAMILY(scans) \
  FAMILY(sorting) \
  FAMILY(searching) \
  FAMILY(order_statistics) \
  FAMILY(indexing) \
  FAMILY(scatter_reduce) \
  FAMILY(one_hot) \
  FAMILY(counts) \
  FAMILY(building) \
  FAMILY(repeats) \
  FAMILY(pad) \
  FAMILY(random) \
  FAMILY(distances) \
  FAMILY(rotary) \
  FAMILY(normalisations) \
  FAMILY(factorisations) \
  FAMILY(matmul) \
  FAMILY(einsum) \
  FAMILY(grouped_matmul) \
  FAMILY(quantised) \
  FAMILY(fourier_transforms) \
  FAMILY(stft) \
  FAMILY(convolutions) \
  FAMILY(attention) \
  FAMILY(sequence) \
  FAMILY(pooling) \
  FAMILY(upsample) \
  FAMILY(resize) \
  FAMILY(grid_sample) \
  FAMILY(detection) \
  FAMILY(cross_entropy) \
  FAMILY(optimisers) \
  FAMILY(collectives)
// clang-format on

#define TOPS_DECLARE(name) void add_##name(Catalogue&);
TOPS_FAMILIES(TOPS_DECLARE)

void add_all(Catalogue& catalogue) {
#define TOPS_ADD(name) add_##name(catalogue);
  TOPS_FAMILIES(TOPS_ADD)
}

}  // namespace tops::ops
