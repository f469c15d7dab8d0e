"""Signal handlers run during a long call. The calls here repeat one row, and would take days."""

import signal

import numpy as np
import pytest

import tensorops
from tensorops import ops

QUERIES = np.ones((2000, 32), np.float32)
BASE = np.broadcast_to(QUERIES[0], (2**34, 32))


@pytest.fixture
def on_alarm():
    previous = signal.getsignal(signal.SIGALRM)

    def install(handler, interval=0.0):
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1, interval)

    yield install
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def search(queries, base, **options):
    return ops.knn(queries, base, k=3, **options)


@pytest.mark.parametrize(
    "call",
    [
        search,
        lambda *arrays: search(*arrays, stream=tensorops.Stream(threads=1)),
        tensorops.compile(search),
    ],
)
def test_ctrl_c_interrupts(on_alarm, call):
    on_alarm(lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        call(QUERIES, BASE)
    assert call(QUERIES, QUERIES)[1][0].tolist() == [0, 1, 2]


def test_a_handler_that_returns_lets_the_call_go_on(on_alarm):
    sums = []

    def handler(*_):
        sums.append(ops.sum(QUERIES).item())
        if len(sums) == 3:
            raise TimeoutError

    on_alarm(handler, interval=0.1)
    with pytest.raises(TimeoutError):
        search(QUERIES, BASE)
    assert sums[:3] == [QUERIES.size] * 3
