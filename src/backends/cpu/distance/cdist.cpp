#include "backends/cpu/distance/distance.h"
#include "backends/cpu/gemm/driver.h"

namespace tops::cpu::pairs {

void cdist_forward(Call call) {
  const Problem problem = Problem::of_cdist(call);
  const Target target = {Rows::along_last_axis(*call.output())};
  problem.compute == TOPS_FLOAT64 ? write_all_pairs<double>(call, problem, make_scorer<double>, target)
                                  : write_all_pairs<float>(call, problem, make_scorer<float>, target);
}

}  // namespace tops::cpu::pairs
