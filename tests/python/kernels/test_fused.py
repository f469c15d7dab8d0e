import pytest
from drawing import assert_same_bits, elements, laid_out, shape_of

from tensorops import compile, ops

# Each takes the chain's last value and any two earlier ones.
LINKS = [
    lambda x, y, _: ops.add(x, y),
    lambda x, y, _: ops.subtract(y, x),
    lambda x, y, _: ops.multiply(x, y),
    lambda x, y, _: ops.maximum(y, x),
    lambda x, y, z: ops.where(ops.less(x, y), z, x),
    lambda x, y, z: ops.where(ops.greater(y, z), x, 0.5),
    lambda x, *_: ops.multiply(x, x),
    lambda x, *_: ops.divide(x, 3.0),
    lambda x, *_: ops.abs(x),
    lambda x, *_: ops.clip(x, min=-2.0, max=3.0),
    lambda x, *_: ops.tanh(x),
    lambda x, *_: ops.round(x),
    lambda x, *_: ops.cast(ops.cast(x, dtype="float16"), dtype="float32"),
    lambda x, y, _: ops.cast(ops.add(ops.cast(x, dtype="float64"), y), dtype="float32"),
    lambda x, y, z: ops.where(ops.less(y, z), ops.add(ops.tanh(x), y), ops.abs(z)),
]
ENDS = {
    "float32": lambda x: x,
    "uint8": lambda x: ops.cast(x, dtype="uint8"),
    "bool": lambda x: ops.greater(x, 0.25),
    "sum": lambda x: ops.sum(x, axes=-1),
    "count": lambda x: ops.count_nonzero(ops.greater(x, 0.25)),
    "any": lambda x: ops.any(ops.greater(x, 2.5), axes=0),
    "norm": lambda x: ops.vector_norm(x, axes=-1),
    "cubic norm": lambda x: ops.vector_norm(x, axes=-1, ord=3),
}


@pytest.mark.parametrize("end", ENDS)
def test_a_chain_has_the_bits_of_its_eager_calls(rng, end):
    for _ in range(150):
        links = [(rng.choice(LINKS), *rng.integers(3 + i, size=2)) for i in range(rng.integers(2, 9))]

        def chain(*inputs, links=links):
            values = [ops.cast(each, dtype="float32") for each in inputs]
            for link, y, z in links:
                values.append(link(values[-1], values[y], values[z]))
            return ENDS[end](values[-1])

        shape = shape_of(rng, 20_000)
        types = rng.choice(["float32", "float32", "float16", "uint8"], 3)
        inputs = [elements(rng, *each) for each in zip((shape[-1:], shape, shape), types, strict=True)]
        inputs = [laid_out(rng, each) if rng.random() < 0.2 else each for each in inputs]
        assert_same_bits(compile(chain)(*inputs), chain(*inputs))
