"""What the manual refers to exists: the targets of links, files of the tree, our own names, and options."""

import posixpath
import re
from functools import cache

import c_reference
import pytest
from pages import FOLDERS, PAGES, SOURCE, Page, read, sources

import tensorops

NAME = re.compile(r"\b(?:tops|TOPS|TENSOROPS)_\w*[^\W_]\b")
PATH = re.compile(
    rf"(?<![\w/.$-])(?:\./)?((?:{'|'.join(map(re.escape, FOLDERS))})/[\w./-]*[\w/])(?![\w/.-]*[*<])"
)
COMMAND = re.compile(
    r"(?:^|[ /])(?:(?:examples|tests|bench)/run|tensorops (?:check|info|ops)) ([^#\n]*)", re.MULTILINE
)
# Files that the build or a benchmark makes.
MADE = {"include/tensorops/ops.h", "docs/performance-cuda.md"}


def anchors_in(target):
    """A public header has those of its page in the site's C reference."""
    if posixpath.dirname(target) == c_reference.HEADERS:
        return c_reference.anchors(read(target))
    return PAGES[target].anchors if target in PAGES else []


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", page.prose)
    for link in re.findall(r"(?:\]\(|^\[[^\]]*\]: *|\b(?:src|href)=\")([^\s)\"]+)", prose, re.MULTILINE):
        if re.match(r"\w+:", link):
            continue
        file, _, anchor = link.partition("#")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page.name), file)) if file else page.name
        is_here = target == page.name
        exists = is_here or (SOURCE / target).exists()
        if not exists or (anchor and anchor not in (page.anchors if is_here else anchors_in(target))):
            yield link


@cache
def words():
    """Of the sources, and of ops.h, which the build makes."""
    texts = sources().values()
    forms = (
        "tops_{}",
        "tops_{}_backward",
        "tops_{}_command",
        "tops_{}_options",
        "tops_s_{}",
        "tops_s_{}_into",
    )
    helpers = {form.format(op) for op in [*tensorops.list_ops(), "NAME"] for form in forms}
    return helpers | set(re.findall(r"--[a-z][a-z-]*|\w+", "\n".join(texts)))


def unknown_names(page):
    """The compiler checks those in blocks of C."""
    code = "\n".join(re.findall(r"`([^`]*)`", page.prose) + [block.text for block in page.code("sh")])
    options = re.findall(r"--[a-z][a-z-]*", " ".join(COMMAND.findall(code)))
    yield from (
        word
        for word in NAME.findall(code.replace("-DTENSOROPS", " TENSOROPS")) + options
        if word not in words()
    )
    yield from (path for path in PATH.findall(code) if not (SOURCE / path).exists() and path not in MADE)


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_links_and_names_lead_somewhere(page):
    assert [*broken_links(page), *unknown_names(page)] == []


def test_broken_links_are_caught():
    links = ["gone.md", "ops.md#gone", "#gone", "#not-a-heading", "../LICENSE#terms"]
    links += ["../include/tensorops/io.h#tops_forward"]
    fine = ["ops.md#notation", "#a-tops_op-twice-1", "../examples", "https://example.com/#x"]
    fine += ["../include/tensorops/io.h#tops_npy_load"]
    text = "# A `tops_op`, twice\n" * 2 + "```sh\n# Not a heading\n```\n"
    text += " ".join(f"[text]({link})" for link in links + fine)
    assert list(broken_links(Page("docs/planted.md", text))) == links


def test_unknown_names_are_caught():
    text = "`tops_cdist`, `tops_cdsit`, `src/base/gone.h`\n"
    text += "```sh\ncmake -DTENSOROPS_GONE=1\nexamples/run --digits --gone\n```"
    found = unknown_names(Page("planted.md", text))
    assert list(found) == ["tops_cdsit", "TENSOROPS_GONE", "--gone", "src/base/gone.h"]
