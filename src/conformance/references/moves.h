// References for ops whose every element is a copy. Such an op only says where each comes from.
#pragma once

#include "conformance/reference.h"

namespace tops::conformance {

struct Source {
  size_t slot = 0;
  int64_t index = -1;  // row-major; -1 stands for a zero
};

struct Moves {
  tops_dtype dtype;
  Shape shape;
  std::vector<Source> sources{};
  // Whether repeats are summed by `sum`, which adds its bound to the gradient's.
  bool sums = false;
};

// `source` takes the coordinates of an element of the output.
Moves moves_of(tops_dtype dtype, const Shape& shape, const std::function<Source(Shape)>& source);

// The row-major index at some coordinates, which broadcast: extra leading ones and those on an extent of 1
// are passed over.
int64_t index_at(const Shape& shape, const Shape& coordinates);

Exact moved(const Problem& problem, const Moves& moves);
Exacts moved_back(const Problem& problem, const Moves& moves, const Array& grad);

void add_moves(References& references, const char* op, FunctionReference::AddProblems add_problems,
               const std::function<Moves(const Problem&)>& find);

// Has the gradients of a float64 problem checked against finite differences.
Problem with_differences(Problem problem);

}  // namespace tops::conformance
