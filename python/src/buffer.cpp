#include "buffer.h"

#include <array>
#include <bit>
#include <string_view>

#include "dlpack.h"
#include "stream.h"
#include "trace.h"
#include "values.h"

namespace tops::python {
namespace {

struct Format {
  tops_dtype dtype;
  const char* exported;
  std::string_view accepted;  // the size of `l` and `n` varies, so the item size decides among these
};

constexpr std::string_view kSigned = "bhilqn";
constexpr std::string_view kUnsigned = "BHILQN";
constexpr bool kLongIs64 = sizeof(long) == 8;  // NumPy's own int64 is then `l`
constexpr std::array<Format, 14> kFormats = {{{TOPS_FLOAT32, "f", "f"},
                                              {TOPS_FLOAT64, "d", "d"},
                                              {TOPS_FLOAT16, "e", "e"},
                                              {TOPS_BOOL, "?", "?"},
                                              {TOPS_INT64, kLongIs64 ? "l" : "q", kSigned},
                                              {TOPS_INT32, "i", kSigned},
                                              {TOPS_INT16, "h", kSigned},
                                              {TOPS_INT8, "b", kSigned},
                                              {TOPS_UINT8, "B", kUnsigned},
                                              {TOPS_UINT16, "H", kUnsigned},
                                              {TOPS_UINT32, "I", kUnsigned},
                                              {TOPS_UINT64, kLongIs64 ? "L" : "Q", kUnsigned},
                                              {TOPS_COMPLEX64, "Zf", "F"},
                                              {TOPS_COMPLEX128, "Zd", "D"}}};

tops_dtype dtype_of(const Py_buffer& view) {
  constexpr bool kLittle = std::endian::native == std::endian::little;
  const std::string_view whole = view.format != nullptr ? view.format : "B";
  for (const Format& format : kFormats) {
    if (whole.size() == 1 && whole[0] == format.exported[0] && format.exported[1] == 0 &&
        tops_dtype_size(format.dtype) == view.itemsize)
      return format.dtype;
  }
  if (whole.find_first_of(kLittle ? ">!" : "<") == 0) {
    fail(TOPS_ERROR_TYPE, "the array is not in this machine's byte order");
  }
  const std::string_view code = whole.substr(whole.find_first_of("@=<>!") == 0 ? 1 : 0);
  for (const Format& format : kFormats) {
    const bool is_accepted =
        code.size() == 1 ? format.accepted.find(code[0]) != std::string_view::npos : code == format.exported;
    if (is_accepted && tops_dtype_size(format.dtype) == view.itemsize) return format.dtype;
  }
  fail(TOPS_ERROR_TYPE,
       "no element type matches the array's, whose buffer format is '" + std::string(whole) + "'");
}

// The last user of the memory may be any thread, and may outlive the interpreter.
void release_imported(void* context) {
  const std::unique_ptr<Py_buffer> view(static_cast<Py_buffer*>(context));
  if (const nb::gil_scoped_acquire gil; gil.is_valid()) PyBuffer_Release(view.get());
}

const char* exported_format(tops_dtype dtype) {
  for (const Format& format : kFormats) {
    if (format.dtype == dtype) return format.exported;
  }
  return nullptr;
}

// The type of a NumPy array whose elements are ml_dtypes' and ours too, else TOPS_DTYPE_NONE.
tops_dtype extension_type(nb::handle array) {
  if (!is_numpy(array, "ndarray")) return TOPS_DTYPE_NONE;
  const nb::object type = array.attr("dtype");
  tops_dtype dtype = TOPS_DTYPE_NONE;
  tops_error_release(tops_dtype_find(read_text(type.attr("name")), &dtype));
  return type.attr("isnative").is(Py_True) && exported_format(dtype) == nullptr ? dtype : TOPS_DTYPE_NONE;
}

const char* objection_to_export(const tops_tensor* tensor, int flags) {
  if (tops_tensor_kind(tensor) != TOPS_KIND_DENSE) return "the tensor has no elements, only a shape";
  if (!is_cpu(tops_tensor_device(tensor))) return "the tensor is not on the CPU";
  if (exported_format(tops_tensor_dtype(tensor)) == nullptr) return "buffers have no format for this type";
  if ((flags & PyBUF_WRITABLE) != 0 && tops_tensor_is_read_only(tensor) != 0)
    return "the tensor is read-only";
  return nullptr;
}

bool has_order(const Py_buffer* view, int flags) {
  const auto asks = [flags](int request) { return (flags & request) == request; };
  if (!asks(PyBUF_STRIDES) || asks(PyBUF_C_CONTIGUOUS)) return PyBuffer_IsContiguous(view, 'C') != 0;
  if (asks(PyBUF_F_CONTIGUOUS)) return PyBuffer_IsContiguous(view, 'F') != 0;
  return !asks(PyBUF_ANY_CONTIGUOUS) || PyBuffer_IsContiguous(view, 'A') != 0;
}

int refuse_export(Py_buffer* view, const char* reason) {
  view->obj = nullptr;
  PyErr_SetString(PyExc_BufferError, reason);
  return -1;
}

// What a buffer holds, or null after an exception. Were that an imported tensor itself, each round trip would
// keep the one before it alive. A constant lends its elements, or a copy of them, for as long as this lasts.
nb::object owner_for_export(PyObject* self) noexcept {
  try {
    if (Trace* trace = current_trace()) trace->note_export(tensor_of(self));
    const bool is_own = !as_tensor(self)->origin && !is_constant(tensor_of(self));
    return is_own ? nb::borrow(self) : to_python(through_dlpack(self));
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
  return {};
}

}  // namespace

tops_dtype request_buffer(nb::handle object, Py_buffer* view) {
  if (PyObject_GetBuffer(object.ptr(), view, PyBUF_RECORDS_RO) == 0) return TOPS_DTYPE_NONE;
  nb::python_error cause;
  const tops_dtype dtype = extension_type(object);
  if (dtype == TOPS_DTYPE_NONE)
    fail_from(cause, TOPS_ERROR_TYPE, "this " + class_name(object) + " cannot be shared");
  const nb::object bits = object.attr("view")(nb::str("u{}").format(tops_dtype_size(dtype)));
  if (PyObject_GetBuffer(bits.ptr(), view, PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  return dtype;
}

TensorRef wrap_buffer(Py_buffer& view, tops_dtype extension, void (*release)(void* view)) {
  const tops_dtype dtype = extension != TOPS_DTYPE_NONE ? extension : dtype_of(view);
  if (view.ndim > PyBUF_MAX_NDIM) fail(TOPS_ERROR_SHAPE, "the array has too many axes");
  std::array<int64_t, PyBUF_MAX_NDIM> shape;
  std::array<int64_t, PyBUF_MAX_NDIM> strides;
  for (int axis = 0; axis < view.ndim; ++axis) {
    shape[axis] = view.shape[axis];
    if (view.strides == nullptr) continue;  // ctypes leaves them out
    strides[axis] = view.strides[axis] / view.itemsize;
    if (shape[axis] > 1 && view.len > 0 && view.strides[axis] % view.itemsize != 0) {
      fail(TOPS_ERROR_SHAPE,
           "the stride of axis " + std::to_string(axis) + " is not a whole number of elements");
    }
  }
  const tops_wrap_options options = {sizeof options, view.readonly, nullptr, 0, release, &view};
  return make(tops_tensor_wrap, view.buf, dtype, view.ndim, shape.data(),
              view.strides != nullptr ? strides.data() : nullptr, &options);
}

TensorRef import_buffer(nb::handle object) {
  auto storage = std::make_unique<Py_buffer>();
  const tops_dtype extension = request_buffer(object, storage.get());
  std::unique_ptr<Py_buffer, decltype(&release_imported)> view(storage.release(), release_imported);
  TensorRef tensor = wrap_buffer(*view, extension, release_imported);
  std::ignore = view.release();
  return tensor;
}

int export_buffer(PyObject* self, Py_buffer* view, int flags) noexcept {
  const tops_tensor* tensor = tensor_of(self);
  if (const char* reason = objection_to_export(tensor, flags)) return refuse_export(view, reason);
  const int rank = tops_tensor_rank(tensor);
  *view = {};
  nb::object owner = owner_for_export(self);
  if (!owner.is_valid()) return -1;
  view->buf = tops_tensor_data(tensor_of(owner));
  view->itemsize = tops_dtype_size(tops_tensor_dtype(tensor));
  view->readonly = tops_tensor_is_read_only(tensor);
  view->ndim = rank;
  if (__builtin_mul_overflow(tops_tensor_count(tensor), view->itemsize, &view->len)) {
    return refuse_export(view, "the tensor's size in bytes overflows");
  }
  auto* dims = PyMem_New(Py_ssize_t, 2 * static_cast<size_t>(rank));
  if (dims == nullptr) return refuse_export(view, "out of memory");
  view->internal = view->shape = dims;
  view->strides = dims + rank;
  for (int axis = 0; axis < rank; ++axis) {
    view->shape[axis] = tops_tensor_shape(tensor)[axis];
    // A stride that is never stepped may have any value.
    if (__builtin_mul_overflow(tops_tensor_strides(tensor)[axis], view->itemsize, &view->strides[axis]))
      view->strides[axis] = 0;
  }
  if (!has_order(view, flags)) {
    PyMem_Free(dims);
    return refuse_export(view, "the tensor is not contiguous in the order that was asked for");
  }
  if ((flags & PyBUF_FORMAT) != 0)
    view->format = const_cast<char*>(exported_format(tops_tensor_dtype(tensor)));
  if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) view->strides = nullptr;
  if ((flags & PyBUF_ND) == 0) {
    view->ndim = 1;
    view->shape = nullptr;
  }
  view->obj = owner.release().ptr();
  return 0;
}

void release_exported_buffer(PyObject*, Py_buffer* view) noexcept { PyMem_Free(view->internal); }

}  // namespace tops::python
