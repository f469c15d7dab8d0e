// The kernels of every GPU backend. FAMILY(x) calls add_x, which x's own file defines.
#include "backends/gpu/kernels.h"

namespace tops::gpu {

// clang-format off
#define TOPS_FAMILIES(FAMILY) \
  FAMILY(elementwise) \
  FAMILY(complex) \
  FAMILY(rotary) \
  FAMILY(reduction) \
  FAMILY(scan) \
  FAMILY(sort) \
  FAMILY(indexing) \
  FAMILY(ordered) \
  FAMILY(count) \
  FAMILY(generate) \
  FAMILY(sampling) \
  FAMILY(distance) \
  FAMILY(cdist) \
  FAMILY(search) \
  FAMILY(matmul) \
  FAMILY(grouped_matmul) \
  FAMILY(quantised) \
  FAMILY(fourier) \
  FAMILY(normalise) \
  FAMILY(attention) \
  FAMILY(recurrent) \
  FAMILY(causal_conv) \
  FAMILY(gated_delta) \
  FAMILY(conv) \
  FAMILY(resample) \
  FAMILY(resize) \
  FAMILY(points) \
  FAMILY(nms) \
  FAMILY(cross_entropy) \
  FAMILY(optimiser) \
  FAMILY(chain)
// clang-format on

#define TOPS_DECLARE(name) void add_##name(KernelList&);
TOPS_FAMILIES(TOPS_DECLARE)

void add_all(KernelList& kernels) {
#define TOPS_ADD(name) add_##name(kernels);
  TOPS_FAMILIES(TOPS_ADD)
}

}  // namespace tops::gpu
