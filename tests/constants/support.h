// What the tests of constants share.
#pragma once

#include <dlfcn.h>

#include "graph/support.h"
#include "support/plugins/forms.h"

namespace tops::test {

inline Tensor constant(const Tensor& x, const Stream& stream = {}) {
  return Tensor::make(tops_tensor_constant, stream.get(), x.get());
}
inline bool is_constant(const Tensor& x) { return tops_tensor_is_constant(x.get()) != 0; }
inline int64_t derived_bytes(const Tensor& x) { return tops_tensor_derived_bytes(x.get()); }
inline int64_t byte_count(const Tensor& x) { return x.count() * tops_dtype_size(x.dtype()); }

inline Tensor noise(const Shape& shape, int64_t seed = 1, tops_dtype dtype = TOPS_FLOAT32) {
  const Tensor x = run("random_normal", {}, {list_attr("shape", shape), int_attr("seed", seed)});
  return dtype == TOPS_FLOAT32 ? x : run("cast", {x}, {dtype_attr("dtype", dtype)});
}

// The bytes of a row-major tensor that is no constant. Unlike bits_of, they tell NaNs apart.
inline std::string bytes_of(const Tensor& x) {
  return {static_cast<const char*>(tops_tensor_data(x.get())), static_cast<size_t>(byte_count(x))};
}
inline bool is_same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && bytes_of(a) == bytes_of(b);
}

inline Tensor transposed(const Tensor& x) { return Tensor::make(tops_tensor_transpose, x.get(), -1, -2); }

// x w^T, as a linear layer computes it.
inline Tensor linear(const Tensor& x, const Tensor& w, const Stream& stream = {}) {
  return Command("matmul").forward({x, transposed(w)}, {}, stream)[0];
}

template <class State> State& state_of(const char* plugin, const char* symbol) {
  find_op("probe_form");
  void* found = dlsym(dlopen(plugin, RTLD_NOW | RTLD_NOLOAD), symbol);
  REQUIRE(found != nullptr);
  return *static_cast<State*>(found);
}

// With its counts at zero, and no hook.
inline FormsState& fresh_forms_state() {
  auto& state = state_of<FormsState>(FORMS_PLUGIN, "forms_state");
  state.makes = state.restores = state.calls_with_form = 0;
  state.on_make = nullptr;
  return state;
}

}  // namespace tops::test
