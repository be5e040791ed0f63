"""Lesson 02."""

import numpy as np
import torch

from tensor_clinic.course.exercises.marking import Answer, Cases, Exercise
from tensor_clinic.memory.overlap import shares_memory


def _recordings() -> Cases:
    for header, count in ((0, 4), (44, 1000), (8, 1)):
        samples = np.random.default_rng(count).integers(-30_000, 30_000, count, np.int16)
        yield (
            f"a header of {header} bytes and {count:,} samples",
            (bytearray(b"H" * header + samples.tobytes()), header),
        )


def _records() -> Cases:
    for count in (5, 1, 300):
        yield (
            f"{count} records",
            (bytearray(np.random.default_rng(count).random((count, 4), np.float32).data),),
        )


def _unshared(answer: Answer, *more: int) -> str | None:
    raw = bytearray(4096)
    tensor = answer(raw, *more)
    if not shares_memory(tensor, raw):
        return "The tensor holds a copy. It should share the memory of `raw`."
    try:
        raw.extend(bytes(1))
    except BufferError:
        return None
    return "The tensor shares `raw` but does not lock it, so a resize could crash Python. Use NumPy."


EXERCISES = {
    "audio_samples": Exercise(
        _recordings,
        lambda raw, header: torch.tensor(np.frombuffer(raw, np.int16, offset=header)),
        lambda answer: _unshared(answer, 44),
        "The tensor shares the buffer's memory and locks it.",
    ),
    "positions": Exercise(
        _records,
        lambda raw: torch.tensor(np.frombuffer(raw, np.float32).reshape(-1, 4)[:, :3]),
        _unshared,
        "The tensor steps over the fourth value of each record, and nothing is copied.",
    ),
}
