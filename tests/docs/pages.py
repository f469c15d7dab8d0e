"""The Markdown pages of the tree, each as its prose and its fenced blocks."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
# Named, since a checkout also holds builds and downloads.
FOLDERS = (".ci", "bench", "capi", "cmake", "docs", "examples", "include", "manual", "python", "src", "tests")


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # of the code's start
    name: str  # its section's anchor and its number there, as in calls.2
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def anchor_of(heading):
    """As GitHub makes it."""
    text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading)
    return re.sub(r"[^\w\- ]", "", text.strip().lower()).replace(" ", "-")


class Page:
    def __init__(self, name, text):
        self.name = name
        self.anchors = []
        self.blocks = []
        prose = []
        headings, numbers = Counter(), Counter()
        lines = enumerate(text.splitlines(keepends=True), 1)
        for number, line in lines:
            if fence := re.match(r"( *)(`{3,}|~{3,}) *([^\s`]*)[^`]*$", line):
                section = self.anchors[-1] if self.anchors else ""
                numbers[section] += 1
                code = self._read_code(lines, fence, number)
                self.blocks.append(Block(name, number + 1, f"{section}.{numbers[section]}", fence[3], code))
                continue
            if heading := re.match("#+ (.*)", line):
                anchor = anchor_of(heading[1])
                self.anchors.append(f"{anchor}-{headings[anchor]}" if headings[anchor] else anchor)
                headings[anchor] += 1
            prose.append(line)
        self.prose = "".join(prose)

    def _read_code(self, lines, fence, start):
        code = []
        for _, line in lines:
            if line.strip() == fence[2]:
                return "".join(code)
            code.append(line.removeprefix(fence[1]))
        raise ValueError(f"{self.name}:{start}: the block is never closed")

    def __str__(self):
        return self.name

    def code(self, *languages):
        return [block for block in self.blocks if block.language in languages]

    def output_of(self, block):
        """What the page says that `block` prints: the next block, if its language is `output`."""
        after = self.blocks[self.blocks.index(block) + 1 :]
        return after[0].text if after and after[0].language == "output" else None


def files():
    found = [path for path in SOURCE.iterdir() if path.is_file()]
    found += [path for folder in FOLDERS for path in (SOURCE / folder).rglob("*") if path.is_file()]
    return sorted(path.relative_to(SOURCE).as_posix() for path in found)


def read(name):
    return (SOURCE / name).read_text(encoding="utf-8", errors="replace")


@cache
def sources():
    """The text of every file that the manual speaks of, by its name."""
    return {name: read(name) for name in files() if not re.search(r"\.md$|\.pyc$|^tests/docs/", name)}


PAGES = {name: Page(name, read(name)) for name in files() if name.endswith(".md")}


def blocks(*languages):
    return [block for page in PAGES.values() for block in page.code(*languages)]


def is_quoted(block):
    """Whether it is part of a source file, which is built and tested where it stands."""
    pattern = re.compile(r"\s+".join(map(re.escape, block.text.split())))
    return any(pattern.search(text) for text in sources().values())
