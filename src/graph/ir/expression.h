// Integer arithmetic on the extents of a graph's values, such as "2 * (length + 1)".
#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "graph/ir/values.h"

namespace tops::graph {

// The extent of one axis of a value, or the number that an integer scalar holds.
struct Extent {
  int64_t in(const Values& values) const {
    const tops_tensor& x = values.tensor(value);
    return is_scalar(x) ? static_cast<int64_t>(x.scalar_bits[0]) : x.shape[axis];
  }

  Id value = kNoId;
  int axis = 0;
};

bool is_identifier(std::string_view text);

class Expression {
 public:
  explicit Expression(Extent extent) : terms_{{Term::Kind::Extent, 0, extent}} {}
  // tops_graph_size has the grammar.
  Expression(std::string_view text, FunctionRef<Extent(std::string_view)> extent_named);

  // Fails on an overflow, or a division by zero.
  int64_t in(const Values& values) const;

 private:
  struct Term {
    enum class Kind { Number, Extent, Add, Subtract, Multiply, Divide, Remainder, Min, Max };
    Kind kind;
    int64_t number = 0;
    Extent extent = {};
  };
  class Parser;

  int64_t apply(Term::Kind kind, int64_t a, int64_t b) const;

  std::string text_;
  std::vector<Term> terms_;  // in postfix order
};

}  // namespace tops::graph
