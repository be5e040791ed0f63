"""A line takes new memory from the system on call after call, and gives it back."""

import mmap

from tensor_clinic.diagnosis.record import Line, Match, Record
from tensor_clinic.diagnosis.values import ARRAYS
from tensor_clinic.display.units import duration

CAUSE, RANK = "fresh-pages", 80
_CHEAPEST_FAULT = 0.25e-6  # seconds


def match(line: Line, record: Record) -> Match | None:
    arrays = [value for value in (*line.inputs(), *line.outputs()) if value.kind in ARRAYS]
    warm = line.seconds - line.warm_up_seconds
    if line.faulting_hits < max(3, line.hits / 10) or not arrays or line.faulting_seconds < 0.3 * warm:
        return None
    # The system's time catches huge pages, of which each fault is rare and dear.
    in_system = line.system_seconds > 0.15 * (line.system_seconds + line.user_seconds) > 0
    costly = in_system or line.faults * _CHEAPEST_FAULT > 0.15 * line.faulting_seconds
    fresh = max(line.faults * mmap.PAGESIZE / line.faulting_hits, *(v.nbytes for v in line.outputs()), 0)
    (first, before), (last, after) = line.resident
    kept = (after - before) / (last - first) > 0.4 * fresh
    if not costly or kept or line.called("read", "readinto", "fromfile", "load", "write", "tofile", "save"):
        return None
    evidence = (
        f"{line.faulting_hits:,} of {line.hits:,} calls had page faults once warm, "
        f"{line.faults / line.faulting_hits:,.0f} "
        f"each, and took {duration(line.faulting_seconds / line.faulting_hits)}. The memory was not kept."
    )
    recipe = "cast_into" if len({value.dtype for value in arrays}) > 1 else "blend_into"
    return Match(evidence, recipe, "If you do not keep earlier results, reuse one output.")
