// What a fused node holds: the commands that it replaces, and what its kernel runs for them. It is a chain,
// as in base/chain.h, or a fused product, as in base/fused_product.h.
#pragma once

#include "base/chain.h"
#include "graph/ir/node.h"

namespace tops::graph {

struct Fusion {
  // The products, the norm, the links and the reduction. They own what the commands below point at.
  std::vector<Node> members;
  std::vector<Chain::Command> products;
  Chain::Command norm;  // if it has an op
  std::vector<Chain::Link> links;
  Chain::Command reduction;  // if it has an op
  Id shaped_like = kNoId;  // the value that has the chain's shape; of a product, the one that the links take
  int input_count = 0;     // of the links; the scalars are numbered after the inputs
  int scalar_count = 0;
  uint32_t trades = 0;
  bool is_passed_on = false;  // a conv whose result only the next conv reads, so that the two may be stacked

  bool is_product() const { return !products.empty(); }
  bool reduces() const { return reduction.op != nullptr; }
  std::span<const Node> link_members() const {
    return std::span(members).subspan(products.size() + (norm.op != nullptr ? 1 : 0), links.size());
  }
};

// The one result of a command that can be fused.
inline Id result_of(const Node& node) {
  return *std::ranges::find_if(node.writes, [](Id value) { return value != kNoId; });
}

}  // namespace tops::graph
