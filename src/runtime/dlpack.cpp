#include "runtime/dlpack.h"

#include <dlpack/dlpack.h>

#include <limits>

#include "runtime/registry.h"

namespace tops {
namespace {

DLDataType dlpack_type(tops_dtype dtype) {
  const DLDataTypeCode code = dtype == TOPS_BOOL            ? kDLBool
                              : dtype == TOPS_BFLOAT16      ? kDLBfloat
                              : dtype == TOPS_FLOAT8_E4M3FN ? kDLFloat8_e4m3fn
                              : dtype == TOPS_FLOAT8_E5M2   ? kDLFloat8_e5m2
                              : is_float(dtype)             ? kDLFloat
                              : is_signed(dtype)            ? kDLInt
                                                            : kDLUInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * dtype_size(dtype)), 1};
}

tops_dtype dtype_of(DLDataType type) {
  for (tops_dtype dtype = TOPS_BOOL; dtype < kDtypeCount; ++dtype) {
    const DLDataType ours = dlpack_type(dtype);
    if (ours.code == type.code && ours.bits == type.bits && type.lanes == 1) return dtype;
  }
  fail(TOPS_ERROR_TYPE, "no element type matches DLPack's code ", type.code, " with ", type.bits,
       " bits and ", type.lanes, " lanes");
}

const tops_device& device_of(DLDevice device) {
  const int32_t type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost) return kCpu;
  if (DeviceType* found = registry().dlpack_device_type(type)) return found->device(device.device_id);
  fail(TOPS_ERROR_DEVICE, "no driver is loaded for DLPack device type ", type);
}

DLDevice dlpack_device(const tops_device& device) {
  const int32_t type = device.driver ? device.driver->dlpack_device_type : kDLCPU;
  if (type == 0) fail(TOPS_ERROR_DEVICE, "DLPack has no device type for ", device.name);
  return {static_cast<DLDeviceType>(type), device.index};
}

void call_deleter(void* context) {
  auto* managed = static_cast<DLManagedTensorVersioned*>(context);
  if (managed->deleter != nullptr) managed->deleter(managed);
}

// The consumer gets its own shape and strides, since DLPack lets it write to them.
struct Export {
  DLManagedTensorVersioned managed;
  Ref<Storage> storage;
  Dims shape;
  Dims strides;
};

}  // namespace

TensorRef from_dlpack(DLManagedTensorVersioned& managed) {
  if (managed.version.major != DLPACK_MAJOR_VERSION) {
    fail(TOPS_ERROR_ARGUMENT, "DLPack version ", managed.version.major, ".", managed.version.minor,
         " is not 1.x");
  }
  const DLTensor& x = managed.dl_tensor;
  if (x.byte_offset > static_cast<uint64_t>(std::numeric_limits<int64_t>::max())) {
    fail(TOPS_ERROR_SHAPE, "the DLPack byte offset overflows 64 bits");
  }
  const tops_dtype dtype = dtype_of(x.dtype);
  const Dims shape = read_dims(x.shape, x.ndim, "the DLPack shape");
  const tops_wrap_options options = {.size = sizeof(tops_wrap_options),
                                     .read_only = (managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0,
                                     .device = &device_of(x.device),
                                     .byte_offset = static_cast<int64_t>(x.byte_offset),
                                     .release = call_deleter,
                                     .context = &managed};
  return wrap_tensor(x.data, dtype, shape, x.strides ? Dims(x.strides, x.ndim) : row_major_strides(shape),
                     options);
}

DLManagedTensorVersioned* to_dlpack(const tops_tensor& tensor) {
  if (!is_dense(tensor)) fail(TOPS_ERROR_ARGUMENT, "a scalar or shape-only tensor cannot go to DLPack");
  const DLDevice device = dlpack_device(*tensor.device);
  auto* exported = new Export{{}, tensor.storage, tensor.own_shape, tensor.own_strides};
  exported->managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Export*>(self->manager_ctx); },
      .flags = tensor.read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
      .dl_tensor = {tensor.data, device, tensor.rank, dlpack_type(tensor.dtype), &exported->shape[0],
                    &exported->strides[0], static_cast<uint64_t>(tensor.byte_offset)}};
  return &exported->managed;
}

}  // namespace tops
