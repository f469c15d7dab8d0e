"""What the extension must know of NumPy and PyTorch. Neither is imported: they are no dependencies."""

import importlib
import inspect
import sys
from typing import Any


def _class(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def torch_tensor_type() -> Any:
    return _class("torch", "Tensor")


def objection_to(kind: type) -> str | None:
    """Why the elements of an array subclass do not say all that it means."""
    name = kind.__name__
    if (ndarray := _class("numpy", "ndarray")) and issubclass(kind, ndarray):
        if hasattr(kind, "mask"):
            return f"this {name} has a mask, which would be ignored; pass array.filled(value) or array.data"
        has_units = hasattr(kind, "unit") or hasattr(kind, "units")
        if has_units or _overrides(kind, ndarray, "__array_ufunc__"):
            advice = "pass numpy.asarray(array) for its bare elements"
            return f"this {name} has units or arithmetic of its own, which would be ignored; {advice}"
    if (tensor := torch_tensor_type()) and issubclass(kind, tensor):
        if hasattr(kind, "get_mask"):
            return f"this {name} has a mask, which would be ignored; pass tensor.to_tensor(value)"
        if _overrides(kind, tensor, "__torch_dispatch__"):
            return f"this {name} cannot be shared: its class computes its elements; pass a plain tensor"
    return None


def _overrides(kind: type, base: type, name: str) -> bool:
    return getattr(kind, name, None) is not getattr(base, name, None)


def alias_and_storage(tensor: Any) -> tuple[Any, Any]:
    """An alias keeps the storage and the version when the tensor is given other data."""
    with sys.modules["torch"]._C.DisableTorchFunctionSubclass():
        alias = tensor.detach()
    return alias, alias.untyped_storage()


def storage_range(tensor: Any) -> tuple[int, int]:
    try:
        storage = tensor.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    except RuntimeError:  # as a sparse one has none
        return 0, 0


def placeholder_for(tensor: Any, storage: Any) -> Any:
    """A storage that points at the same memory and does not own it, or None where that cannot serve."""
    # PyTorch knows device, shared and page-locked memory by its allocation.
    if not tensor.is_cpu or storage.is_shared() or tensor.is_pinned():
        return None
    construct = getattr(sys.modules["torch"]._C, "_construct_storage_from_data_pointer", None)
    if construct is None or not hasattr(storage, "_swap_data_ptr_") or storage.nbytes() == 0:
        return None
    return construct(storage.data_ptr(), storage.device, storage.nbytes())


def address_in_torch(mangled_name: str) -> int:
    """Of one of PyTorch's C++ functions, or 0."""
    try:
        ctypes = importlib.import_module("ctypes")
        library = ctypes.CDLL(sys.modules["torch"]._C.__file__)
        function = library[mangled_name]
    except (ImportError, OSError, AttributeError):
        return 0
    return int(ctypes.cast(function, ctypes.c_void_p).value)


def raise_version(tensor: Any) -> None:
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def _consumer_is_torch() -> bool:
    frame = inspect.currentframe()
    # Past this module, and any wrappers that hand the request on.
    while frame and (frame.f_globals is globals() or frame.f_code.co_name == "__dlpack__"):
        frame = frame.f_back
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("torch.")


def needs_copy(read_only: bool, copy: object) -> bool:
    """Whether the consumer of a read-only or reversed tensor gets a copy.

    PyTorch writes to the first kind and aborts on the second, and DLPack has no way to ask what a consumer
    heeds. One that passes `copy`, as NumPy does, is trusted. A bare capsule could end up anywhere.
    """
    if _consumer_is_torch():
        if copy is False:
            fault = "ignores that a tensor is read-only" if read_only else "has no negative strides"
            raise BufferError(f"PyTorch {fault}, so it can only be given a copy")
        return True
    return copy is ... and (read_only or "torch" in sys.modules)
