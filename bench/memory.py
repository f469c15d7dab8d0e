"""The peak memory of each network beside ONNX Runtime's: python3 -m bench.memory, after bench/run.

Each figure comes from a process of its own, which loads the weights from a file.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from bench.model import BUILD, ENVIRONMENT, PEERS, ROOT, THREADS, machine, run, write
from bench.options import pattern

PAGE = ROOT / "docs/performance.md"
# ONNX Runtime plans its memory from the first run, and takes it in the second.
RUNS = 3
OURS, OURS_MAPPED = "tensorops", "tensorops, mapped"
COLUMNS = (OURS, "ONNX Runtime", OURS_MAPPED, "ONNX Runtime, mapped")


def _child(*arguments: object) -> Any:
    """With the usual allocator, since keeping freed memory can raise the peak."""
    environment = ENVIRONMENT | {"GLIBC_TUNABLES": "", "PYTHONPATH": str(BUILD / "python")}
    return json.loads(
        run(PEERS[0], "-m", "bench.memory", "--child", json.dumps(arguments), environment=environment).out
    )


def workloads() -> Any:
    from bench.networks import data

    return [(data.title(*each), *each) for each in data.WORKLOADS], import_module("onnxruntime").__version__


def save(network: str, folder: str) -> list[list[str]]:
    """For each column, the files of the forms that it may choose among."""
    import tensorops
    from bench.networks import data, in_onnx

    weights, ours = data.random_weights(network), Path(folder, f"{network}.safetensors")
    tensorops.save_safetensors(ours, weights)
    theirs = in_onnx.save(network, weights, Path(folder)).values()
    external = map(in_onnx.save_with_external_data, theirs)
    return [list(map(str, paths)) for paths in ([ours], theirs, [ours], external)]


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def rise(network: str, shape: list[int], column: str, path: str) -> int:
    """In bytes, from when the library is imported and the inputs exist."""
    from bench.networks import data, onnx_session

    requests, is_onnx = data.random_requests(network, shape), column not in (OURS, OURS_MAPPED)
    library = import_module("onnxruntime" if is_onnx else "tensorops")
    before = _status("VmRSS")
    serve: Callable[..., object]
    if is_onnx:
        serve = onnx_session.load(Path(path), requests)
    else:
        from bench.networks import in_tensorops

        library.set_num_threads(THREADS)
        # A mapped weight is not packed, so mapping suits only the tables.
        read, mapped = (library.load_safetensors(path, mmap=each) for each in (False, column == OURS_MAPPED))
        weights = {name: (mapped if name in data.TABLES else read)[name] for name in read}
        serve = in_tensorops.plan(network, weights, requests[0])
    for inputs in requests * RUNS:
        serve(*inputs)
    return _status("VmHWM") - before


def main() -> None:
    if sys.argv[1:2] == ["--child"]:
        name, *arguments = json.loads(sys.argv[2])
        jobs: dict[str, Callable[..., Any]] = {"workloads": workloads, "save": save, "rise": rise}
        print(json.dumps(jobs[name](*arguments)))
        return
    parser = argparse.ArgumentParser("python3 -m bench.memory", description="Measures networks' peak memory.")
    parser.add_argument("rows", nargs="?", type=pattern, help="a regular expression; it leaves docs alone")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    given = parser.parse_args()
    rows, version = _child("workloads")
    rows = [row for row in rows if given.rows is None or given.rows.search(row[0])]
    if not rows:
        sys.exit("No row matches.")

    lines = [
        f"{machine()}, {THREADS} threads. Peer: ONNX Runtime {version}.\n",
        f"| Network | {' | '.join(COLUMNS)} |",
        f"|---{'|--:' * len(COLUMNS)}|",
    ]
    print(*lines, sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        files = {network: _child("save", network, folder) for network in {row[1] for row in rows}}
        for title, network, shape in rows:
            peaks = (
                min(_child("rise", network, shape, column, path) for path in paths)
                for column, paths in zip(COLUMNS, files[network], strict=True)
            )
            lines.append(f"| {title} | {' | '.join(f'{peak / 1e6:.0f} MB' for peak in peaks)} |")
            print(lines[-1], flush=True)
    if not (given.rows or given.no_write):
        write(PAGE, "bench/memory.py", "\n".join(lines))


if __name__ == "__main__":
    main()
