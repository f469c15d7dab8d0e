"""Checks an installed package, without pytest or NumPy: installed.py SAMPLES LABELS [CPU_MODULE...]"""

import array
import sys
from importlib.metadata import version
from pathlib import Path

import tensorops
from tensorops import ops

package = Path(tensorops.__file__).resolve().parent
assert package.is_relative_to(Path(sys.prefix).resolve()), package
assert version("tensorops") == tensorops.__version__
for name in ("py.typed", "_native.pyi", "ops.pyi", "include/tensorops/plugin.h"):
    assert (package / name).is_file(), name

x = tensorops.from_dlpack(array.array("f", [0, 0, 3, 4])).reshape(2, 2)
assert ops.cdist(x, x).tolist() == [[0, 5], [5, 0]]
assert ops.square.backward(grads=[x], inputs=[x])[0].tolist() == [[0, 0], [18, 32]]

mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
assert {Path(each).parent for each in mapped if "libtensorops" in each} == {package / "lib"}

found = {Path(each.path).resolve() for each in tensorops.list_plugins()}
processor = Path("/proc/cpuinfo").read_text().split()
for tier in sys.argv[3:]:
    assert package / f"lib/tensorops/cpu-{tier}.so" in found, found
    if tier in processor:
        assert ops.abs(x, backend=tier).tolist() == x.tolist()
print(f"tensorops {tensorops.__version__} runs on", *(each.name for each in tensorops.list_backends()))

samples, labels = tensorops.load(sys.argv[1]), tensorops.load(sys.argv[2]).tolist()
for metric in ("euclidean", "manhattan"):
    _, nearest = ops.knn(samples, samples, k=1, metric=metric, exclude_self=True)
    hits = sum(labels[index] == label for (index,), label in zip(nearest.tolist(), labels, strict=True))
    print(f"{metric}: {hits} of {len(labels)} right")
