"""A compiled function that fails or is interrupted loses none of the state that it rebinds."""

import signal
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from support import floats, refused

from tensorops import compile, grad, ops

GOOD, BAD = np.int64([0]), np.int64([7])
weight = None


def test_a_step_with_a_bad_label_keeps_the_weights():
    def train(transform):
        model = SimpleNamespace(layers=[SimpleNamespace(w=np.ones((2, 3), np.float32))], losses=[])

        @transform
        def step(x, labels):
            layer = model.layers[0]
            gradient = grad(lambda w: ops.cross_entropy(ops.matmul(x, w), labels))(layer.w)
            layer.w = ops.sgd(layer.w, gradient, 0.5)
            model.losses.append(ops.sum(layer.w))

        x = np.float32([[1, 2]])
        step(x, GOOD)
        before = model.layers[0].w
        with refused("ARGUMENT", "cross_entropy"):
            step(x, BAD)
        assert model.layers[0].w is before
        step(x, GOOD)
        return np.append(model.layers[0].w, [each.item() for each in model.losses])

    np.testing.assert_allclose(train(compile), train(lambda f: f), rtol=1e-6)


@pytest.mark.parametrize("failing", range(6))
@pytest.mark.parametrize("writes", [False, True])
def test_stores_before_the_op_that_fails_stay_and_later_ones_are_undone(failing, writes):
    def outcome(transform):
        global weight
        weight, cell = floats(1), floats(2)
        model, params, queue = SimpleNamespace(all={"w": floats(3)}), {"w": floats(4)}, [floats(5), floats(6)]

        def f(params, indices):
            global weight
            nonlocal cell
            taken = [ops.take(cell, indices[0])]
            weight = ops.add(weight, 10)
            taken.append(ops.take(cell, indices[1]))
            cell = ops.add(cell, 10)
            taken.append(ops.take(cell, indices[2]))
            model.all = {"w": ops.add(model.all["w"], 10)}
            taken.append(ops.take(cell, indices[3]))
            params["w"] = params["new"] = ops.add(params["w"], 10)
            taken.append(ops.take(cell, indices[4]))
            queue.append(ops.add(queue.pop(0), 10))
            taken.append(ops.take(cell, indices[5]))
            return ops.concat(taken, out=np.zeros(6, np.float32) if writes else None)

        with refused("ARGUMENT", "take"):
            transform(f)(params, [BAD if i == failing else GOOD for i in range(6)])
        return [each.item() for each in (weight, cell, model.all["w"], *params.values(), *queue)]

    assert outcome(compile) == outcome(lambda f: f)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_or_an_exit_in_the_function(kind):
    model = SimpleNamespace(w=floats(1))

    def f():
        model.w = ops.add(model.w, 1)
        raise kind

    with pytest.raises(kind):
        compile(f)()
    assert model.w.item() == 2


def test_ctrl_c_in_the_run_restores_what_it_can_and_computes_the_rest():
    first = floats(1)
    model, log = SimpleNamespace(w=first), deque()

    @compile
    def step(queries, base):
        log.append(ops.add(model.w, 1))
        model.w = ops.knn(queries, base, k=3)[0]

    queries = np.ones((2000, 32), np.float32)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            step(queries, np.broadcast_to(queries[0], (2**34, 32)))  # which would take days
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert model.w is first
    assert log[0].item() == 2


def test_a_gradient_is_refused_after_a_failure_that_the_function_caught():
    def loss(w):
        square = ops.square(w)
        taken = ops.take(w, BAD)
        with refused("ARGUMENT", "take"):
            ops.copy(taken, out=floats(0))
        return ops.sum(square)

    with refused("ARGUMENT", "has failed"):
        grad(loss)(floats(3))


@pytest.mark.parametrize("failing", range(4))
def test_only_the_writes_before_the_op_that_fails_are_made(failing):
    def outcome(transform):
        model = SimpleNamespace(w=floats(0), v=floats(0))

        def f(x, indices):
            model.w = ops.multiply(x, 2)
            taken = [ops.take(x, indices[0])]
            model.v = ops.multiply(x, 3)
            ops.add(model.w, 100, out=model.w)
            taken.append(ops.take(x, indices[1]))
            ops.add(model.w[:1], ops.take(x, indices[2]), out=model.w[:1])
            taken.append(ops.take(x, indices[3]))
            ops.negative(model.v, out=model.v)
            return ops.concat(taken)

        with refused("ARGUMENT", "take"):
            transform(f)(floats(1), [BAD if i == failing else GOOD for i in range(4)])
        return model.w.item(), model.v.item()

    assert outcome(compile) == outcome(lambda f: f)
