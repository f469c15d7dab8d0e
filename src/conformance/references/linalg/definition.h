// What the reference of a factorisation says about one matrix. reference.cpp applies that to batches, and
// takes the gradients from it by differences.
#pragma once

#include "conformance/references/linalg/matrix.h"
#include "conformance/residuals.h"

namespace tops::conformance::linalg {

// How an op reads its first input.
enum class Form { Any, Square, Hermitian, Definite, Triangular };

// One matrix of a batch, with what is not read filled in. A system is a x = b, whichever way it was posed.
struct Case {
  bool flag(const char* name, bool fallback = false) const { return problem->integer(name, fallback) != 0; }
  Real side() const { return static_cast<Real>(std::max(a.rows, a.columns)); }

  const Problem* problem;
  Matrix a;
  Matrix b;
  Real epsilon;  // of the type that the op computes in
};

// How far the outputs are determined.
struct Sensitivity {
  Reals scales;           // at which each output's error is measured; infinite if it is arbitrary
  Real condition = kInf;  // how much the gradient magnifies an error
  bool may_fail = false;  // whether a rounding may decide if the matrix is singular
  Reals failure{};        // if it surely is, the value of each output's elements
};

struct Output {
  enum Type { Same, Part, Complex } type;
  int rank;  // of one matrix's result
};

struct Definition {
  const char* op;
  Form form;
  std::vector<Output> outputs;
  std::vector<Attrs> settings;
  Matrices (*factorise)(const Case&);
  Sensitivity (*assess)(const Case&, const Matrices& exact);
  // The largest residual, relative to its terms. It is infinite if an output lacks its structure.
  Real (*residual)(const Case&, const Matrices& exact, const Matrices& results) = nullptr;
  // Makes the arbitrary choices in `moved`, the outputs for a nearby matrix, as they were made in `exact`.
  void (*align)(const Matrices& exact, Matrices& moved) = nullptr;
  bool is_system = false;
};

void add_problems(const Definition& definition, Plan& plan);
void add_definition(References& references, Definition definition);

}  // namespace tops::conformance::linalg
