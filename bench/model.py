"""Times examples/llama.c beside Transformers and llama.cpp: python3 -m bench.model, after a build with tests.

Each turn is a process of its own. This one imports only the standard library, because a child's peak memory
starts at its parent's size; what needs the peers is in model_peers.py.
"""

import argparse
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TENSOROPS_BUILD_DIR", ROOT / "build")).resolve()
LLAMA = BUILD / "tests/model/llama"
MODEL = ROOT / ".deps/SmolLM2-135M-Instruct"
PEERS = (os.environ.get("TENSOROPS_BENCH_PYTHON", ROOT / ".deps/peers/bin/python"), "-m", "bench.model_peers")
PAGE = ROOT / "docs/language-model.md"
TIMES = "\N{MULTIPLICATION SIGN}"
THREADS, PROMPT_TOKENS, NEW_TOKENS = 2, 512, 128
# Freed memory stays with the process, as in bench/run.
TUNABLES = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x4000000000:glibc.malloc.arena_max=1"
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": str(THREADS), "GLIBC_TUNABLES": TUNABLES}


class Finished(NamedTuple):
    out: str
    err: str
    megabytes: float


class Turn(NamedTuple):
    version: str
    prefill: float
    decode: float
    megabytes: float
    tokens: list[int]


def run(*arguments: object, environment: dict[str, str] = ENVIRONMENT) -> Finished:
    command = [str(each) for each in arguments]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        child = subprocess.Popen(command, stdout=out, stderr=err, cwd=ROOT, env=environment)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        out.seek(0)
        err.seek(0)
        if child.returncode != 0:
            sys.exit(f"{command[0]} failed:\n{out.read()}{err.read()}")
        return Finished(out.read(), err.read(), usage.ru_maxrss * 1024 / 1e6)


def tensorops(folder: Path, prompt: str) -> Turn:
    # The first new token comes from the prefill.
    done = run(LLAMA, "--ids", "--ignore-eos", "-n", NEW_TOKENS + 1, "--threads", THREADS, folder, prompt)
    prefill, decode = map(float, re.findall(r"([\d.]+) a second", done.err))
    return Turn("", prefill, decode, done.megabytes, [int(each) for each in done.out.split()])


def transformers(folder: Path, prompt: str) -> Turn:
    done = run(*PEERS, "time", folder, prompt, NEW_TOKENS)
    return Turn(megabytes=done.megabytes, **json.loads(done.out))


def llama_cpp(program: str, file: Path) -> Turn:
    common = (program, "--model", file, "--threads", THREADS, "-r", 1, "-ngl", 0, "--output", "json")
    prefill = run(*common, "-fa", "0,1", "-p", PROMPT_TOKENS, "-n", 0)
    decode = run(*common, "-fa", "0,1", "-p", 0, "-n", NEW_TOKENS, "-d", PROMPT_TOKENS)
    first, second = (max(json.loads(done.out), key=itemgetter("avg_ts")) for done in (prefill, decode))
    megabytes = max(prefill.megabytes, decode.megabytes)
    return Turn(
        f"{first['build_commit']} ({first['backends']})", first["avg_ts"], second["avg_ts"], megabytes, []
    )


def race(dtype: str, prompt: str, rounds: int, llama_bench: str | None) -> dict[str, Turn]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run(*PEERS, "convert", MODEL, folder, dtype)
        contenders: dict[str, Callable[[], Turn]] = {
            "tensorops": partial(tensorops, folder, prompt),
            "Transformers": partial(transformers, folder, prompt),
        }
        if llama_bench:
            contenders["llama.cpp"] = partial(llama_cpp, llama_bench, folder / "model.gguf")
        os.sync()  # so that writing the copies back takes nobody's time
        turns: dict[str, list[Turn]] = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, take_turn in contenders.items():
                turns[name].append(turn := take_turn())
                print(
                    f"{dtype:9} {name:13} prefill {turn.prefill:7.1f}  decode {turn.decode:6.1f}", flush=True
                )
    return {
        name: each[0]._replace(
            prefill=statistics.median(turn.prefill for turn in each),
            decode=statistics.median(turn.decode for turn in each),
            megabytes=max(turn.megabytes for turn in each),
        )
        for name, each in turns.items()
    }


def machine() -> str:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return cpu[1] if cpu else platform.machine()


def section(results: dict[str, dict[str, Turn]], rounds: int) -> str:
    versions = "; ".join(
        f"{name} {turn.version}" for name, turn in results["float32"].items() if turn.version
    )
    lines = [
        f"{machine()}, {THREADS} threads, medians of {rounds}. Peers: {versions}.",
        "",
        "| Weights | Program | Prefill, tokens/s | Over Transformers | Decode, tokens/s | Over Transformers "
        "| Peak memory |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for dtype, turns in results.items():
        base = turns["Transformers"]
        lines += [
            f"| `{dtype}` | {name} | {turn.prefill:.0f} | {turn.prefill / base.prefill:.2f}{TIMES} "
            f"| {turn.decode:.1f} | {turn.decode / base.decode:.2f}{TIMES} "
            f"| {turn.megabytes:.0f} MB |"
            for name, turn in turns.items()
        ]
    return "\n".join(lines)


def write(page: Path, script: str, text: str) -> None:
    begin, end = f"<!-- {script} writes from here -->", f"<!-- {script} writes up to here -->"
    before, _, rest = page.read_text("utf-8").partition(begin)
    if end not in rest:
        sys.exit(f"{page} lacks the line {begin} or {end}")
    page.write_text(f"{before}{begin}\n\n{text}\n\n{end}{rest.partition(end)[2]}", "utf-8")
    print(f"Wrote {page}")


def set_up() -> None:
    # The tests' fixture installs the peers, downloads the model and compiles the programs.
    setup = run("ctest", "--test-dir", BUILD, "--verbose", "--no-tests=error", "-R", "^model_setup$")
    if "Skipped" in setup.out:
        sys.exit(setup.out)


def sample_ids(count: int) -> str:
    text = " ".join(
        f"Lighthouse {i} stands {i * i % 97} metres above the sea." for i in range(count // 8 + 1)
    )
    return " ".join(run(LLAMA, "--raw", "--tokenize", MODEL, text).out.split()[:count])


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.model", description="Times the language model.")
    parser.add_argument("--quick", action="store_true", help="one round, and leave docs alone")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    given = parser.parse_args()
    rounds = 1 if given.quick else 5

    set_up()
    llama_bench = shutil.which("llama-bench")
    if not llama_bench:
        print("llama.cpp is left out: there is no llama-bench on PATH.")
    prompt = sample_ids(PROMPT_TOKENS)

    results = {dtype: race(dtype, prompt, rounds, llama_bench) for dtype in ("bfloat16", "float32")}
    # With bfloat16 weights Transformers also rounds its activations, so it is no reference there.
    expected = results["float32"]["Transformers"].tokens
    if any(turns["tensorops"].tokens != expected for turns in results.values()):
        sys.exit("tensorops chose other tokens than Transformers in float32, so nothing was written.")
    print(f"\n{section(results, rounds)}")
    if not (given.quick or given.no_write):
        write(PAGE, "bench/model.py", section(results, rounds))


if __name__ == "__main__":
    main()
