"""The lessons' drawings of memory, threads and queues."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensor_clinic.display import diagrams
from tensor_clinic.display.picture import Picture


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


def queueing() -> Picture:
    launches: list[Any] = [(f"launch {n}", "fix") for n in (1, 2, 3)]
    work: list[Any] = [(f"work {n}", "floor") for n in (1, 1, 2, 2, 3, 3)]
    return diagrams.strips(
        "Where does the host's time go? (a sketch, time runs to the right)",
        {"host": launches + [(".item()\nwaits", "slow")] * 4, "device": [None, *work]},
    )


def upload_routes() -> Picture:
    data, there = ("pageable\nmemory", "neutral"), ("the GPU's\nmemory", "floor")
    return diagrams.routes(
        "How many copies does an upload take?",
        {
            "pageable": [data, "driver\ncopies", ("the driver's\npinned buffer", "slow"), "bus", there],
            "pinned on each call": [data, "you\ncopy", ("a new\npinned buffer", "slow"), "bus", there],
            "pinned once": [("pinned memory,\nfilled in place", "fix"), "bus", there],
        },
    )


def overlap() -> Picture:
    copies: list[Any] = [(f"copy {n}", "caution") for n in (1, 2, 3)]
    work: list[Any] = [(f"compute {n}", "fix") for n in (1, 2, 3)]
    return diagrams.strips(
        "What does a second stream change? (a sketch, time runs to the right)",
        {
            "one stream": [box for pair in zip(copies, work, strict=True) for box in pair],
            "two streams: copier": copies,
            "two streams: main": [None, *work],
        },
    )
