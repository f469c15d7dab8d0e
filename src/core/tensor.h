// Tensors: an operand that owns its shape and shares ownership of its memory.
#pragma once

#include <tensorops/tensorops.h>

#include "base/ref.h"
#include "core/device.h"
#include "core/operand.h"

namespace tops {

// Memory that is given up when the last tensor over it is gone.
class Storage : public Counted {
 public:
  virtual ~Storage() = default;

  void* data = nullptr;
  const tops_device* allocated_on = nullptr;  // set if `data` came from that device's driver
};

}  // namespace tops

struct tops_tensor final : tops::Operand, tops::Counted {
  // Copies the shape and strides, which it checks.
  tops_tensor(const tops_operand& layout, const tops_device& where, tops::Ref<tops::Storage> memory);

  tops::Dims own_shape;
  tops::Dims own_strides;
  tops::Ref<tops::Storage> storage;  // null where there is nothing to give up
  uint64_t scalar_bits = 0;
};

namespace tops {

using TensorRef = Ref<tops_tensor>;

// A row-major tensor with undefined elements.
TensorRef create_tensor(const tops_device& device, tops_dtype dtype, const Dims& shape);

// The same on the CPU, in memory that is pinned for `device` if its driver can do that.
TensorRef pinned_tensor(const tops_device& device, tops_dtype dtype, const Dims& shape);

// A row-major tensor at the start of `storage`, which holds at least dense_bytes.
TensorRef tensor_in(Ref<Storage> storage, const tops_device& device, tops_dtype dtype, const Dims& shape);

// Memory from a device's driver. It is allocated and released in the order of the queues that are not null.
Ref<Storage> device_storage(const tops_device& device, int64_t bytes, void* allocate_on, void* release_on);

TensorRef wrap_tensor(void* data, tops_dtype dtype, const Dims& shape, const Dims& strides,
                      const tops_wrap_options& options);

TensorRef shape_only_tensor(tops_dtype dtype, const Dims& shape);

// `value` points at one element of `dtype`.
TensorRef scalar_tensor(tops_dtype dtype, const void* value);

}  // namespace tops
