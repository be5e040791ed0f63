"""A result is copied whole each time that something is added to it."""

from itertools import pairwise

from tensor_clinic.diagnosis.record import Line, Look, Match, Record

CAUSE, RANK = "growing-copy", 30
_JOINS = {"cat", "concat", "concatenate", "stack", "vstack", "hstack", "array", "tensor"}


def _rebuilt(look: Look) -> int:
    """The size of a new result that holds at least as much as a large input."""
    old = {value.identity for value in look.inputs}
    made = [v.size for v in look.outputs if v.kind not in ("numbers", "arrays") and v.identity not in old]
    size = max(made, default=0)
    joins = look.replaces_input or _JOINS & look.call_counts.keys()
    return size if joins and any(size / 2 <= value.size <= size for value in look.inputs) else 0


def match(line: Line, record: Record) -> Match | None:
    sizes = [_rebuilt(look) for look in line.looks[-3:]]
    if line.hits < 16 or not all(0 < 1.3 * a < b for a, b in pairwise(sizes)) or len(sizes) < 3:
        return None
    evidence = (
        f"Its result is built anew on each of {line.hits:,} calls, and had grown to {sizes[-1]:,} elements "
        f"by call {line.next_look // 2:,}."
    )
    recipe = "join_once" if any(value.kind == "torch" for value in line.outputs()) else "fill_rows"
    return Match(evidence, recipe, "This applies if the loop does not need the whole result on every turn.")
