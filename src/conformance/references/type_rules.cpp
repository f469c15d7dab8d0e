#include "conformance/references/type_rules.h"

#include <algorithm>
#include <initializer_list>

namespace tops::conformance {
namespace {

using Slots = std::initializer_list<size_t>;

// A scalar takes the type of the tensors beside it, unless it is of a higher kind than they are.
tops_dtype with_scalar(tops_dtype tensors, tops_dtype scalar) {
  if (is_float(scalar) && !is_float(tensors)) return TOPS_FLOAT32;
  return is_integer(scalar) && tensors == TOPS_BOOL ? TOPS_INT64 : tensors;
}

// Promotes the tensors, or the scalars, among `slots`. None if there are none.
tops_dtype promote_kind(const Problem& problem, Slots slots, bool scalars) {
  // Floats first: beside one, uint64 and a signed type never meet.
  tops_dtype type = TOPS_DTYPE_NONE;
  for (const bool floats : {true, false}) {
    for (const size_t slot : slots) {
      const Array& input = problem.input(slot);
      if (!input || input.is_scalar != scalars || is_float(input.dtype) != floats) continue;
      type = type == TOPS_DTYPE_NONE ? input.dtype : promote(type, input.dtype);
    }
  }
  return type;
}

tops_dtype promote_all(const Problem& problem, Slots slots) {
  tops_dtype type = promote_kind(problem, slots, false);
  if (type == TOPS_DTYPE_NONE) return promote_kind(problem, slots, true);
  for (const size_t slot : slots) {
    if (problem.input(slot).is_scalar) type = with_scalar(type, problem.input(slot).dtype);
  }
  return type;
}

void require_fit(const Array& input, Real least, Real most) {
  if (input.is_scalar && (input.values[0] < least || input.values[0] > most)) {
    throw Refusal{"a scalar does not fit the tensor's type"};
  }
}

// Operands that are promoted to `result`: scalars are rounded to a float type, and must fit an integer one.
Typing promoted_to(tops_dtype result, const Problem& problem, Slots slots) {
  Typing typing{result};
  for (const size_t slot : slots) {
    if (!is_float(result)) require_fit(problem.input(slot), lowest(result), highest(result));
    if (is_float(result) && problem.input(slot).is_scalar) typing.read_as[slot] = result;
  }
  return typing;
}

// Compares slot 0 with `other` by their true values, but for a scalar beside a float tensor.
void compare_with(size_t other, const Problem& problem, Typing& typing) {
  bool all_narrow = true;
  for (const size_t slot : {size_t{0}, other}) {
    const Array& input = problem.input(slot);
    const Array& beside = problem.input(other - slot);
    const bool is_rounded = input.is_scalar && !beside.is_scalar && is_float(beside.dtype);
    if (is_rounded) typing.read_as[slot] = beside.dtype;
    const tops_dtype type = is_rounded ? beside.dtype : input.dtype;
    if (input && (!is_float(type) || type == TOPS_FLOAT64)) all_narrow = false;
  }
  for (const char* name : {"eps", "rtol", "atol"}) {
    const double tolerance = problem.real(name, 0);
    if (std::isfinite(tolerance) && tolerance > highest(TOPS_FLOAT32)) all_narrow = false;
  }
  typing.precision = all_narrow ? TOPS_FLOAT32 : TOPS_FLOAT64;
}

// maximum, minimum and copysign give an operand or its negation, and read a scalar as a comparison does.
Typing choosing(Typing typing, const Problem& problem) {
  for (const size_t slot : {0, 1}) {
    if (is_float(typing.result) && problem.input(slot).is_scalar) typing.read_as[slot] = typing.result;
  }
  return typing;
}

}  // namespace

bool has_extreme_factor(const Problem& problem) {
  return std::ranges::any_of(std::array{"negative_slope", "alpha", "beta"}, [&](const char* name) {
    const double size = std::abs(problem.real(name, 0));
    return size != 0 && (size < 0x1p-40 || size > 0x1p20);
  });
}

tops_dtype promote(tops_dtype a, tops_dtype b) {
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  // The first type, narrowest first, that holds all of both.
  const auto holds = [](tops_dtype wide, tops_dtype type) {
    return is_float(wide) == is_float(type) && lowest(wide) <= lowest(type) &&
           highest(wide) >= highest(type) && (!is_float(type) || ulp(wide, 1) <= ulp(type, 1));
  };
  for (const int size : {1, 2, 4, 8}) {
    for (const tops_dtype type : kAllTypes) {
      if (size_of(type) == size && holds(type, a) && holds(type, b)) return type;
    }
  }
  throw Refusal{"uint64 meets a signed type"};
}

tops_dtype accumulated(const Problem& problem) {
  const tops_dtype x = problem.inputs[0].dtype;
  const tops_dtype type = problem.dtype(is_float(x) ? x : is_unsigned(x) ? TOPS_UINT64 : TOPS_INT64);
  if (type == TOPS_BOOL) throw Refusal{"dtype is bool"};
  return type;
}

Typing same_type(const Problem& problem) { return {problem.inputs[0].dtype}; }

Typing same_number(const Problem& problem) {
  if (problem.inputs[0].dtype == TOPS_BOOL) throw Refusal{"the operand is bool"};
  return same_type(problem);
}

Typing converted(const Problem& problem) {
  return {problem.dtype(problem.output ? problem.output.dtype : problem.inputs[0].dtype)};
}

Typing arithmetic(const Problem& problem) {
  const tops_dtype result = promote_all(problem, {0, 1});
  if (result == TOPS_BOOL) throw Refusal{"both operands are bool"};
  Typing typing = promoted_to(result, problem, {0, 1});
  for (const size_t slot : {0, 1}) {
    if (is_float(result)) typing.read_as[slot] = compute_type(result);
  }
  return typing;
}

Typing true_division(const Problem& problem) {
  // A quotient of integers is a float, so a scalar need not fit their type.
  if (is_integer(promote_all(problem, {0, 1}))) return {TOPS_FLOAT32, {TOPS_FLOAT64, TOPS_FLOAT64}};
  return arithmetic(problem);
}

Typing maths(const Problem& problem) {
  const tops_dtype promoted = promote_all(problem, {0, 1});
  if (promoted == TOPS_BOOL) throw Refusal{"the operands are bool"};
  if (is_float(promoted)) return arithmetic(problem);
  const bool is_wide = has_extreme_factor(problem) && !problem.inputs[0].is_scalar;
  return {TOPS_FLOAT32, {is_wide ? TOPS_FLOAT64 : TOPS_FLOAT32, TOPS_FLOAT32}};
}

Typing signed_like(const Problem& problem) { return choosing(maths(problem), problem); }

Typing loss_typing(const Problem& problem) {
  const tops_dtype promoted = promote_all(problem, {0, 1, 2, 3});
  if (promoted == TOPS_BOOL) throw Refusal{"the operands are bool"};
  Typing typing{is_float(promoted) ? promoted : TOPS_FLOAT32};
  for (const size_t slot : {0, 1, 2}) typing.read_as[slot] = compute_type(typing.result);
  return typing;
}

Typing ordered(const Problem& problem) {
  return promote_all(problem, {0, 1}) == TOPS_BOOL ? Typing{TOPS_BOOL}
                                                   : choosing(arithmetic(problem), problem);
}

Typing shifted(const Problem& problem) {
  if (is_float(promote_all(problem, {0, 1}))) throw Refusal{"an operand is a float"};
  return arithmetic(problem);
}

Typing bitwise(const Problem& problem) {
  return promote_all(problem, {0, 1}) == TOPS_BOOL ? Typing{TOPS_BOOL} : shifted(problem);
}

Typing selected(const Problem& problem) {
  if (problem.inputs[0].dtype != TOPS_BOOL) throw Refusal{"the condition is not bool"};
  Typing typing = promoted_to(promote_all(problem, {1, 2}), problem, {1, 2});
  for (const size_t slot : {1, 2}) {
    if (is_float(typing.result) && !problem.inputs[slot].is_scalar)
      typing.read_as[slot] = compute_type(typing.result);
  }
  return typing;
}

Typing bounded(const Problem& problem) {
  const tops_dtype result = promote_all(problem, {0, 1, 2});
  if (result == TOPS_BOOL) throw Refusal{"all operands are bool"};
  if (is_float(result)) {
    Typing typing = promoted_to(result, problem, {0, 1, 2});
    for (const size_t slot : {0, 1, 2}) {
      if (!problem.input(slot).is_scalar) typing.read_as[slot] = compute_type(result);
    }
    return typing;
  }
  require_fit(problem.input(1), -kInf, highest(result));
  require_fit(problem.input(2), lowest(result), kInf);
  return promoted_to(result, problem, {0});
}

Typing comparison(const Problem& problem) {
  Typing typing{TOPS_BOOL};
  compare_with(1, problem, typing);
  return typing;
}

Typing replacement(const Problem& problem) {
  Typing typing = promoted_to(promote_all(problem, {0, 1}), problem, {0, 1});
  const tops_dtype kept = typing.read_as[0];
  compare_with(2, problem, typing);
  // A scalar x may be the result, so it is not rounded to the comparand's type.
  typing.read_as[0] = kept;
  if (problem.inputs[0].is_scalar && !problem.input(2).is_scalar) {
    Problem typed = problem;
    typed.inputs[0] = from_values(typing.result, {}, problem.inputs[0].values);
    Typing tested;
    compare_with(2, typed, tested);
    typing.precision = tested.precision;
  }
  return typing;
}

}  // namespace tops::conformance
