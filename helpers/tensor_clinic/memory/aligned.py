"""NumPy arrays that start where TVM wants them to."""

import math
import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64


def aligned_empty(shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike) -> np.ndarray:
    """Like `np.empty`, but at an address that is a multiple of 64, so that TVM can share it."""
    dims = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    if min(dims, default=0) < 0:
        raise ValueError(f"shape {dims} has a negative length")
    dtype = np.dtype(dtype)
    if dtype.hasobject or dtype.itemsize == 0:
        raise TypeError(f"dtype {dtype} is not plain fixed-size data, so it cannot be shared")
    spare = np.empty(math.prod(dims) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(dims, dtype, buffer=spare, offset=-spare.ctypes.data % ALIGNMENT)
