"""Describe a variable's value without keeping it alive, changing it, or running the user's code."""

import array
import ast
import builtins
import collections
import ctypes
import math
import mmap
import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensor_clinic.memory.kinds import is_a, is_torch, is_tvm
from tensor_clinic.memory.overlap import at_address

NOTHING = object()
ARRAYS = ("numpy", "torch", "tvm")
_BUFFERS = (bytes, bytearray, memoryview, array.array, mmap.mmap, ctypes.Array)
_LISTS = (list, tuple, collections.deque)
_PROBES = 128  # values read from an array to notice a change


@dataclass(frozen=True, slots=True)
class Value:
    kind: str  # one of ARRAYS, or: scalar, buffer, table, numbers (a list of them), arrays (a list of them)
    size: int  # elements
    identity: int
    dtype: str = ""
    nbytes: int = 0
    address: int = 0
    plain: bool = False  # contiguous and writable
    on_gpu: bool = False
    rows: int = 0

    def overlaps(self, other: "Value") -> bool:
        return 0 < self.address < other.address + other.nbytes and other.address < self.address + self.nbytes


def look_up(node: ast.expr, scopes: tuple[Mapping[str, Any], ...]) -> Any:
    """The value of a name, a stored attribute, or an item of a plain list or dict; else NOTHING."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return next((scope[node.id] for scope in (*scopes, vars(builtins)) if node.id in scope), NOTHING)
    if isinstance(node, ast.Tuple | ast.List) and all(isinstance(item, ast.Constant) for item in node.elts):
        return [look_up(item, scopes) for item in node.elts]
    if (
        not isinstance(node, ast.Attribute | ast.Subscript)
        or (owner := look_up(node.value, scopes)) is NOTHING
    ):
        return NOTHING
    try:
        if isinstance(node, ast.Attribute):
            slot = getattr(type(owner), node.attr, None)
            if isinstance(slot, types.MemberDescriptorType):
                return slot.__get__(owner)
            return object.__getattribute__(owner, "__dict__")[node.attr]
        key = look_up(node.slice, scopes)
        if type(key) in (int, str) and issubclass(type(owner), dict):
            return dict.get(owner, key, NOTHING)
        return owner[key] if type(owner) in _LISTS and type(key) is int else NOTHING
    except (AttributeError, LookupError):
        return NOTHING


def _list(items: Any) -> Value | None:
    size, first = len(items), items
    for depth in range(4):
        if not len(first):
            return None
        first = first[0]
        if type(first) in _LISTS:
            size *= len(first)
        elif type(first) in (float, int, bool):
            return Value("numbers", size, id(items), type(first).__name__, rows=len(items))
        elif inner := describe(first):
            return Value(
                "arrays", size * inner.size, id(items), inner.dtype, on_gpu=inner.on_gpu, rows=len(items)
            )
        elif depth == 0:
            break
    return None


def _tensor(tensor: Any) -> Value | None:
    import torch

    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):  # a subclass could run code of its own
        return None
    with torch._C.DisableTorchFunction():
        dtype, rows = str(tensor.dtype).removeprefix("torch."), tensor.shape[0] if tensor.ndim else 0
        where = tensor.nbytes, tensor.data_ptr(), tensor.is_contiguous(), not tensor.is_cpu
        return Value("torch", tensor.numel(), id(tensor), dtype, *where, rows)


def describe(obj: Any) -> Value | None:
    kind = type(obj)
    if issubclass(kind, np.ndarray):
        view = np.asarray(obj)
        plain, rows = view.flags.c_contiguous and view.flags.writeable, view.shape[0] if view.ndim else 0
        return Value(
            "numpy", view.size, id(obj), view.dtype.name, view.nbytes, view.ctypes.data, plain, False, rows
        )
    if issubclass(kind, np.number | np.bool_):
        return Value("scalar", 1, id(obj), obj.dtype.name)
    if kind in _LISTS:
        return _list(obj)
    if issubclass(kind, _BUFFERS):
        with memoryview(obj) as buffer:
            return Value("buffer", buffer.nbytes // buffer.itemsize, id(obj), buffer.format, buffer.nbytes)
    if kind.__module__.partition(".")[0] not in ("torch", "tvm", "tvm_ffi", "pandas", "PIL", "pyarrow"):
        return None
    if is_torch(obj):
        return _tensor(obj)
    if is_tvm(obj):
        size, on_gpu = math.prod(obj.shape), obj.device.type != "cpu"
        return Value(
            "tvm", size, id(obj), str(obj.dtype), size * obj.dtype.itemsize, obj.data_ptr(), True, on_gpu
        )
    if is_a(obj, "pandas", "Series", "DataFrame"):
        return Value("table", obj.size, id(obj), rows=len(obj))
    if is_a(obj, "PIL.Image", "Image"):
        return Value("buffer", obj.width * obj.height * len(obj.getbands()), id(obj), "B")
    return Value("buffer", len(obj), id(obj)) if is_a(obj, "pyarrow", "Array", "ChunkedArray") else None


def probe(value: Value) -> bytes:
    """Evenly spaced bytes of a contiguous host array, which the caller is holding."""
    memory = at_address(value.address, (value.size,), (1,), value.nbytes // value.size)
    return memory[:: max(1, value.size // _PROBES) | 1].tobytes() + memory[-1:].tobytes()
