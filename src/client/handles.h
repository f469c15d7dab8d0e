// Owning C++ handles over the C API, with errors as exceptions.
//
// src/client is how the tools, the conformance runner and the tests call the library. It is not installed.
//
//   handles.h     Tensor, Stream and Command, and functions that make attributes
//   libraries.h   which vendor library a backend lacks
//
//   const Tensor x = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
//   const Tensor y = run("cumulative_sum", {x}, {int_attr("axis", 1)});  // throws Error if it is refused
//   const std::vector<float> sums = y.values<float>();                   // 1, 3, 3, 7
#pragma once

#include <tensorops/tensorops.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace tops::client {

// ---- Errors ----------------------------------------------------------------------------------------------

class Error : public std::runtime_error {
 public:
  Error(tops_code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  tops_code code() const { return code_; }

 private:
  tops_code code_;
};

template <auto Release> struct Releaser {
  template <class T> void operator()(T* handle) const { Release(handle); }
};
template <class T, auto Release> using Owned = std::unique_ptr<T, Releaser<Release>>;

// Releases `error` and throws it as an Error, unless it is null.
inline void check(tops_error* error) {
  const Owned<tops_error, tops_error_release> owned(error);
  if (owned) throw Error(tops_error_code(error), tops_error_message(error));
}

template <class Range> int32_t count_of(const Range& range) { return static_cast<int32_t>(range.size()); }

// ---- Tensors ---------------------------------------------------------------------------------------------

using Shape = std::vector<int64_t>;

// TOPS_DTYPE_NONE for a C++ type that is no element type.
template <class T> inline constexpr tops_dtype kDtypeOf = TOPS_DTYPE_NONE;
template <> inline constexpr tops_dtype kDtypeOf<bool> = TOPS_BOOL;
template <> inline constexpr tops_dtype kDtypeOf<int8_t> = TOPS_INT8;
template <> inline constexpr tops_dtype kDtypeOf<int16_t> = TOPS_INT16;
template <> inline constexpr tops_dtype kDtypeOf<int32_t> = TOPS_INT32;
template <> inline constexpr tops_dtype kDtypeOf<int64_t> = TOPS_INT64;
template <> inline constexpr tops_dtype kDtypeOf<uint8_t> = TOPS_UINT8;
template <> inline constexpr tops_dtype kDtypeOf<uint16_t> = TOPS_UINT16;
template <> inline constexpr tops_dtype kDtypeOf<uint32_t> = TOPS_UINT32;
template <> inline constexpr tops_dtype kDtypeOf<uint64_t> = TOPS_UINT64;
template <> inline constexpr tops_dtype kDtypeOf<float> = TOPS_FLOAT32;
template <> inline constexpr tops_dtype kDtypeOf<double> = TOPS_FLOAT64;

// Copies share the handle. A default Tensor is null, and stands for an absent slot.
class Tensor {
 public:
  Tensor() = default;
  // Takes over the caller's reference.
  explicit Tensor(tops_tensor* handle) : handle_(handle) {}
  Tensor(const Tensor& other) : handle_(other ? tops_tensor_retain(other.handle_) : nullptr) {}
  Tensor(Tensor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Tensor() { tops_tensor_release(handle_); }

  // Calls a C function whose last parameter receives a new tensor.
  template <class Function, class... Args> static Tensor make(Function function, Args... args) {
    Tensor tensor;
    check(function(args..., &tensor.handle_));
    return tensor;
  }

  static Tensor create(tops_dtype dtype, const Shape& shape, const tops_device* device = nullptr) {
    return make(tops_tensor_create, device, dtype, count_of(shape), shape.data());
  }
  // Empty `strides` mean row-major.
  static Tensor wrap(void* data, tops_dtype dtype, const Shape& shape, const Shape& strides = {},
                     const tops_wrap_options* options = nullptr) {
    return make(tops_tensor_wrap, data, dtype, count_of(shape), shape.data(),
                strides.empty() ? nullptr : strides.data(), options);
  }
  static Tensor shape_only(tops_dtype dtype, const Shape& shape) {
    return make(tops_tensor_shape_only, dtype, count_of(shape), shape.data());
  }
  static Tensor scalar_bool(bool value) { return make(tops_scalar_bool, static_cast<int32_t>(value)); }
  static Tensor scalar_int(int64_t value) { return make(tops_scalar_int, value); }
  static Tensor scalar_uint(uint64_t value) { return make(tops_scalar_uint, value); }
  static Tensor scalar_float(double value) { return make(tops_scalar_float, value); }
  static Tensor scalar_complex(double real, double imag) { return make(tops_scalar_complex, real, imag); }

  // A new CPU tensor that holds `values` in row-major order. For 16-bit floats, give their bits and `dtype`.
  template <class T>
  static Tensor of(const Shape& shape, const std::vector<T>& values, tops_dtype dtype = kDtypeOf<T>) {
    Tensor tensor = create(dtype, shape);
    if (tensor.count() != std::ssize(values)) throw Error(TOPS_ERROR_SHAPE, "values do not fill the shape");
    T* element = tensor.data<T>();
    for (const T value : values) *element++ = value;
    return tensor;
  }

  tops_tensor* get() const { return handle_; }
  // For a C function that writes the tensor if there is one, and allocates it if not.
  tops_tensor** slot() { return &handle_; }
  explicit operator bool() const { return handle_ != nullptr; }

  tops_dtype dtype() const { return tops_tensor_dtype(handle_); }
  int32_t rank() const { return tops_tensor_rank(handle_); }
  int64_t count() const { return tops_tensor_count(handle_); }
  Shape shape() const { return {tops_tensor_shape(handle_), tops_tensor_shape(handle_) + rank()}; }
  Shape strides() const { return {tops_tensor_strides(handle_), tops_tensor_strides(handle_) + rank()}; }

  // The first element of a CPU tensor. T may be any type of the element's size.
  template <class T> T* data() const {
    if (tops_dtype_size(dtype()) != static_cast<int64_t>(sizeof(T))) {
      throw Error(TOPS_ERROR_TYPE, "the tensor's elements have another size");
    }
    return static_cast<T*>(tops_tensor_data(handle_));
  }

  // The elements of a CPU tensor with any strides, in row-major order. Runs no op.
  template <class T> std::vector<T> values() const {
    const T* first = data<T>();
    const Shape extents = shape();
    const Shape steps = strides();
    std::vector<T> result(count());
    const int64_t total = std::ssize(result);
    const int64_t row = extents.empty() ? 1 : extents.back();
    const int64_t step = steps.empty() ? 0 : steps.back();
    for (int64_t i = 0; i < total; i += row) {
      int64_t offset = 0;
      for (int64_t axis = std::ssize(extents) - 1, rest = i; axis >= 0; rest /= extents[axis--]) {
        offset += rest % extents[axis] * steps[axis];
      }
      if (step == 1) {
        std::copy_n(first + offset, row, result.begin() + i);
      } else {
        for (int64_t k = 0; k < row; ++k) result[i + k] = first[offset + k * step];
      }
    }
    return result;
  }

  Tensor reshape(const Shape& to) const {
    return make(tops_tensor_reshape, handle_, count_of(to), to.data());
  }
  Tensor permute(const Shape& axes) const {
    return make(tops_tensor_permute, handle_, count_of(axes), axes.data());
  }
  Tensor slice(int64_t axis, int64_t start, int64_t stop, int64_t step = 1) const {
    return make(tops_tensor_slice, handle_, axis, start, stop, step);
  }
  Tensor broadcast(const Shape& to) const {
    return make(tops_tensor_broadcast, handle_, count_of(to), to.data());
  }
  Tensor flip(int64_t axis) const { return make(tops_tensor_flip, handle_, axis); }

 private:
  tops_tensor* handle_ = nullptr;
};

using Tensors = std::vector<Tensor>;

// ---- Streams ---------------------------------------------------------------------------------------------

// A default Stream is the null stream.
class Stream {
 public:
  Stream() = default;
  explicit Stream(const tops_stream_options& options) {
    tops_stream* stream = nullptr;
    check(tops_stream_create(&options, &stream));
    handle_.reset(stream);
  }
  explicit Stream(int32_t threads, const tops_device* device = nullptr)
      : Stream(tops_stream_options{sizeof(tops_stream_options), threads, device, nullptr, nullptr, nullptr, 0,
                                   nullptr, nullptr}) {}

  tops_stream* get() const { return handle_.get(); }
  void wait() const { check(tops_stream_wait(get())); }

 private:
  Owned<tops_stream, tops_stream_release> handle_;
};

// ---- Commands --------------------------------------------------------------------------------------------

// An attribute borrows its name, string or list.
inline tops_attr bool_attr(const char* name, bool value) {
  return {sizeof(tops_attr), TOPS_ATTR_BOOL, name, value ? 1 : 0, 0, nullptr, nullptr, 0, nullptr};
}
inline tops_attr int_attr(const char* name, int64_t value) {
  return {sizeof(tops_attr), TOPS_ATTR_INT, name, value, 0, nullptr, nullptr, 0, nullptr};
}
inline tops_attr float_attr(const char* name, double value) {
  return {sizeof(tops_attr), TOPS_ATTR_FLOAT, name, 0, value, nullptr, nullptr, 0, nullptr};
}
inline tops_attr string_attr(const char* name, const char* value) {
  return {sizeof(tops_attr), TOPS_ATTR_STRING, name, 0, 0, value, nullptr, 0, nullptr};
}
inline tops_attr dtype_attr(const char* name, tops_dtype value) {
  return {sizeof(tops_attr), TOPS_ATTR_DTYPE, name, value, 0, nullptr, nullptr, 0, nullptr};
}
inline tops_attr list_attr(const char* name, const std::vector<int64_t>& values) {
  return {sizeof(tops_attr), TOPS_ATTR_INTS, name, 0, 0, nullptr, values.data(), std::ssize(values), nullptr};
}
inline tops_attr reals_attr(const char* name, const std::vector<double>& values) {
  return {sizeof(tops_attr), TOPS_ATTR_FLOATS,   name,         0, 0, nullptr,
          nullptr,           std::ssize(values), values.data()};
}

using Attrs = std::vector<tops_attr>;

inline const tops_op* find_op(const char* name) {
  const tops_op* op = nullptr;
  check(tops_op_find(name, &op));
  return op;
}

inline const char* unqualified(const char* name) {
  const char* colon = std::strrchr(name, ':');
  return colon != nullptr ? colon + 1 : name;
}

inline std::string qualified(const char* name) { return std::string(TOPS_BUILT_IN) + unqualified(name); }

inline const tops_op* built_in_op(const char* name) { return find_op(qualified(name).c_str()); }

class Command {
 public:
  // A `backend` that is not null keeps the command to that one.
  explicit Command(const char* op, const Attrs& attrs = {}, const char* backend = nullptr) {
    tops_command* command = nullptr;
    check(tops_command_create(op, attrs.data(), count_of(attrs), &command));
    handle_.reset(command);
    if (backend == nullptr) return;
    check(tops_command_with_backend(get(), backend, &command));
    handle_.reset(command);
  }

  const tops_command* get() const { return handle_.get(); }
  const tops_op_info& info() const { return *tops_op_describe(tops_command_op(get())); }

  // Returns an entry for every output slot: the tensor given, a new one, or null for a skipped optional one.
  Tensors forward(const Tensors& inputs, Tensors outputs = {}, const Stream& stream = {},
                  uint64_t wanted = 0) const {
    if (count_of(outputs) < info().output_count) outputs.resize(info().output_count);
    std::vector<tops_tensor*> written = handles(outputs);
    check(tops_forward(get(), stream.get(), handles(inputs).data(), count_of(inputs), written.data(),
                       count_of(written), wanted));
    return adopt(std::move(outputs), written);
  }

  // Returns an entry for every input slot: the gradient given, a new one if its bit is in `wanted`, or null.
  Tensors backward(const Tensors& output_grads, const Tensors& inputs, const Tensors& outputs,
                   uint64_t wanted, Tensors input_grads = {}, const Stream& stream = {},
                   uint64_t accumulate = 0) const {
    if (count_of(input_grads) < info().input_count) input_grads.resize(info().input_count);
    if (input_grads.size() < inputs.size()) input_grads.resize(inputs.size());
    std::vector<tops_tensor*> written = handles(input_grads);
    check(tops_backward(get(), stream.get(), handles(output_grads).data(), count_of(output_grads),
                        handles(inputs).data(), count_of(inputs), handles(outputs).data(), count_of(outputs),
                        written.data(), count_of(written), wanted, accumulate));
    return adopt(std::move(input_grads), written);
  }

  // A shape-only tensor for every output slot.
  Tensors infer(const Tensors& inputs) const {
    std::vector<tops_tensor*> written(info().output_count);
    check(tops_infer(get(), handles(inputs).data(), count_of(inputs), written.data(), count_of(written)));
    return adopt(Tensors(written.size()), written);
  }

  tops_needs needs(uint64_t wanted) const {
    tops_needs result{sizeof(tops_needs), 0, 0, 0, 0};
    check(tops_backward_needs(get(), wanted, &result));
    return result;
  }

 private:
  static std::vector<tops_tensor*> handles(std::span<const Tensor> tensors) {
    std::vector<tops_tensor*> result(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) result[i] = tensors[i].get();
    return result;
  }

  // Takes over the tensors that a call allocated for null entries.
  static Tensors adopt(Tensors given, std::span<tops_tensor* const> written) {
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i]) given[i] = Tensor(written[i]);
    }
    return given;
  }

  Owned<tops_command, tops_command_release> handle_;
};

// The first output of an op, on the null stream.
inline Tensor run(const char* op, const Tensors& inputs, const Attrs& attrs = {}) {
  return Command(op, attrs).forward(inputs)[0];
}

}  // namespace tops::client
