#include "operand.h"

#include <vector>

#include "buffer.h"
#include "dlpack.h"
#include "foreign.h"
#include "trace.h"
#include "values.h"

namespace tops::python {
namespace {

enum class Way { None, Buffer, Capsule, Dlpack, Refused };

// How the instances of one type give up their memory.
struct Route {
  PyObject* type;
  Way way;
  const DLPackExchangeAPI* exchange;
  bool is_torch;
};

// Why the elements of this type's instances do not say all that they mean, or None.
nb::object objection_to(nb::handle type) {
  return nb::module_::import_("tensorops._foreign").attr("objection_to")(type);
}

Way protocol_of(nb::handle object) {
  if (is_numpy(object, "ndarray")) return Way::Buffer;
  if (is_numpy(object, "generic")) return Way::None;
  if (PyCapsule_CheckExact(object.ptr())) return Way::Capsule;
  if (nb::hasattr(object.type(), "__dlpack__")) return Way::Dlpack;
  return PyObject_CheckBuffer(object.ptr()) != 0 ? Way::Buffer : Way::None;
}

Way way_of(nb::handle object) {
  const Way way = protocol_of(object);
  return way == Way::None || objection_to(object.type()).is_none() ? way : Way::Refused;
}

Route route_of(nb::handle object) {
  constexpr size_t kMaxRemembered = 32;
  static auto* const routes = new std::vector<Route>;
  const nb::handle type = object.type();
  for (const Route& route : *routes) {
    if (type.is(route.type)) return route;
  }
  const Route route = {type.ptr(), way_of(object), exchange_api(type),
                       nb::hasattr(type, "requires_grad") && nb::hasattr(type, "is_neg")};
  // A compiled function's arguments may be of any type, so half of the cache is reserved for types of arrays.
  if (routes->size() < (route.way == Way::None ? kMaxRemembered / 2 : kMaxRemembered)) {
    routes->push_back(route);
    type.inc_ref();  // so that no other type takes its address
  }
  return route;
}

TensorRef make_scalar(nb::handle number) {
  if (PyBool_Check(number.ptr())) return make(tops_scalar_bool, number.is(Py_True));
  if (PyFloat_Check(number.ptr())) return make(tops_scalar_float, PyFloat_AS_DOUBLE(number.ptr()));
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow == 0) return make(tops_scalar_int, value);
  const uint64_t large = PyLong_AsUnsignedLongLong(number.ptr());
  if (PyErr_Occurred() == nullptr) return make(tops_scalar_uint, large);
  PyErr_Clear();
  fail(TOPS_ERROR_ARGUMENT, "the integer does not fit in 64 bits");
}

}  // namespace

bool is_array(nb::handle object) { return tensor_of(object) != nullptr || route_of(object).way != Way::None; }

TensorRef try_array(nb::handle object, const tops_stream* stream) {
  if (const Tensor* tensor = as_tensor(object)) {
    check_in_scope(tensor->get());
    check_in_place(*tensor);
    return TensorRef(tops_tensor_retain(tensor->get()));
  }
  const Route route = route_of(object);
  if (route.way == Way::Buffer) return import_buffer(object);
  if (route.way == Way::Capsule) return import_capsule(object);
  if (route.way == Way::None) return nullptr;
  if (route.way == Way::Refused) fail(TOPS_ERROR_TYPE, read_text(objection_to(object.type())));
  if (route.is_torch) check_torch_state(object);
  TensorRef tensor =
      route.exchange != nullptr ? import_by_exchange(*route.exchange, object, stream) : nullptr;
  return tensor ? std::move(tensor) : import_dlpack(object, stream);
}

TensorRef Loans::borrow(nb::handle object) {
  if (as_tensor(object) != nullptr || is_number(object)) return nullptr;
  const Route route = route_of(object);
  if (route.way == Way::Buffer && count_ < buffers_.size()) {
    const tops_dtype extension = request_buffer(object, &buffers_[count_]);
    return wrap_buffer(buffers_[count_++], extension, nullptr);
  }
  if (route.way != Way::Dlpack || !route.is_torch || route.exchange == nullptr) return nullptr;
  TensorRef loan = borrow_by_exchange(*route.exchange, object);
  if (loan) check_torch_state(object);
  return loan;
}

TensorRef read_array(nb::handle object, const tops_stream* stream) {
  if (TensorRef tensor = try_array(object, stream)) return tensor;
  fail(TOPS_ERROR_ARGUMENT, "expected an array with __dlpack__, not " + class_name(object));
}

Tensor keep_array(nb::handle object, const tops_stream* stream) {
  TensorRef handle = read_array(object, stream);
  if (const Tensor* tensor = as_tensor(object))
    return {tensor->symbol ? nullptr : std::move(handle), tensor->origin, tensor->symbol};
  return hold(object, std::move(handle));
}

TensorRef read_operand(nb::handle object, const tops_stream* stream) {
  if (is_number(object)) return make_scalar(object);
  if (TensorRef tensor = try_array(object, stream)) return tensor;
  const nb::object number = plain_number(object);
  if (is_number(number)) return make_scalar(number);
  if (PyComplex_Check(number.ptr()))
    return make(tops_scalar_complex, PyComplex_RealAsDouble(number.ptr()),
                PyComplex_ImagAsDouble(number.ptr()));
  fail(TOPS_ERROR_ARGUMENT, "expected a number or an array with __dlpack__, not " + class_name(object));
}

}  // namespace tops::python
