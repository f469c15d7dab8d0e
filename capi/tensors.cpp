// Tensors, scalars, views and DLPack.
#include <tensorops/tensorops.h>

#include "barrier.h"
#include "core/constant.h"
#include "core/sized.h"
#include "core/views.h"
#include "dispatch/make_constant.h"
#include "graph/graph.h"
#include "io/dlpack.h"
#include "io/exposure.h"
#include "layout/axes.h"

using namespace tops;

namespace {

constexpr const char* kNewTensor = "the pointer for the new tensor";

template <class Make> tops_error* new_tensor(tops_tensor** destination, Make make) {
  return api_result(destination, kNewTensor, [&] { return make().release(); });
}

// For the functions that a binding calls for each operand.
template <class Make> tops_error* new_operand(tops_tensor** destination, Make make) {
  return api_handle(destination, kNewTensor, [&] { return make().release(); });
}

template <class T> tops_error* new_scalar(tops_dtype dtype, T value, tops_tensor** scalar) {
  return new_operand(scalar, [&] { return scalar_tensor(dtype, &value); });
}

TensorRef view_of(const tops_tensor& x, const ViewStep& step) {
  return x.is_symbol ? graph_of(x)->view(x, step) : step.of(x);
}

tops_error* new_view(const tops_tensor* tensor, ViewStep::Kind kind, const int64_t* arguments, int32_t count,
                     const char* name, tops_tensor** view) {
  return new_tensor(view, [&] {
    const tops_tensor& x = require(tensor, "tensor");
    return view_of(x, {kind, read_dims(arguments, count, name)});
  });
}

}  // namespace

tops_error* tops_tensor_create(const tops_device* device, tops_dtype dtype, int32_t rank,
                               const int64_t* shape, tops_tensor** tensor) {
  return new_tensor(
      tensor, [&] { return create_tensor(device_or_cpu(device), dtype, read_dims(shape, rank, "shape")); });
}

tops_error* tops_tensor_create_pinned(const tops_device* device, tops_dtype dtype, int32_t rank,
                                      const int64_t* shape, tops_tensor** tensor) {
  return new_tensor(
      tensor, [&] { return pinned_tensor(device_or_cpu(device), dtype, read_dims(shape, rank, "shape")); });
}

tops_error* tops_tensor_wrap(void* data, tops_dtype dtype, int32_t rank, const int64_t* shape,
                             const int64_t* strides, const tops_wrap_options* options, tops_tensor** tensor) {
  return new_operand(tensor, [&] {
    const Dims extents = read_dims(shape, rank, "shape");
    return wrap_tensor(data, dtype, extents, strides ? Dims(strides, rank) : row_major_strides(extents),
                       read_options(options));
  });
}

tops_error* tops_tensor_constant(tops_stream* stream, const tops_tensor* tensor, tops_tensor** constant) {
  return new_tensor(constant,
                    [&] { return make_constant(stream_or_default(stream), require(tensor, "tensor")); });
}

tops_error* tops_tensor_shape_only(tops_dtype dtype, int32_t rank, const int64_t* shape,
                                   tops_tensor** tensor) {
  return new_tensor(tensor, [&] { return shape_only_tensor(dtype, read_dims(shape, rank, "shape")); });
}

tops_error* tops_scalar_bool(int32_t value, tops_tensor** scalar) {
  return new_scalar(TOPS_BOOL, static_cast<uint8_t>(value != 0), scalar);
}
tops_error* tops_scalar_int(int64_t value, tops_tensor** scalar) {
  return new_scalar(TOPS_INT64, value, scalar);
}
tops_error* tops_scalar_uint(uint64_t value, tops_tensor** scalar) {
  return new_scalar(TOPS_UINT64, value, scalar);
}
tops_error* tops_scalar_float(double value, tops_tensor** scalar) {
  return new_scalar(TOPS_FLOAT64, value, scalar);
}
tops_error* tops_scalar_complex(double real, double imag, tops_tensor** scalar) {
  return new_scalar(TOPS_COMPLEX128, std::array{real, imag}, scalar);
}

tops_tensor* tops_tensor_retain(tops_tensor* tensor) { return TensorRef::share(tensor).release(); }
void tops_tensor_release(tops_tensor* tensor) { const TensorRef dropped(tensor); }

tops_kind tops_tensor_kind(const tops_tensor* tensor) { return tensor ? tensor->kind : 0; }
tops_dtype tops_tensor_dtype(const tops_tensor* tensor) { return tensor ? tensor->dtype : TOPS_DTYPE_NONE; }
const tops_device* tops_tensor_device(const tops_tensor* tensor) { return tensor ? tensor->device : nullptr; }
int32_t tops_tensor_rank(const tops_tensor* tensor) { return tensor ? tensor->rank : 0; }
const int64_t* tops_tensor_shape(const tops_tensor* tensor) { return tensor ? tensor->shape : nullptr; }
const int64_t* tops_tensor_strides(const tops_tensor* tensor) { return tensor ? tensor->strides : nullptr; }
int64_t tops_tensor_count(const tops_tensor* tensor) { return tensor ? tensor->count : 0; }
int32_t tops_tensor_is_read_only(const tops_tensor* tensor) { return tensor && tensor->read_only; }
int32_t tops_tensor_is_constant(const tops_tensor* tensor) { return tensor && is_constant(*tensor); }
int64_t tops_tensor_derived_bytes(const tops_tensor* tensor) { return tensor ? derived_bytes(*tensor) : 0; }
int32_t tops_tensor_is_contiguous(const tops_tensor* tensor) { return tensor && tensor->contiguous; }
void* tops_tensor_data(const tops_tensor* tensor) {
  if (tensor == nullptr) return nullptr;
  void* data = is_constant(*tensor) ? nullptr : tensor->data;
  const OwnedError ignored(guard(make_error, [&] { data = expose_for_good(*tensor); }));
  return data;
}

int64_t tops_tensor_byte_offset(const tops_tensor* tensor) { return tensor ? tensor->byte_offset : 0; }

tops_error* tops_tensor_reshape(const tops_tensor* tensor, int32_t rank, const int64_t* shape,
                                tops_tensor** view) {
  return new_view(tensor, ViewStep::Kind::Reshape, shape, rank, "shape", view);
}

tops_error* tops_tensor_transpose(const tops_tensor* tensor, int64_t axis, int64_t other_axis,
                                  tops_tensor** view) {
  return new_tensor(view, [&] {
    const tops_tensor& x = require(tensor, "tensor");
    ViewStep step = {ViewStep::Kind::Permute, list_of(all_axes(x.rank))};
    std::swap(step.arguments[resolve_axis(axis, x.own_shape)],
              step.arguments[resolve_axis(other_axis, x.own_shape)]);
    return view_of(x, step);
  });
}

tops_error* tops_tensor_permute(const tops_tensor* tensor, int32_t rank, const int64_t* axes,
                                tops_tensor** view) {
  return new_view(tensor, ViewStep::Kind::Permute, axes, rank, "axes", view);
}

tops_error* tops_tensor_slice(const tops_tensor* tensor, int64_t axis, int64_t start, int64_t stop,
                              int64_t step, tops_tensor** view) {
  return new_view(tensor, ViewStep::Kind::Slice, std::array{axis, start, stop, step}.data(), 4, "", view);
}

tops_error* tops_tensor_broadcast(const tops_tensor* tensor, int32_t rank, const int64_t* shape,
                                  tops_tensor** view) {
  return new_view(tensor, ViewStep::Kind::Broadcast, shape, rank, "shape", view);
}

tops_error* tops_tensor_flip(const tops_tensor* tensor, int64_t axis, tops_tensor** view) {
  return new_view(tensor, ViewStep::Kind::Flip, &axis, 1, "", view);
}

tops_error* tops_tensor_from_dlpack(DLManagedTensorVersioned* managed, tops_tensor** tensor) {
  return new_operand(tensor, [&] { return from_dlpack(require(managed, "managed")); });
}

tops_error* tops_tensor_to_dlpack(const tops_tensor* tensor, DLManagedTensorVersioned** managed) {
  return api_result(managed, "managed", [&] { return to_dlpack(require(tensor, "tensor")); });
}
