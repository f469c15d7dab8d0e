// An operand of a reduction that is never stored: the fused kernel computes each element from a chain's
// inputs.
#pragma once

#include "backends/gpu/fusion/program.h"

namespace tops::gpu {

class FusedOperand {
 public:
  FusedOperand(Call call, const Chain& chain, const ChainProgram& program);
  FusedOperand(const FusedOperand&) = delete;
  FusedOperand& operator=(const FusedOperand&) = delete;

  // It is row-major, and only a reduction's x may be it.
  tops_operand operand() const;
  // Null for any other operand.
  static const FusedOperand* of(const tops_operand& x);

  // Whether runs of this many elements, each at a multiple of that, can be fetched at once.
  bool has_runs(int64_t run) const { return nest_.extent(nest_.rank() - 1) % run == 0; }
  // The furthest that any input reaches.
  int64_t reach() const;

  std::string any_port() const;
  std::string port(int64_t run) const;

  // Launches a Reduce that reads x through one of those.
  void launch(Call call, std::string_view kernel, Grid grid, const ReduceArgs& args,
              BufferList buffers) const;

 private:
  template <class Name> std::string port_with(int rank, Name input) const;

  const Chain& chain_;
  const ChainProgram& program_;
  Dims strides_;
  LoopNest nest_;
  std::array<tops_operand, kMaxReducedChainInputs> inputs_;
};

}  // namespace tops::gpu
