"""Arguments and results, forward and backward."""

import itertools
import pickle

import numpy as np
import pytest
from support import floats, refused

import tensorops
from tensorops import ops

X = floats([0, 0], [3, 4], [6, 8])
X.flags.writeable = False


def test_inputs_go_by_position_or_name_and_none_leaves_one_out():
    x = floats(1, 5, 9)
    for result in (ops.clip(x, None, 4), ops.clip(x, max=4), ops.clip(max=4, min=None, x=x)):
        assert result.tolist() == [1, 4, 4]


@pytest.mark.parametrize(
    ("dtype", "number"),
    [("int64", 2**63 - 1), ("int64", -(2**63)), ("uint64", 2**64 - 1), ("float64", 0.1), ("uint8", True)],
)
def test_numbers_are_exact(dtype, number):
    result = ops.add(np.zeros(1, dtype), number)
    assert (result.dtype, result.item()) == (dtype, number)


@pytest.mark.parametrize("number", [np.float64(2), np.float32(2), np.int64(2), np.uint8(2), np.longdouble(2)])
def test_a_numpy_scalar_is_a_number(number):
    result = ops.multiply(np.ones(1, np.float16), number)
    assert (result.dtype, result.tolist()) == ("float16", [2])


def test_an_array_of_rank_0_is_a_tensor():
    assert ops.multiply(np.ones(1, np.float16), np.array(2, np.float64)).dtype == "float64"


@pytest.mark.parametrize("dtype", ["float16", np.float16, np.dtype("float16")])
def test_spellings_of_a_type(dtype):
    assert ops.cast(X, dtype=dtype).dtype == tensorops.empty(1, dtype).dtype == "float16"


@pytest.mark.parametrize("dtype", [bool, np.bool_, np.intc, np.longlong, np.double, np.half, np.ubyte])
def test_numpys_aliases_of_a_type(dtype):
    assert tensorops.empty(1, dtype).dtype == np.dtype(dtype).name


@pytest.mark.parametrize("axes", [0, -2, [0], (0,), range(1), np.int8(0), np.array([0]), np.array(0)])
def test_spellings_of_axes(axes):
    assert ops.sum(X, axes=axes).tolist() == [9, 12]


def test_none_omits_an_attribute_that_has_no_default():
    assert ops.sum(X, axes=None, dtype=None).tolist() == 21
    assert ops.argmax(X, axis=None).tolist() == 5


def test_none_is_refused_for_an_attribute_that_has_a_default():
    # In NumPy it would flatten.
    with refused("ARGUMENT", "concat: 'axis': it cannot be None"):
        ops.concat([X, X], axis=None)
    for name in tensorops.list_ops():
        for each in tensorops.describe_op(name).attributes:
            if each.default is not None:
                with refused("ARGUMENT", f"{name}: '{each.name}': it cannot be None"):
                    getattr(ops, name).backward(**{each.name: None})


def test_remembered_commands_do_not_mix_up_attributes():
    # More than are remembered, twice over.
    for radius in [*range(100), *range(100)]:
        i, _, _ = ops.radius_search(floats([0]), np.arange(100, dtype=np.float32)[:, None], radius=radius)
        assert len(i) == radius + 1


def test_out_is_written_and_returned():
    out = np.zeros((2, 3), np.float32).T
    assert ops.add(X, 1, out=out) is out
    assert ops.add(out, out, out=(out,)) is out
    assert out.tolist() == ((X + 1) * 2).tolist()


def test_none_in_out_asks_for_a_new_tensor():
    given = np.zeros((3, 1), np.int64)
    distances, indices = ops.knn(X, X, k=1, exclude_self=True, out=(None, given))
    assert indices is given
    assert (distances.tolist(), given.tolist()) == ([[5], [5], [5]], [[1], [0], [1]])


def test_backend():
    for backend in tensorops.list_backends():
        if backend.device_type == "cpu":
            assert ops.abs(floats(-1), backend=backend.name).tolist() == [1]
    with refused("NOT_FOUND", "abacus"):
        ops.abs(X, backend="abacus")
    with refused("NOT_FOUND", "abacus"):
        ops.abs.backward(grads=[X], inputs=[X], backend="abacus")


def test_backward_always_gives_a_tuple():
    (dx,) = ops.square.backward(grads=[floats(1, 1)], inputs=[floats(2, 3)])
    assert dx.tolist() == [4, 6]


def test_backward_sums_over_broadcast_axes():
    dx, dy = ops.multiply.backward(grads=[np.ones_like(X)], inputs=[X, floats(2, 3)])
    assert (dx.tolist(), dy.tolist()) == ([[2, 3]] * 3, [9, 12])


@pytest.mark.parametrize("y", [2, np.full(2, 2, np.int8)])
def test_numbers_and_integers_get_no_gradient(y):
    dx, dy = ops.multiply.backward(grads=[floats(1, 1)], inputs=[floats(5, 6), y])
    assert (dx.tolist(), dy) == ([2, 2], None)


@pytest.mark.parametrize("want", ["y", ["y"]])
def test_want_names_the_gradients(want):
    dx, dy = ops.multiply.backward(grads=[floats(1)], inputs=[floats(5), floats(7)], want=want)
    assert (dx, dy.tolist()) == (None, [5])


def test_slots_that_are_not_needed():
    dx, dy = ops.add.backward(grads=[X], inputs=[tensorops.shape_only(shape) for shape in (X.shape, 2)])
    assert (dx.tolist(), dy.tolist()) == (X.tolist(), [9, 12])
    dx, dy = ops.multiply.backward(grads=[X], inputs=[tensorops.shape_only(X.shape), 2])
    assert (dx.tolist(), dy) == ((2 * X).tolist(), None)
    dx, dy = ops.add.backward(grads=[X], inputs=[None, tensorops.shape_only(2)], want="y")
    assert (dx, dy.tolist()) == (None, [9, 12])
    with refused("SLOTS", "square.*x"):
        ops.square.backward(grads=[X], inputs=[tensorops.shape_only(X.shape)])


def test_backward_reads_the_outputs():
    query = floats([3, 3])
    outputs = ops.knn(query, X, k=1)
    dq, dbase = ops.knn.backward(grads=[floats([1])], inputs=[query, X], outputs=outputs, k=1)
    assert (dq.tolist(), dbase.tolist()) == ([[0, -1]], [[0, 0], [0, 1], [0, 0]])


@pytest.mark.parametrize(("accumulate", "expected"), [(False, [7, 5]), (True, [107, 105]), (["y"], [7, 105])])
def test_accumulate(accumulate, expected):
    out = (floats(100), floats(100))
    inputs = [floats(5), floats(7)]
    dx, dy = ops.multiply.backward(grads=[floats(1)], inputs=inputs, out=out, accumulate=accumulate)
    assert dx is out[0] and dy is out[1]
    assert [dx.item(), dy.item()] == expected


BAD_CALLS = [
    ("SLOTS", "add.*y", lambda: ops.add(X)),
    ("SLOTS", "add: takes at most 2", lambda: ops.add(X, X, X)),
    ("SLOTS", "add: input 'x' is given twice", lambda: ops.add(X, X, x=X)),
    ("SLOTS", "add", lambda: ops.add(X, X, out=(X.copy(), X.copy()))),
    ("ARGUMENT", "add: input 'y': .* not str", lambda: ops.add(X, "one")),
    ("ARGUMENT", "add: input 'y': .* not list", lambda: ops.add(X, [1, 2])),
    ("ARGUMENT", "add: input 'y': .* not object", lambda: ops.add(X, object())),
    ("ARGUMENT", "add: input 'y': .* not numpy.timedelta64", lambda: ops.add(X, np.timedelta64(1, "ns"))),
    ("ARGUMENT", "add: input 'y': .*64 bits", lambda: ops.add(X, 2**64)),
    ("ARGUMENT", "add: input 'y': .*64 bits", lambda: ops.add(X, -(2**63) - 1)),
    ("SLOTS", "add.*out.*scalar", lambda: ops.add(X, X, out=1.0)),
    ("ARGUMENT", "add.*read-only", lambda: ops.add(X.copy(), 1, out=X)),
    ("ARGUMENT", "add: input 'y'", lambda: ops.add(X, tensorops.Tensor.__new__(tensorops.Tensor))),
    ("ARGUMENT", "add: 'stream'", lambda: ops.add(X, X, stream=tensorops.Stream.__new__(tensorops.Stream))),
    ("ARGUMENT", "add: 'stream': .* not int", lambda: ops.add(X, X, stream=0)),
    ("ARGUMENT", "add: 'backend': .* not int", lambda: ops.add(X, X, backend=0)),
    ("NOT_FOUND", "add: no slot is called 'z'", lambda: ops.add(X, X, want="z")),
    ("SHAPE", r"add.*\[3, 2\].*\[2, 3\]", lambda: ops.add(X, X.T)),
    ("SHAPE", "add.*out", lambda: ops.add(X, X, out=floats(0))),
    ("NOT_FOUND", "cdist.*metrc.*metric", lambda: ops.cdist(X, X, metrc="dot")),
    ("ARGUMENT", "cdist.*euclid", lambda: ops.cdist(X, X, metric="euclid")),
    ("ARGUMENT", "cdist.*metric", lambda: ops.cdist(X, X, metric=2)),
    ("ARGUMENT", "cdist.*metric.*null", lambda: ops.cdist(X, X, metric="dot\0")),
    ("ARGUMENT", "cdist.*metric.*not valid", lambda: ops.cdist(X, X, metric="\ud800")),
    ("ARGUMENT", "cdist.*'p'", lambda: ops.cdist(X, X, p=10**400)),
    # What means something else in PyTorch or NumPy, and would be ignored or misread here.
    ("ARGUMENT", "cdist: p is given.*euclidean, not minkowski", lambda: ops.cdist(X, X, p=1)),
    ("ARGUMENT", "knn: p is given", lambda: ops.knn(X, X, k=1, metric="dot", p=3)),
    ("ARGUMENT", "distance: eps is given", lambda: ops.distance(X, X, metric="cosine_similarity", eps=1e-8)),
    ("ARGUMENT", "pad: value is given, but no width", lambda: ops.pad(X, 1)),
    ("TYPE", "layer_norm: weight.*float", lambda: ops.layer_norm(X, 2)),
    ("TYPE", "rms_norm: weight.*float", lambda: ops.rms_norm(X, 2)),
    ("ARGUMENT", "knn.*k", lambda: ops.knn(X, X)),
    ("ARGUMENT", "knn.*k", lambda: ops.knn(X, X, k=1.5)),
    ("ARGUMENT", "knn.*k.*64 bits", lambda: ops.knn(X, X, k=2**63)),
    ("ARGUMENT", "sum.*axes.*not str", lambda: ops.sum(X, axes=[0, "1"])),
    ("SHAPE", "sum.*axis", lambda: ops.sum(X, axes=2)),
    ("SHAPE", "sum.*axes.*too many", lambda: ops.sum(X, axes=itertools.count())),
    ("NOT_FOUND", "cast.*float32", lambda: ops.cast(X, dtype="flaot32")),
    ("ARGUMENT", "abs: backward takes keywords", lambda: ops.abs.backward(X)),
    ("SLOTS", "abs", lambda: ops.abs.backward(inputs=[X])),
    ("SLOTS", "abs: accumulate", lambda: ops.abs.backward(grads=[X], inputs=[X], accumulate=True)),
    ("NOT_FOUND", "abs: no slot is called 'z'", lambda: ops.abs.backward(grads=[X], inputs=[X], want="z")),
    ("UNSUPPORTED", "equal", lambda: ops.equal.backward(grads=[X], inputs=[X, X])),
    ("SHAPE", None, lambda: tensorops.empty(-1)),
    ("SHAPE", None, lambda: tensorops.empty((2**40, 2**40))),
    ("SHAPE", None, lambda: tensorops.empty([1] * 17)),
    ("MEMORY", None, lambda: tensorops.empty(2**58)),
    ("NOT_FOUND", "abacus", lambda: tensorops.empty(1, device="abacus")),
    ("ARGUMENT", "not float", lambda: tensorops.from_dlpack(1.0)),
    ("ARGUMENT", "not NoneType", lambda: tensorops.from_dlpack(None)),
]


@pytest.mark.parametrize(("code", "pattern", "call"), BAD_CALLS)
def test_a_bad_call_names_its_cause(code, pattern, call):
    with refused(code, pattern):
        call()
    assert ops.add(floats(1), 1).item() == 2


def test_a_refused_call_writes_nothing():
    distances = np.full((3, 1), 7, np.float32)
    with refused("SHAPE", "indices"):
        ops.knn(X, X, k=1, out=(distances, np.zeros((3, 2), np.int64)))
    line = floats(1, 2, 3)
    with refused("OVERLAP"):
        ops.negative(line[:2], out=line[1:])
    assert (distances.tolist(), line.tolist()) == ([[7]] * 3, [1, 2, 3])


@pytest.mark.parametrize("name", tensorops.list_ops())
def test_any_argument_gives_a_result_or_an_error(name):
    op, info = getattr(ops, name), tensorops.describe_op(name)
    oddities = [None, -1, 2**70, np.nan, "", b"", {}, [[]], [None] * 70, object(), int, X, X[:0], ops.sum(X)]
    inputs = [X for slot in info.inputs if not slot.optional]
    required = {each.name: (*each.choices, 1)[0] for each in info.attributes if each.required}
    passes = {
        op: {slot.name: X for slot in info.inputs[: len(inputs)]},
        op.backward: {"grads": [X], "inputs": inputs},
    }
    refusals = 0
    for function, usual in passes.items():
        for keyword, value in itertools.product(function.__signature__.parameters, oddities):
            try:
                function(**usual | required | {keyword: value})
            except tensorops.Error as error:
                assert name in str(error) and error.code != tensorops.ErrorCode.INTERNAL
                refusals += 1
    assert refusals > len(oddities)


def test_an_error_survives_pickling():
    with refused("SHAPE") as caught:
        ops.add(X, X.T)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.code) == (tensorops.Error, str(caught.value), caught.value.code)
