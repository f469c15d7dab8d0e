// The module's entry point, which a CPU tier finds when it first has a matrix to factorise.
#include "backends/linalg/batch.h"

namespace tops::blas {
namespace {

tops_error* factorise(const tops_call* call, Method method, const Tier& tier) {
  return guard(call->host->error, [&] {
    const MakeJob eliminates = elimination_job(method);
    run_batch(Batch(Call(call), method), tier, eliminates != nullptr ? eliminates : orthogonal_job(method));
  });
}

}  // namespace
}  // namespace tops::blas

extern "C" tops::blas::Factorise tops_linalg_open() { return tops::blas::factorise; }
