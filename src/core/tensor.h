// src/core has the objects behind the C API's handles for tensors, devices, streams, events and errors. It
// knows nothing of ops.
//
//   tensor.h                      This file: an operand that owns its shape and shares its memory
//   operand.h                     A tops_operand with its device and byte range, which the checks need
//   views.h                       Reshape, permute, slice, broadcast and flip
//   constant.h                    Tensors that do not change, and the derived forms that they own
//   memory.h, caller_storage.h    Host memory and its cache; memory that is the caller's
//   device.h, stream.h, event.h   Devices and their drivers, streams, and events
//   in_flight.h                   Keeping memory alive until queued work is done with it
//   transport_faults.h            Reporting an aborted collective at the next wait
//   error.h, sized.h              tops_error; reading structs that start with their size
//
// Tensors are reference-counted, and a view shares the Storage of its tensor:
//
//   TensorRef x = create_tensor(kCpu, TOPS_FLOAT32, {4, 8});
//   const TensorRef transposed = permute(*x, {1, 0});  // shape [8, 4], strides [1, 8]
//   x = {};                                            // the view keeps the memory alive
#pragma once

#include <tensorops/tensorops.h>

#include "base/ref.h"
#include "core/device.h"
#include "core/operand.h"

namespace tops {

class Constant;

// Memory that is given up when the last tensor over it is gone.
class Storage : public Counted {
 public:
  virtual ~Storage() = default;

  void* data = nullptr;
  const tops_device* allocated_on = nullptr;  // set if `data` came from that device's driver
  Constant* constant = nullptr;               // set if `data` is a constant's, which this keeps alive
};

}  // namespace tops

struct tops_tensor final : tops::Operand, tops::Counted {
  // Copies the shape and strides, which it checks.
  tops_tensor(const tops_operand& layout, const tops_device& where, tops::Ref<tops::Storage> memory);

  tops::Dims own_shape;
  tops::Dims own_strides;
  tops::Ref<tops::Storage> storage;  // null where there is nothing to give up
  std::array<uint64_t, 2> scalar_bits{};
};

namespace tops {

using TensorRef = Ref<tops_tensor>;

// A row-major tensor with undefined elements.
TensorRef create_tensor(const tops_device& device, tops_dtype dtype, const Dims& shape);

// The same on the CPU, in memory that is pinned for `device` if its driver can do that.
TensorRef pinned_tensor(const tops_device& device, tops_dtype dtype, const Dims& shape);

// A row-major tensor at the start of `storage`, which holds at least dense_bytes.
TensorRef tensor_in(Ref<Storage> storage, const tops_device& device, tops_dtype dtype, const Dims& shape);

// Puts the axes of a new tensor in the order of those of the first model that has its shape, or else its
// rank. Null and shape-only models are passed over.
void order_like(tops_tensor& created, std::span<const tops_operand* const> models);

// Memory from a device's driver. It is allocated and released in the order of the queues that are not null.
Ref<Storage> device_storage(const tops_device& device, int64_t bytes, void* allocate_on, void* release_on);

TensorRef wrap_tensor(void* data, tops_dtype dtype, const Dims& shape, const Dims& strides,
                      const tops_wrap_options& options);

TensorRef shape_only_tensor(tops_dtype dtype, const Dims& shape);

// `value` points at one element of `dtype`.
TensorRef scalar_tensor(tops_dtype dtype, const void* value);

}  // namespace tops
