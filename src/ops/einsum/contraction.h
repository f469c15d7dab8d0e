// The steps of einsum, on tensors whose axes are known by their labels: sums, copies and products of two.
#pragma once

#include "ops/einsum/equation.h"

namespace tops::ops::einsum {

// A view with one axis for each of its labels. A diagonal is one axis, and there is none of one element.
struct Factor {
  // One that has no memory yet.
  explicit Factor(Labels its_labels = 0) : labels(its_labels), written(its_labels) {}
  Factor(const tops_operand& x, const Subscripts& subscripts);

  tops_dtype dtype() const { return memory->dtype; }
  int place(int64_t label) const { return std::popcount(labels & (only(label) - 1)); }
  // 0 for a label that it lacks.
  int64_t stride(int64_t label) const { return (labels & only(label)) != 0 ? strides[place(label)] : 0; }

  const tops_operand* memory = nullptr;  // gives the type and the first element
  Labels labels;
  // With the labels of one element. Choices that change bits go by these, so that a batch of one is no
  // exception.
  Labels written;
  Dims strides;  // in the order of the labels' numbers
};

class Contractor {
 public:
  // Intermediate results are of the real type `working`, or have parts of that type.
  Contractor(Call call, const Equation& equation, tops_dtype working)
      : call_(call), equation_(equation), working_(working) {}

  // These three give x itself if there is nothing to do.

  // Of the kind that the arithmetic is done in, and no scalar.
  Factor readable(const Factor& x) const;
  // Summed over the labels that are not in `kept`.
  Factor summed(const Factor& x, Labels kept) const;
  Factor conjugated(const Factor& x) const;

  // Sums x over the labels that `to` lacks, and repeats it along those that only `to` has. A real `to` gets
  // the real part.
  void write(const Factor& x, const Factor& to) const;

  // a b, summed over the labels that they share and `to` lacks. If `to` has no memory, the result is in a
  // temporary.
  Factor contract(const Factor& a, const Factor& b, const Factor& to) const;

 private:
  tops_dtype working_for(tops_dtype a, tops_dtype b = TOPS_DTYPE_NONE) const;
  View view(const Factor& x, const Dims& labels) const;
  // Like `model`, with the labels of `layout`, from the outermost to the innermost.
  Factor temporary(const Factor& model, tops_dtype dtype, const Dims& layout) const;
  Factor copied(const Factor& x, tops_dtype dtype, const Dims& layout) const;
  void sum(const Factor& x, const Factor& to) const;
  Factor multiply(Factor a, Factor b, const Factor& to) const;
  Factor dot(const Factor& a, const Factor& b, const Factor& to) const;
  Factor matmul(std::array<Factor, 3> factors) const;

  Call call_;
  const Equation& equation_;
  tops_dtype working_;
};

}  // namespace tops::ops::einsum
