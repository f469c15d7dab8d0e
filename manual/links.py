"""Makes links that leave docs/ work in the site, which has no git host to send them to.

A link to a public header goes to its page of the C reference. Anything else that is linked becomes a page
under repository/: Markdown as it is, a source file as a listing, and a folder as a list of its files.
"""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from c_reference import HEADERS

# Code is matched too, so that what looks like a link inside it is passed over.
CODE_OR_LINK = re.compile(
    r"^ *(?P<fence>`{3,}).*?^ *(?P=fence)$|`[^`]*`|(?<=\]\()(?P<path>[^\s)#:]+)(?=[#)])",
    re.DOTALL | re.MULTILINE,
)
LANGUAGES = {".c": "c", ".h": "cpp", ".cpp": "cpp", ".py": "python", ".sh": "sh", ".cmake": "cmake"}


def address(path: str) -> str:
    """Where the site has the file or folder at `path` in the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    if posixpath.dirname(path) == HEADERS:
        return f"c/{Path(path).stem}.md"
    # MkDocs leaves out names that start with a dot.
    visible = re.sub(r"(^|/)\.", r"\1dot-", path)
    return f"repository/{visible.removesuffix('.md')}.md"


def as_markdown(root: Path, path: str) -> str:
    file = root / path
    if file.is_dir():
        names = sorted(each.name for each in file.iterdir() if each.name != "__pycache__")
        return f"# `{path}`\n\n" + "".join(f"- [`{name}`]({file.name}/{name})\n" for name in names)
    data = file.read_bytes()
    if b"\0" in data:
        return f"# `{path}`\n\nA binary file of {len(data):,} bytes.\n"
    if file.suffix == ".md":
        return data.decode()
    return f"# `{path}`\n\n``````{LANGUAGES.get(file.suffix, 'text')}\n{data.decode().rstrip()}\n``````\n"


def relink(root: Path, page: str, text: str) -> tuple[str, list[str]]:
    """The text of `page` with the site's addresses in its links, and the paths that those lead to."""
    targets = []

    def replace(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), match["path"]))
        if target.startswith(("..", "/")) or not (root / target).exists():
            return match[0]  # MkDocs reports it
        targets.append(target)
        return posixpath.relpath(address(target), posixpath.dirname(address(page)) or ".")

    return CODE_OR_LINK.sub(replace, text), targets


def site_pages(root: Path, pages: Mapping[str, str]) -> dict[str, str]:
    """`pages`, which are given by their paths in the repository, and all that they lead to, by address."""
    site = {}
    waiting = dict(pages)
    while waiting:
        path, text = waiting.popitem()
        site[address(path)], targets = relink(root, path, text)
        for target in targets:
            if address(target).startswith("repository/") and address(target) not in site:
                waiting[target] = as_markdown(root, target)
    return site
