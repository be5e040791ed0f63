"""The lessons' pictures of data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensor_clinic.display import charts
from tensor_clinic.display.picture import Picture
from tensor_clinic.display.units import duration, number, size
from tensor_clinic.display.views import COLOURS, Table
from tensor_clinic.timing.comparison import roles


def rates(title: str, sizes: list[int], lines: Mapping[str, Any]) -> Picture:
    role = roles(list(lines), list(lines)[:-1])
    series = [charts.Line(name, values, role[name]) for name, values in lines.items()]
    return charts.lines(title, sizes, series, xlabel="bytes sent", ylabel="bytes a second", unit=size)


def crossover(sizes: Any, seconds: Mapping[str, Any]) -> Table:
    """For each later line, the size from which it stays below the first."""
    (rival, base), *others = seconds.items()
    rows = []
    for name, values in others:
        wins = np.logical_and.accumulate(np.less(values, base)[::-1])[::-1]
        rows.append(
            (name, f"from {number(sizes[wins.argmax()])} points" if wins.any() else "at no size here")
        )
    return Table(("", f"Beats the {rival}"), rows)


def break_even(sizes: np.ndarray, seconds: Mapping[str, np.ndarray]) -> Picture:
    colours = ("neutral", "slow", "fix")
    series = [charts.Line(n, list(v), role) for (n, v), role in zip(seconds.items(), colours, strict=True)]
    title = "A model, not a measurement: when does the GPU win?"
    return charts.lines(title, list(sizes), series, xlabel="points")


def timings(title: str, seconds: Mapping[str, float]) -> Picture:
    """Times from separate runs, the slow form first."""
    role = roles(list(seconds), None)
    return charts.bars(title, {"": {n: charts.Bar(s, duration(s), role[n]) for n, s in seconds.items()}})


def frame(image: np.ndarray) -> Picture:
    """One video frame, given in OpenCV's blue-green-red order."""
    height, width = image.shape[:2]

    def draw(figure: Any) -> None:
        step = 1 + width // 800
        axes = figure.subplots()
        axes.imshow(image[::step, ::step, ::-1])
        axes.set(anchor="W", xticks=[], yticks=[])

    return Picture("The first frame", f"A video frame of {width} by {height} pixels.", draw, height=2.4)


def scan(points: np.ndarray, depths: np.ndarray) -> Picture:
    """The points from above, coloured by depth."""

    def draw(figure: Any) -> None:
        step = 1 + len(points) // 25_000
        (x, y), depth = points[::step, :2].T, depths[::step]
        axes = figure.subplots()
        axes.scatter(x[depth == 0], y[depth == 0], s=0.4, color=COLOURS["neutral"], linewidths=0)
        ahead = axes.scatter(x[depth > 0], y[depth > 0], s=0.8, c=depth[depth > 0], linewidths=0)
        axes.set(aspect="equal", xlabel="x", ylabel="y", title="Seen from above. Grey points have depth 0.")
        figure.colorbar(ahead, label="depth")

    alt = f"{len(points):,} points seen from above; {np.count_nonzero(depths):,} have a positive depth."
    return Picture("How far ahead of the camera is each point?", alt, draw, height=3.8)
