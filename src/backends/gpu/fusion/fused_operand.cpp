#include "backends/gpu/fusion/fused_operand.h"

#include "layout/broadcast.h"

namespace tops::gpu {
namespace {

static_assert(kMaxReducedChainInputs == Chain::kMaxReducedInputs);
static_assert(FusedReduceArgs::buffer_of(kMaxReducedChainInputs - 1) < kMaxBuffers);

constexpr tops_kind kFusedKind = -1;

}  // namespace

FusedOperand::FusedOperand(Call call, const Chain& chain, const ChainProgram& program)
    : chain_(chain), program_(program), strides_(row_major_strides(chain.shape)), nest_(chain.shape) {
  for (int n = 0; n < call->input_count; ++n) {
    inputs_[n] = as_words(*call.input(n));
    nest_.add_operand(broadcast_strides(inputs_[n], chain.shape.rank()));
  }
  nest_.merge();
  nest_.pad_to(1);
}

tops_operand FusedOperand::operand() const {
  return {sizeof(tops_operand), kFusedKind,      chain_.links.back().dtype,       strides_.rank(),
          chain_.shape.data(),  strides_.data(), const_cast<FusedOperand*>(this), 0};
}

const FusedOperand* FusedOperand::of(const tops_operand& x) {
  return x.kind == kFusedKind ? static_cast<const FusedOperand*>(x.data) : nullptr;
}

int64_t FusedOperand::reach() const {
  int64_t most = 0;
  for (int n = 0; n < nest_.operand_count(); ++n) most = std::max(most, gpu::reach(nest_, n));
  return most;
}

template <class Name> std::string FusedOperand::port_with(int rank, Name input) const {
  std::string inputs;
  for (int n = 0; n < nest_.operand_count(); ++n) inputs += concat(n == 0 ? "" : ", ", input(n));
  return instance("FusedInput", "Program", type_name(program_.word), rank, inputs);
}

// The program has fixed the types already.
std::string FusedOperand::any_port() const {
  return port_with(0, [this](int n) { return port_name(inputs_[n], 1, false); });
}

std::string FusedOperand::port(int64_t run) const {
  return port_with(rank_argument(nest_), [&](int n) {
    return port_name(inputs_[n], nest_.stride(n, nest_.rank() - 1),
                     runs_are_packs(inputs_[n], nest_, n, run));
  });
}

void FusedOperand::launch(Call call, std::string_view kernel, Grid grid, const ReduceArgs& args,
                          BufferList buffers) const {
  FusedReduceArgs extra = {{}, program_.constants};
  describe(nest_, extra.nest);
  for (int n = 0; n < nest_.operand_count(); ++n)
    buffers[FusedReduceArgs::buffer_of(n)] = buffer_of(inputs_[n]);
  gpu::launch(call, instance("WithExtra", kernel, "FusedReduceArgs"), grid,
              Extended<ReduceArgs, FusedReduceArgs>{args, extra}, buffers, program_.source);
}

}  // namespace tops::gpu
