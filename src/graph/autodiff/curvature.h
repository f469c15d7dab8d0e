// The second derivatives of the built-in elementwise ops and reductions, in terms of other ops. Since those
// have derivatives in turn, higher orders need no more rules.
//
// An op's "slope" is what its backward command multiplies the output's gradient by. The rules take slopes
// from that command, so no first derivative is written again. At a kink a rule gives the derivative of the
// side whose slope the backward command takes, and 0 where that command gives 0 by convention.
#pragma once

#include "graph/autodiff/terms.h"

namespace tops::graph {

// The operands of an elementwise op, in the working type. One that the backward command lacks is 1.
struct Point {
  // The derivative by an input, here or at other inputs.
  Term slope(int input = 0) const { return slope_at(input, {x, y, z}); }
  Term slope_at(int input, const std::array<Term, 3>& inputs) const;
  // The same for another op, of one input.
  Term slope_of(const char* op, Term input) const;
  const tops_attr& attr(int index) const { return *command.attrs->values()[index]; }

  Builder& builder;
  const tops_command& command;  // with no reduction
  Id shape;                     // that all operands broadcast to
  Term x, y, z, out;
  Term w;  // a fourth input
};

// The derivatives of an elementwise op's slopes, by pairs of inputs. A null one is 0. For an op whose
// backward command reads its output, `xx` is the derivative of the slope by that output.
struct Curvature {
  using Rule = Term (*)(const Point&);

  Rule by(int first, int second) const;

  const char* op;
  Rule xx = nullptr;
  Rule xy = nullptr;
  Rule yy = nullptr;
  Rule xz = nullptr;
  Rule yz = nullptr;
  Rule xw = nullptr;
  Rule yw = nullptr;
  Rule zw = nullptr;
};

// The operands of a reduction, in the working type.
struct Slices {
  Term sum(Term terms) const { return reduce("sum", terms, axes); }
  Term reduced(Term input) const { return builder.forward(command, {input}); }
  // The derivative of each slice's result by its elements.
  Term slope() const { return slope_at(command, x); }
  Term slope_at(const tops_command& reduction, Term input) const;
  // Of `correction` or `ord`.
  double parameter() const { return command.attrs->values()[command.op->attrs.size() - 1]->real; }

  Builder& builder;
  const tops_command& command;  // it keeps the axes
  AxisSet axes;
  Term x;
  Term ones;  // like its result
  Id out;     // or kNoId if the backward command does not read it
};

// The product of a reduction's Hessian and a vector like x. A null one, or the number 0, is 0.
struct Hessian {
  const char* op;
  Term (*times)(const Slices&, Term vector) = nullptr;
  int derivatives = INT32_MAX;  // how many of that formula's own are right; any more are refused
};

// Null if the op has no entry.
const Curvature* curvature_of(const tops_op& op);
const Hessian* hessian_of(const tops_op& op);

}  // namespace tops::graph
