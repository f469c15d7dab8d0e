"""The parts of C++14 that Metal lacks. These rules look at the source as plain C++14.

Sections are those of the Metal Shading Language Specification, version 4.1. The plugin asks for the
language of 3.0.
"""

import re
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter

from syntax_tree import CLASSES, FUNCTIONS, Node, Tree

Rule = Callable[[Tree], Iterator[Node]]

KEYWORDS = [
    "vertex",
    "fragment",
    "half",
    "bfloat",
    "threadgroup_imageblock",
    "ray_data",
    "object_data",
    "coherent",
    "as_type",
]
# The standard library's constants (6.6) and limits, which are macros, and the others that it shares with C.
MACROS = re.compile(
    r"MAX(B?FLOAT|HALF)|HUGE_VAL(B?F|H)?|INFINITY|NAN|(M|FLT|HALF|BFLT|DBL|FP|METAL)_\w+"
    r"|[SU]?(CHAR|SHRT|INT|LONG)_(MIN|MAX|BIT)|NULL|assert"
)
# The specification has only `alignas`. The others are hints, which MLX or Cycles give too.
ATTRIBUTES = {"AlignedAttr", "AlwaysInlineAttr", "NoInlineAttr", "LoopHintAttr"}


def where(test: Callable[[Node], object]) -> Rule:
    return lambda tree: filter(test, tree.nodes)


def kinds(*names: str) -> Rule:
    return where(lambda node: node.kind in names)


def variables(word: str) -> Rule:
    return where(lambda node: node.kind in ("VarDecl", "ParmVarDecl") and word in node.rest.split())


def is_noexcept(node: Node) -> bool:
    declares = (
        node.kind in FUNCTIONS
        and "default" not in node.rest
        and re.search(r" noexcept\b| throw\(", node.type)
    )
    return bool(declares) or node.kind == "CXXNoexceptExpr"


def points_to_function(node: Node) -> bool:
    """Whether a function is named other than to be called."""
    if node.kind != "DeclRefExpr" or not re.match(r" (lvalue )?(Function|CXXMethod) ", node.rest):
        return False
    callee = node
    while callee.parent is not None and callee.parent.kind in ("ImplicitCastExpr", "ParenExpr"):
        callee = callee.parent
    call = callee.parent
    return call is None or not call.kind.endswith("CallExpr") or call.children[0] is not callee


def recursive_functions(tree: Tree) -> Iterator[Node]:
    functions = {node.id: node for node in tree.nodes if node.kind in FUNCTIONS and node.body}
    # A call may name an earlier declaration.
    defined = {node.earlier: node.id for node in functions.values()}
    calls = {
        id: {
            defined.get(callee, callee)
            for node in function.walk()
            if node.kind in ("DeclRefExpr", "MemberExpr")
            for callee in re.findall(r"0x[0-9a-f]+", node.rest)
        }
        for id, function in functions.items()
    }
    while True:
        try:
            TopologicalSorter(calls).prepare()
            return
        except CycleError as error:
            for id in set(error.args[1]):
                del calls[id]
                yield functions[id]


RULES: dict[str, Rule] = {
    # 1.5.4. Its "derived classes" cites chapters 10 and 11 of C++14, and 11 is on access and friends.
    "lambda": kinds("LambdaExpr"),
    "dynamic_cast": kinds("CXXDynamicCastExpr"),
    "typeid": kinds("CXXTypeidExpr"),
    "new or delete": kinds("CXXNewExpr", "CXXDeleteExpr"),
    "noexcept": where(is_noexcept),
    "goto or label": kinds("GotoStmt", "IndirectGotoStmt", "LabelStmt"),
    "register": variables("register"),
    "thread_local": variables("tls_dynamic"),
    "virtual function": where(lambda node: node.kind in FUNCTIONS and "virtual" in node.rest.split()),
    "derived class": kinds("public", "protected", "private", "virtual"),
    "access control": kinds("AccessSpecDecl", "FriendDecl"),
    "exception": kinds("CXXTryStmt", "CXXThrowExpr"),
    "C++'s standard library": where(lambda node: node.kind == "NamespaceDecl" and node.name == "std"),
    "function named main": where(lambda node: node.kind in FUNCTIONS and node.name == "main"),
    # 1.5.4 allows these two only in some versions and pipelines, and they need a call stack.
    "function pointer": where(points_to_function),
    "recursion": recursive_functions,
    # 2.1. Metal would read 0.1 as a float, so a literal needs its f to mean the same on every target.
    "missing scalar type": where(
        lambda node: re.search(r"\b(double|long long|__int128|wchar_t|char\d+_t)\b", node.type)
    ),
    "reserved word": where(
        lambda node: node.kind.endswith("Decl") and (node.name in KEYWORDS or MACROS.fullmatch(node.name))
    ),
    # The real library has an abs, a select and an exp too, and the emulator's is too small to clash.
    "using namespace metal": where(lambda node: node.kind == "UsingDirectiveDecl" and node.type == "metal"),
    # Apple's compiler has a message for each of these three.
    "union": where(lambda node: node.kind in CLASSES and "union" in node.words),
    "assembly": kinds("GCCAsmStmt", "FileScopeAsmDecl"),
    "static local variable": where(
        lambda node: (
            node.kind == "VarDecl"
            and "static" in node.rest.split()
            and node.parent
            and node.parent.kind == "DeclStmt"
        )
    ),
    # The specification promises none of Clang's extensions. -pedantic-errors refuses those of syntax.
    "attribute": where(lambda node: node.kind.endswith("Attr") and node.kind not in ATTRIBUTES),
    "compiler builtin": where(lambda node: node.kind == "DeclRefExpr" and "'__builtin" in node.rest),
}
