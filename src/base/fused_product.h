// A product with its epilogue, as a plan hands it to a built-in backend: a conv, conv_transpose or matmul,
// then perhaps a batch_norm, then perhaps a chain, all in one kernel. Or several matmuls that share their
// `a`. A quantized_matmul without scales may stand for a matmul. Like base/chain.h, this is not part of the
// plugin ABI.
//
// The call's op is kFusedProductOp, and every input slot but kShared and the first factor is optional. No
// output overlaps an input. If the outputs are shape-only, so are the inputs, and the kernel only answers
// whether it would take the call.
#pragma once

#include "base/chain.h"

namespace tops {

inline constexpr const char* kFusedProductOp = "tops.product";

struct FusedProduct {
  static constexpr int kMaxProducts = 4;

  // Input slots. Output n is the result of product n.
  static constexpr int kShared = 0;  // a conv's x, or a matmul's a
  static constexpr int factor_slot(int product) { return 1 + 2 * product; }
  static constexpr int bias_slot(int product) { return 2 + 2 * product; }
  // The norm's weight, bias, mean and var, which are tensors and not scalars.
  static constexpr int kNormSlots = 1 + 2 * kMaxProducts;
  // The chain's inputs from its second on. Its first is the result of the product and the norm.
  static constexpr int kChainSlots = kNormSlots + 4;
  static constexpr int kSlots = kChainSlots + Chain::kMaxInputs - 1;

  // Several are all of one op, and have neither a norm nor a chain.
  std::span<const Chain::Command> products;
  // Of a product's result, and the norm's.
  tops_dtype dtype = TOPS_DTYPE_NONE;
  // If it has an op: a batch_norm, with its statistics given, of a conv's or conv_transpose's result.
  Chain::Command norm = {};
  // Null, or a chain of the result's shape that does not reduce, and has only casts and forward links.
  const Chain* chain = nullptr;
  // The tops_trade bits that the plan allows. With none, the bits are those of the separate commands.
  uint32_t trades = 0;

  // That of a call of kFusedProductOp, whose one attribute holds its address.
  static const FusedProduct& of(Call call) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<const FusedProduct*>(static_cast<intptr_t>(call->attrs[0]->integer));
  }
};

inline constexpr const char* kConvStackOp = "tops.stack";

// Fused convs, each of which takes the result of the one before as its x. The call's op is kConvStackOp. Its
// inputs are those of one layer after another, without the results between them, and its output is the last
// layer's. A kernel declines unless it gains by never storing those results.
struct ConvStack {
  static constexpr int kMaxLayers = 3;
  static constexpr int kSlots = kMaxLayers * FusedProduct::kSlots;

  struct Layer {
    const tops_attr* const* attrs;  // of its own call of kFusedProductOp
    Dims shape;                     // of its result
  };
  std::span<const Layer> layers;

  static const ConvStack& of(Call call) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<const ConvStack*>(static_cast<intptr_t>(call->attrs[0]->integer));
  }
};

}  // namespace tops
