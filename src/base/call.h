// src/base is what the core, the ops and every backend share. Each plugin links its own copy.
//
//   call.h                  This file: C++ wrappers over plugin.h, with which ops and kernels are written
//   dtype.h, dims.h         The traits of the element types; shapes and strides
//   error.h, checked.h      Errors as exceptions; size arithmetic that fails instead of wrapping
//   names.h, built_in.h     Messages about unknown names; qualified names, such as tensorops::add
//   attr_spec.h             How a built-in op declares an attribute
//   elementwise.h           How an elementwise op is declared, and the type that it computes in
//   scalar.h                What src/formula needs to run on plain host numbers
//   chain.h, transport.h    Private interfaces from the core to fused kernels, and to MPI and NCCL
//   ref.h, function_ref.h,  An intrusive reference count, a borrowed callable and a small array
//   slot_array.h
//
// Inference, a kernel and a decomposition are each a function of a Call, which reports errors by throwing.
// `entry` turns one into the C function that plugin.h wants. This decomposition computes x * x + y:
//
//   void square_and_add(Call call) {
//     const tops_operand* x = call.input(0);
//     const tops_operand* square = call.temporary(x->dtype, shape_of(*x));
//     call.run("multiply", {x, x}, square);
//     call.run("add", {square, call.input(1)}, call.output());
//   }
//   const tops_call_fn decomposition = entry<square_and_add>;
#pragma once

#include <tensorops/plugin.h>

#include <cstddef>
#include <cstring>
#include <initializer_list>

#include "base/built_in.h"
#include "base/dims.h"
#include "base/dtype.h"
#include "base/error.h"

namespace tops {

inline Dims shape_of(const tops_operand& x) { return {x.shape, x.rank}; }
inline Dims strides_of(const tops_operand& x) { return {x.strides, x.rank}; }
inline bool is_scalar(const tops_operand& x) { return x.kind == TOPS_KIND_SCALAR; }

// The element count if `x` is row-major with no gaps, else -1.
inline int64_t contiguous_count(const tops_operand& x) {
  int64_t count = 1;
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    if (x.shape[axis] != 1 && x.strides[axis] != count) return -1;
    count *= x.shape[axis];
  }
  return count;
}

// The first element, for memory that has addresses.
inline std::byte* address_of(const tops_operand& x) {
  return static_cast<std::byte*>(x.data) + x.byte_offset;
}

inline constexpr int64_t kScalarAxes = 0;

// A scalar operand, valid as long as `value` is.
template <class T>
requires std::same_as<T, double> || std::same_as<T, int64_t>
constexpr tops_operand scalar_operand(const T& value) {
  constexpr tops_dtype kType = std::same_as<T, double> ? TOPS_FLOAT64 : TOPS_INT64;
  return {sizeof(tops_operand), TOPS_KIND_SCALAR,       kType, 0, &kScalarAxes,
          &kScalarAxes,         const_cast<T*>(&value), 0};
}

// A scalar operand with static storage, so any call may use it.
template <int64_t Number> const tops_operand* constant() {
  static constexpr int64_t kNumber = Number;
  static constexpr tops_operand kOperand = scalar_operand(kNumber);
  return &kOperand;
}

// An operand with a shape and strides of its own, from which other views of the same memory are made.
class View {
 public:
  explicit View(const tops_operand& x) : shape(shape_of(x)), strides(strides_of(x)), operand_(x) {}

  // Moves the first element.
  void advance(int64_t elements) { operand_.byte_offset += elements * dtype_size(operand_.dtype); }

  void reinterpret(tops_dtype dtype) { operand_.dtype = dtype; }

  // Of complex elements, keeps the real parts (0) or the imaginary ones (1).
  View& part(int which) {
    reinterpret(part_type(operand_.dtype));
    for (int axis = 0; axis < strides.rank(); ++axis) strides[axis] *= 2;
    advance(which);
    return *this;
  }

  // Of complex elements, keeps both parts, along a new last axis.
  View& parts() {
    part(0).insert(shape.rank(), 2);
    strides[shape.rank() - 1] = 1;
    return *this;
  }

  View& slice(int axis, int64_t start, int64_t extent) {
    advance(start * strides[axis]);
    shape[axis] = extent;
    return *this;
  }

  View& flip(int axis) {
    advance(std::max<int64_t>(shape[axis] - 1, 0) * strides[axis]);
    strides[axis] = -strides[axis];
    return *this;
  }

  View& transpose(int a, int b) {
    std::swap(shape[a], shape[b]);
    std::swap(strides[a], strides[b]);
    return *this;
  }

  // Cuts an axis into `parts`, which become an axis before it.
  View& split(int axis, int64_t parts) {
    if (axis >= shape.rank()) fail(TOPS_ERROR_INTERNAL, "there is no axis to split");
    shape[axis] /= parts;
    insert(axis, parts);
    strides[axis] = shape[axis + 1] * strides[axis + 1];
    return *this;
  }

  // Adds an axis along which the elements repeat.
  View& insert(int axis, int64_t extent = 1) {
    shape.insert(axis, extent);
    strides.insert(axis, 0);
    return *this;
  }

  // Drops an axis, and keeps the first element along it.
  View& erase(int axis) {
    shape.erase(axis);
    strides.erase(axis);
    return *this;
  }

  // Valid until the view changes or moves.
  const tops_operand* operand() {
    operand_.rank = shape.rank();
    operand_.shape = shape.data();
    operand_.strides = strides.data();
    return &operand_;
  }

  Dims shape;
  Dims strides;

 private:
  tops_operand operand_;
};

inline constexpr double kUnknownProgress = -1;

[[noreturn]] inline void fail_cancelled() { fail(TOPS_ERROR_CANCELLED, "the call was cancelled"); }

// One run of a command: its operands and attributes, and the services of the core. It is cheap to copy.
class Call {
 public:
  explicit Call(const tops_call* call) : call_(call) {}

  const tops_call* operator->() const { return call_; }
  const tops_call* get() const { return call_; }

  // Null where the slot is absent.
  const tops_operand* input(int slot) const { return call_->inputs[slot]; }
  const tops_operand* output(int slot = 0) const { return call_->outputs[slot]; }
  const tops_operand* output_grad(int slot = 0) const { return call_->output_grads[slot]; }
  const tops_operand* input_grad(int slot) const { return call_->input_grads[slot]; }

  // Null if the op has no such attribute, or it was omitted and has no default.
  const tops_attr* find_attr(const char* name) const {
    for (int i = 0; i < call_->op->attr_count; ++i) {
      const tops_attr* attr = call_->attrs[i];
      if (attr->type != TOPS_ATTR_NONE && std::strcmp(attr->name, name) == 0) return attr;
    }
    return nullptr;
  }
  const tops_attr& attr(const char* name) const {
    const tops_attr* attr = find_attr(name);
    if (attr == nullptr) fail(TOPS_ERROR_INTERNAL, "attribute ", name, " has no value");
    return *attr;
  }
  bool flag(const char* name) const { return attr(name).integer != 0; }

  // Whether a plan is only preparing the call. No element may be read or written then, and `parallel_for`
  // runs no task. Scratch memory is real.
  bool is_preparing() const { return call_->preparing != 0; }

  void set_output(int slot, tops_dtype dtype, const Dims& shape) const {
    call_->host->set_output(call_, slot, dtype, shape.rank(), shape.data());
  }
  void set_scalar_type(int slot, tops_dtype dtype) const { call_->host->set_scalar_type(call_, slot, dtype); }
  void set_broadcast(int slot, const Dims& shape) const {
    call_->host->set_broadcast(call_, slot, shape.rank(), shape.data());
  }

  const tops_operand* temporary(tops_dtype dtype, const Dims& shape) const {
    const tops_operand* operand = nullptr;
    check(call_->host->temporary(call_, dtype, shape.rank(), shape.data(), &operand));
    return operand;
  }

  // Uninitialised memory for a CPU kernel, aligned to 64 bytes.
  template <class T> T* scratch(int64_t count) const {
    return reinterpret_cast<T*>(address_of(*temporary(TOPS_UINT8, {count, static_cast<int64_t>(sizeof(T))})));
  }

  const tops_operand* allocate_output(int slot, const Dims& shape) const {
    const tops_operand* operand = nullptr;
    check(call_->host->allocate_output(call_, slot, shape.rank(), shape.data(), &operand));
    return operand;
  }

  // Runs a built-in op.
  void run(const char* op, std::initializer_list<const tops_operand*> inputs, const tops_operand* output,
           std::initializer_list<tops_attr> attrs = {}) const {
    run(op, std::span(inputs), std::span(&output, 1), std::span(attrs));
  }

  void run(const char* op, std::span<const tops_operand* const> inputs,
           std::span<const tops_operand* const> outputs, std::span<const tops_attr> attrs) const {
    check(call_->host->run(call_, QualifiedName(op).c_str(), attrs.data(), static_cast<int32_t>(attrs.size()),
                           inputs.data(), static_cast<int32_t>(inputs.size()), outputs.data(),
                           static_cast<int32_t>(outputs.size())));
  }

  // Whether the call has been cancelled. A long task asks this as it goes, and returns early if so.
  bool should_stop(int worker, double done = kUnknownProgress) const {
    return call_->host->should_stop(call_, worker, done) != 0;
  }

  void stop_if_cancelled(double done = kUnknownProgress) const {
    if (should_stop(0, done)) fail_cancelled();
  }

  // Runs task(i, worker) for i in [0, count). The task must not throw. If the call is cancelled, the tasks
  // that are left are skipped, and this throws.
  template <class Task> void parallel_for(int64_t count, Task task) const {
    if (is_preparing()) return;
    auto step = [this, count, task](int64_t i, int32_t worker) {
      // The other workers start at the same time as worker 0, and asking would cost each some cache misses.
      const bool is_first = worker != 0 && i == worker;
      if (is_first || !should_stop(worker, static_cast<double>(i) / static_cast<double>(count)))
        task(i, worker);
    };
    const auto run_step = [](void* context, int64_t i, int32_t worker) {
      (*static_cast<decltype(step)*>(context))(i, worker);
    };
    count == 1 ? task(0, 0) : call_->host->parallel_for(call_, count, run_step, &step);
    stop_if_cancelled();
  }

 private:
  const tops_call* call_;
};

// float64 if a tensor that the call reads, or a forward's output, has that type or such parts; else float32.
inline tops_dtype working_float(Call call) {
  const auto any_wide = [](const tops_operand* const* slots, int count) {
    return slots != nullptr && std::any_of(slots, slots + count, [](const tops_operand* x) {
             return x != nullptr && !is_scalar(*x) && part_type(x->dtype) == TOPS_FLOAT64;
           });
  };
  const bool wide =
      any_wide(call->inputs, call->input_count) ||
      any_wide(call->pass == TOPS_FORWARD ? call->outputs : call->output_grads, call->output_count);
  return wide ? TOPS_FLOAT64 : TOPS_FLOAT32;
}

// `x` itself if it is row-major and of that type, else such a copy.
inline const tops_operand& row_major_as(Call call, const tops_operand& x, tops_dtype dtype) {
  if (x.dtype == dtype && !is_scalar(x) && contiguous_count(x) >= 0) return x;
  const tops_operand* copy = call.temporary(dtype, shape_of(x));
  call.run("cast", {&x}, copy);
  return *copy;
}

// Makes a tops_call_fn of a C++ function that throws.
template <void (*Function)(Call)> tops_error* entry(const tops_call* call) noexcept {
  return guard(call->host->error, [call] { Function(Call(call)); });
}

constexpr tops_attr integer_attr(const char* name, tops_attr_type type, int64_t value) {
  return {sizeof(tops_attr), type, name, value, 0, nullptr, nullptr, 0, nullptr};
}
constexpr tops_attr flag_attr(const char* name, bool value = true) {
  return integer_attr(name, TOPS_ATTR_BOOL, value ? 1 : 0);
}

constexpr tops_attr axis_attr(int axis) { return integer_attr("axis", TOPS_ATTR_INT, axis); }
constexpr tops_attr dtype_attr(tops_dtype dtype) { return integer_attr("dtype", TOPS_ATTR_DTYPE, dtype); }

constexpr tops_attr float_attr(const char* name, double value) {
  return {sizeof(tops_attr), TOPS_ATTR_FLOAT, name, 0, value, nullptr, nullptr, 0, nullptr};
}
constexpr tops_attr string_attr(const char* name, const char* value) {
  return {sizeof(tops_attr), TOPS_ATTR_STRING, name, 0, 0, value, nullptr, 0, nullptr};
}
inline tops_attr list_attr(const char* name, const Dims& values) {
  return {sizeof(tops_attr), TOPS_ATTR_INTS, name, 0, 0, nullptr, values.data(), values.rank(), nullptr};
}
inline tops_attr reals_attr(const char* name, std::span<const double> values) {
  return {sizeof(tops_attr), TOPS_ATTR_FLOATS,   name,         0, 0, nullptr,
          nullptr,           std::ssize(values), values.data()};
}

}  // namespace tops
