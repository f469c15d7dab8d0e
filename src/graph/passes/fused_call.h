// The call of a chain or a fused product at one set of sizes.
#pragma once

#include "base/fused_product.h"
#include "graph/ir/fusion.h"

namespace tops::graph {

// Whether the members can still be fused at these sizes: none is broadcast, summed or empty.
bool is_fused_at(const Values& values, const Fusion& fusion);

// The attributes of a private op, whose one attribute holds an address.
std::shared_ptr<const Attributes> address_attribute(const tops_op& op, const void* address);

// Asks the backend of a fused step's command whether it takes it, with shape-only operands.
bool is_accepted(const Values& values, const Node& step, const tops_command& command, tops_stream& stream);

class FusedCall {
 public:
  // `step` is a fused node. It and the stream must outlive this.
  FusedCall(const Values& values, const Node& step, tops_stream& stream);
  FusedCall(const FusedCall&) = delete;
  FusedCall& operator=(const FusedCall&) = delete;

  const tops_command& command() const { return command_; }
  const Fusion& fusion() const { return *step_.fusion; }

  bool is_accepted(const Values& values) const {
    return graph::is_accepted(values, step_, command_, stream_);
  }

  // Checks the scalars of one link as its eager call would, and puts them in the chain in the types that
  // inference chooses. Those may depend on their values.
  void convert_scalars(const Values& values, int link);

 private:
  const Node& step_;
  tops_stream& stream_;
  std::array<Chain::Scalar, Chain::kMaxScalars> scalars_ = {};
  Chain chain_;
  FusedProduct product_;
  tops_command command_;
};

}  // namespace tops::graph
