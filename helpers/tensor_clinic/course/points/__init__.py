"""Read a learner's own points."""

import codecs
import os
from pathlib import Path

import numpy as np

from tensor_clinic.course.files import existing_file
from tensor_clinic.course.points.table import parse_points
from tensor_clinic.display.units import size

LARGEST_FILE = 100_000_000  # bytes

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, such as .npz or .xlsx",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"LASF": "a LAS scan",
    b"ply\n": "a PLY model",
    b"ply\r": "a PLY model",
    **{
        bytes([0x80, protocol]): "a pickle, which could run code and is never loaded"
        for protocol in range(2, 6)
    },
}


def _from_npy(file: Path) -> np.ndarray:
    try:
        # Mapped, so that a header that promises more than the file holds allocates nothing.
        array = np.load(file, mmap_mode="r", allow_pickle=False)
    except Exception as error:
        if "Python objects" in str(error):
            raise ValueError(
                "it holds pickled objects, which are never loaded: save an array of numbers"
            ) from None
        raise ValueError(f"it is damaged or cut short ({error})") from None
    fields = {name.lower(): name for name in array.dtype.names or ()}
    if array.ndim == 1 and fields.keys() >= set("xyz"):
        array = np.column_stack([array[fields[axis]] for axis in "xyz"])
    if array.dtype.kind not in "iuf":
        raise ValueError(f"it holds {array.dtype}, and points are real numbers")
    if array.ndim != 2 or array.shape[1] < 3 or len(array) == 0:
        raise ValueError(f"it has shape {array.shape}, and points need (n, 3) with n at least 1")
    if len(array) == 3 < array.shape[1]:
        raise ValueError(f"shape {array.shape} could be 3 points, or x, y and z as rows: save it as (n, 3)")
    return np.array(array[:, :3], np.float64, order="C")


def _decode(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        text = raw.decode("utf-32")
    elif raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = raw.decode("utf-16")
    else:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:  # the digits are the same in every 8-bit encoding
            text = raw.decode("cp1252", errors="replace")
    if "\0" in text:
        raise ValueError("it is binary or damaged, and neither text nor .npy")
    return text


def load_points(path: str | os.PathLike[str]) -> np.ndarray:
    """An `(n, 3)` float64 array from a .npy or delimited text file of at most 100 MB.

    A file that is ambiguous or damaged raises `ValueError` with the cause. Pickles are never loaded.
    """
    file = existing_file(path)
    try:
        if (nbytes := file.stat().st_size) > LARGEST_FILE:
            raise ValueError(
                f"it is {size(nbytes)}, and the limit is {size(LARGEST_FILE)}: save fewer points"
            )
        with file.open("rb") as stream:
            start = stream.read(6)
        if start == b"\x93NUMPY":
            return _from_npy(file)
        for signature, what in _OTHER_FORMATS.items():
            if start.startswith(signature):
                raise ValueError(f"it is {what}. Save the points as .npy or as CSV")
        return parse_points(_decode(file.read_bytes()))
    except ValueError as error:
        raise ValueError(f"Cannot read points from {file.name}: {error}.") from None
