// One random case: a changed problem is put to tops_infer, tops_forward and tops_backward.
#pragma once

#include <functional>

#include "properties/examples.h"

namespace tops::conformance {

// What became of one pass's calls.
struct Fates {
  int64_t refused = 0;
  int64_t judged = 0;    // accepted, and right by a reference
  int64_t unjudged = 0;  // accepted, where no reference says what is right
};

struct Score {
  Fates infer;
  Fates forward;
  Fates backward;
  int64_t unmade = 0;  // cases whose command, or one of whose tensors, was refused
};

// Is told of each step before it is taken.
using Log = std::function<void(const std::string&)>;

// Throws a Fault if a result is wrong, or a call writes what it may not.
void attempt(const Examples& examples, Random& random, Score& score, const Log& log);

}  // namespace tops::conformance
