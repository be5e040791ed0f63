"""The lessons' inputs. The clip and the scan are synthetic: tools/make_data.py makes them."""

import atexit
import functools
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tensor_clinic.course.files import DATA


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


def scan() -> np.ndarray:
    """100,000 points of a street, as float64 rows of x, y and z in metres."""
    return np.load(DATA / "street_scan.npy").astype(np.float64)


def frame_reader() -> Callable[[], np.ndarray]:
    """A function that has OpenCV decode the next frame, and starts again when the video ends."""
    import cv2

    path = str(DATA / "street.mp4")
    capture = cv2.VideoCapture(path)

    def read_frame() -> np.ndarray:
        found, frame = capture.read()
        if not found:
            capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            _, frame = capture.read()
        return frame

    return read_frame
