"""Runs the compiled examples/llama.c and finetune.c, and makes model folders for them."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

LLAMA = os.environ["LLAMA"]
FINETUNE = os.environ["FINETUNE"]
MODEL = Path(os.environ["MODEL"])


def call(folder, prompt, *options):
    """The prompt is text, bytes or a list of ids."""
    if isinstance(prompt, list):
        prompt, options = " ".join(map(str, prompt)), ("--ids", *options)
    data = prompt.encode() if isinstance(prompt, str) else prompt
    return subprocess.run([LLAMA, *map(str, options), folder, "-"], input=data, capture_output=True)


def text(folder, prompt, *options):
    done = call(folder, prompt, *options)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.endswith(b"\n")
    return done.stdout[:-1].decode()


def ids(folder, prompt, *options):
    return [int(word) for word in text(folder, prompt, *options).split()]


def generate(folder, prompt, count, *options):
    """`count` new ids, and the logits of every position before the last of them."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "logits.npy"
        return ids(folder, prompt, "-n", count, "--ignore-eos", "--logits", path, *options), np.load(path)


def assert_refused(done, cause):
    assert (done.returncode, done.stdout) == (1, b"")
    assert cause in done.stderr.decode()


def assert_same_bits(a, b):
    np.testing.assert_array_equal(a.view(np.uint32), b.view(np.uint32))


def peak_memory(program, *arguments):
    """A run's peak of resident bytes, and its standard error."""
    if b"libasan" in subprocess.check_output(["ldd", program]):
        pytest.skip("AddressSanitizer holds on to freed memory")
    # A child's peak starts at its parent's size, so the parent is a small one.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return int(done.stdout.split()[-1]) * 1024, done.stderr


def variant(folder, changes):
    """The model with some files changed: to a text, by a function that edits the JSON, or to nothing."""
    folder.mkdir(exist_ok=True)
    for file in MODEL.iterdir():
        if file.name not in changes:
            (folder / file.name).symlink_to(file)
    for name, change in changes.items():
        if callable(change):
            content = json.loads((MODEL / name).read_bytes())
            change(content)
            (folder / name).write_text(json.dumps(content))
        elif change is not None:
            (folder / name).write_bytes(change.encode())
    return folder
