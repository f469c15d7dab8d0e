// What the API tests share.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "client/handles.h"

namespace tops::test {

using namespace client;

using Floats = std::vector<float>;
using Words = std::initializer_list<const char*>;

inline constexpr tops_dtype kLastDtype = TOPS_COMPLEX128;

// "as expected", or what happened instead of an error with this code and all these words.
std::string refusal(const std::function<void()>& call, tops_code code, Words words);

// The message of the error that the call must end in.
std::string message_of(const std::function<void()>& call);

// Float32 tensors: first, first + 1, ...; or one value throughout.
Tensor counting(const Shape& shape, float first = 0);
Tensor filled(const Shape& shape, float value);
Tensor floats(const Floats& values);

inline Floats values(const Tensor& x) { return x.values<float>(); }

}  // namespace tops::test

// For a call through the C++ handles, and for one that returns a tops_error.
#define CHECK_REFUSED(call, code, ...) \
  CHECK(tops::test::refusal([&] { (void)(call); }, TOPS_ERROR_##code, {__VA_ARGS__}) == "as expected")
#define CHECK_ERROR(call, code, ...) CHECK_REFUSED(tops::client::check(call), code, __VA_ARGS__)

#define NEEDS_DTYPE(dtype) \
  if (tops_dtype_enabled(dtype) == 0) SKIP("this build leaves out " << tops_dtype_name(dtype))
