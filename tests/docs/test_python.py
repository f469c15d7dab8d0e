"""The manual's Python is run: a page's blocks in order, in one namespace.

A block that is followed by an `output` block must print just that.
A page that takes something for granted, or whose results are asserted, has a function in CONTEXTS.
"""

import contextlib
import io

import numpy as np
import pytest
from pages import PAGES, Page, is_quoted

import tensorops
from tensorops import ops


def scripts(page):
    return page.code("python", "py")


def run(page, **names):
    for block in scripts(page):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile("\n" * (block.line - 1) + block.text, block.page, "exec"), names)
        if output := page.output_of(block):
            assert printed.getvalue() == output, f"{block} prints something else"
    return names


def package(page):
    names = run(page)
    assert names["x"].tolist() == [[0, 0], [3, 4], [5, 5]]
    assert names["dx"].shape == names["dy"].shape == (3, 2)


def optimiser(page):
    param, m, v = np.zeros((3, 2), np.float32)
    run(page, ops=ops, param=param, grad=np.float32([4, -2]), m=m, v=v, step=1)
    # Adam's first step is the rate, against the gradient's sign.
    np.testing.assert_allclose(param, [-1e-3, 1e-3], rtol=1e-5)
    np.testing.assert_allclose(m, [0.4, -0.2], rtol=1e-5)


def excerpts(page):
    """They run where they stand."""
    assert all(map(is_quoted, scripts(page)))


CONTEXTS = {"docs/python.md": package, "docs/internals/network.md": optimiser, "docs/onnx.md": excerpts}


@pytest.mark.parametrize("page", list(filter(scripts, PAGES.values())), ids=str)
def test_a_pages_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CONTEXTS.get(page.name, run)(page)


def test_every_context_has_its_page():
    assert all(scripts(PAGES[name]) for name in CONTEXTS)


def test_a_wrong_call_is_caught():
    text = "```python\nfrom tensorops import ops\n```\n\n  ~~~py\n  ops.arange(3, dtype='flaot32')\n  ~~~\n"
    with pytest.raises(tensorops.Error, match="flaot32"):
        run(Page("planted.md", text))


def test_a_wrong_output_block_is_caught():
    with pytest.raises(AssertionError, match="something else"):
        run(Page("planted.md", "```python\nprint(1)\n```\n```output\n2\n```\n"))
