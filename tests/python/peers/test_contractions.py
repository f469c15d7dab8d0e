"""einsum against NumPy's values and PyTorch's gradients, and grouped_matmul against PyTorch."""

import itertools
import math
import string

import numpy as np
import pytest
import torch

import tensorops
from tensorops import ops


def drawn(rng, shape, dtype):
    """In a random order of axes, and now and then with gaps."""
    order, step = rng.permutation(len(shape)), rng.choice([1, 1, 2])
    x = rng.standard_normal([2, *(shape[axis] for axis in order), step]) * 3
    x = (x[0] + 1j * x[1] if np.dtype(dtype).kind == "c" else x[0]).astype(dtype)
    return x[..., 0].transpose(np.argsort(order))


def random_equation(rng, most):
    letters = list(rng.choice(list(string.ascii_letters), rng.integers(1, 7), replace=False))
    extents = {letter: int(rng.integers(1, most)) for letter in letters}
    batch = rng.integers(1, 4, rng.integers(3)).tolist()
    terms, shapes = [], []
    for _ in range(rng.integers(1, 6)):
        term = list(rng.choice(letters, rng.integers(5)))
        own = {letter: 1 if rng.random() < 0.1 else extent for letter, extent in extents.items()}
        shape = [own[letter] for letter in term]
        if rng.random() < 0.3:
            at = rng.integers(len(term) + 1)
            term.insert(at, "...")
            shape[at:at] = [rng.choice([1, n, n]) for n in batch[rng.integers(len(batch) + 1) :]]
        terms.append("".join(term))
        shapes.append(shape)
    equation = " , ".join(terms)
    if rng.random() < 0.7:
        kept = [letter for letter in letters if letter in equation and rng.random() < 0.5]
        equation += "->" + "".join(rng.permutation([*kept, "..."]))
    return equation, shapes


def assert_close(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10 * (1 + np.abs(theirs).max(initial=0)))


@pytest.mark.parametrize("dtype", ["float64", "complex128", "int16"])
def test_random_equations(dtype, count=150):
    rng = np.random.default_rng(22)
    for _ in range(count):
        equation, shapes = random_equation(rng, rng.choice([4, 12]))
        operands = [drawn(rng, shape, dtype) for shape in shapes]
        result = ops.einsum(*operands, equation=equation)
        assert_close(result, np.einsum(equation, *operands))
        if dtype == "int16":
            continue
        g = drawn(rng, result.shape, dtype)
        leaves = [torch.tensor(x).requires_grad_() for x in operands]
        expected = torch.autograd.grad(torch.einsum(equation, *leaves), leaves, torch.tensor(g))
        found = ops.einsum.backward(grads=[g], inputs=operands, equation=equation)
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs.resolve_conj())


@pytest.mark.parametrize("count", [4, 8, 9, 32])
def test_the_order_avoids_products_that_would_not_fit_in_memory(count):
    n = 1 << 18
    column, row = np.full((n, 1), 2 / n), np.ones((1, n))
    # From left to right, the first product alone would take 512 GiB.
    labels = string.ascii_letters
    equation = ",".join(labels[i : i + 2] for i in range(count)) + "->a"
    operands = [np.hstack([column, column]) if i % 2 == 0 else np.vstack([row, row]) for i in range(count)]
    expected = np.ones(operands[-1].shape[1])
    for x in reversed(operands):
        expected = x @ expected
    assert_close(ops.einsum(*operands, equation=equation), expected)


def test_the_search_finds_an_order_that_a_greedy_choice_misses():
    # The greedy choice multiplies the two that share the long label first, through 2^40 terms.
    a, b = np.broadcast_to(0.5, (1 << 12, 1 << 16)), np.broadcast_to(0.25, (1 << 16, 1 << 12))
    result = ops.einsum(a, b, np.ones(1 << 12), equation="ij,jk,k->i")
    assert_close(result, np.full(1 << 12, 2.0**25))


@pytest.mark.parametrize(
    ("equation", "shapes", "cause"),
    [
        ("i1", [[2, 2]], "'1' at position 1 that is no label"),
        ("iß", [[2, 2]], "a character at position 1"),
        ("i..", [[2]], "not part of '...'"),
        ("i- >i", [[2]], "not part of '->'"),
        ("...i...", [[2]], "more than one '...'"),
        ("i->i->i", [[2]], "more than one '->'"),
        ("i->i,i", [[2]], "only one result"),
        ("i,j", [[2]], "subscripts for 2 operands, but the call has 1"),
        ("ij", [[2]], "operands[0] has shape [2], but its subscripts 'ij' name 2 axes"),
        ("ii", [[2, 1]], "repeated label 'i'"),
        ("i,i", [[2], [3]], "label 'i' has the extent 2 in operands[0] (shape [2]) but 3 in operands[1]"),
        ("...,...", [[2, 4], [3, 4]], "axis -2 of '...'"),
        ("i->j", [[2]], "label 'j' is in no operand"),
        ("i->ii", [[2]], "label 'i' twice"),
        ("...,z", [[1] * 16, [1]], "over 16 axes"),
        (",".join("i" * 33), [[1]] * 33, "at most 32 operands"),
    ],
)
def test_a_bad_equation_names_its_cause(equation, shapes, cause):
    with pytest.raises(tensorops.Error) as caught:
        ops.einsum(*map(np.ones, shapes), equation=equation)
    assert cause in str(caught.value)


def test_einsum_is_compiled_and_differentiated_with_numbers_among_its_operands():
    a, b = np.arange(6.0).reshape(2, 3), np.arange(3.0)
    loss = tensorops.compile(tensorops.grad(lambda x, y: ops.einsum(x, 2, y, x, equation="ij,,j,ij->")))
    assert_close(loss(a, b), 4 * a * b)


def each_group(a, b, offsets, bias):
    spans = itertools.pairwise([0, *offsets])
    parts = [a[start:end] @ b[n] + bias[n] for n, (start, end) in enumerate(spans)]
    return torch.cat([*parts, a.new_zeros(len(a) - offsets[-1], b.shape[2])])


def test_random_groups(count=40):
    rng = np.random.default_rng(22)
    for _ in range(count):
        groups, rows, inner, columns = (
            round(math.exp(rng.uniform(0, math.log(n)))) for n in (9, 1200, 600, 200)
        )
        offsets = np.sort(rng.integers(rows + 1, size=groups))
        a, b, bias, g = (
            drawn(rng, shape, "float64")
            for shape in ([rows, inner], [groups, inner, columns], [groups, columns], [rows, columns])
        )
        leaves = [torch.tensor(x).requires_grad_() for x in (a, b, bias)]
        expected = each_group(leaves[0], leaves[1], offsets.tolist(), leaves[2])
        assert_close(ops.grouped_matmul(a, b, offsets, bias), expected.detach())
        da, db, _, dbias = ops.grouped_matmul.backward(grads=[g], inputs=[a, b, offsets, bias], order="K")
        for ours, theirs in zip(
            (da, db, dbias), torch.autograd.grad(expected, leaves, torch.tensor(g)), strict=True
        ):
            assert_close(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_constant_experts_are_packed_and_give_the_bits_of_matmul(dtype):
    torch.manual_seed(22)
    a, b = torch.randn(40, 96), torch.randn(4, 128, 96).to(dtype)
    offsets = torch.tensor([1, 1, 5, 40], dtype=torch.int32)
    weights = tensorops.constant(b)
    found = torch.from_dlpack(ops.grouped_matmul(a, weights.permute(0, 2, 1), offsets))
    assert weights.derived_bytes == b.nbytes
    torch.testing.assert_close(found, torch._grouped_mm(a, b.float().mT, offsets), rtol=1e-4, atol=1e-4)
    for n, (start, end) in enumerate(itertools.pairwise([0, *offsets.tolist()])):
        assert torch.equal(found[start:end], torch.from_dlpack(ops.matmul(a[start:end], b[n].T)))
