"""Metal's address spaces (chapter 4 of its specification). These rules look at the source as C++ for OpenCL.

Clang keeps the four spaces apart by itself, but lets each convert to a generic one that Metal lacks. It
gives that space to `this` and to any pointer that names none, so the rules forbid its use.
"""

import re
from collections.abc import Iterator
from functools import cache

from subset import Rule, where
from syntax_tree import CLASSES, FUNCTIONS, Node, Tree

# As the emulator's metal_stdlib spells them.
THREAD, THREADGROUP, DEVICE, CONSTANT, GENERIC = (
    "__private",
    "__local",
    "__global_device",
    "__global_host",
    "__generic",
)
SPACE = re.compile("|".join((THREAD, THREADGROUP, DEVICE, CONSTANT, GENERIC)))
POINTER = re.compile(r"\*|&&?")
DECLARATIONS = ("VarDecl", "ParmVarDecl", "FieldDecl", "TypedefDecl", "TypeAliasDecl")
CASTS = (
    "CStyleCastExpr",
    "CXXFunctionalCastExpr",
    "CXXStaticCastExpr",
    "CXXReinterpretCastExpr",
    "CXXConstCastExpr",
)


@cache
def outermost(type: str) -> str:
    """A type without its template arguments."""
    while (shorter := re.sub(r"<[^<>]*>", "", type)) != type:
        type = shorter
    return type


def space_of(node: Node) -> str:
    """That of an object, or of what a pointer points to."""
    found = SPACE.search(outermost(node.type))
    return found[0] if found else ""


def class_of(node: Node) -> str:
    found = re.search(r"(\w+) ?(\[|$)", outermost(node.type))
    return found[1] if found else ""


def names_no_space(node: Node) -> bool:
    if node.kind in FUNCTIONS:
        type = outermost(node.type).split("(")[0]
    elif node.kind in DECLARATIONS or node.kind in CASTS:
        type = outermost(node.type)
    else:
        return False
    if "decltype" in type:
        return False
    pointees = POINTER.split(type)[:-1]
    return any(GENERIC in pointee or not SPACE.search(pointee) for pointee in pointees)


def members_outside_thread(tree: Tree) -> Iterator[Node]:
    """A member function serves only objects in thread memory, unless it names another space.

    Apple's compiler declares the implicit copy constructor and assignment for every space. MLX counts on that
    for its complex numbers in device memory.
    """
    written = {node.id for node in tree.nodes if node.kind in FUNCTIONS}
    for node in tree.nodes:
        if node.kind == "MemberExpr" and node.type == "<bound member function type>":
            callee, target = node, node.children[0]
        elif (
            node.kind == "CXXOperatorCallExpr"
            and " CXXMethod " in (last := list(node.children[0].walk())[-1]).rest
        ):
            callee, target = last, node.children[1]
        else:
            continue
        while target.kind == "ImplicitCastExpr":
            target = target.children[0]
        if space_of(target) in (THREADGROUP, DEVICE, CONSTANT) and written & set(callee.rest.split()):
            yield node


def needs_object(member: Node) -> bool:
    """Whether it is a member function, or a field whose initialiser makes the constructor do something."""
    if member.kind == "FieldDecl":
        return any(child.kind.endswith(("Expr", "Literal", "Operator")) for child in member.children)
    return member.kind in FUNCTIONS and not member.is_implicit and "static" not in member.rest.split()


def classes_in_threadgroup(tree: Tree) -> Iterator[Node]:
    """A threadgroup variable is constructed there, which a constructor for thread memory cannot do."""
    with_members = {
        node.name
        for node in tree.nodes
        if node.kind in CLASSES
        for child in node.children
        for member in (child.children if child.kind == "FunctionTemplateDecl" else [child])
        if needs_object(member)
    }
    for node in tree.nodes:
        if node.kind == "VarDecl" and node.name == "shared_members":
            yield from (each for each in node.walk() if class_of(each) in with_members)
        elif (
            space_of(node) == THREADGROUP
            and "(" not in outermost(node.type)
            and class_of(node) in with_members
        ):
            yield node


def changes_space(node: Node) -> bool:
    if node.kind not in CASTS or "Dependent" in node.rest:
        return False
    if "<IntegralToPointer>" in node.rest:
        return True
    source = node.children[0]
    while source.kind == "ImplicitCastExpr" and "AddressSpaceConversion" in source.rest:
        source = source.children[0]
    refers = "*" in outermost(node.type) or "lvalue" in node.rest
    return refers and space_of(source).replace(GENERIC, THREAD) not in (
        "",
        space_of(node).replace(GENERIC, THREAD),
    )


def is_outside_constant(node: Node) -> bool:
    is_local = node.parent is not None and node.parent.kind == "DeclStmt"
    return node.kind == "VarDecl" and not is_local and CONSTANT not in POINTER.split(outermost(node.type))[-1]


def uninstantiated(tree: Tree) -> Iterator[Node]:
    """Functions with a pointer or reference, of which the other rules have seen no instance."""
    bodies = [(node, body) for node in tree.nodes if node.kind in FUNCTIONS and (body := node.body)]
    seen = {(body.file, body.line) for _, body in bodies if not body.is_pattern}
    for function, body in bodies:
        if (body.file, body.line) in seen or "src/formula/" in body.file:
            continue
        declared = (node for node in function.walk() if node.kind in (*DECLARATIONS, "CXXThisExpr"))
        if any(POINTER.search(node.type) for node in declared):
            yield body


RULES: dict[str, Rule] = {
    "pointer or reference with no address space": where(names_no_space),
    "member function outside thread memory": members_outside_thread,
    "class with member functions in threadgroup memory": classes_in_threadgroup,
    "cast between address spaces": where(changes_space),
    "program-scope variable outside constant": where(is_outside_constant),
    "function that no variant in variants.h uses": uninstantiated,
}
