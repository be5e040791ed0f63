"""Tensors from things that are not yet arrays."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch


def tensor_from_buffer(buffer: Any, dtype: Any) -> torch.Tensor:
    values = np.frombuffer(buffer, dtype)  # shares the bytes
    if not values.flags.writeable or not values.flags.aligned:
        values = values.copy()  # torch could not use them safely
    return torch.from_numpy(values)


def stack_arrays(arrays: Sequence[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.stack(arrays))  # one bulk copy of each


def tensor_from_pointer(address: int, count: int, free: Callable[[int], None]) -> torch.Tensor:
    block: Any = (ctypes.c_float * count).from_address(address)
    weakref.finalize(block, free, address).atexit = False  # at exit, a tensor may still be in use
    return torch.from_numpy(np.frombuffer(block, np.float32))


def tensor_from_table(table: Any) -> torch.Tensor:
    return torch.from_numpy(table.to_numpy(np.float32, copy=True))  # pandas' own memory is read-only
