// Decides, element by element, whether a result is within its bound.
#pragma once

#include <string>
#include <vector>

#include "conformance/problem.h"

namespace tops::conformance {

// The first element that is wrong.
struct Mismatch {
  int64_t index = -1;  // stays so if the type or the shape is wrong
  std::string text{};

  explicit operator bool() const { return !text.empty(); }
};

class Judge {
 public:
  // `ulps` is the bound. A 16-bit float must be a float32 result within that bound, rounded once. With
  // `addend`, the result is an accumulation into it. `exact` and `addend` must outlive this.
  Judge(const Exact& exact, double ulps, const Array* addend = nullptr);

  Mismatch inspect(const Array& result);

 private:
  struct Range {
    Real low;
    Real high;
  };

  Mismatch inspect_whole(const Array& result);
  bool accepts(size_t index, Bits bits) const;
  Range allowed(Real value, Real scale) const;
  Range accumulated(Range gradient, Real value, Real addend) const;
  Mismatch mismatch(size_t index, Bits bits) const;
  Real scale(size_t index) const;

  const Exact* exact_;
  double ulps_;
  const Array* addend_;
  std::vector<Bits> accepted_;  // layouts and tiers mostly agree, so most elements are judged only once
};

// Where two results of the library differ other than in the bits of a NaN.
Mismatch first_difference(const Array& a, const Array& b);

}  // namespace tops::conformance
