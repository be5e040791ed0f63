"""The lessons' illustrations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensor_clinic.display import charts, diagrams
from tensor_clinic.display.picture import Picture
from tensor_clinic.display.units import duration
from tensor_clinic.display.views import COLOURS
from tensor_clinic.timing.comparison import roles


def views(title: str, block: np.ndarray, arrays: Mapping[str, np.ndarray]) -> Picture:
    """A block of memory, and under it the index by which each view reaches each cell, from its strides."""
    rows: dict[str, Any] = {"values in memory": [(f"{value:g}", "neutral") for value in block.ravel()]}
    for name, array in arrays.items():
        cells: list[diagrams.Box | None] = [None] * block.size
        for index in np.ndindex(array.shape):
            offset = array.ctypes.data - block.ctypes.data + int(np.dot(index, array.strides))
            cell = offset // block.itemsize
            cells[cell] = ("many" if cells[cell] else f"[{','.join(map(str, index))}]", "fix")
        rows[name] = cells
    return diagrams.strips(title, rows)


def buffer_routes() -> Picture:
    buffer = ("the buffer's\nbytes", "neutral")
    return diagrams.routes(
        "What happens to the bytes on each route?",
        {
            "walk": [
                buffer,
                "one by one",
                ("a Python float\nfor each value", "slow"),
                "one by one",
                ("new bytes\nfor the tensor", "slow"),
            ],
            "copy": [buffer, "all at once", ("new bytes\nfor the tensor", "caution")],
            "share": [buffer, "address only", ("a tensor that\npoints at them", "fix")],
        },
    )


def ownership() -> Picture:
    buffer = ("the buffer:\nits bytes", "neutral")
    return diagrams.routes(
        "What keeps a shared tensor's memory valid?",
        {
            "owner": [("a bytearray", "floor"), "allocates\nand frees", buffer],
            "one view": [("a NumPy array", "fix"), "holds\nand locks", ("that bytearray", "floor")],
            "another": [("a tensor", "fix"), "holds", ("that NumPy array", "fix")],
        },
    )


def page_routes() -> Picture:
    return diagrams.routes(
        "Why can the same request for memory be cheap or dear?",
        {
            "kept": [
                ("a tensor\nis freed", "neutral"),
                "allocator\nkeeps it",
                ("its pages stay\nin place", "fix"),
                "next\ntensor",
                ("writes at\nfull speed", "fix"),
            ],
            "returned": [
                ("a tensor\nis freed", "neutral"),
                "allocator\nreturns it",
                ("the system takes\nthe pages back", "slow"),
                "next\ntensor",
                ("a page fault\nfor every page", "slow"),
            ],
        },
    )


def spinning() -> Picture:
    work, spin = ("works", "fix"), ("spins", "slow")
    return diagrams.strips(
        "What do two threads do with one CPU? (a sketch, time runs to the right)",
        {
            "two CPUs: main thread": [work],
            "two CPUs: helper": [work],
            "one CPU: main thread": [work, spin, spin, spin, spin],
            "one CPU: helper": [None] * 5 + [work, spin, spin, spin, spin],
        },
    )


def alignment() -> Picture:
    data = ("data", "fix")
    return diagrams.strips(
        "Where does an array's data start?",
        {
            "address": [(str(a), "neutral" if a % 64 else "floor") for a in range(0, 192, 16)],
            "16 bytes past a multiple of 64": [None] + [("data", "slow")] * 8,
            "on a multiple of 64": [None] * 4 + [data] * 8,
        },
    )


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
