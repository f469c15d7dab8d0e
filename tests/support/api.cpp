#include "support/api.h"

#include <algorithm>
#include <numeric>

namespace tops::test {

std::string refusal(const std::function<void()>& call, tops_code code, Words words) {
  try {
    call();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() != code) return "code " + std::to_string(error.code()) + ": " + message;
    for (const char* word : words) {
      if (message.find(word) == std::string::npos) return std::string("no \"") + word + "\" in: " + message;
    }
    return "as expected";
  }
  return "the call succeeded";
}

std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "the call succeeded";
}

Tensor counting(const Shape& shape, float first) {
  Tensor x = Tensor::create(TOPS_FLOAT32, shape);
  std::iota(x.data<float>(), x.data<float>() + x.count(), first);
  return x;
}

Tensor filled(const Shape& shape, float value) {
  Tensor x = Tensor::create(TOPS_FLOAT32, shape);
  std::fill_n(x.data<float>(), x.count(), value);
  return x;
}

Tensor floats(const Floats& values) { return Tensor::of({std::ssize(values)}, values); }

}  // namespace tops::test
