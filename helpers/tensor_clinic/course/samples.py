"""The lessons' inputs. The clip and the scan are synthetic: tools/make_data.py makes them."""

import atexit
import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tensor_clinic.course.files import DATA
from tensor_clinic.course.points import load_points
from tensor_clinic.course.video import open_video


@functools.cache
def scratch_folder() -> Path:
    """A folder that is removed when Python exits."""
    folder = tempfile.mkdtemp(prefix="tensor-clinic-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@functools.cache
def float_file(count: int) -> Path:
    """A file of `count` seeded float32 values and nothing else."""
    path = scratch_folder() / f"{count}.f32"
    np.random.default_rng(0).standard_normal(count, np.float32).tofile(path)
    return path


def scan(path: str | os.PathLike[str] | None = None) -> np.ndarray:
    """At most 100,000 float64 rows of x, y and z: from `path`, or else the sample street, in metres."""
    return load_points(DATA / "street_scan.npy" if path is None else path)[:100_000].copy()


def frame_reader(path: str | os.PathLike[str] | None = None) -> Callable[..., np.ndarray]:
    """A function that has OpenCV decode the next frame of `path`, or else of the sample clip."""
    return open_video(DATA / "street.mp4" if path is None else path)
