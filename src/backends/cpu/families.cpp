// The CPU's kernels. FAMILY(x) calls add_x, which x's own file defines.
#include "backends/cpu/kernels.h"

namespace tops::cpu {

// clang-format off
#define TOPS_FAMILIES(FAMILY) \
  FAMILY(cast) \
  FAMILY(elementwise) \
  FAMILY(maths) \
  FAMILY(complex) \
  FAMILY(special) \
  FAMILY(reduction) \
  FAMILY(statistic) \
  FAMILY(norm) \
  FAMILY(truth) \
  FAMILY(complex_reduction) \
  FAMILY(scan) \
  FAMILY(sort) \
  FAMILY(take) \
  FAMILY(scatter) \
  FAMILY(scatter_reduce) \
  FAMILY(search) \
  FAMILY(isin) \
  FAMILY(unique) \
  FAMILY(quantile) \
  FAMILY(one_hot) \
  FAMILY(repeat) \
  FAMILY(count) \
  FAMILY(generate) \
  FAMILY(permutation) \
  FAMILY(multinomial) \
  FAMILY(matmul) \
  FAMILY(grouped_matmul) \
  FAMILY(complex_matmul) \
  FAMILY(quantised_matmul) \
  FAMILY(factorisations) \
  FAMILY(distance) \
  FAMILY(quantize) \
  FAMILY(dequantize) \
  FAMILY(rotate_half) \
  FAMILY(rope) \
  FAMILY(fourier) \
  FAMILY(normalise) \
  FAMILY(batch_norm) \
  FAMILY(optimiser) \
  FAMILY(attention) \
  FAMILY(recurrent) \
  FAMILY(causal_conv) \
  FAMILY(gated_delta) \
  FAMILY(conv) \
  FAMILY(resample) \
  FAMILY(resize) \
  FAMILY(grid_sample) \
  FAMILY(roi_align) \
  FAMILY(nms) \
  FAMILY(pairwise) \
  FAMILY(chain) \
  FAMILY(fused_product)
// clang-format on

#define TOPS_DECLARE(name) void add_##name(KernelList&);
TOPS_FAMILIES(TOPS_DECLARE)

void add_all(KernelList& kernels) {
#define TOPS_ADD(name) add_##name(kernels);
  TOPS_FAMILIES(TOPS_ADD)
}

}  // namespace tops::cpu
