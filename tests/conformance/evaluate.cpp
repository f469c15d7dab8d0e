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
  if (outcome.code != TOPS_OK) throw client::Error(outcome.code, outcome.message);
  const Array& bits = outcome.results[slot];
  Array array = from_bits(bits.dtype, bits.shape, bits.bits);
  UNSCOPED_INFO(to_text(*call.problem) << " on " << backend.name << " gave " << to_text(array));
  return array;
}

}  // namespace

const std::vector<Target>& backends() {
  static const std::vector<Target> targets = [] {
    std::vector<Target> list;
    for (int32_t i = 0; i < tops_backend_count(); ++i) {
      if ((tops_backend_at(i)->flags & TOPS_BACKEND_VENDOR) != 0) continue;
      const tops_device* device = nullptr;
      const client::Owned<tops_error, tops_error_release> absent(
          tops_device_find(tops_backend_at(i)->device_type, &device));
      if (!absent) list.emplace_back(*tops_backend_at(i));
    }
    return list;
  }();
  return targets;
}

const Target& each_backend() { return backends()[GENERATE(range(size_t{0}, backends().size()))]; }

void require_types(std::initializer_list<tops_dtype> types) {
  for (const tops_dtype type : types) {
    if (tops_dtype_enabled(type) == 0) SKIP(tops_dtype_name(type) << " is left out of this build");
  }
}

void require_float64(const Target& backend) {
  if (std::string_view(backend.name) == "metal") SKIP("Metal has no float64");
}

Array row(tops_dtype dtype, const Reals& values) { return from_values(dtype, {std::ssize(values)}, values); }

Array evaluate(const Target& backend, const Problem& problem) {
  return result(backend, forward_call(problem), 0);
}

client::Tensor near(const client::Stream& stream, const client::Tensor& x) {
  const tops_device* device = tops_stream_device(stream.get());
  if (device == tops_tensor_device(x.get())) return x;
  return client::Command("copy").forward({x}, {client::Tensor::create(x.dtype(), x.shape(), device)},
                                         stream)[0];
}

void bring_back(const client::Stream& stream, const client::Tensor& from, const client::Tensor& to) {
  if (tops_tensor_data(from.get()) != tops_tensor_data(to.get()))
    client::Command("copy").forward({from}, {to}, stream);
  stream.wait();
}

client::Tensor evaluate(const Target& backend, const char* op, client::Tensors inputs,
                        const client::Attrs& attrs) {
  const client::Stream& stream = backend.streams[1];
  for (client::Tensor& input : inputs) input = near(stream, input);
  const client::Tensor there = client::Command(op, attrs, backend.name).forward(inputs, {}, stream)[0];
  client::Tensor here = client::Tensor::create(there.dtype(), there.shape());
  bring_back(stream, there, here);
  return here;
}

bool is_refused(const Target& backend, const Problem& problem) {
  const tops_code code = attempt(backend, forward_call(problem)).code;
  return code == TOPS_ERROR_TYPE || code == TOPS_ERROR_ARGUMENT;
}

Array gradient(const Target& backend, const Problem& problem, size_t slot) {
  const Array out = evaluate(backend, problem);
  return gradient(backend, problem, slot, from_values(out.dtype, out.shape, Reals(out.values.size(), 1)));
}

Array gradient(const Target& backend, const Problem& problem, size_t slot, const Array& output_grad) {
  const Array out = evaluate(backend, problem);
  Call call = forward_call(problem);
  call.pass = TOPS_BACKWARD;
  call.output_grads = {{&output_grad}};
  call.outputs = {{&out}};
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
