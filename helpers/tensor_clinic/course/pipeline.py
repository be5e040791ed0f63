"""Time each stage of a video pipeline."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensor_clinic.course import samples
from tensor_clinic.display import charts
from tensor_clinic.display.picture import Picture
from tensor_clinic.display.units import duration, number
from tensor_clinic.display.views import Table
from tensor_clinic.host import devices
from tensor_clinic.host.limits import usable_cpus
from tensor_clinic.memory.convert import to_numpy
from tensor_clinic.timing.isolated import isolated

Stages = Mapping[str, Callable[[Any], Any]]

_SECONDS = 1.5  # of timed batches, or three of them if that takes longer
_UNAVOIDABLE = ("decode", "model")


@dataclass(frozen=True)
class Timings:
    seconds: dict[str, np.ndarray]  # for each stage, its time on each batch
    batch: int
    output: np.ndarray  # for the first two batches

    @property
    def totals(self) -> np.ndarray:
        return np.sum(list(self.seconds.values()), axis=0)

    @property
    def frames_a_second(self) -> float:
        return self.batch / float(self.totals.mean())

    def share(self, *stages: str) -> float:
        return float(sum(self.seconds[stage].sum() for stage in stages) / self.totals.sum())

    def chart(self, title: str) -> Picture:
        bars = {}
        for stage, seconds in self.seconds.items():
            each, share = float(seconds.mean()) / self.batch, self.share(stage)
            role = "neutral" if stage in _UNAVOIDABLE else "slow" if share > 0.15 else "fix"
            bars[stage] = charts.Bar(each, f"{duration(each)}, {share:.0%}", role)
        return charts.bars(title, {f"{number(self.frames_a_second)} frames a second": bars}, linear=True)


def run(stages: Stages, batch: int) -> Timings:
    """Decode the sample clip and pass it through `stages`, here. The first batch is warm-up."""
    read_frame = samples.frame_reader()
    stages = {"decode": lambda _: [read_frame() for _ in range(batch)], **stages}
    rows: list[list[float]] = []
    outputs: list[np.ndarray] = []
    while len(rows) < 4 or sum(map(sum, rows[1:])) < _SECONDS:
        value, marks = None, [time.perf_counter()]
        for stage in stages.values():
            value = stage(value)
            devices.wait()
            marks.append(time.perf_counter())
        rows.append(list(np.diff(marks)))
        if len(outputs) < 2:
            outputs.append(to_numpy(value, copy=True))
    return Timings(dict(zip(stages, np.array(rows[1:]).T, strict=True)), batch, np.concatenate(outputs))


def measure(stages: Stages, batch: int, *, threads: int) -> Timings:
    """`run` in a fresh process in which torch has `threads` threads."""

    def child() -> Timings:
        import numba
        import torch

        warnings.simplefilter("ignore")
        numba.get_num_threads()  # starting this pool resets torch's, so it goes first
        torch.set_num_threads(threads)
        return run(stages, batch)

    outcome = isolated(child, env={"NUMBA_NUM_THREADS": usable_cpus()}, timeout=240)
    if not outcome.ok:
        raise RuntimeError(f"{outcome}\n{outcome.stderr}")
    return outcome.value


def table(steps: Mapping[str, Timings]) -> Table:
    rows = [
        (name, number(t.frames_a_second), *map(duration, np.quantile(t.totals, [0.5, 0.99])), len(t.totals))
        for name, t in steps.items()
    ]
    header = ("Step", "Frames a second", "p50 of a batch", "p99 of a batch", "Batches timed")
    return Table(header, rows, ["With under 100 batches, p99 is close to the slowest one."])


def agree(output: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    """Whether no value is further off than that share of the largest, which must not be zero."""
    return output.shape == expected.shape and bool(
        abs(output - expected).max() < tolerance * abs(expected).max()
    )
