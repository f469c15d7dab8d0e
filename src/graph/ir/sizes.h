// Sizes that vary: named axes, and expressions of them.
//
// An expression is known by its token, an integer far below any extent, which stands in the arguments of
// views and in attributes until it is resolved for some sizes.
#pragma once

#include <string>
#include <unordered_map>

#include "core/views.h"
#include "dispatch/command.h"
#include "graph/ir/expression.h"

namespace tops::graph {

struct NamedAxis {
  std::string name;
  Extent extent;
  size_t position;  // how many nodes had been recorded when it got its name
  size_t first;     // the index of the first axis of that name
};

class Sizes {
 public:
  Sizes();

  // Adds nothing if it fails.
  void name_axis(std::string_view name, Extent extent, size_t position);
  void drop_last_axis();
  const std::vector<NamedAxis>& axes() const { return axes_; }
  // "where 'batch' is 2 and 'length' is 7", for the first `count` axes; or "".
  std::string context(const Values& values, size_t count) const;

  int64_t token_for(std::string_view expression);
  int64_t token_for(Extent extent);
  bool is_token(int64_t number) const { return find(number) != nullptr; }
  // Fails if the number is a token that has been converted, as C does without a word.
  void refuse_token(double number) const;
  bool has_tokens(const ViewStep& step) const;
  bool has_tokens(const tops_command& command) const;

  // These put each token's value in its place.
  int64_t resolve(const Values& values, int64_t number) const;
  ViewStep resolve(const Values& values, ViewStep step) const;
  // New attributes, which nothing else shares.
  std::shared_ptr<Attributes> resolve(const Values& values, const tops_op& op, const Attributes& given) const;

 private:
  const Expression* find(int64_t number) const;
  int64_t token_at(int64_t index) const;
  int64_t add(Expression expression);

  uint32_t salt_;  // tells this graph's tokens from another's, and from a token plus a small number
  std::vector<NamedAxis> axes_;
  std::unordered_map<std::string, size_t> first_axes_;  // by name
  std::vector<Expression> expressions_;
  std::unordered_map<std::string, int64_t> tokens_;  // by text
};

}  // namespace tops::graph
