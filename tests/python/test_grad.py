"""tensorops.grad, against derivatives worked out on paper."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import floats, refused

from tensorops import checkpoint, compile, detach, grad, ops, value_and_grad


def dot(x, y):
    return ops.sum(ops.multiply(x, y))


def layer_loss(params, x):
    return ops.mean(ops.square(ops.tanh(ops.add(ops.matmul(x, params["w"].T), params["b"][0]))))


@pytest.mark.parametrize(
    "make",
    [
        value_and_grad,
        lambda f: compile(value_and_grad(f)),
        lambda f: value_and_grad(compile(f)),
        lambda f: lambda params, x: (f(params, x), grad(f)(params, x=x)),
    ],
    ids=["alone", "in compile", "of compile", "grad"],
)
def test_a_layer(make):
    rng = np.random.default_rng(0)
    function = make(layer_loss)
    for _ in range(2):
        w, b, x = rng.normal(size=(3, 4)), rng.normal(size=3), rng.normal(size=(5, 4))
        value, grads = function({"w": w, "b": [b, None]}, x)
        h = np.tanh(x @ w.T + b)
        dz = 2 * h * (1 - h**2) / h.size
        assert_allclose(value, np.mean(h**2), rtol=1e-13)
        assert_allclose(grads["w"], dz.T @ x, rtol=0, atol=1e-14)
        assert_allclose(grads["b"][0], dz.sum(0), rtol=0, atol=1e-14)
        assert grads["b"][1] is None


def test_argnums():
    x, y = floats(1, 2), floats(3, 4)
    assert grad(dot, 1)(x, y).tolist() == grad(argnums=-1)(dot)(x, y).tolist() == [1, 2]
    assert [each.tolist() for each in grad(dot, (1, 0, 1))(x, y)] == [[1, 2], [3, 4], [1, 2]]
    assert [each.tolist() for each in grad(dot, (0,))(x, y)] == [[3, 4]]


@pytest.mark.parametrize("wrap", [lambda f: f, compile], ids=["alone", "in compile"])
def test_only_the_way_through_the_argument_counts(wrap):
    def partials(x):
        closed = grad(lambda a: dot(a, x))(x)
        return grad(dot)(x, x), closed, *grad(dot, (0, 1))(x, x), grad(lambda a: dot(a, a))(x)

    assert [each.tolist() for each in wrap(partials)(floats(3))] == [[3], [3], [3], [3], [6]]


def test_the_gradient_by_a_result_a_view_and_an_array_from_outside():
    weight = floats(1, 2)
    cube = grad(lambda a: ops.sum(ops.cube(a)))
    fast = compile(lambda x: (cube(ops.add(x, 1)), cube(x[::-2]), cube(weight)))
    assert [each.tolist() for each in fast(floats(1, 2, 3))] == [[12, 27, 48], [27, 3], [3, 12]]
    weight[0] = 3
    assert fast(floats(1, 2, 3))[2].tolist() == [27, 12]


def test_views_scatter_their_gradient():
    x = np.arange(6, dtype=np.float32).reshape(2, 3).T
    gradient = grad(lambda x: ops.add(dot(x[::-2, 1], floats(5, 7)), ops.sum(x[0].broadcast_to(3, 2))))(x)
    assert gradient.tolist() == [[3, 10], [0, 0], [0, 5]]


def test_what_the_value_does_not_depend_on_gets_zeros():
    x, constant = floats(1, 2), np.array(4, np.float32)
    assert grad(lambda x, y: ops.sum(y))(x, x).tolist() == [0, 0]
    assert [each.tolist() for each in value_and_grad(lambda x: constant)(x)] == [4, [0, 0]]
    assert [each.tolist() for each in value_and_grad(lambda x: x)(constant)] == [4, 1]


def test_detach():
    x = floats(3)
    assert grad(lambda x: dot(x, detach({"x": x, "n": 1})["x"]))(x).tolist() == [3]
    assert np.shares_memory(detach(x), x)


def test_frozen_arguments_cost_nothing():
    arguments = {"w": np.ones((3, 4)), "b": [np.ones(3)]}, np.ones((5, 4))
    both = grad(lambda p, x: layer_loss(p, ops.exp(x)), (0, 1)).plan(*arguments)
    first = grad(lambda p, x: layer_loss(p, ops.exp(x))).plan(*arguments)
    assert first.command_count < both.command_count


def test_python_floats_become_arrays():
    sine = grad(ops.sin)
    assert [sine(x).item() for x in (0.0, 1.0)] == pytest.approx([1, math.cos(1)], rel=1e-15)
    assert sine.compile_count == 1
    assert sine.plan(2.0) is sine.plan(3.0)
    assert sine.plan(2.0)(0.0).item() == 1
    gradients = grad(lambda p: ops.multiply(*p))([np.float32(2), np.float32(3)])
    assert [(each.dtype, each.item()) for each in gradients] == [("float32", 3), ("float32", 2)]


def test_has_aux_and_out():
    def f(x):
        return dot(x, x), {"best": ops.argmax(x)}

    x, out = floats(1, 3), floats(0, 0)
    gradient, aux = grad(f, has_aux=True)(x, out=(out, None))
    assert gradient is out
    assert (out.tolist(), aux["best"].item()) == ([2, 6], 1)
    (value, aux), gradient = value_and_grad(has_aux=True)(f)(x)
    assert (value.item(), aux["best"].item(), gradient.tolist()) == (10, 1, [2, 6])


def test_a_step_reads_the_old_parameters_and_writes_the_new():
    @compile
    def step(a, b):
        value, (da, db) = value_and_grad(dot, (0, 1))(a, b)
        ops.sgd(a, da, 1, out=a)
        ops.sgd(b, db, 1, out=b)
        return value

    a, b = floats(5), floats(2)
    assert [step(a, b).item(), step(a, b).item(), a[0], b[0]] == [10, -9, 6, -6]
    a[0], b[0] = 5, 2
    values = compile(lambda a, b: [step(a, b), step(a, b)])(a, b)
    assert [*map(float, values), a[0], b[0]] == [10, -9, 6, -6]


def test_an_outer_gradient_passes_an_inner_value_and_an_inner_gradient():
    square = value_and_grad(lambda x: dot(x, x))
    assert grad(lambda x: square(x)[0])(floats(3)).tolist() == [6]
    assert grad(lambda x: dot(x, detach(square(x)[1])))(floats(3)).tolist() == [6]
    assert grad(lambda x: dot(x, square(x)[1]))(floats(3)).tolist() == [12]
    assert grad(grad(ops.sin))(1.0).item() == pytest.approx(-math.sin(1), rel=1e-15)


def test_a_hessian_times_a_vector_at_several_shapes():
    def f(x, a):
        return ops.sum(ops.cube(ops.matmul(a, x.reshape(-1, 1))))

    product = grad(lambda x, a, v: dot(grad(f)(x, a), v))
    rng = np.random.default_rng(0)
    for rows, width in [(3, 2), (5, 4), (1, 3)]:
        x, a, v = (rng.integers(-3, 4, shape).astype(float) for shape in (width, (rows, width), width))
        assert_array_equal(product(x, a, v), a.T @ (6 * (a @ x) * (a @ v)))
    assert product.plan_count == 1


def test_a_second_gradient_that_is_not_known_is_refused():
    with refused("UNSUPPORTED", "softmax"):
        grad(lambda x: ops.sum(grad(lambda y: dot(ops.softmax(y), y))(x)))(floats(1, 2))


def test_a_checkpoint_saves_memory_and_changes_no_bit():
    def layers(x, w):
        for _ in range(4):
            x = ops.tanh(ops.matmul(x, w))
        return x

    def loss(block, w, x):
        for _ in range(6):
            x = block(x, w=w)
        return ops.sum(x)

    rng = np.random.default_rng(0)
    w = rng.normal(size=(16, 16)) / 4
    kept, recomputed = (grad(functools.partial(loss, each)) for each in (layers, checkpoint(layers)))
    for rows in (256, 100, 7):
        x = rng.normal(size=(rows, 16))
        assert_array_equal(recomputed(w, x), kept(w, x))
    assert recomputed.arena_bytes < 0.6 * kept.arena_bytes
    assert recomputed.plan(w, x).peak_bytes < kept.plan(w, x).peak_bytes
    assert_array_equal(checkpoint(layers)(x, w), compile(checkpoint(layers))(x, w))
    with refused("ARGUMENT", "expected a function"):
        checkpoint(None)


def test_a_checkpoint_that_reads_values_or_raises():
    @checkpoint
    def scaled(x):
        y = ops.square(x)
        if y.item() > 10:
            raise ValueError
        return ops.multiply(ops.square(y), y.item())

    def loss(x):
        try:
            return ops.sum(scaled(x))
        except ValueError:
            return ops.sum(x)

    assert [grad(loss)(floats(x)).item() for x in (2, 4)] == [128, 1]


def overwrite(x):
    y = ops.multiply(x, 3)
    tail = y[1:]
    ops.square(x[:1], out=y[2:])
    ops.add(y, 1, out=y)
    return dot(tail, floats(1, 10))


@pytest.mark.parametrize("is_held", [False, True])
def test_a_gradient_passes_a_write_to_a_result(is_held):
    x, function = floats(2, 3, 4), value_and_grad(overwrite)
    value, gradient = (function.plan(x) if is_held else function)(x)
    assert (value.item(), gradient.tolist()) == (60, [40, 3, 0])


def test_a_write_to_a_result_that_has_been_read_is_no_way_for_a_gradient():
    def f(x):
        y = ops.exp(x)
        y.tolist()
        return ops.sum(ops.square(y, out=y))

    with refused("UNSUPPORTED", "no gradient passes a write"):
        grad(f)(floats(1, 2))


def test_gradients_that_are_equal_are_written_apart():
    @compile
    def f(a, b):
        da, db = grad(lambda a, b: dot(ops.add(a, b), floats(1, 2)), (0, 1))(a, b)
        return ops.negative(da, out=da), db

    assert [each.tolist() for each in f(floats(0, 0), floats(0, 0))] == [[-1, -2], [1, 2]]


@pytest.mark.parametrize(
    "write",
    [
        lambda x: ops.square(x, out=floats(0, 0)),
        lambda x: ops.square(x, out=x),
        lambda x: (ops.copy(floats(5), out=x[:1]), x)[1],
    ],
    ids=["elsewhere", "in place", "of a constant"],
)
def test_a_way_through_a_write_is_refused(write):
    with refused("UNSUPPORTED", "no gradient passes a write"):
        grad(lambda x: ops.sum(write(x)))(floats(1, 2))


@pytest.mark.parametrize(
    ("code", "pattern", "call"),
    [
        ("SHAPE", r"no axes, not one of shape \(2,\)", lambda x: grad(ops.square)(x)),
        ("TYPE", "not one of int64", lambda x: grad(ops.argmax)(x)),
        ("ARGUMENT", "not a tuple; has_aux", lambda x: grad(lambda x: (ops.sum(x), x))(x)),
        ("ARGUMENT", "not a NoneType", lambda x: grad(lambda x: None)(x)),
        ("ARGUMENT", "a pair", lambda x: grad(ops.sum, has_aux=True)(x)),
        ("TYPE", "argument 1.*int32", lambda x: grad(dot, 1)(x, np.int32([1, 2]))),
        ("TYPE", "argument 1.*of type int", lambda x: grad(dot, 1)(x, 2)),
        ("ARGUMENT", "argument 1, but 1 came", lambda x: grad(dot, 1)(x, y=x)),
        ("ARGUMENT", "argnums", lambda x: grad(dot, "x")),
    ],
)
def test_what_grad_refuses(code, pattern, call):
    with refused(code, pattern):
        call(floats(1, 2))


# Each makes the ops so far run.
INTERRUPTIONS = [
    lambda y: y.tolist(),
    lambda y: ops.sum(detach(y), out=np.zeros((), np.float32)),
    lambda y: ops.nonzero(y.reshape(-1)),
]


@pytest.mark.parametrize("interrupt", INTERRUPTIONS)
@pytest.mark.parametrize("wrap", [checkpoint, lambda f: f])
def test_a_gradient_needs_what_a_result_held_before_a_write_that_has_run(interrupt, wrap):
    def block(x):
        y = ops.multiply(x, 2)
        ops.square(y, out=y)
        ops.square(y[:1], out=y[:1])
        return y

    def loss(x):
        y = wrap(block)(x)
        interrupt(y)
        return ops.sum(y)

    assert grad(loss)(floats(1, -2, 3)).tolist() == [64, -16, 24]


@pytest.mark.parametrize("interrupt", INTERRUPTIONS)
def test_the_gradient_of_a_gradient_that_has_run(interrupt):
    def outer(x):
        slope = grad(lambda x: ops.sum(ops.square(ops.square(ops.square(x)))))(x)
        interrupt(slope)
        return ops.sum(slope)

    assert grad(outer)(floats(1, -2)).tolist() == [56, 56 * 64]


@pytest.mark.parametrize("by_alias", [False, True])
def test_an_overwritten_result_is_not_computed_again_from_an_array_that_has_changed(by_alias):
    def loss(x, shift, alias):
        y = ops.add(x, shift)
        ops.square(y, out=y)
        ops.copy(floats(9), out=alias if by_alias else shift)
        return ops.sum(y)

    shift = floats(2)
    with refused("OVERLAP", "add: the gradient needs its result.*copy, has overwritten what it read"):
        grad(loss)(floats(1), shift, shift[:])


def test_a_checkpoint_is_not_repeated_after_a_write_under_another_name():
    def loss(x, shift, alias):
        y = checkpoint(lambda: ops.square(ops.add(x, shift)))()
        ops.copy(floats(9), out=alias)
        return ops.sum(y)

    shift = floats(2)
    assert grad(loss)(floats(1), shift, shift[:]).tolist() == [6]


def test_a_gradient_in_a_held_plan_is_row_major_and_is_copied_only_for_a_view_or_a_write():
    slope = grad(lambda w: ops.sum(ops.square(w)))

    def doubled(w):
        gradient = slope(w)
        ops.add(gradient, gradient, out=gradient)
        return ops.negative(gradient)

    rows = np.arange(6, dtype=np.float32).reshape(2, 3)
    columns = np.asfortranarray(rows)
    for first in rows, columns:
        flat = compile(lambda w: slope(w).reshape(-1)).plan(first)
        for w in rows, columns:
            assert_array_equal(flat(w), 2 * rows.ravel())
            assert_array_equal(compile(doubled).plan(first)(w), -4 * rows)
    step = compile(lambda w: ops.sgd(w, slope(w), 0.1, out=w))
    assert step.plan(columns).command_count == step.plan(rows).command_count
