// C++ conveniences over plugin.h, for the code on its far side: ops and backends.
#pragma once

#include <tensorops/plugin.h>

#include <cstddef>
#include <cstring>
#include <initializer_list>

#include "base/dims.h"
#include "base/dtype.h"
#include "base/error.h"

namespace tops {

inline Dims shape_of(const tops_operand& x) { return {x.shape, x.rank}; }
inline Dims strides_of(const tops_operand& x) { return {x.strides, x.rank}; }
inline bool is_scalar(const tops_operand& x) { return x.kind == TOPS_KIND_SCALAR; }

// The first element, for memory that has addresses.
inline std::byte* address_of(const tops_operand& x) {
  return static_cast<std::byte*>(x.data) + x.byte_offset;
}

// A scalar operand, valid as long as `value` is.
inline tops_operand scalar_operand(const double& value) {
  static constexpr int64_t kNoAxes = 0;
  return {sizeof(tops_operand),
          TOPS_KIND_SCALAR,
          TOPS_FLOAT64,
          0,
          &kNoAxes,
          &kNoAxes,
          const_cast<double*>(&value),
          0};
}

// An operand with a shape and strides of its own, from which other views of the same memory are made.
class View {
 public:
  explicit View(const tops_operand& x) : shape(shape_of(x)), strides(strides_of(x)), operand_(x) {}

  // Moves the first element.
  void advance(int64_t elements) { operand_.byte_offset += elements * dtype_size(operand_.dtype); }

  void reinterpret(tops_dtype dtype) { operand_.dtype = dtype; }

  View& slice(int axis, int64_t start, int64_t extent) {
    advance(start * strides[axis]);
    shape[axis] = extent;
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

  void run(const char* op, std::initializer_list<const tops_operand*> inputs, const tops_operand* output,
           std::initializer_list<tops_attr> attrs = {}) const {
    check(call_->host->run(call_, op, attrs.begin(), static_cast<int32_t>(attrs.size()), inputs.begin(),
                           static_cast<int32_t>(inputs.size()), &output, 1));
  }

  // Runs task(i, worker) for i in [0, count). The task must not throw.
  template <class Task> void parallel_for(int64_t count, Task task) const {
    if (count == 1) return task(0, 0);
    call_->host->parallel_for(
        call_, count,
        [](void* context, int64_t i, int32_t worker) { (*static_cast<Task*>(context))(i, worker); }, &task);
  }

 private:
  const tops_call* call_;
};

// Makes a tops_call_fn of a C++ function that throws.
template <void (*Function)(Call)> tops_error* entry(const tops_call* call) noexcept {
  return guard(call->host->error, [call] { Function(Call(call)); });
}

constexpr tops_attr integer_attr(const char* name, tops_attr_type type, int64_t value) {
  return {sizeof(tops_attr), type, name, value, 0, nullptr, nullptr, 0};
}
constexpr tops_attr float_attr(const char* name, double value) {
  return {sizeof(tops_attr), TOPS_ATTR_FLOAT, name, 0, value, nullptr, nullptr, 0};
}
constexpr tops_attr string_attr(const char* name, const char* value) {
  return {sizeof(tops_attr), TOPS_ATTR_STRING, name, 0, 0, value, nullptr, 0};
}
inline tops_attr list_attr(const char* name, const Dims& values) {
  return {sizeof(tops_attr), TOPS_ATTR_INTS, name, 0, 0, nullptr, values.data(), values.rank()};
}

}  // namespace tops
