"""The garbage collector goes over a large heap again and again."""

from tensor_clinic.diagnosis.record import Line, Match, Record
from tensor_clinic.display.units import duration

CAUSE, RANK = "gc-pause", 60
_LARGE_HEAP = 5e-3  # seconds for one full collection


def match(line: Line, record: Record) -> Match | None:
    seconds, full = sum(x.gc_seconds for x in record.lines), sum(x.collections for x in record.lines)
    worst = max(record.lines, key=lambda other: other.gc_seconds)
    if line is not worst or full < 2 or seconds < max(0.25 * record.cost, full * _LARGE_HEAP):
        return None
    evidence = f"The garbage collector ran for {duration(seconds)}, with {full} full collections."
    caveat = "Freezing helps if most objects were made earlier and live on."
    return Match(
        evidence, "frozen_heap", caveat, seconds, [x for x in record.lines if x.gc_seconds > x.cost / 2]
    )
