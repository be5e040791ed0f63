"""What stops each library from using a NumPy array's memory as it is. An empty string means nothing does."""

from typing import Any

import numpy as np

from tensor_clinic.memory.aligned import ALIGNMENT

READ_ONLY = "it is read-only or takes part in a gradient (allow_readonly=True shares it, if you never write)"
_BYTE_ORDER = "its bytes are in the other byte order"
_GAPS = "it is not contiguous"
_MISALIGNED = "its address is not a multiple of 64 (allocate it with aligned_empty)"


def torch_refuses(array: np.ndarray) -> str:
    """What `torch.from_numpy` itself raises for."""
    if not array.dtype.isnative:
        return _BYTE_ORDER
    for stride in array.strides:
        if stride < 0:
            return "it has a negative stride"
        if stride % array.itemsize:
            return "its strides are not whole elements"
    return ""


def for_torch(array: np.ndarray, allow_readonly: bool) -> str:
    if reason := torch_refuses(array):
        return reason
    flags = array.flags
    # NumPy asks less alignment of complex numbers than torch's kernels assume.
    if not flags.aligned or (array.dtype.kind == "c" and array.ctypes.data % array.itemsize):
        return "its elements are not aligned"
    return "" if flags.writeable or allow_readonly else READ_ONLY


def for_tvm(array: np.ndarray, allow_readonly: bool) -> str:
    if not array.dtype.isnative:
        return _BYTE_ORDER
    if not array.flags.c_contiguous:
        return _GAPS
    if array.ctypes.data % ALIGNMENT:
        return _MISALIGNED
    return "" if array.flags.writeable or allow_readonly else READ_ONLY


def tensor_for_tvm(tensor: Any, allow_readonly: bool) -> str:
    if not tensor.is_contiguous():
        return _GAPS
    if tensor.data_ptr() % ALIGNMENT:
        return _MISALIGNED
    return READ_ONLY if tensor.requires_grad and not allow_readonly else ""
