#include "foreign.h"

#include <map>
#include <optional>

#include "values.h"

namespace tops::python {
namespace {

nb::object helper(const char* name) {
  static PyObject* module = nullptr;
  if (module == nullptr) module = nb::module_::import_("tensorops._foreign").release().ptr();
  return nb::handle(module).attr(name);
}

intptr_t address_of(nb::handle storage) {
  static PyObject* const data_ptr = PyUnicode_InternFromString("data_ptr");
  return nb::cast<intptr_t>(checked(PyObject_CallMethodNoArgs(storage.ptr(), data_ptr)));
}

// A PyTorch tensor keeps its shape when its storage shrinks. It has no negative strides.
void check_fits(const tops_tensor* x, nb::handle storage) {
  if (tops_tensor_count(x) == 0) return;
  int64_t span = 1;
  for (int axis = 0; axis < tops_tensor_rank(x); ++axis)
    span += (tops_tensor_shape(x)[axis] - 1) * tops_tensor_strides(x)[axis];
  const int64_t first =
      reinterpret_cast<intptr_t>(tops_tensor_data(x)) + tops_tensor_byte_offset(x) - address_of(storage);
  if (first + span * tops_dtype_size(tops_tensor_dtype(x)) > read_integer(storage.attr("nbytes")()))
    fail(TOPS_ERROR_ARGUMENT, "the tensor's storage was resized, and no longer holds its elements");
}

// Holding a PyTorch storage does not hold its memory, which `resize_` and `share_memory_` free. So the
// storage swaps its allocation with a placeholder storage that only points to the same memory. The
// placeholder then owns the memory, and they swap back when the last import is gone.
//
// No Python code runs between a look at `all` and a swap, so no other thread does.
class Pin {
 public:
  // Null where the storage must keep its allocation.
  static std::shared_ptr<Pin> of(nb::handle tensor, nb::handle storage) {
    nb::object placeholder = helper("placeholder_for")(tensor, storage);
    if (placeholder.is_none()) return nullptr;
    const Key key = {storage.ptr(), address_of(storage)};
    if (const auto found = all().find(key); found != all().end()) return found->second.lock();
    auto pin = std::make_shared<Pin>(key, std::move(placeholder));
    all().emplace(key, pin);
    pin->swap_allocation();
    return pin;
  }

  using Key = std::pair<PyObject*, intptr_t>;  // the storage and its memory

  Pin(Key key, nb::object placeholder)
      : key_(key), storage_(nb::borrow(key.first)), owner_(std::move(placeholder)) {}
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;

  ~Pin() {
    const nb::error_scope pending;
    all().erase(key_);
    try {
      if (is_swapped_ && address_of(storage_) == key_.second) swap_allocation();
    } catch (const std::exception&) {
      owner_.release();  // the storage may still point there
    }
  }

 private:
  static std::map<Key, std::weak_ptr<Pin>>& all() {
    static auto* const pins = new std::map<Key, std::weak_ptr<Pin>>;
    return *pins;
  }

  void swap_allocation() {
    static PyObject* const swap = PyUnicode_InternFromString("_swap_data_ptr_");
    checked(PyObject_CallMethodOneArg(storage_.ptr(), swap, owner_.ptr()));
    is_swapped_ = !is_swapped_;
  }

  Key key_;
  nb::object storage_;
  nb::object owner_;
  bool is_swapped_ = false;
};

// PyTorch is not imported for this: it is no dependency.
bool is_torch(nb::handle object) {
  static PyObject* last_other = nullptr;  // most calls write arrays of one type
  static PyObject* tensor_type = nullptr;
  if (object.type().is(tensor_type)) return true;
  if (object.type().is(last_other)) return false;
  if (tensor_type == nullptr) {
    if (nb::object found = helper("torch_tensor_type")(); found.is_type())
      tensor_type = found.release().ptr();
  }
  if (tensor_type != nullptr &&
      PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type)))
    return true;
  Py_XDECREF(std::exchange(last_other, object.type().inc_ref().ptr()));
  return false;
}

// All that PyTorch's C++ tensor holds.
void* implementation_of(nb::handle tensor) {
  static TypeAttribute cdata("_cdata");
  return PyLong_AsVoidPtr(cdata.get(tensor).ptr());
}

// PyTorch's Python functions would double the time of a small call, so its C++ ones are tried first. Each
// takes an at::Tensor, which is a pointer to the implementation. Null if there is none of that name.
template <class Result> using TorchFunction = Result (*)(void* const& tensor);
template <class Result> TorchFunction<Result> torch_function(const char* mangled) {
  return reinterpret_cast<TorchFunction<Result>>(PyLong_AsVoidPtr(helper("address_in_torch")(mangled).ptr()));
}

// Most tensors have no record for autograd and nothing pending, which those functions can tell at once.
bool is_surely_plain(nb::handle tensor) {
  static std::optional<TorchFunction<void*>> autograd_meta;  // torch::autograd::impl::get_autograd_meta
  static std::optional<TorchFunction<bool>> is_neg;          // at::native::is_neg
  static std::optional<TorchFunction<bool>> is_conj;         // at::native::is_conj
  if (!is_torch(tensor)) return false;
  if (!autograd_meta)
    autograd_meta = torch_function<void*>("_ZN5torch8autograd4impl17get_autograd_metaERKN2at10TensorBaseE");
  if (!is_neg) is_neg = torch_function<bool>("_ZN2at6native6is_negERKNS_6TensorE");
  if (!is_conj) is_conj = torch_function<bool>("_ZN2at6native7is_conjERKNS_6TensorE");
  void* const implementation = implementation_of(tensor);
  return *autograd_meta != nullptr && *is_neg != nullptr && *is_conj != nullptr &&
         (*autograd_meta)(implementation) == nullptr && !(*is_neg)(implementation) &&
         !(*is_conj)(implementation);
}

void raise_version(nb::handle tensor, void* implementation) {
  static std::optional<TorchFunction<void>> bump;  // torch::autograd::impl::bump_version
  if (!bump) bump = torch_function<void>("_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE");
  if (*bump == nullptr) {
    helper("raise_version")(tensor);
    return;
  }
  try {
    (*bump)(implementation);
  } catch (const std::exception&) {
    helper("raise_version")(tensor);  // an inference tensor, which has no version
  }
}

// NumPy will not resize an array that has a weak reference, even with refcheck=False.
nb::object forbid_resize(nb::handle array) {
  nb::object owner = nb::borrow(array);
  for (;;) {
    if (PyMemoryView_Check(owner.ptr())) {
      owner = owner.attr("obj");
    } else if (!is_numpy(owner, "ndarray")) {
      return {};
    } else if (nb::object base = owner.attr("base"); !base.is_none()) {
      owner = std::move(base);
    } else {
      return nb::weakref(owner);
    }
  }
}

}  // namespace

struct Origin {
  TensorRef import;           // of anything but a PyTorch tensor
  nb::object weak_reference;  // to the NumPy array that owns the memory

  nb::object alias;           // of a PyTorch tensor
  void* versioned = nullptr;  // the alias's implementation, if it has a version
  nb::object storage;
  std::shared_ptr<Pin> pin;
  intptr_t unpinned_address = 0;
};

Tensor hold(nb::handle array, TensorRef handle) {
  const tops_tensor* layout = handle.get();
  auto origin = std::make_shared<Origin>();
  if (is_torch(array)) {
    const nb::object parts = helper("alias_and_storage")(array);
    origin->alias = parts[0];
    origin->storage = parts[1];
    check_fits(layout, origin->storage);
    if (origin->alias.attr("is_inference")().is(Py_False))
      origin->versioned = implementation_of(origin->alias);
    origin->pin = Pin::of(origin->alias, origin->storage);
    if (!origin->pin) origin->unpinned_address = address_of(origin->storage);
  } else {
    origin->weak_reference = forbid_resize(array);
    origin->import = std::move(handle);
  }
  // The last user of the memory may be any thread, and may outlive the interpreter.
  const auto release = [](void* context) {
    if (const nb::gil_scoped_acquire gil; gil.is_valid())
      delete static_cast<std::shared_ptr<Origin>*>(context);
  };
  auto context = std::make_unique<std::shared_ptr<Origin>>(origin);
  TensorRef held = wrap_again(layout, tops_tensor_dtype(layout), release, context.get());
  std::ignore = context.release();
  return {std::move(held), std::move(origin)};
}

void check_in_place(const Tensor& tensor) {
  const Origin* origin = tensor.origin.get();
  if (origin != nullptr && origin->unpinned_address != 0 &&
      address_of(origin->storage) != origin->unpinned_address) {
    fail(TOPS_ERROR_ARGUMENT,
         "the PyTorch storage that this tensor came from was resized or moved; call from_dlpack again");
  }
}

AddressRange memory_of(nb::handle array) {
  if (is_torch(array)) {
    const auto range = nb::borrow<nb::tuple>(helper("storage_range")(array));
    return {read_integer(range[0]), read_integer(range[1])};
  }
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) {
    PyErr_Clear();
    return {};
  }
  const auto start = reinterpret_cast<intptr_t>(view.buf);
  AddressRange range = {start, start + (view.strides != nullptr ? view.itemsize : view.len)};
  for (int axis = 0; view.strides != nullptr && axis < view.ndim; ++axis)
    (view.strides[axis] < 0 ? range.begin : range.end) += (view.shape[axis] - 1) * view.strides[axis];
  PyBuffer_Release(&view);
  return range;
}

void check_torch_state(nb::handle tensor) {
  static TypeAttribute requires_grad("requires_grad");
  static TypeAttribute is_neg("is_neg");
  if (is_surely_plain(tensor)) return;
  if (requires_grad.get(tensor).is(Py_True)) {
    fail(TOPS_ERROR_ARGUMENT,
         "the tensor requires grad, and autograd cannot follow it here; pass tensor.detach()");
  }
  if (is_neg.call(tensor).is(Py_True))
    fail(TOPS_ERROR_ARGUMENT, "the tensor has a negation pending; pass tensor.resolve_neg()");
  if (nb::hasattr(tensor.type(), "is_conj") && tensor.attr("is_conj")().is(Py_True))
    fail(TOPS_ERROR_ARGUMENT, "the tensor has a conjugation pending; pass tensor.resolve_conj()");
}

void mark_written(nb::handle array) {
  if (const Tensor* tensor = as_tensor(array)) {
    const Origin* origin = tensor->origin.get();
    if (origin != nullptr && origin->versioned != nullptr) raise_version(origin->alias, origin->versioned);
  } else if (is_torch(array)) {
    raise_version(array, implementation_of(array));
  }
}

}  // namespace tops::python
