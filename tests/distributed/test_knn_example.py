"""examples/knn_mpi.c prints what examples/knn.c does."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

BIN = Path(os.environ["BUILD"]) / "bin"
RNG = np.random.default_rng(1)


def run(*command):
    return subprocess.run(
        [str(each) for each in command], capture_output=True, text=True, timeout=120, check=False
    )


def sharded(ranks, *arguments):
    return run(os.environ["MPIEXEC"], "-n", ranks, BIN / "example_knn_mpi", *arguments)


def with_specials(base):
    base[::3, 0] = np.nan
    base[1::4, 1] = np.inf
    return base


GRID = RNG.integers(0, 3, (203, 4))
CASES = {
    "ties": (GRID.astype(np.uint8), 30, "manhattan", [1, 2, 3, 4]),
    "signed zeros and ties": ((GRID - 1).astype(np.float16), 100, "dot", [3]),
    "more neighbours than a shard has": (GRID[:10].astype(np.float32), 10, "cosine_similarity", [3, 4]),
    "empty shards": (GRID[:2].astype(np.float64), 2, "euclidean", [4]),
    "NaN and infinity": (with_specials(RNG.normal(size=(13, 4)).astype(np.float32)), 13, "dot", [2, 4]),
    "by columns, big-endian": (
        np.asfortranarray(RNG.normal(size=(101, 4)).astype(">f4")),
        7,
        "cosine_distance",
        [3],
    ),
    "several batches": (RNG.normal(size=(30011, 4)).astype(np.float32), 9000, "euclidean", [4]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_that_of_one_process(name, tmp_path):
    base, k, metric, rank_counts = CASES[name]
    np.save(tmp_path / "base.npy", base)
    np.save(tmp_path / "queries.npy", RNG.integers(0, 3, (150, 4)).astype(base.dtype))
    arguments = (tmp_path / "base.npy", tmp_path / "queries.npy", k, metric)
    expected = run(BIN / "example_knn", *arguments).stdout
    assert len(expected.split()) == 150 * k
    for ranks in rank_counts:
        done = sharded(ranks, *arguments)
        assert (done.returncode, done.stdout == expected) == (0, True), done.stderr


def test_a_mistake_ends_the_job(tmp_path):
    np.save(tmp_path / "base.npy", GRID)
    done = sharded(2, tmp_path / "base.npy", tmp_path / "base.npy", 500, "euclidean")
    assert done.returncode == 1
    assert "k must be from 0 to 203" in done.stderr
