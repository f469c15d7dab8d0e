"""Makes the C reference from the public headers, a page of Markdown for each.

A header is read by its layout:

    /* What the header is for. */         The first comment is the page's introduction.
    /* ---- Tensors ------------ */       A rule starts a section.
    /* A note. */                         A comment before a blank line is a paragraph of the section.

    /* What these do. */                  A comment, and the declarations up to the next comment or blank
    TOPS_API int32_t tops_a(void);        line, are one entry. Each name that they declare is an anchor.
    TOPS_API int32_t tops_b(void);

Anything else is an error, so that no declaration is left out unnoticed.
"""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

HEADERS = "include/tensorops"

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
# The include guard, the definition of TOPS_API and the braces of extern "C".
BOILERPLATE = re.compile(
    r"^#ifndef (\w+)\n#define \1$|^#include .*?$|^#endif\s*\Z"
    r"|^(?:#ifdef __cplusplus|#if defined\(__GNUC__\))$.*?^#endif$",
    re.DOTALL | re.MULTILINE,
)
ITEM = re.compile(
    r"(?P<blank>\n)|(?:/\* -{4} (?P<rule>[^\n]*?) -+ \*/|(?P<comment>/\*(?:(?!\*/).)*\*/)"
    r"|(?P<declaration>#define [^\n]*"
    r"|(?:TOPS_API|typedef|struct|enum)\b(?:[^;{]|\{(?:/\*.*?\*/|[^}])*\})*;[^\n]*))\n",
    re.DOTALL,
)
# A struct that is defined further down has its entry there.
FORWARD_DECLARATION = re.compile(r"^typedef struct (\w+) \1;$(?=.*^struct \1 \{)", re.DOTALL | re.MULTILINE)
# Where the name is in a macro or struct, a function pointer's type, a function, and any other typedef.
NAME_PATTERNS = (
    r"(?:#define|struct) (\w+)",
    r"typedef [^{(]*\(\*(\w+)\)",
    r"TOPS_API [^(]*?(\w+)\(",
    r".*?(\w+);\s*$",
)
# A term, two or more spaces, and what is said of it.
DEFINITION = re.compile(r" *(\S+(?: \S+)*)  +(\S.*)")
CODE = re.compile(r"`([^`]+)`|\b((?:tops|TOPS)_\w+(?:\.\w+)?)")


@dataclass
class Section:
    title: str


@dataclass
class Entry:
    """A comment and the declarations under it. Either may be missing."""

    comment: str = ""
    declarations: list[str] = field(default_factory=list)

    def names(self) -> list[str]:
        return [name for declaration in self.declarations if (name := name_of(declaration))]

    def constants(self) -> list[str]:
        enums = [COMMENT.sub("", each) for each in self.declarations if each.startswith("enum")]
        return re.findall(r"(\w+) =", "".join(enums))

    def anchors(self) -> list[str]:
        return self.names() + self.constants()


def name_of(declaration: str) -> str | None:
    """None for an enum, since those have no names."""
    code = " ".join(COMMENT.sub("", declaration).split())
    if code.startswith("enum"):
        return None
    return next(match[1] for pattern in NAME_PATTERNS if (match := re.match(pattern, code)))


def comment_text(comment: str) -> str:
    return re.sub(r"^ \*(?: |$)", "", comment[3:-2], flags=re.MULTILINE).strip()


def parse(header: str) -> list[Section | Entry]:
    text = FORWARD_DECLARATION.sub("", BOILERPLATE.sub("", header)) + "\n"
    parts: list[Section | Entry] = []
    entry = None  # the one that the next declaration joins
    position = 0
    while position < len(text):
        item = ITEM.match(text, position)
        if not item:
            raise ValueError(f"the C reference cannot read this line: {text[position:].splitlines()[0]}")
        position = item.end()
        if item["declaration"]:
            if entry is None:
                parts.append(entry := Entry())
            entry.declarations.append(item["declaration"])
        elif item["comment"]:
            parts.append(entry := Entry(comment_text(item["comment"])))
        else:
            entry = None
            if item["rule"]:
                parts.append(Section(item["rule"]))
    return parts


def anchors(header: str) -> list[str]:
    """Every function, type, macro and constant that the header declares."""
    return [name for part in parse(header) if isinstance(part, Entry) for name in part.anchors()]


def escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]#]", r"\\\g<0>", html.escape(text, quote=False))


def sentences(text: str, links: Mapping[str, str]) -> str:
    """A comment's words as Markdown. Only what is in backticks and the API's names are marked up."""
    pieces = []
    position = 0
    text = " ".join(text.split())
    for match in CODE.finditer(text):
        code = match[1] or match[2]
        link = links.get(code.partition(".")[0])
        pieces += [escape(text[position : match.start()]), f"[`{code}`]({link})" if link else f"`{code}`"]
        position = match.end()
    # At the start of a line, these would begin a list.
    return re.sub(r"^(\d*)([-+.])(?= )", r"\1\\\2", "".join(pieces) + escape(text[position:]))


def paragraph(text: str, links: Mapping[str, str]) -> str:
    if not DEFINITION.fullmatch(text.splitlines()[0]):
        return sentences(text, links)
    definitions: list[list[str]] = []
    for line in text.splitlines():
        if match := DEFINITION.fullmatch(line):
            definitions.append([match[1], match[2]])
        else:
            definitions[-1][1] += line
    return "\n".join(f"- **{escape(term)}:** {sentences(said, links)}" for term, said in definitions)


def without_export_macro(declaration: str) -> str:
    """The lines after the first stay aligned with it."""
    macro = "TOPS_API "
    if not declaration.startswith(macro):
        return declaration
    return declaration.removeprefix(macro).replace("\n" + " " * len(macro), "\n")


def family_of(constants: list[str]) -> str:
    """The words that all their names start with, as in TOPS_SLOT_*."""
    columns = zip(*(name.split("_") for name in constants), strict=False)
    return "".join(f"{words[0]}_" for words in takewhile(lambda words: len(set(words)) == 1, columns)) + "*"


def render_entry(entry: Entry, links: Mapping[str, str]) -> Iterator[str]:
    if entry.declarations:
        titles = entry.names() or [family_of(entry.constants())]
        # A heading of one name is that name's anchor already.
        others = [name for name in entry.anchors() if [name] != titles or not name.islower()]
        if others:
            yield "".join(f'<a id="{name}"></a>' for name in others)
        yield "### " + ", ".join(f"`{title}`" for title in titles)
        yield "```c\n" + "\n".join(map(without_export_macro, entry.declarations)) + "\n```"
    if entry.comment:
        yield from (paragraph(text, links) for text in entry.comment.split("\n\n"))


def render(name: str, header: str, links: Mapping[str, str]) -> str:
    """The page for the header `name`. `links` gives the address of each name that has an entry."""
    introduction, *parts = parse(header)
    if not isinstance(introduction, Entry) or introduction.declarations:
        raise ValueError(f"{name} does not start with a comment that says what it is for")
    if not isinstance(parts[0], Section):
        parts.insert(0, Section("Declarations"))
    blocks = [f"# {name}", f"```c\n#include <tensorops/{name}>\n```", *render_entry(introduction, links)]
    follows_entry = False
    for part in parts:
        if isinstance(part, Section):
            blocks.append(f"## {escape(part.title)}")
        else:
            # A note is about what comes next, and must not read as the end of the entry above it.
            blocks += ["---"] if follows_entry and not part.declarations else []
            blocks += render_entry(part, links)
        follows_entry = isinstance(part, Entry) and bool(part.declarations)
    return "\n\n".join(blocks) + "\n"


def pages(root: Path) -> dict[str, str]:
    """The reference's pages by their file names, such as graph.md. They link to one another."""
    headers = {path: path.read_text(encoding="utf-8") for path in sorted((root / HEADERS).glob("*.h"))}
    links = {name: f"{path.stem}.md#{name}" for path, text in headers.items() for name in anchors(text)}
    return {f"{path.stem}.md": render(path.name, text, links) for path, text in headers.items()}
