"""Every block that is neither C nor Python is checked in some other way."""

import re
import subprocess

import pytest
from pages import PAGES, Page, is_quoted, read

RUN = ("c", "python", "py")
# Pages whose blocks with no language are the product's output, and the test that compares the two.
COMPARED = {"docs/ops/": "tests/tools/reference_page.sh", "docs/other-languages.md": "tests/ffi/example.sh"}


def check(block, before):
    if block.language == "sh":  # test_references.py looks up its files, options and variables
        parsed = subprocess.run(["bash", "-n"], input=block.text, capture_output=True, text=True, check=False)
        assert parsed.returncode == 0, f"{block}: {parsed.stderr}"
    elif block.language == "output":  # test_c.py and test_python.py compare it
        assert before and before.language in RUN, f"{block} is the output of nothing that is run"
    elif block.language not in RUN:
        is_compared = block.language == "" and block.page.startswith(tuple(COMPARED))
        assert is_compared or is_quoted(block), f"{block} is not run, and is not part of a source file"


def check_page(page):
    for block, before in zip(page.blocks, [None, *page.blocks], strict=False):
        check(block, before)
    # Markdown's other ways to show code.
    assert not re.search(r"\n\n(    |\t)|<pre|```|~~~", page.prose), f"{page} has code outside a plain fence"


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_no_block_is_passed_over(page):
    check_page(page)


@pytest.mark.parametrize(("page", "test"), COMPARED.items())
def test_the_other_test_reads_its_page(page, test):
    assert page.rstrip("/") in read(test)


@pytest.mark.parametrize(
    ("text", "symptom"),
    [
        ("```sh\necho 'open\n```", "unexpected EOF"),
        ("```cpp\nstatic V forward(V x) { return log1p(2 * x); }\n```", "not part of a source"),
        ("```C\ntops_verison();\n```", "not part of a source"),
        ("```\ntops_verison();\n```", "not part of a source"),
        ("```sh\necho 1\n```\n```output\n2\n```", "output of nothing"),
        ("Text.\n\n    tops_verison();", "outside a plain fence"),
        ("> ```c\n> tops_verison();\n> ```", "outside a plain fence"),
        ("```c\ntops_verison();", "never closed"),
    ],
)
def test_an_unchecked_block_is_caught(text, symptom):
    with pytest.raises((AssertionError, ValueError), match=symptom):
        check_page(Page("docs/planted.md", text))
