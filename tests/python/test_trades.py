"""The keyword `trades`, and the passes that a held plan gains from."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import tensorops
from tensorops import ops

X = np.float32([[1, 2], [3, 4]])


def square(x):
    return ops.matmul(x, x)


def test_trades_reach_the_plans_of_a_function():
    plain = tensorops.compile(square)
    assert plain.trades == frozenset()
    assert "fused" not in plain.plan(X).dot()
    traded = tensorops.compile(trades=iter(["winograd", "fold_batch_norm"]))(square)
    for each in (traded, tensorops.compile(traded), pickle.loads(pickle.dumps(traded))):
        assert each.trades == each.plan(X).trades == {"winograd", "fold_batch_norm"}
        assert "fused" in each.plan(X).dot()
        assert each(X).tolist() == (X @ X).tolist()
    assert tensorops.grad(traded).trades == traded.trades


@pytest.mark.parametrize(
    ("trades", "message"),
    [
        ("winograd", "an iterable of names"),
        (2, "an iterable of names"),
        (["int4"], "unknown trade 'int4'; the trades are fold_batch_norm, winograd, bfloat16, int8"),
        ([["int8"]], "unknown trade"),
    ],
)
def test_other_trades_are_refused(trades, message):
    with pytest.raises(tensorops.Error, match=message):
        tensorops.compile(square, trades=trades)
    with pytest.raises(tensorops.Error, match=message):
        tensorops.compile(trades=trades)


def test_a_held_plan_folds_constants_at_every_size():
    weight = tensorops.constant(X)

    def layer(x):
        return ops.matmul(x, ops.multiply(weight, 0.5).T)

    plan = tensorops.compile(layer).plan(X)
    for x in (X, X[:1]):
        assert plan(x).tolist() == layer(x).tolist()
        assert [step.name for step in plan.profile(x).steps] == ["matmul"]


def test_the_panels_of_a_bfloat16_weight_replace_its_elements():
    rng = np.random.default_rng(0)
    plain = rng.standard_normal((70, 1101)).astype(ml_dtypes.bfloat16)
    plain[3] *= 2.0**60  # too large for the narrow kernels
    plain.view("u2")[5, 1100] = 0x7F81  # a signalling NaN
    x = rng.standard_normal((9, 1101)).astype("f4")
    x[2] *= 2.0**-60
    weight = tensorops.constant(plain)
    found = np.asarray(
        tensorops.compile(lambda x: ops.matmul(x, weight.T), trades=["bfloat16", "int8"]).plan(x)(x)
    )

    exact = np.delete(plain, 5, 0).astype("f8")
    assert (np.abs(np.delete(found, 5, 1) - x @ exact.T) <= 2.0**-7 * (np.abs(x) @ np.abs(exact).T)).all()
    assert np.isnan(found[:, 5]).all()
    assert plain.nbytes <= weight.derived_bytes < 2 * plain.nbytes
    assert np.asarray(weight, ml_dtypes.bfloat16).tobytes() == plain.tobytes()


def test_joined_products_each_get_the_trade_that_they_would_alone():
    rng = np.random.default_rng(0)
    x, plain = rng.standard_normal((9, 64), "f4"), rng.standard_normal((64, 64), "f4")
    weights = [tensorops.constant(plain.astype(dtype)) for dtype in (ml_dtypes.bfloat16, "f4")]

    def products(*some):
        compiled = tensorops.compile(lambda x: [ops.matmul(x, w) for w in some], trades=["bfloat16", "int8"])
        return [each.tolist() for each in compiled.plan(x)(x)]

    assert products(*weights) == products(weights[0]) + products(weights[1])
