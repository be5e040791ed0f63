"""Which variables each statement of the user's code reads and writes: where to look while it runs."""

import ast
import dis
import linecache
import re
import types
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

_ONLY_READ = {"append", "add", "extend", "write", "send", "imshow", "copy_", "add_", "sub_", "mul_"}
_RESIZE = re.compile(r"\s*(?!cv2?\.)[\w.]+\.resize\(")
_MUTATORS = {"sort", "fill", "partition", "put", "resize", "setfield"}
_FIRST_ARGUMENT_WRITTEN = {
    "copyto",
    "put",
    "putmask",
    "place",
    "shuffle",
    "fill_diagonal",
    "readinto",
    "read",
    "at",
}


@dataclass
class Statement:
    line: int
    text: str = ""
    reads: list[ast.expr] = field(default_factory=list)
    results: list[ast.expr] = field(default_factory=list)  # names that it binds
    appends: list[ast.expr] = field(default_factory=list)  # lists whose last item is its result
    mutates: list[ast.expr] = field(default_factory=list)  # arrays that it may write into
    arithmetic: list[ast.expr] = field(default_factory=list)  # direct operands of +, -, * and /
    nodes: list[ast.AST] = field(default_factory=list)
    loop: ast.AST | None = None  # the innermost one that repeats it

    @property
    def resizes_in_place(self) -> bool:
        return bool(_RESIZE.match(self.text)) and not self.mentions("refcheck")

    def has(self, *kinds: type) -> bool:
        return any(isinstance(node, kinds) for node in self.nodes)

    def mentions(self, *words: str) -> bool:
        spelled = (getattr(node, key, None) for node in self.nodes for key in ("id", "attr", "arg", "value"))
        return any(word in words for word in spelled if isinstance(word, str))


def written_by(node: ast.AST) -> Iterator[ast.expr]:
    """What `node` changes in place."""
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        yield node.value
    elif isinstance(node, ast.AugAssign):
        yield node.target
    elif isinstance(node, ast.Call):
        yield from (keyword.value for keyword in node.keywords if keyword.arg in ("out", "dst"))
        if isinstance(node.func, ast.Attribute):
            name = node.func.attr
            if name in _MUTATORS or (name.endswith("_") and not name.endswith("__")):
                yield node.func.value
            if name in _FIRST_ARGUMENT_WRITTEN:
                yield from node.args[:1]


def _add(statement: Statement, node: ast.AST) -> None:
    statement.nodes.append(node)
    statement.mutates += written_by(node)
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        (statement.results if isinstance(node.ctx, ast.Store) else statement.reads).append(node)
    elif isinstance(node, ast.AugAssign):
        statement.reads.append(node.target)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        # A call whose result is dropped, such as cv2.line(image, ...), is there for what it writes.
        if getattr(node.value.func, "attr", "append") not in _ONLY_READ:
            statement.mutates += node.value.args[:1]
    elif isinstance(node, ast.BinOp):
        statement.arithmetic += [node.left, node.right]
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "append":
        statement.appends.append(node.func.value)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """A statement's nodes, without the statements inside it."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield from _own_nodes(child)


class Source:
    """One file's statements. Each is analysed when it first runs."""

    def __init__(self, filename: str, namespace: dict[str, object]) -> None:
        linecache.checkcache(filename)
        self._lines = linecache.getlines(filename, namespace)
        self._starts: dict[int, int] = {}  # for each line, where its statement begins
        self._nodes: dict[int, list[tuple[ast.AST, ast.AST | None]]] = {}
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            self._index(ast.parse("".join(self._lines)), None)

    def _index(self, node: Any, loop: ast.AST | None) -> None:
        if isinstance(node, ast.For | ast.While | ast.FunctionDef | ast.AsyncFunctionDef):
            loop = node if isinstance(node, ast.For | ast.While) else None
        blocks = ("body", "handlers", "cases", "orelse", "finalbody")
        inner = [child for block in blocks for child in getattr(node, block, ())]
        if isinstance(node, ast.stmt):
            last = getattr(inner[0], "lineno", node.lineno) - 1 if inner else node.end_lineno
            for line in range(node.lineno, max(last or 0, node.lineno) + 1):
                self._starts.setdefault(line, node.lineno)
            self._nodes.setdefault(self._starts[node.lineno], []).append((node, loop))
        for child in inner:
            self._index(child, loop)

    def resizes_in_place(self) -> bool:
        return any(map(_RESIZE.match, self._lines))

    def start(self, line: int) -> int:
        return self._starts.get(line, line)

    def statement(self, code: types.CodeType, start: int) -> Statement:
        if start not in self._nodes:
            return _from_bytecode(code, start)
        statement = Statement(start, self._lines[start - 1].strip(), loop=self._nodes[start][0][1])
        for node, _ in self._nodes[start]:
            for part in _own_nodes(node):
                _add(statement, part)
        return statement


def _from_bytecode(code: types.CodeType, line: int) -> Statement:
    """The plain names on a line whose source is gone, as in code typed at a prompt."""
    statement = Statement(line)
    for step in dis.get_instructions(code):
        if step.positions and step.positions.lineno == line:
            operations = step.opname.replace("FAST_", "FAST ").split()
            names = step.argval if isinstance(step.argval, tuple) else [step.argval]
            for operation, name in zip(operations, names, strict=False):
                action, _, scope = operation.partition("_")
                if scope in ("FAST", "GLOBAL", "NAME", "DEREF") and action in ("LOAD", "STORE"):
                    _add(statement, ast.Name(name, ast.Load() if action == "LOAD" else ast.Store()))
    return statement
