"""Values that are ready to convert: one block of memory, or pieces that one copy will join."""

import array
import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_EXACT_INTEGERS = 2**53  # in float64
_RESIZABLE = (mmap.mmap, bytearray, array.array)
RAGGED = "its rows are ragged, with shapes {} and {}: pad them to one shape, or convert each on its own"


@dataclass
class Pieces:
    """Arrays that become the "rows" or the "columns" of one array, or "chunks" to lay end to end."""

    parts: Sequence[np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype
    layout: str

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def require_regular(self) -> None:
        """Left until a copy fails or is only planned, since it costs as much as copying small rows."""
        shape, *others = dict.fromkeys([part.shape for part in self.parts] or [()])
        if others and self.layout == "rows":
            raise ValueError(RAGGED.format(shape, others[0]))

    def fill(self, out: np.ndarray) -> None:
        if self.layout == "columns":
            for index, part in enumerate(self.parts):
                out[:, index] = part
        elif self.layout == "chunks":
            np.concatenate(self.parts, out=out, casting="unsafe")
        else:
            try:
                out[...] = self.parts
            except ValueError:
                self.require_regular()
                raise


class Block(NamedTuple):
    data: Any  # a NumPy array, Pieces, or a torch tensor where NumPy cannot hold the values
    apart: str = ""  # why `data` is not the source's own memory; it is then ours to hand out
    untyped: bool = False


def require_numbers(dtype: np.dtype) -> None:
    if dtype.kind in "biufc" or is_extension(dtype):
        return
    if dtype.kind in "SUT":
        raise TypeError("it holds text, which has no numeric value: parse it, or map each label to a number")
    if dtype.kind in "mM":
        raise TypeError(
            "it holds dates or durations: choose a unit, as in (t - t[0]) / np.timedelta64(1, 's')"
        )
    if dtype.names:
        raise TypeError(f"it holds records: pick one field, as in np.asarray(x)[{dtype.names[0]!r}]")
    raise TypeError(f"it holds {dtype} items, which are not numbers: convert them to a numeric dtype first")


def is_extension(dtype: np.dtype) -> bool:
    """bfloat16 and its kin, which the ml_dtypes package adds to NumPy."""
    return dtype.type.__module__ == "ml_dtypes"


def common_dtype(parts: Sequence[np.ndarray], casting: bool) -> np.dtype:
    """NumPy's promotion. Unless a cast was asked for, it may not round an integer."""
    dtypes = {part.dtype for part in parts}
    for dtype in dtypes:
        require_numbers(dtype)
    common = np.result_type(*dtypes)
    if common.kind in "fc" and len(dtypes) > 1 and not casting:
        for part in parts:
            wide = part.dtype.kind in "iu" and part.itemsize == 8 and part.size
            if wide and max(int(part.max()), -int(part.min())) > _EXACT_INTEGERS:
                raise ValueError(
                    f"its parts have only {common} in common, which would round its large integers: "
                    "convert the parts one by one, or pass dtype= to accept that"
                )
    return common


class _Holder:
    """Offers an array's memory to NumPy, and keeps whatever must live as long as that is in use."""

    def __init__(self, source: np.ndarray, writable: bool, lock: object = None) -> None:
        interface = source.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], not writable)}
        self.kept = source, lock


def as_writable(source: np.ndarray) -> np.ndarray:
    if source.flags.writeable:
        return source
    try:
        view = source.view()
        view.setflags(write=True)  # NumPy allows this only where the owner is writable
    except ValueError:
        return np.asarray(_Holder(source, True))
    return view


def locked(source: np.ndarray) -> np.ndarray:
    """`np.memmap` and `np.ndarray(buffer=...)` let their owner be closed or resized. This view does not."""
    owner: Any = source.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, _RESIZABLE) or is_extension(source.dtype):
        return source
    try:
        lock = memoryview(owner)
    except ValueError:
        raise ValueError("its memory map has been closed: open the file again") from None
    if source.flags.c_contiguous and source.nbytes == lock.nbytes and source.size:  # the whole of it
        view = np.frombuffer(lock, source.dtype).reshape(source.shape)
        view.setflags(write=source.flags.writeable and not lock.readonly)
        return view
    return np.asarray(_Holder(source, source.flags.writeable, lock))
