#include "dlpack.h"

#include <dlpack/dlpack.h>
#include <tensorops/graph.h>

#include <algorithm>
#include <cstdlib>

#include "foreign.h"
#include "peer_streams.h"
#include "stream.h"
#include "trace.h"
#include "values.h"

namespace tops::python {
namespace {

using Versioned = DLManagedTensorVersioned;
using Legacy = DLManagedTensor;

// What the protocol's `stream` can be, besides an address.
constexpr intptr_t kNoOrdering = -1;
constexpr intptr_t kCudaDefaultStream = 1;

// A consumer renames the capsule, after which the tensor inside is its own.
template <class Managed> constexpr const char* kFresh = "dltensor_versioned";
template <class Managed> constexpr const char* kUsed = "used_dltensor_versioned";
template <> constexpr const char* kFresh<Legacy> = "dltensor";
template <> constexpr const char* kUsed<Legacy> = "used_dltensor";

struct Delete {
  template <class Managed> void operator()(Managed* managed) const {
    if (managed->deleter != nullptr) managed->deleter(managed);
  }
};
template <class Managed> using Owned = std::unique_ptr<Managed, Delete>;

// One kind of managed tensor around the other.
template <class Outer, class Inner> Owned<Outer> rewrap(Owned<Inner> inner) {
  Owned<Outer> outer(new Outer{});
  if constexpr (std::is_same_v<Outer, Versioned>) outer->version = {DLPACK_MAJOR_VERSION, 0};
  outer->dl_tensor = inner->dl_tensor;
  outer->manager_ctx = inner.release();
  outer->deleter = [](Outer* self) {
    Delete()(static_cast<Inner*>(self->manager_ctx));
    delete self;
  };
  return outer;
}

template <class Managed> Owned<Managed> take(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kFresh<Managed>) == 0) return nullptr;
  Owned<Managed> managed(static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFresh<Managed>)));
  PyCapsule_SetName(capsule, kUsed<Managed>);
  return managed;
}

template <class Managed> nb::object make_capsule(Owned<Managed> managed) {
  nb::object capsule = checked(PyCapsule_New(managed.get(), kFresh<Managed>, [](PyObject* self) {
    const nb::error_scope pending;
    take<Managed>(self);
  }));
  std::ignore = managed.release();
  return capsule;
}

TensorRef adopt(Owned<Versioned> managed) {
  // Writes to a copy would be lost without a word.
  const bool known = managed->version.major == DLPACK_MAJOR_VERSION;
  if (known && (managed->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0)
    managed->flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  TensorRef tensor = make(tops_tensor_from_dlpack, managed.get());
  std::ignore = managed.release();
  return tensor;
}

Owned<Versioned> share(nb::handle self) {
  const tops_tensor* tensor = tensor_of(self);
  if (tensor != nullptr) check_in_place(*as_tensor(self));
  Versioned* managed = nullptr;
  check(tops_tensor_to_dlpack(tensor, &managed));
  // A stride that is never stepped may have any value, and PyTorch aborts on a negative one.
  const DLTensor& x = managed->dl_tensor;
  for (int axis = 0; axis < x.ndim; ++axis) {
    if (x.shape[axis] == 1 || tops_tensor_count(tensor) == 0) x.strides[axis] = std::abs(x.strides[axis]);
  }
  return Owned<Versioned>(managed);
}

// Exporting no element of a constant costs nothing.
DLDevice device_of(nb::handle self) {
  const tops_tensor* x = tensor_of(self);
  if (!is_constant(x)) return share(self)->dl_tensor.device;
  const int64_t none = 0;
  TensorRef empty = tops_tensor_rank(x) > 0 ? make(tops_tensor_slice, x, 0, 0, 0, 1)
                                            : make(tops_tensor_broadcast, x, 1, &none);
  return share(to_python(std::move(empty)))->dl_tensor.device;
}

// Whether a consumer that cannot take this tensor as it is would be harmed, or do harm.
bool needs_copy(const tops_tensor* x, nb::handle copy) {
  const bool read_only = tops_tensor_is_read_only(x) != 0;
  bool reversed = false;
  for (int axis = 0; axis < tops_tensor_rank(x); ++axis) reversed = reversed || stepped_stride(x, axis) < 0;
  return (read_only || reversed) &&
         nb::module_::import_("tensorops._foreign").attr("needs_copy")(read_only, copy).is(Py_True);
}

nb::object request_capsule(nb::handle object, const tops_stream* stream) {
  nb::dict keywords;
  const auto native = reinterpret_cast<intptr_t>(tops_stream_native(stream));
  const nb::object where = nb::getattr(object, "__dlpack_device__", nb::none());
  const int64_t device = where.is_none() ? int64_t{kDLCPU} : read_integer(where()[0]);
  // With no stream named, PyTorch orders nothing.
  if (device == kDLCUDA) keywords["stream"] = kCudaDefaultStream;
  if (device != kDLCPU && native != 0) keywords["stream"] = native;
  const nb::object produce = object.attr("__dlpack__");
  try {
    return produce(nb::arg("max_version") = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION),
                   nb::arg("copy") = nb::none(), **keywords);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return produce(**keywords);  // from before DLPack 1.0
}

void order_before(nb::handle consumer, const tops_tensor* tensor, DLDevice device) {
  const tops_device* owner = tops_tensor_device(tensor);
  if (device.device_type == kDLCPU) return;
  const intptr_t stream = consumer.is_none() ? kCudaDefaultStream : read_integer(consumer);
  if (stream == kNoOrdering) return;
  if (device.device_type != kDLCUDA) return wait_for_device(owner);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* native = stream == kCudaDefaultStream ? nullptr : reinterpret_cast<void*>(stream);
  make_stream_wait(owner, native);
  protect_export(tensor, native);
}

// Whether the producer queues its work where we do, so that there is nothing to order.
bool shares_stream(const DLPackExchangeAPI& api, DLDevice device, const tops_stream* stream) {
  void* theirs = nullptr;
  if (device.device_type != kDLCUDA) return device.device_type == kDLCPU;
  if (api.current_work_stream(device.device_type, device.device_id, &theirs) == 0)
    return theirs == tops_stream_native(stream);
  PyErr_Clear();
  return false;
}

}  // namespace

TensorRef import_capsule(nb::handle capsule) {
  if (auto managed = take<Versioned>(capsule.ptr())) return adopt(std::move(managed));
  if (auto managed = take<Legacy>(capsule.ptr())) return adopt(rewrap<Versioned>(std::move(managed)));
  fail(TOPS_ERROR_ARGUMENT,
       "expected a DLPack capsule that has not been used, not this " + class_name(capsule));
}

TensorRef import_dlpack(nb::handle object, const tops_stream* stream) {
  nb::object capsule;
  try {
    capsule = request_capsule(object, stream);
  } catch (nb::python_error& cause) {
    fail_from(cause, TOPS_ERROR_ARGUMENT, "this " + class_name(object) + " cannot be shared");
  }
  return import_capsule(capsule);
}

const DLPackExchangeAPI* exchange_api(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* header =
      static_cast<const DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
  return reinterpret_cast<const DLPackExchangeAPI*>(header);
}

TensorRef borrow_by_exchange(const DLPackExchangeAPI& api, nb::handle object) {
  if (api.dltensor_from_py_object_no_sync == nullptr) return nullptr;
  Versioned unowned = {{DLPACK_MAJOR_VERSION, 0}, nullptr, nullptr, 0, {}};
  if (api.dltensor_from_py_object_no_sync(object.ptr(), &unowned.dl_tensor) != 0) {
    PyErr_Clear();  // `__dlpack__` explains it better
    return nullptr;
  }
  return unowned.dl_tensor.device.device_type == kDLCPU ? make(tops_tensor_from_dlpack, &unowned) : nullptr;
}

TensorRef import_by_exchange(const DLPackExchangeAPI& api, nb::handle object, const tops_stream* stream) {
  Versioned* produced = nullptr;
  if (api.managed_tensor_from_py_object_no_sync(object.ptr(), &produced) != 0) {
    PyErr_Clear();  // `__dlpack__` explains it better
    return nullptr;
  }
  Owned<Versioned> managed(produced);
  return shares_stream(api, managed->dl_tensor.device, stream) ? adopt(std::move(managed)) : nullptr;
}

nb::object export_dlpack(nb::handle tensor, nb::handle stream, nb::handle max_version, nb::handle device,
                         nb::handle copy) {
  const nb::object self = with_values(tensor);
  if (!device.is_none() && !device.equal(dlpack_device(self))) {
    throw nb::buffer_error("the tensor is on another device; move it with Tensor.to");
  }
  const bool versioned = !max_version.is_none() && read_integer(max_version[0]) >= DLPACK_MAJOR_VERSION;
  if (Trace* trace = current_trace()) trace->note_export(tensor_of(self));
  const bool read_only = tops_tensor_is_read_only(tensor_of(self)) != 0;
  const bool asked = copy.is(Py_True);
  if (read_only && !versioned && !asked) {
    throw nb::buffer_error("the tensor is read-only, which DLPack cannot say before version 1.0");
  }
  nb::object exported = self;
  if (asked || needs_copy(tensor_of(self), copy)) {
    // The copy is made on the default stream.
    order_before(nb::none(), tensor_of(self), device_of(self));
    exported = nb::module_::import_("tensorops._methods").attr(asked ? "copy_now" : "compact_copy")(self);
  }
  Owned<Versioned> managed = share(exported);
  if (copy.is(Py_False) && (managed->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0)
    throw nb::buffer_error("the tensor is a constant, of which only a copy can be given");
  if (!exported.is(self))
    managed->flags |=
        DLPACK_FLAG_BITMASK_IS_COPIED | (read_only && !asked ? DLPACK_FLAG_BITMASK_READ_ONLY : 0);
  order_before(stream, tensor_of(exported), managed->dl_tensor.device);
  return versioned ? make_capsule(std::move(managed)) : make_capsule(rewrap<Legacy>(std::move(managed)));
}

TensorRef through_dlpack(nb::handle self) { return adopt(share(self)); }

nb::tuple dlpack_device(nb::handle self) {
  const DLDevice device = device_of(with_values(self));
  return nb::make_tuple(static_cast<int>(device.device_type), device.device_id);
}

}  // namespace tops::python
