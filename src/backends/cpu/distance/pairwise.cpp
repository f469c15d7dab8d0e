#include "backends/cpu/kernels.h"

#include "backends/cpu/distance/distance.h"

namespace tops::cpu {

void add_pairwise(KernelList& kernels) {
  using namespace distance;
  static constexpr std::array kKernels = {
      kernel<cdist_forward, cdist_backward>("cdist"),
      kernel<knn_forward, knn_backward>("knn"),
      kernel<radius_search_forward, radius_search_backward>("radius_search"),
  };
  kernels.add(kKernels);
}

}  // namespace tops::cpu
