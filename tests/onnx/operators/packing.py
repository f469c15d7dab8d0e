"""Pack and Unpack. Both write numbers as digits, and read the digits back in groups of another size."""

from exchange import TYPES
from graph import maps

from tensorops import ops

from .common import arange, move_axis, reshape

WORD_BITS = {"uint8": 8, "uint32": 32}


def to_digits(x, radix, count):
    """Each number of the last axis becomes `count` digits, the least first."""
    shifted = ops.floor_divide(x[..., None], ops.pow(radix, arange(count)))
    return reshape(ops.remainder(shifted, radix), [*x.shape[:-1], x.shape[-1] * count])


def from_digits(x, radix, count):
    x = ops.pad(x, after=[-x.shape[-1] % count])
    groups = reshape(x, [*x.shape[:-1], x.shape[-1] // count, count])
    return ops.sum(ops.multiply(groups, ops.pow(radix, arange(count))), axes=[-1])


def coding(bits=None, radix=None, group_size=None):
    """The radix, and how many digits and how many bits a group has."""
    return (2**bits, 1, bits) if bits else (radix, group_size, (radix**group_size - 1).bit_length())


@maps("Pack")
def pack(x, *, axis, output_type, **attributes):
    radix, digits, bits = coding(**attributes)
    dtype = TYPES[output_type]
    groups = from_digits(move_axis(x, axis, -1), radix, digits)
    words = from_digits(to_digits(groups, 2, bits), 2, WORD_BITS[dtype])
    return ops.cast(move_axis(words, -1, axis), dtype=dtype)


@maps("Unpack")
def unpack(x, count, *, axis, **attributes):
    radix, digits, bits = coding(**attributes)
    groups = from_digits(to_digits(move_axis(x, axis, -1), 2, WORD_BITS[x.dtype]), 2, bits)
    codes = to_digits(groups, radix, digits)[..., : count.item()]
    return ops.cast(move_axis(codes, -1, axis), dtype="uint8")
