"""The methods of Tensor that are written in Python. The extension calls them."""

import array
import importlib
import math
import operator
from collections.abc import Iterator
from numbers import Number
from typing import Any, cast

from . import builtin
from ._errors import Error, ErrorCode
from ._native import Tensor, current_trace, default_stream, empty, is_array
from ._tracing import recording

# A repr of more than FULL_SIZE elements shows only EDGE entries at each end of an axis.
FULL_SIZE = 1000
EDGE = 3
# A tensor of high rank is still long after that, and shows no values.
MAX_SHOWN = 2000
# Above any extent, and far from overflowing.
FAR = 2**59
# The float8 types have so few values that a reader knows them by sight: 448 should not show as 450.
DIGITS = {"float8_e4m3fn": 5, "float8_e5m2": 5, "bfloat16": 3, "float16": 4, "float32": 7, "float64": 15}
# The types that NumPy has only through ml_dtypes, and the integers that carry their bits.
EXTENSION_TYPES = {"float8_e4m3fn": "uint8", "float8_e5m2": "uint8", "bfloat16": "uint16"}
# The complex types, and those of their parts.
PART_TYPES = {"complex64": "float32", "complex128": "float64"}


def transpose(x: Tensor) -> Tensor:
    return x.permute(range(x.ndim)[::-1])


def to(x: Tensor, device: str) -> Tensor:
    target = default_stream(device)
    if target.device == x.device:
        return x
    trace = current_trace()
    if trace is not None and trace.is_for_plan:
        # The plan copies its arguments to its own device before it runs, and its results from there after.
        source = trace.shown_on(x, trace.device) if x._is_symbol else x
        return trace.shown_on(builtin.copy(source, stream=default_stream(trace.device)), device)
    if trace is not None:
        default_stream(x.device).wait()
        return cast(Tensor, builtin.copy(x, stream=target))
    moved: Tensor = builtin.copy(x, out=empty(x.shape, x.dtype, device))
    # The copy is queued on the side that is not the CPU, and uses the CPU's memory until it ends.
    (target if x.device == "cpu" else default_stream(x.device)).wait()
    return moved


def _sliced(x: Tensor, axis: int, part: slice) -> Tensor:
    chosen = range(x.shape[axis])[part]
    if len(chosen) <= 1:
        start = chosen[0] if chosen else 0
        return x._slice(axis, start, start + len(chosen), 1)
    low, high = sorted((chosen[0], chosen[-1]))
    view = x._slice(axis, low, high + 1, abs(chosen.step))
    return view.flip(axis) if chosen.step < 0 else view


def _integer(key: Any) -> int:
    if isinstance(key, bool) or not hasattr(key, "__index__") or getattr(key, "ndim", 0) != 0:
        raise TypeError(f"an index is an integer, a slice, ... or None, not {type(key).__name__}")
    return operator.index(key)


def _position(key: Any, axis: int, extent: int) -> int:
    position = _integer(key)
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is outside axis {axis}, whose extent is {extent}")
    return position % extent


def _ranged(x: Tensor, axis: int, part: slice) -> Tensor:
    """As `_sliced`, for an axis whose extent is not known."""
    step = part.indices(0)[2]
    ends = [None if end is None else operator.index(end) for end in (part.start, part.stop)]
    if step < 0:
        x, ends = x.flip(axis), [None if end is None else -1 - end for end in ends]
    start, stop = ends[0] or 0, FAR if ends[1] is None else ends[1]
    return x._range(axis, *(max(-FAR, min(each, FAR)) for each in (start, stop, abs(step))))


def _index_by_names(x: Tensor, keys: list[Any]) -> Tensor:
    """For a symbol of a plan whose shape depends on the data. A run fails at an index out of range."""
    axis = 0
    for each in keys:
        if each is None:
            x = x._unsqueeze(axis)
        elif isinstance(each, slice):
            x = _ranged(x, axis, each)
        else:
            extent = x._extents[axis]
            position = _integer(each) if extent is None else _position(each, axis, extent)
            x = _ranged(x, axis, slice(position, position + 1 or None))._squeeze(axis)
            continue
        axis += 1
    return x


def index(x: Tensor, key: object) -> Tensor:
    """NumPy's basic indexing, which always gives a view."""
    keys = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, each in enumerate(keys) if each is ...] or [len(keys)]
    used = sum(each is not None and each is not ... for each in keys)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if used > x.ndim:
        raise IndexError(f"{used} indices are too many for a tensor of shape {x._extents}")
    keys[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (x.ndim - used)
    if not x._has_known_shape:
        return _index_by_names(x, keys)

    shape = []
    axis = 0
    for each in keys:
        if each is None:
            shape.append(1)
            continue
        if isinstance(each, slice):
            x = _sliced(x, axis, each)
            shape.append(x.shape[axis])
        else:
            position = _position(each, axis, x.shape[axis])
            x = x._slice(axis, position, position + 1, 1)
        axis += 1
    return x.reshape(shape)


def length(x: Tensor) -> int:
    if x.ndim == 0:
        raise TypeError("a tensor of rank 0 has no length")
    extent = x._extents[0]
    return x.shape[0] if extent is None else extent  # which says why it is not known


def rows(x: Tensor) -> Iterator[Tensor]:
    return (x[i] for i in range(length(x)))


def contains(x: Tensor, value: object) -> bool:
    """Python's own search would compare each row by identity, and never find one."""
    raise TypeError("`in` does not search a tensor; compare with ops.equal")


def equals(x: Tensor, other: object) -> object:
    """Python's own `==` would compare identities, and quietly say no."""
    if is_array(other) or isinstance(other, Number | list | tuple):
        raise TypeError("`==` and `!=` do not compare a tensor's elements; use ops.equal or ops.not_equal")
    return NotImplemented


def with_elements(x: Tensor) -> Tensor:
    """For a symbol this runs the ops that make it."""
    x = x._with_values()
    if x.is_shape_only:
        raise Error("the tensor has no elements, only a shape", ErrorCode.ARGUMENT)
    return x


def copy_now(x: Tensor, dtype: str | None = None) -> Tensor:
    """For a reader outside the package, who cannot wait for a trace to be run."""
    x = with_elements(x)
    with recording(None):
        copy: Tensor = builtin.copy(x) if dtype is None else builtin.cast(x, dtype=dtype)
    return copy


def compact_copy(x: Tensor) -> Tensor:
    """A copy in which the axes that are broadcast still take no memory."""
    distinct = x[tuple(slice(1 if stride == 0 else None) for stride in x.strides)]
    return copy_now(distinct).broadcast_to(x.shape)


def _nested(items: list[Any], shape: tuple[int, ...]) -> Any:
    for axis in range(len(shape) - 1, -1, -1):
        extent = shape[axis]
        items = [items[i * extent : (i + 1) * extent] for i in range(math.prod(shape[:axis]))]
    return items[0]


def tolist(x: Tensor) -> object:
    x = with_elements(x)
    if x.device != "cpu":
        with recording(None):
            x = to(x, "cpu")
    if x.dtype in PART_TYPES:  # which a memoryview cannot unpack
        parts = array.array("f" if x.dtype == "complex64" else "d", memoryview(copy_now(x)).tobytes())
        return _nested(list(map(complex, parts[::2], parts[1::2])), x.shape)
    if x.dtype == "float16" or x.dtype in EXTENSION_TYPES:
        x = copy_now(x, "float32")
    elif x.is_constant:  # which would give up its derived forms to lend its own memory
        x = copy_now(x)
    return memoryview(x).tolist()


def item(x: Tensor) -> float:
    if x.size != 1:
        raise Error(f"a tensor of shape {x.shape} is not one number", ErrorCode.SHAPE)
    return cast(float, tolist(with_elements(x).reshape()))


def as_bool(x: Tensor) -> bool:
    return bool(item(x))


def as_int(x: Tensor) -> int:
    return int(item(x))


def as_float(x: Tensor) -> float:
    return float(item(x))


def as_complex(x: Tensor) -> complex:
    return complex(item(x))


def formatted(x: Tensor, spec: str) -> str:
    return format(item(x), spec) if spec else str(x)


def as_array(x: Tensor, dtype: object = None, copy: bool | None = None) -> object:
    """NumPy comes here when the tensor has no buffer to give."""
    x = with_elements(x)
    if x.device != "cpu":
        raise Error(f"NumPy cannot read a tensor on {x.device}; use tensor.to('cpu')", ErrorCode.DEVICE)
    numpy = importlib.import_module("numpy")
    if x.dtype in EXTENSION_TYPES:
        if dtype is not None and numpy.dtype(dtype).name == x.dtype and numpy.dtype(dtype).isnative:
            bits = numpy.asarray(memoryview(x._reinterpret(EXTENSION_TYPES[x.dtype])))
            return (bits.copy() if copy else bits).view(dtype)
        if dtype is None or copy is False:
            ways = f"ask for a copy with dtype='float32', or for a view with dtype=ml_dtypes.{x.dtype}"
            raise Error(f"NumPy has no {x.dtype}; {ways}", ErrorCode.TYPE)
        x, copy = copy_now(x, "float32"), None
    if copy is None:  # which NumPy 1 does not take
        return numpy.asarray(memoryview(x), dtype)
    return numpy.array(memoryview(x), dtype, copy=copy)


def _cells(x: Tensor, shorten: bool) -> Any:
    """Nested lists of strings, with None for what is left out."""
    if x.ndim == 0:
        value = item(x)
        digits = DIGITS.get(PART_TYPES.get(x.dtype, x.dtype))
        return str(value if digits is None else type(value)(f"{value:.{digits}g}"))
    extent = x.shape[0]
    if not shorten or extent <= 2 * EDGE:
        return [_cells(row, shorten) for row in x]
    return [*_cells(x[:EDGE], shorten), None, *_cells(x[-EDGE:], shorten)]


def _width(cells: Any) -> int:
    return max(map(_width, cells)) if isinstance(cells, list) else len(cells or "")


def _layout(cells: Any, rank: int, width: int, indent: int) -> str:
    if cells is None:
        return "..."
    if rank == 0:
        return str(cells.rjust(width))
    parts = [_layout(each, rank - 1, width, indent + 1) for each in cells]
    if rank == 1:
        fit = max(1, (100 - indent) // (width + 2))
        parts = [", ".join(parts[i : i + fit]) for i in range(0, len(parts), fit)]
    return "[" + ("," + "\n" * max(1, rank - 1) + " " * (indent + 1)).join(parts) + "]"


def describe(x: Tensor) -> str:
    if not x._has_known_shape:
        return f"Tensor(<symbol>, shape={x._extents}, dtype={x.dtype!r})"
    shorten = x.size > FULL_SIZE
    shown = math.prod(min(extent, 2 * EDGE) if shorten else extent for extent in x.shape)
    has_values = not x.is_shape_only and 0 < shown <= MAX_SHOWN
    parts = ["<symbol>"] if x._is_symbol else []
    if has_values:
        cells = _cells(x, shorten)
        parts.append(_layout(cells, x.ndim, _width(cells), len("Tensor(")))
    if shorten or not has_values:
        parts.append(f"shape={x.shape}")
    parts.append(f"dtype={x.dtype!r}")
    if x.device != "cpu":
        parts.append(f"device={x.device!r}")
    return f"Tensor({', '.join(parts)})"
