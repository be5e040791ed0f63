"""Lesson 09."""

from typing import Any

import numpy as np
import torch

from tensor_clinic.course.costs import allocates, python_lines
from tensor_clinic.course.exercises.marking import Answer, Cases, Exercise


def _frames(count: int, height: int, width: int) -> tuple[list[np.ndarray], np.ndarray]:
    frames = np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)
    return list(frames), np.zeros((count, 3, height, width), np.float32)


def _batches() -> Cases:
    return [(f"{n} frames of {h} by {w} pixels", _frames(n, h, w)) for n, h, w in ((2, 4, 6), (3, 3, 3))]


def _fill_batch(frames: list[np.ndarray], batch: np.ndarray) -> torch.Tensor:
    batch[...] = np.stack(frames)[..., ::-1].transpose(0, 3, 1, 2) / 255
    return torch.from_numpy(batch)


def _frame(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    return _frames(1, height, width)[0][0], np.zeros((height, width), np.float32)


def _pictures() -> Cases:
    return [(f"a frame of {h} by {w} pixels", _frame(h, w)) for h, w in ((4, 6), (1, 1), (30, 20))]


def _not_one_pass(answer: Answer, arguments: tuple[Any, ...]) -> str | None:
    if (lines := python_lines(lambda: answer(*arguments))) > 50_000:
        return f"It runs {lines:,} lines of Python. Let Numba run the loop."
    return allocates(lambda: answer(*arguments), most=150_000, advice="Write straight into the output.")


_PRAISE = "The result goes straight into the output, with no temporary."
EXERCISES = {
    "fill_batch": Exercise(
        _batches, _fill_batch, lambda answer: _not_one_pass(answer, _frames(2, 240, 320)), _PRAISE, writes=1
    ),
    "brightness": Exercise(
        _pictures,
        lambda frame, out: np.matmul(frame, [0.299, 0.587, 0.114], out=out),
        lambda answer: _not_one_pass(answer, _frame(240, 320)),
        _PRAISE,
        writes=1,
    ),
}
