// Takes a run's scalars to the steps that keep copies of them, without allocating. Those are the fused
// chains, and the random ops whose seeds are inputs. Any other step reads its scalar operand itself.
#pragma once

#include "graph/passes/fused_call.h"

namespace tops::graph {

class ScalarCopies {
 public:
  // What these are given must outlive this.
  void add_chain(const Values& values, FusedCall& call);
  void add_seed(const Node& node, Attributes& attrs);

  // Fails if a fused command refuses a value.
  void update(const Values& values);

 private:
  using Bits = std::array<uint64_t, std::tuple_size_v<decltype(Chain::Link::inputs)>>;

  struct Attribute {
    Attributes* values;
    size_t index;
    Id scalar;
  };
  struct Link {
    FusedCall* call;
    int index;
    Bits converted;  // the scalars that the chain has now
  };

  static Bits bits_of(const Values& values, const Node& member);

  std::vector<Attribute> attributes_;
  std::vector<Link> links_;
};

}  // namespace tops::graph
