"""A large array is duplicated, and neither side is written afterwards."""

from tensor_clinic.diagnosis.looks import COPIERS, LARGE
from tensor_clinic.diagnosis.record import Line, Match, Record
from tensor_clinic.diagnosis.values import ARRAYS, Value
from tensor_clinic.display.units import plural, size

CAUSE, RANK = "avoidable-copy", 70
_CASTS = {
    "astype",
    "to",
    "asarray",
    "new_tensor",
    "tobytes",
}  # these copy or cast, so the result has to show which


def _copied(line: Line) -> Value | None:
    if line.looks and all(look.copy_of for look in line.looks):
        return line.looks[-1].copy_of if line.share_in(COPIERS | _CASTS) > 0.5 else None
    # The copy may be used up within the line, and never be seen.
    source, statement = line.largest(*ARRAYS), line.statement
    if source is None or not source.plain or source.nbytes < LARGE or source.on_gpu:
        return None
    changed = statement.mentions("dtype", "T", "transpose", "permute", "device", "order", "flip", "cpu")
    visible = any(value.size * 2 > source.size for value in line.outputs())
    sliced = any(getattr(node, "slice", None) for node in statement.nodes)
    in_place = any(not hasattr(node, "id") for node in statement.mutates)
    return source if line.share_in(COPIERS) > 0.5 and not (changed or visible or sliced or in_place) else None


def match(line: Line, record: Record) -> Match | None:
    source = _copied(line)
    if source is None or any(look.written_later for look in line.looks):
        return None
    calls = plural(line.hits, "call")
    evidence = f"It duplicates {size(source.nbytes)} in {calls}, and neither side was seen to change."
    into_tvm = line.called("copyfrom")
    recipe = "aligned_empty" if into_tvm else "array_from_tvm" if source.kind == "tvm" else "share_array"
    return Match(evidence, recipe, "If nothing writes to this copy or to its source, share the memory.")
