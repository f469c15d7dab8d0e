"""The manual's C is compiled as strict C99, and run.

A block with a `main` is a program. It prints the `output` block after it, or else what the comments on its
calls of printf say. Any other is a fragment. contexts/PAGE.c includes each of a page's fragments by its
Block.name, gives it the variables that it takes for granted, and asserts what it should have done. If the
fragments have `output` blocks, it prints just those.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from pages import PAGES, SOURCE, Page, blocks, read

BUILD = Path(os.environ["BUILD"])
CONTEXTS = Path(__file__).parent / "contexts"
STRICT = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Wshadow", "-Wstrict-prototypes", "-Werror"]


def is_program(block):
    return re.search(r"^int main\(", block.text, re.MULTILINE) is not None


def fragments(page):
    return [block for block in page.code("c") if not is_program(block)]


def write(block, path):
    path.write_text(f'#line {block.line} "{block.page}"\n{block.text}', encoding="utf-8")
    return path


def succeed(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(source, folder):
    headers = [f"-I{path}" for path in (SOURCE / "include", BUILD / "include", folder)]
    library = [f"-L{BUILD}/lib", "-ltensorops", f"-Wl,-rpath,{BUILD}/lib"]
    flags = [*shlex.split(os.environ["CFLAGS"]), *STRICT, "-UNDEBUG", "-pthread"]
    succeed([os.environ["CC"], *flags, *headers, source, *library, "-o", "program"], folder)
    return folder / "program"


def run_program(page, block, folder):
    printed = succeed([build(write(block, folder / "program.c"), folder)], folder)
    if output := page.output_of(block):
        assert printed == output, "it prints something else"
        return
    promised = " ".join(re.findall(r"\bprintf\(.*; +/\* (.*) \*/$", block.text, re.MULTILINE))
    assert printed.replace(",", "").split() == promised.replace(",", "").split(), "it prints something else"


def build_fragments(page, folder):
    context = CONTEXTS / f"{Path(page.name).stem}.c"
    text = context.read_text() if context.exists() else ""
    for block in fragments(page):
        line = f'#include "{block.name}.inc"'
        assert line in text, f"{block} is a fragment, so {context} must have {line}"
        write(block, folder / f"{block.name}.inc")
    return build(context, folder)


@pytest.mark.parametrize("block", list(filter(is_program, blocks("c"))), ids=str)
def test_a_program_prints_what_it_says(block, tmp_path):
    run_program(PAGES[block.page], block, tmp_path)


@pytest.mark.parametrize("page", list(filter(fragments, PAGES.values())), ids=str)
def test_fragments_work_in_their_context(page, tmp_path):
    program = build_fragments(page, tmp_path)
    if os.environ["HAS_MPI"] == "0" and any("tops_communicator_create" in b.text for b in fragments(page)):
        pytest.skip("compiled but not run, as the MPI module is not built")
    printed = succeed([program], tmp_path)
    if output := "".join(page.output_of(block) or "" for block in fragments(page)):
        assert printed == output


def test_every_context_has_its_page():
    wanted = {Path(page.name).stem for page in PAGES.values() if fragments(page)}
    assert {path.stem for path in CONTEXTS.glob("*.c")} == wanted


def test_the_first_program_is_the_example():
    assert PAGES["README.md"].code("c")[0].text == read("examples/first.c")


@pytest.mark.parametrize(
    ("statement", "symptom"),
    [
        ("tops_verison();", "planted.md:5.*tops_verison"),
        ("int unused;", "unused"),
        ("return _Generic(0, int: 0);", "C99|C11"),
        ('printf("%d", (int)tops_dtype_size(TOPS_FLOAT32)); /* 8 */', "something else"),
        ('fputs("it failed", stderr); return 1;', "it failed"),
    ],
)
def test_a_wrong_program_is_caught(statement, symptom, tmp_path):
    code = f"#include <stdio.h>\n#include <tensorops/tensorops.h>\nint main(void) {{\n{statement}\n}}\n"
    page = Page("planted.md", f"```c\n{code}```\n")
    with pytest.raises(AssertionError, match=symptom):
        run_program(page, page.blocks[0], tmp_path)


def test_a_wrong_output_block_is_caught(tmp_path):
    code = '#include <stdio.h>\nint main(void) { puts("1"); }\n'
    page = Page("planted.md", f"```c\n{code}```\n```output\n2\n```\n")
    with pytest.raises(AssertionError, match="something else"):
        run_program(page, page.blocks[0], tmp_path)


@pytest.mark.parametrize("name", ["docs/planted.md", "docs/c-api.md"])
def test_a_fragment_without_a_context_is_caught(name, tmp_path):
    with pytest.raises(AssertionError, match=r'must have #include "new\.1\.inc"'):
        build_fragments(Page(name, "## New\n```c\ntops_version();\n```\n"), tmp_path)
