// A fused chain as the end of a product's epilogue.
#pragma once

#include "backends/cpu/fusion/program.h"
#include "backends/cpu/gemm/epilogue.h"

namespace tops::cpu {

class ChainTail final : public gemm::Tail {
 public:
  // `chain` has the chain's operands, of which the first only gives the type of the product's result. The
  // columns of the output lie along `axes`.
  ChainTail(Call call, Call chain, AxisSet axes);

  void write(Range rows, Range columns, gemm::Strided<float> values) const override {
    run(rows, columns, values, false);
  }
  void replace(Range rows, Range columns, gemm::Strided<float> values) const override {
    run(rows, columns, values, true);
  }

 private:
  void run(Range rows, Range columns, gemm::Strided<float> values, bool is_in_place) const;

  ChainCall chain_call_;
  ChainProgram program_;
  ChainBody body_;
  gemm::Rows out_;
  std::array<const gemm::Rows*, Chain::kMaxInputs> inputs_ = {};
};

}  // namespace tops::cpu
