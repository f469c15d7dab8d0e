"""The site has every page, and its C reference every function. None of this needs MkDocs."""

import re

import c_reference
import links
import pytest
from pages import PAGES, SOURCE, Page, read

MANUAL = [name for name in PAGES if name.startswith("docs/")]
HEADERS = {path.name: path.read_text() for path in (SOURCE / c_reference.HEADERS).glob("*.h")}


def test_the_nav_has_every_page():
    nav = re.findall(r"\S+\.md$", read("mkdocs.yml").partition("\nnav:")[2], re.MULTILINE)
    pages = links.site_pages(SOURCE, {name: read(name) for name in MANUAL}).keys()
    pages |= {f"c/{name}" for name in c_reference.pages(SOURCE)}
    assert [name for name in pages if name not in nav and not name.startswith("repository/")] == []
    assert [name for name in nav if name not in pages] == []


@pytest.mark.parametrize(("contents", "prefix"), [("README.md", ""), ("docs/index.md", "docs/")])
def test_the_contents_list_every_page(contents, prefix):
    """But for the families of ops, which docs/ops.md lists. The README leaves the internals to the index."""
    left_out = (contents, "docs/ops/", *(["docs/internals/"] if contents == "README.md" else []))
    pages = [name.removeprefix(prefix) for name in MANUAL if not name.startswith(left_out)]
    assert [name for name in pages if f"]({name})" not in PAGES[contents].prose] == []


def public_functions():
    """Found without the reference's own parser."""
    code = re.sub(r"/\*.*?\*/", "", "".join(HEADERS.values()), flags=re.DOTALL)
    declared = re.findall(r"\b(tops_\w+)\(", code)
    return {*declared, *re.findall(r"\b(tops_\w+);", read("capi/exports.map"))}


def without_entry(functions, pages):
    """An entry is an anchor and a declaration, on one page."""
    found = set()
    for name, text in pages.items():
        page = Page(name, text)
        declared = re.findall(r"(\w+)\(", "".join(block.text for block in page.code("c")))
        found |= set(declared) & {*page.anchors, *re.findall(r'<a id="(\w+)">', text)}
    return sorted(functions - found)


def test_every_function_has_an_entry():
    assert {"tops_forward", "tops_npz_open", "tops_plugin_open"} <= public_functions()
    assert without_entry(public_functions(), c_reference.pages(SOURCE)) == []


@pytest.mark.parametrize(
    ("cut", "function"),
    [
        ("### `tops_forward`\n", "tops_forward"),
        ('<a id="tops_stream_resume"></a>', "tops_stream_resume"),
        ("const char* tops_version(void);", "tops_version"),
    ],
)
def test_a_missing_entry_is_caught(cut, function):
    pages = {name: text.replace(cut, "") for name, text in c_reference.pages(SOURCE).items()}
    assert without_entry(public_functions(), pages) == [function]


def test_every_type_and_constant_has_an_anchor():
    for text in HEADERS.values():
        code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
        names = re.findall(r"\b(?:tops|TOPS)_\w+", code)
        known = {name for header in HEADERS.values() for name in c_reference.anchors(header)}
        assert set(names) - known == {"TOPS_API"}


def test_a_declaration_that_cannot_be_read_is_an_error():
    with pytest.raises(ValueError, match="cannot read this line: int tops_new"):
        c_reference.parse("/* A header. */\n\nint tops_new(void);\n/* More. */\n")


@pytest.mark.parametrize(
    ("comment", "markdown"),
    [
        ("0 <= i & <b>", "0 &lt;= i &amp; &lt;b&gt;"),
        ("__metadata__ and by[i](x) *", r"\_\_metadata\_\_ and by\[i\](x) \*"),
        ("1. Or\n * # of them", r"1\. Or \# of them"),
        ("`a_b<c>` as tops_f, not tops_g.", "`a_b<c>` as [`tops_f`](x.md#tops_f), not `tops_g`."),
        (
            "Terms:\n *\n *   a b   One\n *         two.\n *   c     Three.",
            "- **a b:** One two.\n- **c:** Three.",
        ),
    ],
)
def test_a_comment_stays_text(comment, markdown):
    header = f"/* A header. */\n\n/* {comment} */\nTOPS_API void tops_f(void);\n"
    assert c_reference.render("x.h", header, {"tops_f": "x.md#tops_f"}).endswith(f"\n\n{markdown}\n")


def test_what_is_linked_outside_the_manual_becomes_a_page():
    paths = ["../CHANGELOG.md#c", "../examples/plugin", "../.ci/run", "../include/tensorops/io.h", "../gone"]
    text = " ".join(f"[`a`]({path})" for path in paths) + " `[b](../LICENSE)`"
    site = links.site_pages(SOURCE, {"docs/planted.md": text})
    assert re.findall(r"\]\((.*?)\)", site["planted.md"]) == [
        "repository/CHANGELOG.md#c",
        "repository/examples/plugin.md",
        "repository/dot-ci/run.md",
        "c/io.md",
        "../gone",
        "../LICENSE",
    ]
    assert "](../compatibility.md)" in site["repository/CHANGELOG.md"]
    assert read("examples/plugin/softshrink.c") in site["repository/examples/plugin/softshrink.c.md"]
