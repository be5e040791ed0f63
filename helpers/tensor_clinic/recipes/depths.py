"""The depth of each point, at the speed of a copy."""

import numba
import numpy as np

THREADED_POINTS = 50_000  # below this, waking a pool costs more than it saves
FLOATS = (np.dtype("float32"), np.dtype("float64"))


@numba.njit(fastmath={"contract"})  # may fuse a multiply and an add, and still respects NaN
def _depths_flat(flat: np.ndarray, transform: np.ndarray, out: np.ndarray) -> None:
    a, b, c, zero = transform[0, 0], transform[0, 1], transform[0, 2], out.dtype.type(0)
    for i in range(len(out)):  # a step of 3, known when compiling, lets this use vector instructions
        depth = a * flat[3 * i] + b * flat[3 * i + 1] + c * flat[3 * i + 2]
        out[i] = depth if depth > zero else zero


@numba.njit(parallel=True)
def _depths_threaded(flat: np.ndarray, transform: np.ndarray, out: np.ndarray) -> None:
    parts = numba.get_num_threads()
    for part in numba.prange(parts):
        start, stop = len(out) * part // parts, len(out) * (part + 1) // parts
        _depths_flat(flat[3 * start : 3 * stop], transform, out[start:stop])


@numba.njit(fastmath={"contract"})
def _depths_any_layout(points: np.ndarray, transform: np.ndarray, out: np.ndarray) -> None:
    a, b, c = transform[0, 0], transform[0, 1], transform[0, 2]
    for i in range(len(out)):
        depth = a * points[i, 0] + b * points[i, 1] + c * points[i, 2]
        out[i] = depth if depth > 0 else 0


def _floats(array: np.ndarray, name: str) -> np.ndarray:
    if type(array) is np.ndarray and array.dtype in FLOATS:
        return array
    if not isinstance(array, np.ndarray) or array.dtype.char not in "fd" or np.ma.is_masked(array):
        found = getattr(array, "dtype", type(array).__name__)
        raise TypeError(f"{name} must be an unmasked float32 or float64 NumPy array, not {found}")
    return np.asarray(array, array.dtype.char)  # Numba reads only this machine's byte order


def _depths_output(points: np.ndarray, transform: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Numba checks no bounds, so everything is checked here, before a byte is written."""
    if points.shape[1:] != (3,) or transform.shape != (3, 3):
        raise ValueError(
            f"points must be (n, 3) and transform (3, 3), not {points.shape} and {transform.shape}"
        )
    dtype = points.dtype if points.itemsize >= transform.itemsize else transform.dtype
    if out is None:
        return np.empty(len(points), dtype)
    if not isinstance(out, np.ndarray) or out.dtype != dtype:
        raise TypeError(f"out must be a {dtype} NumPy array, not {getattr(out, 'dtype', type(out).__name__)}")
    if out.shape != (len(points),) or not out.flags.writeable:
        raise ValueError(f"out must be writable and of shape ({len(points)},); its shape is {out.shape}")
    if np.shares_memory(out, points) or np.shares_memory(out, transform):
        raise ValueError("out must not overlap points or transform")
    return out


def point_depths(
    points: np.ndarray, transform: np.ndarray, *, out: np.ndarray | None = None, parallel: bool = True
) -> np.ndarray:
    """For each point p, `(transform @ p)[0]` where positive, else 0. `parallel=False` stays on one thread."""
    points, transform = _floats(points, "points"), _floats(transform, "transform")
    out = _depths_output(points, transform, out)
    if not points.flags.c_contiguous:
        _depths_any_layout(points, transform, out)
    elif parallel and len(points) >= THREADED_POINTS:
        _depths_threaded(points.ravel(), transform, out)
    else:
        _depths_flat(points.ravel(), transform, out)
    return out
