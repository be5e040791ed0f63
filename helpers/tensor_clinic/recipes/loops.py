"""Loops over elements, and loops that grow a result."""

from collections.abc import Callable, Iterable

import numba
import numpy as np
import torch


def vectorised_torch(points: torch.Tensor, transform: torch.Tensor) -> torch.Tensor:
    return torch.fmax(points @ transform[0], points.new_zeros(()))


def pick_from_rows(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return scores.gather(1, labels[:, None])[:, 0]  # every row in one call


@numba.njit
def smooth(values: np.ndarray, rate: float) -> np.ndarray:
    result = values.copy()
    for i in range(1, len(values)):
        result[i] = result[i - 1] + rate * (values[i] - result[i - 1])
    return result


@numba.njit  # at the top of the file, so that it is compiled once
def count_above(values: np.ndarray, limit: float) -> int:
    count = 0
    for value in values:
        count += value > limit
    return count


def join_once(chunks: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.cat(list(chunks))  # each chunk is copied once


def fill_rows(count: int, width: int, make_row: Callable[[int], np.ndarray]) -> np.ndarray:
    table = np.empty((count, width))
    for i in range(count):
        table[i] = make_row(i)  # earlier rows stay where they are
    return table
