// Records built-in ops as arithmetic, so that a derivative reads like its formula:
//
//   Builder builder(recording, TOPS_FLOAT32, number);
//   const Term x = builder.widened(value);
//   const Id result = (where(x > 0, 0, apply("exp", {x})) * 2).value;
//
// Each result takes the shape that inference gives it, so what is recorded is right at all sizes.
#pragma once

#include "graph/ir/recording.h"
#include "layout/axes.h"

namespace tops::graph {

class Builder;

// A value of the recording, or a number.
struct Term {
  Term(double constant) : number(constant) {}
  Term(Builder& owner, Id id) : builder(&owner), value(id) {}

  bool is_number() const { return builder == nullptr; }

  Builder* builder = nullptr;
  Id value = kNoId;
  double number = 0;
};

class Builder {
 public:
  // It computes in `type`, and gives its commands this number.
  Builder(Recording& recording, tops_dtype type, int64_t number)
      : r_(recording), type_(type), number_(number) {}

  tops_dtype type() const { return type_; }
  Term term(Id value) { return {*this, value}; }
  // As a tensor of the working type. A scalar or a number becomes one with no axes.
  Term widened(Term x);
  Term widened(Id value) { return widened(term(value)); }
  Term broadcast(Term x, Id like);
  // A reduction's result, with one element along each of the axes of `like` that were reduced.
  Term with_kept_axes(Term x, Id like, AxisSet axes);
  // The number of elements along these axes.
  Term count(Id like, AxisSet axes);

  Term forward(const tops_command& command, const std::vector<Term>& inputs);
  // The gradient of one input of an op with one output. The output, and inputs that it does not need, may be
  // kNoId.
  Term backward(const tops_command& command, int input, Id gradient, std::vector<Id> inputs,
                Id output = kNoId);
  // Sums a gradient down to the shape of `value`, and gives it that type.
  Id gradient_of(Id value, Term gradient);

 private:
  Id value_of(Term x);

  Recording& r_;
  tops_dtype type_;
  int64_t number_;
};

tops_command command_of(const char* op, std::initializer_list<tops_attr> attrs);

// Some operand must be no number.
Term apply(const char* op, const std::vector<Term>& inputs, std::initializer_list<tops_attr> attrs = {});
// It keeps the axes.
Term reduce(const char* op, Term x, AxisSet axes);
Term where(Term condition, Term x, Term y);

inline Term operator-(Term x) { return apply("negative", {x}); }
inline Term operator+(Term x, Term y) { return apply("add", {x, y}); }
inline Term operator-(Term x, Term y) { return apply("subtract", {x, y}); }
inline Term operator*(Term x, Term y) { return apply("multiply", {x, y}); }
inline Term operator/(Term x, Term y) { return apply("divide", {x, y}); }
inline Term operator<(Term x, Term y) { return apply("less", {x, y}); }
inline Term operator>(Term x, Term y) { return y < x; }
inline Term equal(Term x, Term y) { return apply("equal", {x, y}); }
inline Term both(Term x, Term y) { return apply("logical_and", {x, y}); }
inline Term square(Term x) { return apply("square", {x}); }
// x / y, but 0 where y is 0.
inline Term over(Term x, Term y) { return apply("divide_no_nan", {x, y}); }

}  // namespace tops::graph
