import os
from contextlib import contextmanager

import pytest
from cases import CASES, Mismatch, check, compare, obstacle, types_of
from exchange import DEVICE
from expected import DIFFERENCES, PASSING, TOTAL, UNPASSABLE
from onnx.reference import ReferenceEvaluator

import tensorops

OBSTACLES = {name: obstacle(case) for name, case in CASES.items()}
DIFFERING = {name: difference for difference in DIFFERENCES for name in difference.cases}


@contextmanager
def built_types_only():
    try:
        yield
    except tensorops.Error as error:
        if os.environ.get("SOME_DTYPES") == "1" and "TENSOROPS_DTYPES" in str(error):
            pytest.skip("TENSOROPS_DTYPES leaves out a type")
        raise


def run(name):
    if DEVICE.startswith("metal") and "float64" in types_of(CASES[name]):
        pytest.skip("Metal has no float64")
    with built_types_only():
        check(CASES[name])


@pytest.mark.parametrize("name", sorted(CASES.keys() - DIFFERING.keys()))
def test_case(name):
    if OBSTACLES[name]:
        pytest.skip(OBSTACLES[name])
    run(name)


@pytest.mark.parametrize("name", sorted(DIFFERING))
def test_difference(name):
    with pytest.raises((Mismatch, tensorops.Error), match=DIFFERING[name].symptom):
        run(name)
    pytest.xfail(DIFFERING[name].reason)


@pytest.mark.parametrize("name", UNPASSABLE.cases)
def test_onnx_fails_its_own_case(name):
    case = CASES[name]
    (([x], outputs),) = case.data_sets
    with pytest.raises(Mismatch, match=UNPASSABLE.symptom):
        compare(case, outputs, ReferenceEvaluator(case.model).run(None, {"x": x}))


def test_counts():
    """test_case runs each case that is counted here."""
    runnable = {name for name, reason in OBSTACLES.items() if reason is None}
    assert DIFFERING.keys() <= runnable
    assert (len(CASES), len(runnable) - len(DIFFERING)) == (TOTAL, PASSING)
