"""Charts: bars, lines against a size, calls over time, and stretches of time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensor_clinic.display.picture import Picture
from tensor_clinic.display.units import amount, duration, number
from tensor_clinic.display.views import COLOURS

Format = Callable[[float], str]


@dataclass(frozen=True)
class Bar:
    value: float | None  # None leaves only the label
    label: str
    role: str


@dataclass(frozen=True)
class Line:
    name: str
    values: Sequence[float]
    role: str


@dataclass(frozen=True)
class Calls:
    seconds: np.ndarray
    counts: np.ndarray | None
    marked: np.ndarray
    warmup: int  # the first calls, drawn grey


def _human_ticks(axis: Any, unit: Format) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 150 else (1,), numticks=9))
    axis.set_major_formatter(FuncFormatter(lambda value, _: unit(value)))
    axis.set_minor_formatter(NullFormatter())


def _bar_panel(
    axes: Any, names: list[str], panel: Mapping[str, Bar], unit: Format, narrow: bool, linear: bool
) -> None:
    values = [bar.value for bar in panel.values() if bar.value] or [1.0]
    low, high = min(values), max(values)
    log = high / low > 30 and not linear
    left, room = low / 3 if log else 0.0, 0.45 if narrow else 0.6
    if log:
        axes.set_xscale("log")
        axes.set_xlabel("log scale", fontsize=8, color="#666666", loc="right")
    axes.set_xlim(left, high * (high / left) ** room if log else high * (1 + room))
    for row, name in enumerate(names):
        bar = panel.get(name, Bar(None, "", "neutral"))
        if bar.value:
            axes.barh(row, bar.value - left, left=left, color=COLOURS[bar.role], height=0.62)
        end = (bar.value or left, row)
        axes.annotate(bar.label, end, (4, 0), textcoords="offset points", va="center", fontsize=9)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labelsize=8)
    _human_ticks(axes.xaxis, unit)
    if not log:
        axes.locator_params(axis="x", nbins=5)
    axes.minorticks_off()
    ticks = [tick for tick in axes.get_xticks() if left <= tick <= high * (3 if log else 1.2)]
    axes.set_xticks(ticks[:: 2 if narrow and len(ticks) > 4 else 1])


def bars(
    title: str, panels: Mapping[str, Mapping[str, Bar]], unit: Format = duration, *, linear: bool = False
) -> Picture:
    """Labelled bars, in panels that share their row names. A wide range gets a log axis, unless `linear`."""
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel))

    def draw(figure: Any) -> None:
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (heading, panel) in zip(row, panels.items(), strict=True):
            _bar_panel(axes, names, panel, unit, narrow=len(panels) > 1, linear=linear)
            axes.set_title(heading)

    alt = " ".join(
        f"{heading or 'Bar chart'}: "
        + "; ".join(f"{name}, {bar.label}" for name, bar in panel.items() if bar.label)
        + "."
        for heading, panel in panels.items()
    )
    return Picture(title, alt, draw, height=1.15 + 0.34 * len(names) + 0.2 * any(panels))


def _spread(heights: Sequence[float], gap: float) -> list[float]:
    """Move label heights up until no two are closer than `gap`."""
    placed, floor = list(heights), -np.inf
    for index in np.argsort(heights):
        placed[index] = floor = max(heights[index], floor + gap)
    return placed


def lines(
    title: str,
    x: Sequence[Any],
    series: Sequence[Line],
    *,
    xlabel: str,
    ylabel: str = "time for one call",
    unit: Format = duration,
    mark: tuple[float, str] | None = None,
) -> Picture:
    """Lines on a log axis, each named at its right end. `mark` is a labelled vertical rule."""
    numeric = all(isinstance(value, int | float | np.number) for value in x)
    positions = list(x) if numeric else list(range(len(x)))
    ticks = [amount(value) if numeric else str(value) for value in x]

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        for index, line in enumerate(series):
            axes.plot(positions, line.values, color=COLOURS[line.role], marker="osD^v"[index % 5], ms=4)
        axes.set(xlabel=xlabel, ylabel=f"{ylabel} (log scale)", yscale="log")
        if numeric and min(x) > 0 and max(x) / min(x) >= 8:
            axes.set_xscale("log")
        axes.minorticks_off()
        if len(x) <= 9:
            axes.set_xticks(positions, ticks, fontsize=8.5)
        else:
            _human_ticks(axes.xaxis, amount)
        _human_ticks(axes.yaxis, unit)
        axes.grid(axis="y")
        bottom, top = np.log(axes.get_ylim())
        ends = [(np.log(line.values[-1]) - bottom) / (top - bottom) for line in series]
        for line, height in zip(series, _spread(ends, 0.07), strict=True):
            axes.text(
                1.01, height, line.name, transform=axes.transAxes, color=COLOURS[line.role], va="center"
            )
        if mark:
            axes.axvline(mark[0], color=COLOURS["neutral"], linestyle=":")
            axes.text(mark[0], 0.6, f" {mark[1]}", transform=axes.get_xaxis_transform(), fontsize=9)

    alt = f"Line chart of {ylabel} against {xlabel}, from {ticks[0]} to {ticks[-1]}: " + "; ".join(
        f"{line.name} goes from {unit(line.values[0])} to {unit(line.values[-1])}" for line in series
    )
    return Picture(title, alt + ".", draw, height=3.4)


def timelines(title: str, panels: Mapping[str, Calls], *, xlabel: str, counted: str) -> Picture:
    """Each call's time with a count under it. Panels share their scales, and marked calls stand out."""

    def draw(figure: Any) -> None:
        grid = figure.subplots(2, len(panels), sharex=True, sharey="row", squeeze=False, height_ratios=[2, 1])
        for (top, bottom), (heading, calls) in zip(grid.T, panels.items(), strict=True):
            index = np.arange(len(calls.seconds))
            top.plot(index, calls.seconds, color="#CCCCCC", linewidth=0.5, zorder=1)
            colours = np.where(calls.marked, COLOURS["slow"], COLOURS["fix"])
            colours[: calls.warmup] = COLOURS["neutral"]
            top.scatter(index, calls.seconds, s=8, c=colours)
            top.set_title(heading)
            bottom.set_xlabel(xlabel)
            if calls.counts is None:
                bottom.text(0.5, 0.5, "not counted on this system", transform=bottom.transAxes, ha="center")
            else:
                bottom.vlines(index, 0, calls.counts, color=COLOURS["evidence"])
        for axes, label, unit, least in (
            (grid[0, 0], "time", duration, 0),
            (grid[1, 0], counted, number, 10),
        ):
            axes.set_ylim(0, max(axes.get_ylim()[1], least))
            axes.set_ylabel(label)
            _human_ticks(axes.yaxis, unit)
        top, seconds = grid[0, 0], next(iter(panels.values())).seconds
        if len(panels) == 1 and seconds.max() > 5 * np.median(seconds) > 0:
            # One very slow call would flatten all the others.
            top.set_ylim(0.8 * seconds[seconds > 0].min(), 1.3 * seconds.max())
            top.set(yscale="log", ylabel="time (log scale)")
            _human_ticks(top.yaxis, duration)

    alt = " ".join(
        f"{heading or 'Time of each call'}: median {duration(np.median(calls.seconds))}, slowest "
        f"{duration(calls.seconds.max())}, {calls.marked.sum()} spikes in {len(calls.seconds)} calls"
        + ("." if calls.counts is None else f", up to {int(calls.counts.max()):,} {counted} in one call.")
        for heading, calls in panels.items()
    )
    return Picture(title, alt, draw, height=3.8)


def spans(title: str, lanes: Mapping[str, Sequence[tuple[float, float]]]) -> Picture:
    """Numbered stretches of time, in lanes of alternating colour."""

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        for row, lane in enumerate(lanes.values()):
            colour = COLOURS["fix" if row % 2 else "caution"]
            for index, (start, end) in enumerate(lane, 1):
                axes.barh(row, end - start, left=start, height=0.6, color=colour + "60", edgecolor=colour)
                axes.text((start + end) / 2, row, index, ha="center", va="center", fontsize=8)
        axes.set_yticks(range(len(lanes)), lanes)
        axes.set(ylim=(len(lanes) - 0.5, -0.5), xlim=(0, None))
        _human_ticks(axes.xaxis, duration)

    alt = "; ".join(f"{name} ends at {duration(lane[-1][1])}" for name, lane in lanes.items())
    return Picture(title, f"Timeline: {alt}.", draw, height=1 + 0.4 * len(lanes))
