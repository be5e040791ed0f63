"""Close looks: a line's variables before and after it runs, and the library functions that it calls."""

import ast
import ctypes
import inspect
import sys
import time
import types
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from tensor_clinic.diagnosis.record import Line, Look
from tensor_clinic.diagnosis.values import ARRAYS, NOTHING, Value, describe, look_up, probe

LARGE = 100_000  # bytes
COPIERS = {"tensor", "clone", "copy", "deepcopy", "array", "flatten", "copyfrom", "numpy"}
MOST_CALLS = 3000  # followed in one look

Scopes = tuple[Mapping[str, Any], ...]


@contextmanager
def _scopes(frame: types.FrameType) -> Iterator[Scopes]:
    # Before 3.13, a function's f_locals is a copy that the frame keeps, and it would keep every array alive.
    copied = sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if copied and {"locals", "vars", "eval", "exec"} & set(frame.f_code.co_names):
        yield (frame.f_globals,)  # that copy is in use, and is not ours to refresh or empty
        return
    variables = frame.f_locals
    try:
        yield variables, frame.f_globals
    finally:
        if copied:
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)  # so that it is not read back
            variables.clear()


def _described(objects: list[Any]) -> list[tuple[Any, Value]]:
    found = {}
    for obj in objects:
        with suppress(Exception):  # such as a sparse tensor or a closed map
            if obj is not NOTHING and id(obj) not in found and (value := describe(obj)):
                found[id(obj)] = obj, value
    return list(found.values())


def _base(node: ast.expr, scopes: Scopes) -> Any:
    """The array behind `x[1:]`, `x.T` or `x.view(-1)`."""
    while (found := look_up(node, scopes)) is NOTHING and isinstance(
        node, ast.Subscript | ast.Attribute | ast.Call
    ):
        node = node.func if isinstance(node, ast.Call) else node.value
    return found


def _watchable(value: Value) -> bool:
    return (
        value.kind in ARRAYS
        and value.plain
        and value.nbytes >= LARGE
        and not value.on_gpu
        and value.dtype != "object"
    )


class CallTimer:
    """A profile function that notes the library calls of one look."""

    def __init__(self, look: Look) -> None:
        self.look, self.open, self.budget = look, list[tuple[str, float]](), MOST_CALLS
        self.skip_return = False  # of a function whose call came while this was switched off

    def __call__(self, frame: types.FrameType, event: str, function: Any) -> None:
        if event in ("call", "c_call"):
            name = frame.f_code.co_name if event == "call" else getattr(function, "__name__", "")
            if event == "c_call" and getattr(function, "__module__", None) == "builtins":
                name = f"builtins.{name}"
            self.look.call_counts[name] += 1
            self.open.append((name, time.perf_counter()))
            self.budget -= 1
            if self.budget <= 0:
                sys.setprofile(None)
        elif self.skip_return:
            self.skip_return = False
        elif self.open:
            self.close_one(time.perf_counter())

    def forget(self) -> None:
        """A compiler's calls say nothing about the line that set it off."""
        self.open.clear()
        self.look.call_counts.clear()
        self.look.call_seconds.clear()
        self.budget = 0

    def close_one(self, now: float) -> None:
        name, began = self.open.pop()
        if all(name != outer for outer, _ in self.open):
            self.look.call_seconds[name] = self.look.call_seconds.get(name, 0.0) + now - began


class Inspector:
    """Takes the looks, and watches the large arrays of recent ones for later writes."""

    def __init__(self) -> None:
        self._watched: deque[tuple[Look, Any, Value, bytes]] = deque(maxlen=24)
        self._resizes = False

    def hold_no_references(self) -> None:
        """NumPy refuses to resize an array that has even a weak reference."""
        self._resizes = True
        self._watched = deque([(look, None, value, b) for look, _, value, b in self._watched], maxlen=24)

    def _entry(self, obj: Any, value: Value) -> tuple[Any, Value, bytes]:
        alive = None
        if not self._resizes:
            with suppress(TypeError):
                alive = weakref.ref(obj)
        return alive, value, probe(value)

    def _notice_writes(self, written: list[Value]) -> None:
        probes: dict[int, bytes | None] = {}
        for look, alive, value, contents in self._watched:
            obj = alive() if alive else None
            if obj is not None and id(obj) not in probes:
                now = describe(obj)
                probes[id(obj)] = probe(now) if now and _watchable(now) else None
            if obj is not None or alive is None:
                changed = probes.get(id(obj), contents) != contents
                look.written_later |= changed or any(value.overlaps(other) for other in written)

    def before(self, line: Line, frame: types.FrameType) -> Look:
        statement, look = line.statement, Look()
        with _scopes(frame) as scopes:
            inputs = _described([look_up(node, scopes) for node in statement.reads])
            look.inputs = [value for _, value in inputs]
            look.before = [self._entry(obj, value) for obj, value in inputs if _watchable(value)][:2]
            look.operands = [
                v for _, v in _described([look_up(node, scopes) for node in statement.arithmetic])
            ]
            old = {id(look_up(node, scopes)) for node in statement.results}
            look.replaces_input = any(value.identity in old for value in look.inputs)
            self._notice_writes(
                [v for _, v in _described([_base(node, scopes) for node in statement.mutates])]
            )
        return look

    def after(self, line: Line, look: Look, frame: types.FrameType, returned: Any) -> None:
        statement = line.statement
        with _scopes(frame) as scopes:
            lists = [look_up(node, scopes) for node in statement.appends]
            results = [look_up(node, scopes) for node in statement.results]
            outputs = _described(
                [returned, *results, *(items[-1] for items in lists if type(items) is list and items)]
            )
        look.outputs = [value for _, value in outputs]
        line.looks.append(look)
        self._notice_writes([])
        sources, look.before = look.before, []
        for obj, value in outputs:
            for _, source, contents in sources if _watchable(value) else []:
                alike = (source.dtype, source.size) == (value.dtype, value.size) and not source.overlaps(
                    value
                )
                if alike and contents == probe(value):
                    look.copy_of = source
                    self._watched.append((look, *self._entry(obj, value)))
        if look.copy_of or COPIERS & look.call_counts.keys():
            self._watched.extend((look, alive, value, contents) for alive, value, contents in sources)

    def finish(self) -> None:
        self._notice_writes([])
        self._watched.clear()
