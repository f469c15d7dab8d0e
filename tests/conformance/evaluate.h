// Runs hand-written problems as the conformance runner would: with guards, and on several thread counts.
#pragma once

#include <initializer_list>

#include "conformance/trial.h"

namespace tops::conformance {

// Those whose device this machine has.
const std::vector<Target>& backends();

// Call it once in a test case, which then runs for each of them.
const Target& each_backend();

// Skips the test case if the build lacks one of these.
void require_types(std::initializer_list<tops_dtype> types);

// The same if the backend lacks it.
void require_float64(const Target& backend);

// A row of values, rounded to `dtype`.
Array row(tops_dtype dtype, const Reals& values);

// `x` itself if it is on the stream's device, else a copy there; and the way back.
client::Tensor near(const client::Stream& stream, const client::Tensor& x);
void bring_back(const client::Stream& stream, const client::Tensor& from, const client::Tensor& to);

// The first output. Throws client::Error if the problem is refused.
Array evaluate(const Target& backend, const Problem& problem);
// The same for tensors on the CPU.
client::Tensor evaluate(const Target& backend, const char* op, client::Tensors inputs,
                        const client::Attrs& attrs = {});
bool is_refused(const Target& backend, const Problem& problem);
// The gradient of the sum of the first output, by one input.
Array gradient(const Target& backend, const Problem& problem, size_t slot);
// The same for any gradient of that output.
Array gradient(const Target& backend, const Problem& problem, size_t slot, const Array& output_grad);

// Whether there are as many values as expected, and each is within a relative `tolerance`.
bool is_near(const Array& array, const Reals& expected, Real tolerance);

}  // namespace tops::conformance
