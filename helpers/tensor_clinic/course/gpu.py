"""The lessons' view of the GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensor_clinic.display import charts
from tensor_clinic.display.picture import Picture
from tensor_clinic.host import devices


def device() -> Any:
    """The GPU that torch uses by default."""
    return devices.accelerator()


class Timeline:
    """When the GPU itself began and ended each piece of work, from events in its streams."""

    def __init__(self) -> None:
        self._start = self._event()
        self._spans: dict[str, list[tuple[Any, Any]]] = {}

    @staticmethod
    def _event() -> Any:
        import torch

        event = torch.Event(device(), enable_timing=True)
        event.record()
        return event

    @contextmanager
    def span(self, lane: str) -> Iterator[None]:
        began = self._event()
        yield
        self._spans.setdefault(lane, []).append((began, self._event()))

    def seconds(self) -> dict[str, list[tuple[float, float]]]:
        devices.wait()
        since = self._start.elapsed_time
        return {lane: [(since(a) / 1000, since(b) / 1000) for a, b in s] for lane, s in self._spans.items()}


def chart(title: str, timelines: dict[str, Timeline]) -> Picture:
    lanes = {
        f"{name}: {lane}": s for name, timeline in timelines.items() for lane, s in timeline.seconds().items()
    }
    return charts.spans(title, lanes)
