"""Frames from a video file, for as long as a lesson asks for them."""

import os
from collections.abc import Callable

import numpy as np

from tensor_clinic.course.files import existing_file

LARGEST_FRAME = 7680 * 4320  # pixels


def open_video(path: str | os.PathLike[str]) -> Callable[..., np.ndarray]:
    """A function that decodes the next frame, and starts again when the video ends.

    Given an array of the right shape, it decodes straight into that.
    """
    file = existing_file(path).resolve()
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # the error below says it better
    import cv2

    capture = cv2.VideoCapture()

    def restart(into: np.ndarray | None = None) -> np.ndarray:
        found, frame = capture.read(into) if capture.open(str(file)) else (False, None)
        if frame is None or not found:
            raise ValueError(
                f"OpenCV cannot decode a frame of {file.name}: it is damaged, is not a video, "
                "or uses a codec that this OpenCV lacks"
            )
        return frame

    height, width = restart().shape[:2]
    capture.release()
    if height * width > LARGEST_FRAME:
        raise ValueError(f"{file.name} has frames of {width}×{height}, and the limit is 8K (7680×4320)")

    def read_frame(into: np.ndarray | None = None) -> np.ndarray:
        found, frame = capture.read(into)
        # Rewind if the format allows it: a new decoder's threads would fault pages in while we measure.
        if not found and capture.set(cv2.CAP_PROP_POS_FRAMES, 0):
            found, frame = capture.read(into)
        return frame if found else restart(into)

    return read_frame
