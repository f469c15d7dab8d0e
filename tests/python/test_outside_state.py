"""A compiled or differentiated function gives what the eager one would, whatever state its Python touches."""

import gc
import itertools
import weakref
from collections import UserDict
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import floats, refused

import tensorops
from tensorops import compile, detach, from_dlpack, grad, ops, value_and_grad

# An array of the first size is copied when an op reads it, and one of the second is not.
SMALL, LARGE = 3, 20_000
sizes = pytest.mark.parametrize("size", [SMALL, LARGE])


def plans(function):
    return function.compile_count


def dot(x, y):
    return ops.sum(ops.multiply(x, y))


@sizes
def test_a_rebound_array_is_read_anew_by_the_same_plan(size):
    gradient = grad(lambda w: dot(w, batch))
    for value in range(3):
        batch = np.full(size, value, np.float32)
        assert_array_equal(gradient(np.ones(size, np.float32)), batch)
    assert plans(gradient) == 1


def test_numbers_and_arrays_that_the_function_makes_need_no_new_plan():
    fast = compile(lambda x, n: ops.add(ops.multiply(x, settings.lr), ops.multiply(floats(n, 1), n)))
    for n in range(4):
        settings = SimpleNamespace(lr=n / 2)
        assert fast(floats(2, 4), n).tolist() == [n + n * n, 3 * n]
    assert plans(fast) == 1


def test_a_number_is_checked_and_may_decide_a_shape_at_every_call():
    plus = compile(lambda x, n: ops.negative(ops.add(x, n)))
    assert plus(np.int8([1]), 2).tolist() == [-3]
    with refused("ARGUMENT", "300.*does not fit"):
        plus(np.int8([1]), 300)
    steps = compile(lambda a, b: (len(x := ops.arange(a, b)), ops.square(x)))
    for a, b in [(0, 2), (0, 3), (5, 7), (1, 4), (0, 2)]:
        count, squares = steps(a, b)
        assert (count, squares.tolist()) == (b - a, [i * i for i in range(a, b)])
    assert plans(steps) == 2


def test_seeds_and_offsets_need_no_new_plan():
    seeds, x = itertools.count(), np.ones(64, np.float32)
    fast = compile(lambda x: ops.dropout(x, seed=next(seeds)))
    gradient = grad(lambda x, n: ops.sum(ops.dropout(x, offset=3 * n, seed=-n)))
    for n in range(4):
        assert_array_equal(fast(x), ops.dropout(x, seed=n))
        assert_array_equal(gradient(x, n), ops.dropout(x, seed=-n, offset=3 * n))
    assert (plans(fast), plans(gradient)) == (1, 1)


def test_python_chooses_the_ops_and_has_its_effects_at_every_call():
    calls = []

    @compile
    def f(x):
        calls.append(None)
        return (ops.negative if len(calls) % 2 else ops.square)(ops.abs(x)), len(calls)

    assert [(y.item(), n) for y, n in (f(floats(3)) for _ in range(4))] == [(-3, 1), (9, 2), (-3, 3), (9, 4)]
    assert plans(f) == 2


def test_a_refusal_that_is_caught_needs_no_new_plan():
    @compile
    def flat(x):
        y = ops.abs(x).T
        try:
            return y.reshape(-1)
        except tensorops.Error:
            return ops.copy(y).reshape(-1)

    for _ in range(3):
        assert flat(np.float32([[1, 2], [3, 4]])).tolist() == [1, 3, 2, 4]
    assert plans(flat) == 1


def test_a_slice_that_moves_needs_no_new_plan():
    row = compile(lambda x, i: ops.negative(x[i]))
    assert [row(np.float32([[1], [2], [3]]), i).item() for i in range(3)] == [-1, -2, -3]
    assert plans(row) == 1


@sizes
@pytest.mark.parametrize("wrap", [np.asarray, from_dlpack])
def test_a_buffer_that_numpy_refills_between_ops(size, wrap):
    buffer = np.zeros(size, np.float32)
    operand = wrap(buffer)

    @compile
    def f(x):
        for value in (1, 10, 1):
            buffer[-2] = value
            x = ops.add(x, operand)
        buffer[-2] = 1000
        return x

    for _ in range(2):
        assert f(np.zeros(size, np.float32))[-2].item() == 12


def test_a_gradient_reads_a_refilled_buffer_as_it_was_or_fails():
    def loss(w, buffer):
        first = dot(w, buffer.rows)
        buffer.rows[1] += 1
        return ops.add(first, dot(w, buffer.rows))

    assert grad(loss)(floats(0, 0), SimpleNamespace(rows=floats(1, 2))).tolist() == [2, 5]
    for rows in (np.ones(LARGE), np.ones((LARGE, 2))[::-1, 0]):
        with refused("ARGUMENT", "was changed"):
            grad(loss)(np.ones(LARGE), SimpleNamespace(rows=rows))


@sizes
@pytest.mark.parametrize("undo", [False, True])
@pytest.mark.parametrize("step", [1, -2])
def test_an_argument_that_numpy_refills_by_another_name(size, undo, step):
    buffer = np.zeros(size, np.float32)[::step]

    def f(x):
        buffer[:] = 1
        y = ops.abs(x)
        buffer[:] = 2
        if undo:
            y = ops.add(y, x)
            buffer[:] = 1
        return y

    with refused("ARGUMENT", "was changed"):
        compile(f)(buffer)


def test_numpy_may_change_what_no_op_has_read():
    table = np.zeros((LARGE, 2))

    def loss(w):
        value = dot(w, table[:, 0])
        table[:, 1] += 1
        return value

    assert not np.any(grad(loss)(np.ones(LARGE)))


@sizes
@pytest.mark.parametrize("is_argument", [False, True])
def test_numpy_reads_what_out_has_written(size, is_argument):
    buffer = np.zeros(size, np.float32)

    @compile
    def f(x, target):
        before = ops.add(buffer, 1)
        ops.multiply(ops.abs(x), 2, out=target if is_argument else buffer)
        return ops.add(before, float(buffer[0]))

    results = [f(np.full(size, value, np.float32), buffer)[0].item() for value in (1, 5)]
    assert results == [0 + 1 + 2, 2 + 1 + 10]


def test_a_differentiated_function_writes_state_that_numpy_reads():
    mean, seen = floats(0), []

    def loss(w):
        hidden = ops.square(w)
        ops.add(mean, ops.mean(hidden), out=mean)
        seen.append(float(mean[0]))
        return dot(ops.multiply(hidden, seen[-1]), detach(mean))

    function = value_and_grad(loss)
    for total in (5, 10, 15):
        value, gradient = function(floats(1, 3))
        assert (value.item(), gradient.tolist()) == (10 * total**2, [2 * total**2, 6 * total**2])
    assert (seen, plans(function)) == ([5, 10, 15], 2)


def test_gradients_of_a_function_that_writes_share_their_plans():
    calls = floats(0)

    def loss(x):
        ops.add(calls, 1, out=calls)
        return dot(x, x)

    @compile
    def descend(x):
        for _ in range(20):
            x = ops.subtract(x, ops.multiply(grad(loss)(x), 0.25))
        return x

    assert (descend(floats(2**20)).item(), calls[0], plans(descend)) == (1, 20, 1)


def test_a_gradient_passes_an_op_that_also_writes_an_array():
    mask, x = np.zeros(32, bool), np.arange(32.0)

    def loss(x, seed):
        dropped, _ = ops.dropout(ops.square(x), seed=seed, out=(None, mask))
        return ops.multiply(ops.sum(dropped), int(mask.sum()))

    gradient = grad(loss)
    for seed in range(3):
        kept = np.asarray(ops.dropout(x, seed=seed, want="mask")[1])
        assert_array_equal(gradient(x, seed), 4 * x * kept * kept.sum())


def test_a_gradient_through_a_write_is_refused_whichever_view_reads_it():
    buffer = floats(0, 0, 0, 0)

    def loss(x, start):
        ops.square(x, out=buffer[:2])
        return dot(x, buffer[start : start + 2])

    gradient = grad(loss)
    assert gradient(floats(1, 2), 2).tolist() == [0, 0]
    with refused("UNSUPPORTED", "no gradient passes a write"):
        gradient(floats(1, 2), 1)


def test_a_symbol_that_is_stored_becomes_its_tensor():
    cell = SimpleNamespace(state=floats(1, 2))

    @compile
    def step(x):
        cell.state = ops.add(cell.state, x)
        cell.last, cell.input = cell.state[1], x
        return cell.state

    out = floats(0, 0)
    for total in (3, 4):
        step(floats(1, 1), out=out)
        assert (out[1], cell.last.item(), cell.input.tolist()) == (total, total, [1, 1])
        out[:] = 0
        assert cell.state[1].item() == total


@pytest.mark.parametrize(
    "transform", [compile, grad, lambda f: compile(compile(f)), lambda f: compile(grad(f))]
)
def test_changes_to_lists_and_dicts_among_the_arguments_stay(transform):
    @transform
    def step(params, state, log):
        params["unused"] = None
        state["count"] += 1
        state["sums"].append(ops.add(state["sums"][-1], params["w"]))
        log.append(state["count"])
        return ops.sum(params["w"])

    w, first = floats(2), floats(1)
    params, state, log = {"w": w}, {"count": 0, "sums": [first]}, []
    for _ in range(2):
        step(params, state, log)
    assert (list(params), log, [each.item() for each in state["sums"]]) == (
        ["w", "unused"],
        [1, 2],
        [1, 3, 5],
    )
    assert params["w"] is w
    assert state["sums"][0] is first


def test_the_attributes_of_a_dicts_subclass():
    class Counting(dict):
        calls = 0

    class Attributes(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    def f(params):
        params.calls += 1
        return ops.sum(params["w"])

    for params in (Counting(w=floats(3)), Attributes(w=floats(3), calls=0.0)):
        compile(f)(params)
        compile(f)(params)
        assert params.calls == 2
    assert grad(lambda params: dot(params.w, params.w))(Attributes(w=floats(3))).w.tolist() == [6]


def test_a_dict_of_arrays_that_changes_by_another_name_is_refused():
    state = {"x": floats(1)}

    def f(given):
        state["x"] = floats(2)
        return ops.abs(given["x"])

    with refused("ARGUMENT", "changed by another name"):
        compile(f)(state)


def test_what_a_function_did_before_it_raised_stays_done():
    written, state = floats(0), {"x": floats(1)}

    @compile
    def f(state):
        ops.add(written, 1, out=written)
        state["x"] = ops.add(state["x"], 1)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        f(state)
    assert (written[0], state["x"].item()) == (1, 2)


def test_a_result_is_lost_with_the_run_that_failed():
    @compile
    def f(x):
        taken = ops.take(x, np.int64([5]))
        with refused("ARGUMENT", "take"):
            ops.copy(x, out=floats(0))
        return ops.abs(taken)

    with refused("ARGUMENT", "an op before it has failed"):
        f(floats(1))


def test_objects_with_a_compiled_method_are_freed():
    class Layer:
        def __init__(self, size):
            self.weight = np.ones(size, np.float32)

        @compile
        def apply(self, x):
            return dot(x, self.weight)

        @grad(argnums=1)
        def slope(self, x):
            return dot(x, self.weight)

    watched = []
    gc.disable()
    try:
        for size in [SMALL, LARGE] * 20:
            layer, x = Layer(size), np.ones(size, np.float32)
            kept = layer.apply(x), layer.slope(x)
            layer.apply.plan(x)
            watched += map(weakref.ref, (layer, layer.weight, x))
            del layer, x
        assert not any(each() is not None for each in watched)
    finally:
        gc.enable()
    assert kept[0].item() == LARGE


@pytest.mark.parametrize("kind", ["file", UserDict, MappingProxyType])
def test_any_mapping_is_an_argument(kind, tmp_path):
    def mapping(name, value):
        arrays = {"w": floats(value, 2), "b": floats(3, 4)}
        if kind != "file":
            return kind(arrays)
        tensorops.save_safetensors(tmp_path / name, arrays)
        return tensorops.load_safetensors(tmp_path / name)

    def f(weights):
        return dot(weights["w"], weights["b"])

    first, second = mapping("first", 1), mapping("second", 5)
    fast = compile(f)
    assert [fast(first).item(), fast(second).item(), fast.plan(first)(second).item()] == [11, 23, 23]
    assert {name: x.tolist() for name, x in grad(f)(second).items()} == {"w": [3, 4], "b": [5, 2]}
    assert compile(lambda weights: weights)(first) is first


@sizes
def test_a_tensor_argument_is_itself(size):
    params = [from_dlpack(np.full(size, value, np.float32)) for value in (1, 2, 3)]
    velocity, frozen = {}, {params[2]}

    @compile
    def step(params):
        for p in params:
            if p not in frozen:
                velocity[p] = ops.add(velocity[p], 1) if p in velocity else ops.copy(p)
                ops.subtract(p, velocity[p], out=p)

    for _ in range(3):
        step(params)
    assert ([p[0].item() for p in params], len(velocity)) == ([-5, -7, 3], 2)


def test_ops_on_a_large_tensor_argument_and_its_views_are_one_plan():
    fast = compile(lambda x: (ops.add(ops.add(ops.abs(x), x.flip(0)), from_dlpack(x)), x, x[1].item()))
    x = from_dlpack(np.arange(LARGE, dtype=np.float32))
    total, same, second = fast(x)
    assert (total[2].item(), same is x, second, plans(fast)) == (LARGE + 1, True, 1, 1)


@pytest.mark.parametrize("transform", [compile, lambda f: lambda *args: compile(lambda: compile(f)(*args))()])
def test_an_object_that_comes_twice_is_one_object(transform):
    def f(q, k, first, second):
        first["w"] = ops.add(first["w"], 1)
        return q is k, ops.negative(second["w"])

    x, params = floats(1), {"w": floats(1)}
    same, negated = transform(f)(x, x, params, params)
    assert (same, negated.item(), params["w"].item()) == (True, -2, 2)


def test_a_stand_in_is_no_key():
    x, kept = from_dlpack(floats(1)), []
    for call in (
        lambda: compile(lambda p: p in {x})(floats(1)),
        lambda: grad(lambda p: p in {x})(x),
        lambda: compile(lambda p: p in {x}).plan(x),
    ):
        with refused("ARGUMENT", "cannot be a key"):
            call()
    compile(kept.append)(floats(1))
    assert kept[0] in set(kept)


def test_a_dict_that_is_changed_through_the_argument_and_read_by_another_name():
    def f(given):
        given["w"] = ops.add(given["w"], 1)
        return ops.sum(params["w"])

    params = {"w": from_dlpack(floats(1))}
    assert compile(f)(params).item() == 2
    for transform in (compile, grad):
        params = {"w": (w := floats(1))}
        with refused("ARGUMENT", "use one name"):
            transform(f)(params)
        assert params["w"] is w


def test_a_plan_refuses_a_function_that_rebinds():
    def through_argument(params):
        params["w"] = ops.add(params["w"], 1)

    def through_object(params):
        model.w = ops.add(model.w, params["w"])

    w = floats(1)
    model, params = SimpleNamespace(w=w), {"w": w}
    for function in (through_argument, through_object):
        with refused("UNSUPPORTED", "rebinds"):
            compile(function).plan(params)
        assert model.w is params["w"] is w


@pytest.mark.parametrize("way", ["closure", "view", "generator", "buffer", "dlpack"])
def test_one_element_of_a_large_argument_that_numpy_changes(way):
    def refills(array):
        while True:
            array[0, 100] += 1
            yield

    def through(change):
        return compile(lambda x: (ops.sum(x), change(x), ops.sum(x)))

    buffer = np.zeros((32, 1000), np.float32)
    row, loader = buffer[0], refills(buffer)
    change = {
        "closure": lambda x: buffer.put(100, 1),
        "view": lambda x: row.put(100, 1),
        "generator": lambda x: next(loader),
        "buffer": lambda x: np.asarray(x).put(100, 1),
        "dlpack": lambda x: np.from_dlpack(x[0]).put(100, 1),
    }[way]
    with refused("ARGUMENT", "was changed"):
        through(change)(from_dlpack(buffer) if way in ("buffer", "dlpack") else buffer)


def test_under_grad_an_op_on_a_large_table_that_no_gradient_reaches_runs_at_once():
    table = np.ones((LARGE, 2), np.float32)

    def loss(w, rows):
        first = ops.take(table, rows, axis=0)
        table[3] += 1
        return dot(w, ops.add(first, ops.take(table, rows, axis=0)))

    gradient = grad(loss)
    assert [gradient(floats(0, 0), np.int64([3])).tolist() for _ in range(2)] == [[3, 3], [5, 5]]


def test_a_gradient_by_or_through_a_large_array_from_outside():
    weight, buffer = np.full(LARGE, 3, np.float32), np.zeros(LARGE, np.float32)

    def outer(x):
        return dot(x, grad(lambda w: dot(w, weight))(weight))

    def through_write(x):
        ops.square(x, out=buffer)
        return ops.sum(buffer)

    assert_array_equal(grad(outer)(buffer), weight)
    with refused("UNSUPPORTED", "no gradient passes a write"):
        grad(through_write)(weight)


def test_what_is_no_symbol_passes_as_itself():
    state, buffer = {"w": floats(1)}, floats(0)
    plain = [b"ab", np.array(["a"]), np.array([None]), np.array(["2020"], "M8[Y]")]

    def f(x, *given):
        assert all(a is b for a, b in zip(given, plain, strict=True))
        return state, ops.abs(x, out=buffer), *given

    results = compile(f)(floats(-2), *plain)
    assert all(a is b for a, b in zip(results, [state, buffer, *plain], strict=True))


def test_many_writes_under_grad_between_views_numbers_and_inner_gradients():
    log = np.zeros(12)

    def loss(w):
        first = w
        for i in range(len(log)):
            w = ops.add(ops.multiply(w.flip(0), 2), first[::-1] if i == 7 else 0)
            slope = grad(lambda x: dot(x, x))(detach(w)) if i == 5 else detach(w)
            ops.sum(slope, out=log[i, ...])
        return dot(w, np.float64([1, 0]))

    gradient = grad(loss)
    for scale in (1, 3):
        assert gradient(np.float64([scale, 0])).tolist() == [2**12, 2**4]
        sums = [2 ** (i + 1 + (i == 5)) + (2 ** (i - 7) if i >= 7 else 0) for i in range(12)]
        assert log.tolist() == [scale * each for each in sums]


def test_a_write_under_grad_does_not_hide_a_change_by_numpy():
    rows, other = np.ones(LARGE), floats(0)

    def loss(w):
        value = dot(w, rows)
        ops.add(other, 1, out=other)
        rows[100] += 1
        ops.full(1.0, out=rows[:0:-1][:1])
        return value

    with refused("ARGUMENT", "was changed"):
        grad(loss)(np.ones(LARGE))
