"""Find the arrays that functions can reach, so that one variant's writes do not reach the next."""

import array
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tensor_clinic.memory.blocks import as_writable
from tensor_clinic.memory.kinds import is_torch

_MOST_BYTES = 256_000_000  # beyond this, further arrays go unwatched
_MOST_ITEMS = 32  # of one container
_DEPTH = 4


def host_view(obj: Any) -> np.ndarray | None:
    """A writable NumPy view of `obj`'s own memory, if it has any."""
    try:
        if is_torch(obj):
            obj = obj.detach()
            # Not obj.numpy(), which would forbid resizing the user's tensor from then on.
            view = as_writable(np.from_dlpack(obj)) if obj.device.type == "cpu" and not obj.is_neg() else None
        elif isinstance(obj, np.ndarray):
            view = np.asarray(obj)
        elif isinstance(obj, bytearray | array.array):
            view = np.asarray(memoryview(obj))
        else:
            return None
    except (TypeError, RuntimeError, BufferError, ValueError):
        return None
    return view if view is not None and view.flags.writeable and view.dtype.kind in "biufc" else None


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _references(obj: Any, name: str, home: set[str]) -> Iterator[tuple[str, Any]]:
    if isinstance(obj, functools.partial):
        yield from ((name, item) for item in (obj.func, *obj.args))
        yield from obj.keywords.items()
    elif isinstance(obj, types.MethodType | types.BuiltinMethodType):
        yield from ((name, item) for item in (obj.__self__, getattr(obj, "__func__", None)))
    elif isinstance(obj, types.FunctionType):
        for variable, cell in zip(obj.__code__.co_freevars, obj.__closure__ or (), strict=True):
            try:
                yield variable, cell.cell_contents
            except ValueError:  # not assigned yet
                continue
        yield from ((name, item) for item in (*(obj.__defaults__ or ()), obj.__kwdefaults__))
        if obj.__module__ in home:
            yield from ((n, obj.__globals__[n]) for n in _global_names(obj.__code__) if n in obj.__globals__)
    elif isinstance(obj, list | tuple):
        yield from ((name, item) for item in obj[:_MOST_ITEMS])
    elif isinstance(obj, dict):
        yield from ((name, item) for item, _ in zip(obj.values(), range(_MOST_ITEMS), strict=False))
    elif type(obj).__module__ in home or isinstance(obj, types.SimpleNamespace):
        yield from getattr(obj, "__dict__", {}).items()


def _same_bytes(a: np.ndarray, b: np.ndarray) -> bool:
    raw = f"u{a.itemsize}" if a.itemsize <= 8 else f"V{a.itemsize}"
    return bool(np.array_equal(a.view(raw), b.view(raw)))


class Inputs:
    """Saved contents of the arrays in the functions' closures, defaults and globals."""

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        level: list[tuple[str, Any]] = [("its input", fn) for fn in functions]
        home = {getattr(fn, "__module__", "") for _, fn in level} | {"__main__"}
        self._saved: list[tuple[str, Any, np.ndarray]] = []
        seen: set[int] = set()
        room = _MOST_BYTES
        for _ in range(_DEPTH + 1):
            fresh = {id(obj): (name, obj) for name, obj in level if id(obj) not in seen}
            seen.update(fresh)
            level = []
            for name, obj in fresh.values():
                if (view := host_view(obj)) is None:
                    level += _references(obj, name, home)
                elif view.nbytes <= room:
                    room -= view.nbytes
                    self._saved.append((name, obj, view.copy()))

    def restore(self) -> list[str]:
        """Undo every write, and return the names of the arrays that had changed."""
        changed = []
        for name, obj, saved in self._saved:
            view = host_view(obj)
            if view is not None and view.shape == saved.shape and not _same_bytes(view, saved):
                view[...] = saved
                changed.append(name)
        return changed
