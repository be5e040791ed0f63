"""Giving memory back at the end of a lesson."""

import ctypes
import gc
import platform
import sys
from typing import Any

import psutil

from tensor_clinic.display.units import size
from tensor_clinic.display.views import Note, show

_LARGE = 500_000  # bytes


def _bytes_held(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_own_bytes, value))
    return _own_bytes(value)


def _own_bytes(value: Any) -> int:
    try:
        return int(value.nbytes)
    except Exception:  # no array, or one that cannot say, such as a sparse tensor
        return sys.getsizeof(value)


def free_memory(variables: dict[str, Any]) -> None:
    """Delete the large arrays among `variables`. Imports and functions stay, so exercises still run."""
    for name in [n for n, v in variables.items() if not n.startswith("_") and _bytes_held(v) > _LARGE]:
        del variables[name]
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    held = size(psutil.Process().memory_info().rss)
    advice = "The exercises still work. To repeat an experiment, run the lesson from the top."
    show(Note("Large arrays freed.", f"Python and its libraries still hold {held}. {advice}"))
