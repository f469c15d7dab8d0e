// One product with its norm and its chain (base/fused_product.h), as the stages of gemm/epilogue.h.
#pragma once

#include <optional>

#include "backends/cpu/fusion/chain_tail.h"
#include "base/fused_product.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::cpu {

// A member's own call. It serves only to read operands and attributes from: the core knows nothing of it.
class Member {
 public:
  Member(Call call, const tops_op_info* op, const tops_attr* const* attrs, const tops_operand* out)
      : call_(*call.get()), out_(out) {
    call_.op = op;
    call_.attrs = attrs;
    call_.input_count = 0;
    call_.inputs = inputs_.data();
    call_.output_count = 1;
    call_.outputs = &out_;
  }
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;

  void add(const tops_operand* input) { inputs_[call_.input_count++] = input; }
  void write_to(const tops_operand* out) { out_ = out; }
  Call call() const { return Call(&call_); }

 private:
  tops_call call_;
  std::array<const tops_operand*, Chain::kMaxInputs> inputs_ = {};
  const tops_operand* out_;
};

struct ProductMember : Member {
  ProductMember(Call call, int n)
      : Member(call, FusedProduct::of(call).products[n].op, FusedProduct::of(call).products[n].attrs,
               call.output(n)) {
    for (const int slot : {FusedProduct::kShared, FusedProduct::factor_slot(n), FusedProduct::bias_slot(n)})
      add(call.input(slot));
  }

  bool is(std::string_view name) const { return unqualified(call()->op->name) == name; }
  bool is_conv() const { return is("conv") || is("conv_transpose"); }
};

// Runs matmuls, or quantized_matmuls, that share their first operand.
void multiply(Call call, std::span<const Call> commands, uint32_t trades, const gemm::Stages& stages = {});

class FusedLayer {
 public:
  // `own` has the operands and the attribute of a call of kFusedProductOp. The core's services come from
  // `call`.
  FusedLayer(Call call, Call own);

  void run();

  // For a conv or a conv_transpose.
  ConvProduct conv_product() const;
  // They point into this.
  gemm::Stages stages();

 private:
  const tops_operand* norm_input(int n) const { return own_.input(FusedProduct::kNormSlots + n); }
  tops_attr eps() const;
  bool run_fused();
  bool absorb_chain(gemm::Stages& stages);
  bool absorb_residual(const tops_operand& x, gemm::Stages& stages);
  void run_apart();
  void run_chain_on(const tops_operand& result) const;

  Call call_;
  Call own_;
  const FusedProduct& fused_;
  ProductMember product_;
  tops_attr address_;
  const tops_attr* attrs_ = &address_;
  Member chain_;
  tops_operand result_;  // of the product and the norm
  AxisSet axes_;         // along which the columns lie
  gemm::Stages::Norm norm_ = {};
  std::optional<gemm::Rows> residual_;
};

}  // namespace tops::cpu
