"""Every entry of docs/names.md computes what the op that it stands for does."""

import ast
import functools
import inspect
import re

import foreign_layers
import numpy as np
import pytest
from foreign_ops import CCV, LIBND4J, MODES
from support import SOURCE, floats

import tensorops
from tensorops import ops

PAGE = (SOURCE / "docs/names.md").read_text(encoding="utf-8")
FAMILIES = LIBND4J | CCV | {"Layers of language models": foreign_layers.DEFINITIONS}
DEFINITIONS = {(family, name): f for family, names in FAMILIES.items() for name, f in names.items()}
OPS = {name: getattr(ops, name) for name in tensorops.list_ops()}


def read_tables():
    """By heading, the rows that are not a table's header, each as the code spans of its first two cells."""
    tables = {}
    for heading, text in re.findall(r"^#+ (.*)\n((?:(?!#).*\n)*)", PAGE, re.MULTILINE):
        rows = [line.split("|")[1:3] for line in text.splitlines() if line.startswith("|")]
        tables[heading] = [[re.findall("`(.*?)`", cell) for cell in row] for row in rows[2:]]
    return tables


def pairs(rows):
    for names, entries in rows:
        yield from zip(names, entries * len(names) if len(entries) == 1 else entries, strict=True)


TABLES = read_tables()
MISSING = [name for _, names in TABLES.pop("No counterpart") for name in names]
CONDITIONS = {int(mode): ast.literal_eval(name) for mode, name in pairs(TABLES.pop("Conditions"))}
ENTRIES = [(family, name, entry) for family, rows in TABLES.items() for name, entry in pairs(rows)]

PARAMETERS = {"a": 0.25, "b": 1.25, "k": 3, "eps": 0.75, "dtype": "int16", "bits": 32}
# The kinks and the ties, then what makes a careless composition cancel.
SIZES = floats(0.25, 0.5, 1, 1.5, 2.5, 3, 7, 2**-30, 20, 45)
FINITE = np.concatenate([SIZES, [np.float32(0)], -SIZES])


def grid(values):
    x, y = np.meshgrid(values, values)
    return {"x": x.ravel(), "y": y.ravel(), "z": x.ravel()[::-1]}


def vectors(*rows):
    return [{"x": floats(*x), "y": floats(*y), "z": floats(*x)} for x in rows for y in rows]


def samples(family, name):
    if name == "ACoshDerivative":  # it means nothing below 0, where the two sides differ
        return [{"x": SIZES}]
    if family == "PairwiseInt":
        return [{"x": np.uint32([[1], [0x80000001], [0xDEADBEEF]]), "y": np.arange(33, dtype=np.uint32)}]
    if name == "SEGMENTED_GEMM":
        x, y = (np.arange(24, dtype=np.float32).reshape(shape) for shape in [(6, 4), (3, 4, 2)])
        return [{"x": x, "y": y, "indices": np.int32([2, 1, 0]), "counts": np.int32([4, 0, 2])}]
    if family == "Moving data":
        shape = (4, 30) if name in ("INDEX_SELECT", "SCATTER_ADD") else (2, 3, 5, 4)
        return [{"x": np.arange(120, dtype=np.float32).reshape(shape) / 4, "indices": np.int32([2, 0, 2, 2])}]
    if family == "Layers":
        drawn = np.random.default_rng(0).integers(1, 16, (3, 4, 4, 4, 4)).astype(np.float32) / 16
        return [dict(zip("xyz", drawn, strict=True))]
    if family == "Layers of language models":
        return [foreign_layers.sample_of(name)]
    if family == "Random":
        return [{"x": np.tile(floats(0.5, 0.25, 0.75), (20000, 1)), "rng": np.random.default_rng(0)}]
    found = vectors([0.125, 0, 0.625, 0.25], [-3, 1.5, -0.5, 2], [-1, -4, -4, -2], [0, 0, 0, 0])
    if not re.search("Reduc|Stats", family):
        found.append(grid(FINITE))
    if re.search("Is|ISNAN|ReplaceNans|Match|Compare|FirstIndex|LastIndex", name):
        found += vectors([1, np.nan, 0.25, np.nan], [np.inf, 0.5, -np.inf, -0.25])
    return found


def with_conditions(sample):
    for mode, holds in enumerate(MODES):
        yield sample | {"condition": CONDITIONS[mode], "holds": functools.partial(holds, eps=sample["eps"])}


def is_array(value, kinds="biuf"):
    return isinstance(value, np.ndarray) and value.dtype.kind in kinds


def evaluate(entry, sample):
    scope = OPS | {key: tensorops.from_dlpack(v) if is_array(v) else v for key, v in sample.items()}
    exec("".join(re.findall("```python\n(.*?)```", PAGE, re.DOTALL)), scope)
    *steps, result = entry.split("; ")
    exec("\n".join(steps), scope)
    return eval(result, scope)


def define(definition, sample):
    needed = {key: sample[key] for key in inspect.signature(definition).parameters if key in sample}
    with np.errstate(all="ignore"):
        return definition(**{key: v.astype(float) if is_array(v, "f") else v for key, v in needed.items()})


def arrays(result):
    return [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]


def assert_same_numbers(ours, theirs):
    with np.errstate(over="ignore"):
        theirs = theirs.astype(ours.dtype)
    if ours.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=np.finfo(np.float32).smallest_normal)
    else:
        np.testing.assert_array_equal(ours, theirs)


def assert_same_distribution(ours, theirs):
    assert np.mean(abs(np.sort(ours, axis=0) - np.sort(theirs, axis=0))) < 0.02


@pytest.mark.parametrize(("family", "name", "entry"), ENTRIES, ids=[f"{f}-{n}" for f, n, _ in ENTRIES])
def test_entry(family, name, entry):
    definition = DEFINITIONS[family, name]
    compare = assert_same_distribution if family == "Random" else assert_same_numbers
    cases = [PARAMETERS | sample for sample in samples(family, name)]
    if "holds" in inspect.signature(definition).parameters:
        cases = [each for case in cases for each in with_conditions(case)]
    for case in cases:
        for ours, theirs in zip(arrays(evaluate(entry, case)), arrays(define(definition, case)), strict=True):
            assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
            compare(ours, theirs)


def test_every_definition_is_on_the_page_once():
    assert sorted((family, name) for family, name, _ in ENTRIES) == sorted(DEFINITIONS)


def test_what_has_no_counterpart_has_no_entry_and_no_op():
    def plain(names):
        return {name.lower().replace("_", "") for name in names}

    assert not set(MISSING) & {name for _, name in DEFINITIONS}
    assert not plain(MISSING) & plain(OPS)
