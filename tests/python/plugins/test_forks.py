"""The child of a fork calls what another thread of its parent was in the middle of."""

import os
import signal
import threading

import numpy as np
import pytest

import tensorops
from tensorops import ops

PATIENCE_SECONDS = 60  # only so that a failing test ends

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def holds_in_child(check):
    child = os.fork()
    if child == 0:
        signal.alarm(PATIENCE_SECONDS)
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("stage", ["compiling", "running", "replaying"])
def test_a_child_runs_a_plan_that_another_thread_was_using(stage):
    flags = np.array([0.0, 7.0])
    function = tensorops.compile(lambda x: ops.await_(x, lambda_=1, address=flags.ctypes.data))
    x = np.zeros(2)
    if stage == "running":
        function(x)
    elif stage == "replaying":
        function = function.plan(x)

    def answered():
        flags[1] = 7
        return function(x).tolist() == [7, 7]

    flags[:] = 0
    other = threading.Thread(target=function, args=[x])
    other.start()
    while flags[0] == 0:
        pass
    try:
        assert holds_in_child(answered)
    finally:
        flags[1] = 7
        other.join()


def test_a_child_calls_a_function_that_another_thread_was_tracing():
    entered, released = threading.Event(), threading.Event()

    @tensorops.compile
    def f(x):
        if not entered.is_set():
            entered.set()
            released.wait()
        return ops.negative(x)

    other = threading.Thread(target=f, args=[np.ones(1)])
    other.start()
    entered.wait()
    try:
        assert holds_in_child(lambda: f(np.ones(1)).item() == -1)
    finally:
        released.set()
        other.join()
