"""What a Plan says of itself."""

import json

import numpy as np
from numpy.testing import assert_array_equal
from support import floats

from tensorops import compile, constant, ops


def summary(values):
    return [(each.name, each.dtype, each.shape, each.varying_axes, each.is_written) for each in values]


def test_inputs_and_outputs():
    @compile
    def f(state, x, *, labels, scale):
        ops.add(state["sums"][0], ops.sum(x, axes=0), out=state["sums"][0])
        return {"x": x, "rest": (scale, ops.multiply(x, scale), ops.nonzero(labels))}

    state = {"sums": [floats(0, 0)], "name": "mine"}
    plan = f.plan(state, np.ones((3, 2), np.float32), labels=np.int32([1]), scale=2)
    assert plan.inputs[1].varying_axes == ()
    plan(state, np.ones((5, 2), np.float32), labels=np.int32([1]), scale=2)
    assert summary(plan.inputs) == [
        ("state['sums'][0]", "float32", (2,), (), True),
        ("x", "float32", (3, 2), (0,), False),
        ("labels", "int32", (1,), (), False),
    ]
    assert summary(plan.outputs) == [
        ("result['rest'][1]", "float32", (3, 2), (0,), True),
        ("result['rest'][2]", "int64", (1, None), (1,), True),
    ]
    assert [each.name for each in compile(lambda x, *rest: x).plan(*[floats(1)] * 2).inputs] == [
        "x",
        "args[1]",
    ]


def test_memory():
    weight = constant(np.ones((256, 256), np.float32))
    small, large = np.ones((4, 256), np.float32), np.ones((64, 256), np.float32)
    plan = compile(lambda x: ops.matmul(ops.matmul(x, weight), weight[:])).plan(small)
    peak = plan.peak_bytes
    assert (plan.arena_bytes, plan.derived_bytes) == (peak, 0)
    plan(small)
    assert plan.derived_bytes == weight.derived_bytes > 0
    plan(large)
    plan(small)
    assert plan.arena_bytes >= large.nbytes > small.nbytes
    assert (plan.peak_bytes, plan.derived_bytes) == (peak, weight.derived_bytes)


def test_a_profile(tmp_path):
    def f(x):
        return ops.relu(ops.add(ops.matmul(x, x.T), 1))

    plan = compile(f).plan(np.ones((2, 3)))
    x, out = np.ones((4, 3)), np.zeros((4, 4))
    profile = plan.profile(x, out=out)
    assert profile.result is out
    assert_array_equal(out, np.full((4, 4), 4))
    product, chain = profile.steps
    assert (product.name, product.command, chain.name, chain.command) == ("matmul", 0, "add + relu", 2)
    assert product.operands == "float64 [4, 3], float64 [3, 4] -> float64 [4, 4]"
    assert 0 <= product.start <= product.start + product.seconds <= chain.start
    assert all(word in str(profile) for word in ("add + relu", product.backend))
    profile.save_chrome_trace(tmp_path / "trace.json")
    assert (tmp_path / "trace.json").read_text() == profile.chrome_trace
    events = json.loads(profile.chrome_trace)["traceEvents"]
    assert [each["name"] for each in events if each["ph"] == "X"] == ["matmul", "add + relu"]
