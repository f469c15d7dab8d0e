"""Clang's syntax tree of a source file, with its templates' instances, read from `-ast-dump`."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field

FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl", "CXXDestructorDecl"}
CLASSES = {"CXXRecordDecl", "ClassTemplateSpecializationDecl", "ClassTemplatePartialSpecializationDecl"}

LINE = re.compile(
    r"([| `-]*)(?:array_filler: )?(\S*) ?(0x[0-9a-f]+)?([^'\"]*)(?:'([^']*)'(?::'([^']*)')?)?(.*)"
)
# A place leaves out the file, or the line too, where that is the same as in the one printed before.
PLACE = re.compile(r"(?:col|line:(\d+)|(<[a-z -]+>|[^<>, ]+):(\d+)):\d+>*")
ERROR = re.compile(r"^(.+?):(\d+):\d+: (?:fatal )?error: (.*)", re.MULTILINE)


@dataclass(eq=False, slots=True)
class Node:
    kind: str
    id: str
    earlier: str  # the id of its previous declaration
    words: list[str]  # between its place and its type. The last is its name, if it has one
    type: str  # without aliases
    rest: str  # after the type
    file: str
    line: int
    is_implicit: bool  # whether the compiler declared it, or what holds it
    parent: "Node | None"
    children: "list[Node]" = field(default_factory=list)

    @property
    def name(self) -> str:
        words = [word for word in self.words if word != "definition"]
        return words[-1] if words else ""

    @property
    def body(self) -> "Node | None":
        return next((child for child in self.children if child.kind == "CompoundStmt"), None)

    @property
    def is_pattern(self) -> bool:
        """Whether it is in a template as that is written, and not in an instance."""
        for node in (self, *self.ancestors()):
            if node.kind == "ClassTemplatePartialSpecializationDecl":
                return True
            is_templated = node.parent and node.parent.kind in ("FunctionTemplateDecl", "ClassTemplateDecl")
            if is_templated and not any(child.kind == "TemplateArgument" for child in node.children):
                return True
        return False

    def ancestors(self) -> "Iterator[Node]":
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def walk(self) -> "Iterator[Node]":
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))


@dataclass
class Tree:
    nodes: list[Node]
    errors: list[tuple[str, int, str]]  # file, line and message


def read(command: list[str], library: tuple[str, ...]) -> Tree:
    """Leaves out what the compiler adds by itself, and the files whose names end with one of `library`."""
    run = subprocess.run(
        [*command, "-fsyntax-only", "-ferror-limit=0", "-fno-color-diagnostics", "-Xclang", "-ast-dump"],
        capture_output=True,
        text=True,
        check=False,
    )
    errors = [(file, int(line), message) for file, line, message in ERROR.findall(run.stderr)]
    if not run.stdout or (run.returncode != 0 and not errors):
        raise RuntimeError(f"{command[0]} failed: {run.stderr}")

    nodes: list[Node] = []
    path: list[Node] = []
    file, line = "", 0
    for text in run.stdout.splitlines()[1:]:
        parts = LINE.match(text)
        assert parts is not None
        indent, kind, address, head, written, meant, rest = parts.groups("")
        del path[len(indent) // 2 - 1 :]
        parent = path[-1] if path else None
        own = (parent.file, parent.line) if parent else ("", 0)
        end = 0
        for place in PLACE.finditer(head):
            file, line, end = place[2] or file, int(place[1] or place[3] or line), place.end()
            if not file.startswith("<") and not file.endswith(library):
                own = (file, line)
        earlier = head.partition("prev ")[2].partition(" ")[0]
        words = head[end:].split()
        is_implicit = "implicit" in words or (parent is not None and parent.is_implicit)
        node = Node(kind, address, earlier, words, meant or written, rest, *own, is_implicit, parent)
        path.append(node)
        if parent:
            parent.children.append(node)
        if path[0].file and not node.is_implicit:
            nodes.append(node)
    return Tree(nodes, errors)
