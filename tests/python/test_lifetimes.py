"""Memory lives as long as something uses it, and no longer."""

import contextlib
import copy
import gc
import pickle
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from support import floats, script

import tensorops
from tensorops import from_dlpack, ops

HOLDERS = {
    "tensor": from_dlpack,
    "view": lambda x: from_dlpack(x)[::-1],
    "buffer": lambda x: memoryview(from_dlpack(x)),
    "asarray": lambda x: np.asarray(from_dlpack(x)),
    "dlpack out": lambda x: np.from_dlpack(from_dlpack(x)),
    "dlpack in": lambda x: from_dlpack(x.__dlpack__(max_version=(1, 0))),
    "old dlpack in": lambda x: from_dlpack(x.__dlpack__()),
    "unused capsule": lambda x: from_dlpack(x).__dlpack__(max_version=(1, 0)),
    "unused old capsule": lambda x: from_dlpack(x).__dlpack__(),
}


@pytest.mark.parametrize("kind", HOLDERS)
def test_an_array_lives_as_long_as_its_holder(kind):
    x = floats(1, 2)
    alive = weakref.ref(x)
    holder = HOLDERS[kind](x)
    del x
    assert alive() is not None
    del holder
    assert alive() is None


@pytest.mark.parametrize("offer", [np.asarray, lambda x: x[1:], memoryview])
def test_numpy_does_not_resize_an_array_under_a_tensor(offer):
    x = floats(1, 2)
    view = from_dlpack(offer(x))[-1]
    with pytest.raises(ValueError, match="cannot resize"):
        x.resize(2**20, refcheck=False)
    assert view.item() == 2
    del view
    x.resize(3, refcheck=False)
    assert x.tolist() == [1, 2, 0]


ROUND_TRIPS = {
    "asarray": ("float32", np.asarray),
    "dlpack": ("float32", np.from_dlpack),
    "frombuffer": ("float32", lambda tensor: np.frombuffer(tensor, np.float32)),
    "views": ("float32", lambda tensor: np.asarray(tensor[::-1])[::-1]),
    "shrinking": ("float32", lambda tensor: np.asarray(tensor)[:-1]),
    "mixed": ("float32", lambda tensor: np.from_dlpack(np.asarray(from_dlpack(tensor.__dlpack__())))),
    "bfloat16": (ml_dtypes.bfloat16, lambda tensor: np.asarray(tensor, ml_dtypes.bfloat16)),
}


@pytest.mark.parametrize("way", ROUND_TRIPS)
def test_round_trips_do_not_pile_up(way):
    dtype, export = ROUND_TRIPS[way]
    x = np.ones(300, dtype)
    arrays = [weakref.ref(x)]
    for _ in range(200):
        x = export(from_dlpack(x))
        arrays.append(weakref.ref(x))
    assert sum(each() is not None for each in arrays) < 10
    x[0] = 5
    assert arrays[0]()[0] == 5
    del x
    assert all(each() is None for each in arrays)


CALLS = {
    "forward": lambda x, s: ops.knn(x, base=x, k=1, metric="dot", stream=s),
    "numbers": lambda x, s: ops.clip(x, np.float32(0.5), 2**63),
    "out": lambda x, s: ops.add(x, 1, out=[x]),
    "backward": lambda x, s: ops.add.backward(grads=[x], inputs=[x, x], want=["x"], stream=s),
    "export": lambda x, s: (np.asarray(ops.abs(x)), np.from_dlpack(ops.abs(x)), repr(from_dlpack(x)[0])),
    "import": lambda x, s: np.asarray(from_dlpack(x)),
    "copies": lambda x, s: (copy.deepcopy(from_dlpack(x)), pickle.loads(pickle.dumps(from_dlpack(x), 5))),
    "registry": lambda x, s: (tensorops.describe_op("knn"), tensorops.list_backends()),
    "bad shape": lambda x, s: ops.add(x, x.T, out=x, stream=s),
    "bad operand": lambda x, s: ops.add(x, s),
    "bad attribute": lambda x, s: ops.sum(x, axes=[x], stream=s),
    "bad buffer": lambda x, s: ops.abs(x.view("f4,f4")),
    "bad capsule": lambda x, s: ops.abs(x.reshape(3, 2, *[1] * 15).__dlpack__()),
    "bad backward": lambda x, s: ops.add.backward(grads=[x], inputs=[x, s], out=[x]),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_leaks_no_reference(name):
    x, stream, repeats = np.ones((3, 2), np.float32), tensorops.Stream(), 1000

    def counts_after_calls():
        for _ in range(repeats):
            with pytest.raises(tensorops.Error) if name.startswith("bad") else contextlib.nullcontext():
                CALLS[name](x, stream)
        gc.collect()
        return [sys.getrefcount(each) for each in (x, stream, tensorops.Tensor)], sys.getallocatedblocks()

    references, blocks = counts_after_calls()
    later_references, later_blocks = counts_after_calls()
    assert later_references == references
    assert later_blocks - blocks < repeats / 2


def test_results_are_freed():
    # Kept, they would take 4 GB. The peak is in kilobytes.
    growth = script("""
        from resource import RUSAGE_SELF, getrusage
        import numpy as np
        from tensorops import ops

        x = np.ones(2**18, np.float32)
        before = getrusage(RUSAGE_SELF).ru_maxrss
        for _ in range(1000):
            np.asarray(ops.abs(x)), np.from_dlpack(ops.abs(x)), ops.abs(x).__dlpack__()
            ops.abs.backward(grads=[x], inputs=[x])
        print(getrusage(RUSAGE_SELF).ru_maxrss - before)
    """)
    assert int(growth) < 200_000


def test_the_interpreter_exits_quietly_with_everything_in_use():
    output = script("""
        import threading
        import numpy as np
        import tensorops
        from tensorops import ops

        x = np.ones(2**16, np.float32)
        cycle = [tensorops.from_dlpack(x), np.from_dlpack(tensorops.from_dlpack(x)), tensorops.Stream()]
        cycle.append(cycle)
        started = threading.Event()

        def work():
            while True:
                ops.abs(x, stream=tensorops.Stream(threads=2))
                started.set()

        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """)
    assert output == ""
