"""Lesson 03."""

import numpy as np
import torch

from tensor_clinic.course.exercises.marking import Answer, Cases, Exercise
from tensor_clinic.memory.convert import to_tensor
from tensor_clinic.memory.overlap import shares_memory


def _arrays() -> Cases:
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    yield "an ordinary array", (grid,)
    yield "a transposed array", (grid.T,)
    yield "an array flipped along its last axis", (grid[:, ::-1],)
    yield "an int16 array in the other byte order", (grid.astype(np.dtype("int16").newbyteorder()),)


def _copies_needlessly(answer: Answer) -> str | None:
    grid = np.ones((3, 4))
    for what, array in {"an ordinary": grid, "a transposed": grid.T, "a sliced": grid[:, ::2]}.items():
        if not shares_memory(answer(array), array):
            return f"It copies {what} array, which torch could share."
    return None


def _signals() -> Cases:
    yield "6 values and a width of 3", (torch.arange(6.0), 3)
    yield "4 integers and a width of 4", (torch.arange(4), 4)
    yield "a signal that is itself a view of every other value", (torch.arange(20.0)[1::2], 2)


def _copies_windows(answer: Answer) -> str | None:
    signal = torch.arange(100.0)
    return None if shares_memory(answer(signal, 10), signal) else "The result holds a copy of every window."


EXERCISES = {
    "safe_tensor": Exercise(
        _arrays, to_tensor, _copies_needlessly, "It shares what torch can describe, and copies the rest."
    ),
    "windows": Exercise(
        _signals,
        lambda signal, width: signal.unfold(0, width, 1),
        _copies_windows,
        "Every window is a view of the one buffer. They overlap, so do not write to them.",
    ),
}
