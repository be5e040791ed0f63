"""A loop makes very many small array operations, and its turns do not depend on each other."""

import ast

from tensor_clinic.diagnosis.looks import MOST_CALLS
from tensor_clinic.diagnosis.record import Line, Match, Record
from tensor_clinic.diagnosis.recurrence import is_recurrence
from tensor_clinic.diagnosis.values import ARRAYS
from tensor_clinic.display.units import duration

CAUSE, RANK = "tiny-ops", 90
_MANY, _QUICK, _SMALL = 300, 30e-6, 1000  # turns, seconds for each, elements in its result
_DEAR_CALL = 250e-6  # seconds; what a call into pandas or a small torch module can cost


def _loop(line: Line) -> ast.AST | None:
    return next((x.statement.loop for x in (line, *line.callers) if x.statement.loop), None)


def _tiny(line: Line) -> bool:
    sizes = [value.size for value in (*line.inputs(), *line.outputs()) if value.kind in ARRAYS]
    made = [value.size for value in line.outputs() if value.kind in (*ARRAYS, "table")]
    surely_small = (
        max(made, default=0) < _SMALL if line.largest("table") else 0 < max(sizes, default=0) < _SMALL
    )
    return line.turns >= _MANY and line.seconds / line.turns < (_DEAR_CALL if surely_small else _QUICK)


def _on_small_arrays(line: Line) -> bool:
    arrays = [value for value in line.inputs() if value.kind in (*ARRAYS, "scalar", "table")]
    over_rows = any(
        line.turns >= v.rows >= _MANY
        for x in (line, *line.callers[:1])
        for v in x.inputs()
        if v.kind in ARRAYS
    )
    made = [
        value.size
        for look in line.looks
        if not look.replaces_input
        for value in look.outputs
        if value.kind in ARRAYS
    ]
    whole = [value.size for look in line.looks for value in look.operands if value.kind in ARRAYS]
    return (bool(arrays) or over_rows) and (over_rows or max([*made, *whole], default=0) < _SMALL)


def _library_loop(line: Line) -> int:
    """The rows over which a library loops in Python, as `np.apply_along_axis` does; else 0."""
    rows = max((value.rows for value in line.inputs() if value.kind in (*ARRAYS, "table")), default=0)
    counts = line.looks[0].call_counts if line.looks else None
    busy = counts and counts.total() >= MOST_CALLS and counts.most_common(1)[0][1] >= 50
    loops = line.called("apply_along_axis", "_vectorize_call", "apply", "__iter__", "iterrows")
    return rows if busy and loops and rows >= _MANY and line.seconds / line.hits / rows < 3 * _QUICK else 0


def match(line: Line, record: Record) -> Match | None:
    turns, loop = line.turns if _tiny(line) else _library_loop(line), _loop(line)
    body = [
        x
        for x in record.lines
        if x is line or (_tiny(x) and (_loop(x) is loop if loop else x in line.callers))
    ]
    working = [x for x in body if _on_small_arrays(x) or not _tiny(x)]
    seconds = sum(other.seconds for other in body)
    if not turns or sum(x.seconds for x in working) < seconds / 2 or line not in working:
        return None
    if line.turns < 3 * line.hits and loop and is_recurrence(loop):
        return None
    evidence = (
        f"It runs {turns:,} times on a few values each, and one turn takes {duration(seconds / turns)}."
    )
    return Match(
        evidence,
        "vectorised_torch",
        "Work on all rows at once, or compile the loop with Numba.",
        seconds,
        body,
    )
