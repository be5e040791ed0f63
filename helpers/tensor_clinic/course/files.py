"""Where the course's data lives, and how its versioned files are read."""

import json
import os
from pathlib import Path
from typing import Any

_PACKAGED = Path(__file__).with_name("data")  # a wheel carries a copy; a checkout keeps it at its root
DATA = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "data"


def existing_file(path: str | os.PathLike[str]) -> Path:
    """A learner's path, with `~` expanded, or an error that says where it was looked for."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected the path of a file, not a {type(path).__name__}")
    file = Path(path).expanduser()
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder: give the path of a file")
    if not file.is_file():
        where = "" if file.is_absolute() else f" (a relative path starts from {Path.cwd()})"
        raise FileNotFoundError(f"there is no file {file}{where}")
    if file.stat().st_size == 0:
        raise ValueError(f"{file.name} is empty")
    return file


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise ValueError(f"{path.name} is damaged: {error}") from None
    found = content.get("version") if isinstance(content, dict) else None
    if found != version:
        raise ValueError(f"{path.name} has format version {found}, and this release reads version {version}")
    return content
