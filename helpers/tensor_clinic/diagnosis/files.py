"""Which files are the user's, and a `Line` for each of their statements that has run."""

import os
import site
import sysconfig
import types
from pathlib import Path

from tensor_clinic.diagnosis.record import Line
from tensor_clinic.diagnosis.statements import Source

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[1]))


def is_users(filename: str) -> bool:
    if filename.startswith("<"):
        return filename.startswith(("<ipython-input", "<stdin", "<python-input"))
    return not filename.startswith(tuple(folder + os.sep for folder in _LIBRARIES)) and not any(
        part in filename for part in ("site-packages", "dist-packages", "torchinductor")
    )


class File:
    def __init__(self, frame: types.FrameType, every: list[Line]) -> None:
        """New lines are added to `every`, so that it has those of all files in the order in which they ran."""
        self.source = Source(frame.f_code.co_filename, frame.f_globals)
        self.lines: dict[int, Line] = {}  # by number; a statement's later lines lead to its first
        self._every = every

    def first_visit(self, frame: types.FrameType) -> Line:
        name, number = frame.f_code.co_filename, frame.f_lineno or 0
        start = self.source.start(number)
        if start not in self.lines:
            statement = self.source.statement(frame.f_code, start)
            line = self.lines[start] = Line(name, statement, header=self.lines.get(statement.loop_line))
            line.inner = Line(name, statement.repeated, header=line) if statement.repeated else None
            line.one_line_loop = line.is_loop and len(statement.roots) > 1
            self._every += [line, line.inner] if line.inner else [line]
        return self.lines.setdefault(number, self.lines[start])
