#include "conformance/evaluate.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

namespace tops::conformance {
namespace {

Outcome attempt(const Target& backend, const Call& call) {
  for (const Array& input : call.problem->inputs) {
    if (input && !input.is_scalar) require_types({input.dtype});
  }
  Outcome outcome = Trial(call, placements()[0]).run(backend);
  if (!outcome.fault.empty()) FAIL(to_text(*call.problem) << " on " << backend.name << ": " << outcome.fault);
  return outcome;
}

Array result(const Target& backend, const Call& call, size_t slot) {
  const Outcome outcome = attempt(backend, call);
  if (outcome.code != TOPS_OK) throw cli::Error(outcome.code, outcome.message);
  const Array& bits = outcome.results[slot];
  Array array = from_bits(bits.dtype, bits.shape, bits.bits);
  UNSCOPED_INFO(to_text(*call.problem) << " on " << backend.name << " gave " << to_text(array));
  return array;
}

}  // namespace

const Target& each_backend() {
  static const std::vector<Target> targets = [] {
    std::vector<Target> list;
    list.reserve(tops_backend_count());
    for (int32_t i = 0; i < tops_backend_count(); ++i) list.emplace_back(*tops_backend_at(i));
    return list;
  }();
  return targets[GENERATE(range(0, tops_backend_count()))];
}

void require_types(std::initializer_list<tops_dtype> types) {
  for (const tops_dtype type : types) {
    if (tops_dtype_enabled(type) == 0) SKIP(tops_dtype_name(type) << " is left out of this build");
  }
}

Array row(tops_dtype dtype, const Reals& values) { return from_values(dtype, {std::ssize(values)}, values); }

Array evaluate(const Target& backend, const Problem& problem) {
  return result(backend, forward_call(problem), 0);
}

bool is_refused(const Target& backend, const Problem& problem) {
  const tops_code code = attempt(backend, forward_call(problem)).code;
  return code == TOPS_ERROR_TYPE || code == TOPS_ERROR_ARGUMENT;
}

Array gradient(const Target& backend, const Problem& problem, size_t slot) {
  const Array out = evaluate(backend, problem);
  const Array ones = from_values(out.dtype, out.shape, Reals(out.values.size(), 1));
  Call call = forward_call(problem);
  call.pass = TOPS_BACKWARD;
  call.output_grads = {{&ones}};
  call.results.assign(problem.inputs.size(), {});
  call.results[slot].wanted = true;
  return result(backend, call, slot);
}

bool is_near(const Array& array, const Reals& expected, Real tolerance) {
  return std::equal(
      array.values.begin(), array.values.end(), expected.begin(), expected.end(),
      [=](Real got, Real wanted) { return std::abs(got - wanted) <= tolerance * std::abs(wanted); });
}

}  // namespace tops::conformance
