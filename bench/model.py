"""Times examples/llama.c beside Transformers and llama.cpp: python3 -m bench.model, after a build with tests.

Each turn is a process of its own. This one imports only the standard library, because a child's peak memory
starts at its parent's size; what needs the peers is in model_peers.py and llama_cpp_peer.py.
"""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TENSOROPS_BUILD_DIR", ROOT / "build")).resolve()
LLAMA = BUILD / "tests/model/llama"
MODEL = ROOT / ".deps/SmolLM2-135M-Instruct"
PYTHON = os.environ.get("TENSOROPS_BENCH_PYTHON", ROOT / ".deps/peers/bin/python")
PEERS = (PYTHON, "-m", "bench.model_peers")
LLAMA_CPP = (PYTHON, "-m", "bench.llama_cpp_peer")
CONVERTER = ROOT / ".deps/llama_cpp/source/vendor/llama.cpp/convert_hf_to_gguf.py"
PAGE = ROOT / "docs/language-model.md"
TIMES = "\N{MULTIPLICATION SIGN}"
THREADS, PROMPT_TOKENS, NEW_TOKENS = 2, 512, 128
# Freed memory stays with the process, as in bench/run.
TUNABLES = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x4000000000:glibc.malloc.arena_max=1"
ENVIRONMENT = os.environ | {
    "OMP_NUM_THREADS": str(THREADS),
    "GLIBC_TUNABLES": TUNABLES,
    "PYTHONPATH": str(ROOT / ".deps/llama_cpp/site"),
}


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


class Race(NamedTuple):
    weights: str
    megabytes: float
    peer: str
    ours: Turn
    theirs: Turn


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


def tensorops(model: Path, prompt: str) -> Turn:
    # The first new token comes from the prefill.
    done = run(LLAMA, "--ids", "--ignore-eos", "-n", NEW_TOKENS + 1, "--threads", THREADS, model, prompt)
    prefill, decode = map(float, re.findall(r"([\d.]+) a second", done.err))
    return Turn("", prefill, decode, done.megabytes, [int(each) for each in done.out.split()])


def transformers(folder: Path, prompt: str) -> Turn:
    done = run(*PEERS, "time", folder, prompt, NEW_TOKENS)
    return Turn(megabytes=done.megabytes, **json.loads(done.out))


def llama_cpp(file: Path, prompt: str) -> Turn:
    return Turn(tokens=[], **json.loads(run(*LLAMA_CPP, "time", file, prompt, NEW_TOKENS).out))


def race(weights: str, model: Path, prompt: str, rounds: int) -> Race:
    name, peer = ("Transformers", transformers) if model.is_dir() else ("llama.cpp", llama_cpp)
    os.sync()  # so that writing the files back takes nobody's time
    turns: tuple[list[Turn], list[Turn]] = [], []
    for _ in range(rounds):
        for who, take_turn, taken in zip(("tensorops", name), (tensorops, peer), turns, strict=True):
            taken.append(turn := take_turn(model, prompt))
            print(f"{weights:20} {who:13} prefill {turn.prefill:7.1f}  decode {turn.decode:6.1f}", flush=True)
    ours, theirs = (
        each[0]._replace(
            prefill=statistics.median(turn.prefill for turn in each),
            decode=statistics.median(turn.decode for turn in each),
            megabytes=max(turn.megabytes for turn in each),
        )
        for each in turns
    )
    size = sum(file.stat().st_size for file in (model.glob("*.safetensors") if model.is_dir() else [model]))
    return Race(weights, size / 1e6, name, ours, theirs)


def make_models(scratch: Path) -> dict[str, Path]:
    """llama.cpp converts and quantises the GGUF files."""
    models = {"GGUF, `bfloat16`": (source := scratch / "bf16.gguf")}
    run(PYTHON, CONVERTER, MODEL, "--outtype", "bf16", "--outfile", source)
    for recipe in ("Q8_0", "Q4_0", "Q4_K_M"):
        models[f"GGUF, {recipe}"] = scratch / f"{recipe}.gguf"
        run(*LLAMA_CPP, "quantize", source, models[f"GGUF, {recipe}"], recipe)
    for dtype in ("bfloat16", "float32"):
        models[f"Folder, `{dtype}`"] = scratch / dtype
        run(*PEERS, "convert", MODEL, scratch / dtype, dtype)
    return models


def machine() -> str:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return cpu[1] if cpu else platform.machine()


def section(races: list[Race], rounds: int) -> str:
    versions = "; ".join(dict.fromkeys(f"{each.peer} {each.theirs.version}" for each in races))
    lines = [
        f"{machine()}, {THREADS} threads, medians of {rounds}. Peers: {versions}.",
        "",
        "| Weights | Peer | Prefill, tokens/s | Peer's | Speed-up | Decode, tokens/s | Peer's | Speed-up "
        "| File | Peak memory | Peer's |",
        "|---|---|" + "--:|" * 9,
    ]
    for weights, megabytes, peer, ours, theirs in races:
        speeds = (ours.prefill, theirs.prefill), (ours.decode, theirs.decode)
        cells = [weights, peer, *(f"{a:.0f} | {b:.0f} | {a / b:.2f}{TIMES}" for a, b in speeds)]
        cells += [f"{each:.0f} MB" for each in (megabytes, ours.megabytes, theirs.megabytes)]
        lines.append(f"| {' | '.join(cells)} |")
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
    prompt = sample_ids(PROMPT_TOKENS)
    with tempfile.TemporaryDirectory() as scratch:
        races = [race(*each, prompt, rounds) for each in make_models(Path(scratch)).items()]
    # With bfloat16 weights Transformers also rounds its activations, so it is no reference there.
    if any(each.ours.tokens != races[-1].theirs.tokens for each in races if each.peer == "Transformers"):
        sys.exit("tensorops chose other tokens than Transformers in float32, so nothing was written.")
    print(f"\n{section(races, rounds)}")
    if not (given.quick or given.no_write):
        write(PAGE, "bench/model.py", section(races, rounds))


if __name__ == "__main__":
    main()
