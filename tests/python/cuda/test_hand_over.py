"""DLPack's ordering of streams, with the package on both sides. These run on the emulator too."""

import numpy as np

import tensorops
from tensorops import ops


def test_a_producer_is_always_told_the_stream():
    class Producer:
        def __dlpack__(self, **keywords):
            told.append(keywords["stream"])
            return x.__dlpack__(**keywords)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    told, stream = [], tensorops.Stream("cuda")
    x = tensorops.from_dlpack(np.ones(3, np.float32)).to("cuda")
    assert x.__dlpack_device__() == (2, 0)
    assert ops.add(Producer(), 1).tolist() == [2, 2, 2]
    ops.add(Producer(), 1, stream=stream)
    assert told == [1, stream.native]


def test_a_consumer_waits_for_the_stream_that_wrote():
    writer, reader = tensorops.Stream("cuda"), tensorops.Stream("cuda")
    for consumer, keywords in ((reader, {"stream": reader.native}), (tensorops.default_stream("cuda"), {})):
        x = tensorops.from_dlpack(np.zeros(3, np.float32)).to("cuda")
        for _ in range(50):
            ops.add(x, 1, out=x, stream=writer)
        on_host = ops.copy(x.__dlpack__(**keywords), out=tensorops.empty_pinned(3), stream=consumer)
        consumer.wait()
        assert on_host.tolist() == [50, 50, 50]
