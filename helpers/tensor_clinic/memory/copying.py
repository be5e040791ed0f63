"""The one bulk copy."""

import sys

import numpy as np

from tensor_clinic.memory import obstacles
from tensor_clinic.memory.aligned import aligned_empty
from tensor_clinic.memory.blocks import Pieces, as_writable, is_extension

_WORTH_THREADS = 500_000  # elements; a small copy must not wait on a crowded pool (lesson 06)
_STRIP = 1 << 18  # elements that stay in the cache while each of their channels is copied


def _suits_torch(array: np.ndarray, dtype: np.dtype) -> bool:
    """Whether torch's threads can make this copy, and would round as NumPy does."""
    if array.size < _WORTH_THREADS or "torch" not in sys.modules or is_extension(array.dtype):
        return False
    same_result = dtype == array.dtype or dtype.char in "fd"
    return same_result and array.dtype.char in "?bBhilefdFD" and not obstacles.for_torch(array, True)


def copy_of(data: np.ndarray | Pieces, dtype: np.dtype, *, for_tvm: bool = False) -> np.ndarray:
    """A writable array in one new allocation. Column-major data stays so, except for TVM."""
    by_columns = data.layout == "columns" if isinstance(data, Pieces) else data.flags.fnc
    out = (
        aligned_empty(data.shape, dtype)
        if for_tvm
        else np.empty(data.shape, dtype, "F" if by_columns else "C")
    )
    if isinstance(data, Pieces):
        data.fill(out)
    elif _suits_torch(data, dtype):
        torch = sys.modules["torch"]
        torch.from_numpy(out).copy_(torch.from_numpy(as_writable(data)))
    elif data.size > 4096 and data.ndim > 1 and data.shape[-1] <= 4 and data.strides[-1] < 0:
        # As in image[..., ::-1]. NumPy's inner loop would run over the three colours; make it run along a row.
        rows = max(1, _STRIP * len(data) // data.size)
        for start in range(0, len(data), rows):
            for channel in range(data.shape[-1]):
                out[start : start + rows, ..., channel] = data[start : start + rows, ..., channel]
    else:
        np.copyto(out, data, casting="unsafe")
    return out
