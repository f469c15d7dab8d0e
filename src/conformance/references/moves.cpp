#include "conformance/references/moves.h"

#include <utility>

namespace tops::conformance {

Moves moves_of(tops_dtype dtype, const Shape& shape, const std::function<Source(Shape)>& source) {
  Moves moves{dtype, shape};
  for (int64_t index = 0; index < count(shape); ++index)
    moves.sources.push_back(source(unravel(shape, index)));
  return moves;
}

int64_t index_at(const Shape& shape, const Shape& coordinates) {
  int64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    index =
        index * shape[axis] + (shape[axis] == 1 ? 0 : coordinates[coordinates.size() - shape.size() + axis]);
  }
  return index;
}

Exact moved(const Problem& problem, const Moves& moves) {
  Exact out{moves.dtype, moves.shape};
  out.signed_zeros = true;
  for (const auto [slot, index] : moves.sources) {
    const Array& from = problem.inputs[slot];
    const int parts = part_count(from.dtype);
    const bool wraps = is_integer(moves.dtype) && is_integer(from.dtype);
    for (int part = 0; part < part_count(moves.dtype); ++part) {
      const Real value = index < 0 || part >= parts ? 0 : from.values[index * parts + part];
      out.values.push_back(wraps ? decode(moves.dtype, twos_complement(value))
                                 : round_to(moves.dtype, value));
    }
  }
  return out;
}

Exacts moved_back(const Problem& problem, const Moves& moves, const Array& grad) {
  std::vector<std::vector<Sum>> sums;
  for (const Array& input : problem.inputs) sums.emplace_back(input.values.size());
  for (size_t n = 0; n < moves.sources.size(); ++n) {
    const auto [slot, index] = moves.sources[n];
    const int parts = part_count(problem.inputs[slot].dtype);
    for (int part = 0; index >= 0 && part < parts; ++part)
      sums[slot][index * parts + part].add(grad.values[n * part_count(grad.dtype) + part]);
  }
  Exacts gradients;
  for (size_t slot = 0; slot < sums.size(); ++slot) {
    gradients.push_back(totals(problem.inputs[slot].dtype, problem.inputs[slot].shape, sums[slot]));
    gradients.back().summed = moves.sums;
  }
  return gradients;
}

void add_moves(References& references, const char* op, FunctionReference::AddProblems add_problems,
               const std::function<Moves(const Problem&)>& find) {
  add_reference(
      references, op, std::move(add_problems),
      [find](const Problem& problem) { return Exacts{moved(problem, find(problem))}; },
      [find](const Problem& problem, const Array& grad) { return moved_back(problem, find(problem), grad); });
}

Problem with_differences(Problem problem) {
  problem.gradients = Gradients::Differences;
  return problem;
}

}  // namespace tops::conformance
