// A fused chain, as a plan hands it to a built-in backend: a sequence of elementwise commands, called links,
// and perhaps a reduction after them, which one fused kernel runs. This is not part of the plugin ABI, since
// the core and those backends are built together.
//
// The call's op is kChainOp. Its inputs are the chain's tensors, which broadcast to the chain's shape. Its
// one output may be exactly one of the inputs, unless the chain reduces. If the output is shape-only, so are
// the inputs, and the kernel only answers whether it would take the chain.
#pragma once

#include <span>

#include "base/call.h"

namespace tops {

inline constexpr const char* kChainOp = "tops.chain";

// Values are numbered: the call's inputs, then the scalars, then the result of each link.
struct Chain {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxReducedInputs = 6;  // a GPU's reduction needs its other buffers
  static constexpr int kMaxScalars = 16;
  static constexpr int kMaxLinks = 24;
  static constexpr int kMaxValues = kMaxInputs + kMaxScalars + kMaxLinks;
  static constexpr int kAbsent = -1;

  struct Scalar {
    tops_dtype dtype;  // the one that inference chose
    uint64_t bits;
  };

  // A command, with the kernel that the backend itself registered for it.
  struct Command {
    const tops_op_info* op = nullptr;
    const tops_attr* const* attrs = nullptr;
    tops_call_fn kernel = nullptr;
    const void* data = nullptr;
  };

  enum class Kind { Cast, Forward, Backward };

  struct Link {
    Kind kind;
    Command command;
    tops_dtype dtype;  // to which its result is rounded
    std::array<int, 3> inputs = {kAbsent, kAbsent, kAbsent};
    // For a gradient. Like the inputs, these are absent where its formula does not read them.
    int slot = 0;
    int output_grad = kAbsent;
    int output = kAbsent;
  };

  Dims shape;
  std::span<const Scalar> scalars;
  std::span<const Link> links;  // at least one; the last gives the chain's result
  Command reduction;            // if it has an op, it takes that result, which then counts as row-major

  bool reduces() const { return reduction.op != nullptr; }

  // The chain of a call of kChainOp, whose one attribute holds its address.
  static const Chain& of(Call call) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<const Chain*>(static_cast<intptr_t>(call->attrs[0]->integer));
  }
};

}  // namespace tops
