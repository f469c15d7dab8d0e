// References for elementwise ops. An op is one Formula; its problems follow from its slots in the registry.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "conformance/reference.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance {

// One element of each operand, in slot order. An absent operand is 0.
struct Point {
  Real x = 0;
  Real y = 0;
  Real z = 0;
  const Problem* problem = nullptr;
  Typing typing{};
  Real out = 0;     // for a derivative: the output that backward is given
  size_t slot = 0;  // for derivative_scale: which operand's derivative
  // For a derivative: whether it is worked out in float64, whatever the result's type.
  bool has_wide_gradient = false;

  // An attribute, as the op computes with it.
  Real attr(const char* name, double fallback) const {
    return round_to(
        has_wide_gradient || has_extreme_factor(*problem) ? TOPS_FLOAT64 : compute_type(typing.result),
        problem->real(name, fallback));
  }
};

using At = const Point&;
using Derivatives = std::array<Real, kMaxOperands>;

struct Interval {
  Real low = 0;
  Real high = 0;
};

struct Formula {
  const char* op = "";
  TypeRule rule = nullptr;
  // The true value. For an integer result it is truncated and wrapped.
  std::function<Real(At)> value{};
  // The derivative with respect to each operand, for an op that has one.
  std::function<Derivatives(At)> derivatives{};
  // Replaces `value` for integers where a Real cannot hold the true result: arithmetic modulo 2^64.
  Bits (*wrapped)(Bits x, Bits y) = nullptr;
  Attrs attrs{};
  bool signed_zeros = true;
  // Problems that only this op needs. `attrs` are not added to them.
  void (*add_more_problems)(Plan& plan, const Attrs& attrs) = nullptr;
  // For an op that approximates: the interval in which it is smooth and most curved, which is sampled
  // densely. Such an op rounds its derivative before it multiplies by the gradient.
  Interval domain{};
  // The magnitudes at which the bounds are taken, where terms cancel.
  Real (*value_scale)(At) = nullptr;
  Real (*derivative_scale)(At) = nullptr;
  // Fits a shared problem to the op.
  void (*adapt)(Problem& problem, Random& random) = nullptr;

  bool approximates() const { return domain.low < domain.high; }
};

inline Derivatives flat(At /*point*/) { return {}; }
inline Real sign(Real x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

// An order in which -0 is below +0.
inline bool is_below(Real a, Real b) { return a < b || (a == b && std::signbit(a) && !std::signbit(b)); }

// A float function of one operand or two, which approximates over `domain`.
Formula smooth_function(const char* op, Interval domain, Real (*value)(At), Derivatives (*derivatives)(At),
                        Attrs attrs = {});

// Formulas for one op, with different attributes, share out the costlier problems among them.
void add_formulas(References& references, const std::vector<Formula>& formulas);

// The problems that every elementwise op gets. One in `share` of the costlier ones is run.
void add_elementwise_problems(Plan& plan, const Formula& formula, int64_t share);

}  // namespace tops::conformance
