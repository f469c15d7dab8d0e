// The small problems that an op's references add_problems, from which the random ones are made.
#pragma once

#include "conformance/reference.h"

namespace tops::conformance {

// Whether an operand, or a type that is asked for, is complex.
bool has_complex(const Problem& problem);

class Examples {
 public:
  // `references` must outlive this.
  Examples(const References& references, const tops_op* op, uint64_t seed);

  const std::vector<Problem>& problems() const { return problems_; }
  // Of an op with several references, each knows one setting of the flags and choices. One for complex
  // numbers also knows only the kinds of operand that its problems have. Null if none fits.
  const Reference* reference_for(const Problem& problem) const;

 private:
  struct Variant {
    const Reference* reference;
    std::string setting;
    bool is_complex;
  };

  std::string setting_of(const Problem& problem) const;

  const tops_op* op_;
  std::vector<Problem> problems_;
  std::vector<Variant> variants_;
};

}  // namespace tops::conformance
