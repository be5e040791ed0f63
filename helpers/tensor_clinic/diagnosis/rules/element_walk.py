"""Values that lie in one block of memory are converted one Python object at a time."""

import ast

from tensor_clinic.diagnosis.record import Line, Match, Record
from tensor_clinic.diagnosis.values import ARRAYS, Value
from tensor_clinic.display.units import duration, plural

CAUSE, RANK = "element-walk", 40
_BUILDERS = {"tensor", "as_tensor", "new_tensor", "asarray", "array", "fromiter"}
_ITERATORS = {f"builtins.{name}" for name in ("sum", "max", "min", "sorted", "any", "all")}
_UNPACKERS = ("tolist", "to_list", "to_pylist", "getdata", "unpack", "iter_unpack", "unbind")
_CLASSES = ("Tensor", "FloatTensor", "DoubleTensor", "LongTensor", "IntTensor", "ByteTensor", "FloatStorage")
_PER_VALUE = 12e-9  # seconds; the least that making a Python object costs


def _unpacks(line: Line) -> bool:
    return (
        line.called(*_UNPACKERS)
        or line.statement.mentions("list", "tuple")
        or line.statement.has(ast.Starred)
    )


def _by_torch(line: Line) -> bool:
    return line.called("tensor", "as_tensor", "new_tensor") or line.statement.mentions(*_CLASSES)


def _builds(line: Line) -> bool:
    """Whether the line makes an array. Constructors that are classes show no call, only their result."""
    if line.share_in(_BUILDERS) > 0.2:
        return True
    classes = line.statement.mentions(*_CLASSES)
    made = any(value.kind in (*ARRAYS, "buffer") for value in line.outputs())
    return classes or (made and line.share_in({name for k in line.looks for name in k.call_seconds}) < 0.5)


def _source(line: Line, record: Record) -> tuple[Value, list[Line]] | None:
    """The block that is walked, and the other lines that take part."""
    block, listed = line.largest(*ARRAYS, "buffer", "table"), line.largest("numbers", "arrays")
    consumed = line.called(*_ITERATORS) or line.statement.mentions("statistics")
    if (
        block
        and block.size > 1000
        and consumed
        and line.share_in(_ITERATORS | {*_UNPACKERS, "mean", "stdev"}) > 0.25
    ):
        return block, []
    if block and block.kind in ARRAYS and line.statement.has(ast.Starred) and block.rows > 1000:
        return block, []
    if not _builds(line):
        return None
    if block and block.size >= (listed.size if listed else 0):
        into_buffer = (
            any(value.kind == "buffer" for value in line.outputs()) and not line.looks[0].call_counts
        )
        direct = block.kind == "buffer" or into_buffer or (block.kind == "table" and _by_torch(line))
        return (block, []) if direct or _unpacks(line) else None
    if listed is None:
        return None
    makers = [
        x for x in record.lines if _unpacks(x) and any(v.identity == listed.identity for v in x.outputs())
    ]
    # A list of Python numbers has to be walked once. It is waste if it came from an array, or is walked again.
    again = line.hits >= 4 and all(listed in look.inputs for look in line.looks)
    rebuilt = any(
        v.identity == listed.identity for x in record.lines if x.hits >= line.hits for v in x.outputs()
    )
    in_rows = listed.kind == "arrays" and listed.size >= 8 * listed.rows and _by_torch(line)
    again = again and listed.kind == "numbers"
    came_from_block = any(x.largest(*ARRAYS, "buffer", "table") for x in makers)
    return (listed, makers) if in_rows or came_from_block or (again and not rebuilt) else None


def match(line: Line, record: Record) -> Match | None:
    found = _source(line, record)
    if line.turns > 3 * line.hits + 100:  # a comprehension: a walk if it only feeds a constructor
        block = line.largest("buffer", *ARRAYS)
        feeds = (
            block
            and line.turns >= block.size / 2
            and line.called(*_BUILDERS)
            and not line.statement.arithmetic
        )
        found = (
            (block, [])
            if block and (feeds or (block.kind == "buffer" and line.turns >= block.size))
            else None
        )
    if not found:
        return None
    source, others = found
    made = max((v.size for v in line.outputs() if v.kind in ARRAYS and v.size >= source.size / 50), default=0)
    count = min(made or source.size, source.size)
    each = (line.seconds - line.system_seconds) / line.hits / max(count, 1)
    if count < 500 or each < _PER_VALUE:
        return None
    evidence = (
        f"{count:,} values go through Python objects at {duration(each)} each, in {plural(line.hits, 'call')}. "
        "A bulk copy takes about a nanosecond for each."
    )
    recipes = {"arrays": "stack_arrays", "buffer": "tensor_from_buffer", "table": "tensor_from_table"}
    seconds = line.seconds + sum(other.seconds for other in others if other is not line)
    return Match(evidence, recipes.get(source.kind, "share_or_copy"), seconds=seconds, covers=others)
