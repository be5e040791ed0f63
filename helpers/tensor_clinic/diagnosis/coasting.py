"""In a hot loop of very quick lines, count them and do not time them. A clock would cost more than they do."""

import operator
import types
from collections import Counter
from collections.abc import Callable
from time import perf_counter
from typing import Any

from tensor_clinic.diagnosis.record import Line

TIMED_HITS = 1000  # of a line, before each stretch of coasting
_WORTH_IT = 50  # hits in a stretch that repay the cost of starting it
_QUICK = 2e-6  # seconds for one hit

Hook = Callable[[types.FrameType, str, Any], Any]


def is_quick(line: Line) -> bool:
    return line.hits >= TIMED_HITS and line.seconds < _QUICK * line.hits


def quick_lines(line: Line, lines: dict[int, Line]) -> dict[int, Line]:
    """Those on which each event is one more hit: statements of one line, or else this one's comprehension."""
    lengths = Counter(lines.values())
    if line.is_inner:
        return {line.statement.line: line} if line.header and lengths[line.header] == 1 else {}
    return {number: x for number, x in lines.items() if lengths[x] == 1 and not x.inner and is_quick(x)}


class Coast:
    """One stretch in one frame. It ends at any other line or event, or when a line is due a close look."""

    def __init__(self, frame: types.FrameType, lines: dict[int, Line], ordinary: Hook) -> None:
        self.lines, self._ordinary = lines, ordinary
        self._left = {number: iter(range(x.next_look - x.hits - 1)) for number, x in lines.items()}
        self._frame, self._began = frame, perf_counter()

    def hook(self) -> Hook:
        ticks, ordinary = {number: left.__next__ for number, left in self._left.items()}, self._ordinary

        def count(frame: types.FrameType, event: str, argument: Any) -> Any:
            if event == "line":
                try:
                    ticks[frame.f_lineno]()
                    return count
                except (KeyError, StopIteration):
                    pass
            return ordinary(frame, event, argument)

        return count

    def running(self) -> Line | None:
        return self.lines.get(self._frame.f_lineno)

    def end(self) -> None:
        """Share the time out as it was shared while the lines were timed."""
        seconds, self._frame.f_trace = perf_counter() - self._began, self._ordinary
        hits = {
            x: x.next_look - x.hits - 1 - operator.length_hint(self._left[n]) for n, x in self.lines.items()
        }
        weights = {x: count * max(x.seconds / x.hits, 1e-8) for x, count in hits.items()}
        total = sum(weights.values()) or 1
        for line, count in hits.items():
            line.seconds += seconds * weights[line] / total
            line.hits += count
            # A comprehension has no other line to share its time with, so it need not be timed again.
            line.coasted = line.coasted // 2 + count
            wait = max(2 * (_WORTH_IT - line.coasted), 1) if line.is_inner else TIMED_HITS
            line.next_coast = line.hits + wait
