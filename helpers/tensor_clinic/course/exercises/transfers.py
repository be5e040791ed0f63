"""Lesson 08. Both are counted on the CPU, so they need no GPU."""

from typing import Any

import numpy as np
import torch

from tensor_clinic.course.exercises.marking import Answer, Cases, Exercise
from tensor_clinic.display.units import size

_READS = ("item", "tolist", "numpy", "cpu", "__array__", "__bool__", "__int__", "__float__", "__index__")


def _frames() -> Cases:
    for shape in ((8, 6, 3), (5, 7, 3)):
        frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        yield f"a frame of shape {shape}", (frame, torch.clone)


def _bytes_sent(answer: Answer) -> str | None:
    sent = []

    def send(tensor: torch.Tensor) -> torch.Tensor:
        sent.append(tensor.nbytes)
        return tensor.clone()

    answer(np.ones((1080, 1920, 3), np.uint8), send)
    if len(sent) != 1:
        return f"It calls `send` {len(sent)} times, and should call it once."
    least = 540 * 960 * 3
    return f"It sends {size(sent[0])}, where {size(least)} would do." if sent[0] > least else None


def _batches(count: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    rng = torch.Generator().manual_seed(count)
    return [(torch.rand(n + 2, 3, generator=rng), torch.arange(n + 2) % 3) for n in range(count)]


def _evaluations() -> Cases:
    return [(f"{count} batches of different sizes", (_batches(count),)) for count in (1, 4, 9)]


def _accuracy(batches: list[tuple[torch.Tensor, torch.Tensor]]) -> float:
    right = torch.cat([scores.argmax(1) == labels for scores, labels in batches])
    return int(right.sum()) / len(right)


def _waits(answer: Answer) -> str | None:
    reads = []

    class Watched(torch.Tensor):
        """Notes each call that needs the values on the host, and so would wait for a GPU."""

        @classmethod
        def __torch_function__(cls, func: Answer, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func.__name__ in _READS:
                reads.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)

    answer([(scores.as_subclass(Watched), labels) for scores, labels in _batches(20)])
    return (
        f"It reads a value back {len(reads)} times for 20 batches. Once is enough."
        if len(reads) > 2
        else None
    )


EXERCISES = {
    "half_size": Exercise(
        _frames,
        lambda frame, send: torch.from_numpy(frame)[::2, ::2] / 255,
        _bytes_sent,
        "Only the bytes that are needed cross the bus, in their narrow form.",
    ),
    "accuracy": Exercise(_evaluations, _accuracy, _waits, "The host waits once, at the end."),
}
