"""Arithmetic happens in a wider type than was asked for, or in one that the CPU has no fast code for."""

import ast

from tensor_clinic.diagnosis.record import Line, Look, Match, Record
from tensor_clinic.diagnosis.values import ARRAYS, Value

CAUSE, RANK = "slow-dtype", 50
_LARGE = 10_000  # elements
_PRODUCTS = ("matmul", "mm", "dot", "bmm", "linear", "conv2d")


def _wide(line: Line, size: int) -> bool:
    return any(v.dtype == "float64" and v.size >= size for v in (*line.inputs(), *line.outputs()))


def _promoted(line: Line, look: Look, record: Record) -> Value | None:
    """The narrow array whose values this line widens to float64, without saying so."""
    arrays = [value for value in look.inputs if value.kind in ARRAYS and value.size >= _LARGE]
    narrow = next((value for value in arrays if value.dtype in ("float32", "float16", "uint8")), None)
    if narrow is None or line.statement.mentions("float64", "double", "float", "f8", "dtype"):
        return None
    widened = any(value.dtype == "float64" and value.size >= narrow.size for value in look.outputs)
    # NumPy takes a tuple of Python floats, or one of its own scalars, as float64.
    mixed = (
        narrow.kind == "numpy"
        and narrow in look.operands
        and any(v.dtype in ("float", "float64") for v in look.operands)
    )
    if narrow.dtype != "uint8" and not any(value.dtype == "float64" for value in arrays):
        return narrow if (widened and not line.called("astype", "to")) or mixed else None
    # Wide input or a division of integers may be meant, unless the result is narrowed again.
    narrowed = (x for x in record.lines if x is line or _wide(x, narrow.size))
    back = any(v.dtype == "float32" and v.size == narrow.size for x in narrowed for v in x.outputs())
    return narrow if back and (widened or mixed) else None


def _emulated(line: Line) -> Value | None:
    value = line.largest("numpy", "torch")
    if line.statement.arithmetic:  # the objects may appear only within the line, as from a mixed table
        value = next((v for v in line.outputs() if v.dtype == "object" and v.size >= _LARGE), value)
    if value is None or value.size < _LARGE or value.on_gpu:
        return None
    each = line.seconds / line.hits
    if line.statement.has(ast.MatMult) or line.called(*_PRODUCTS):
        unusual = value.dtype in ("float16", "bfloat16", "object") or "int" in value.dtype
        return value if unusual and each > 2 * value.size**1.5 / 10e9 else None  # under 10 GFLOPS
    computes = line.statement.has(ast.BinOp, ast.AugAssign) or any(
        v.dtype == value.dtype for v in line.outputs()
    )
    slow_type = value.kind == "numpy" and value.dtype in ("float16", "object", "float128")
    return value if slow_type and computes and each > 1.5e-9 * value.size else None


def match(line: Line, record: Record) -> Match | None:
    if value := _emulated(line):
        evidence = f"It computes on {value.size:,} {value.dtype} values, for which this library has no fast code here."
        return Match(evidence, "compute_in_float32", "This applies if float32 is exact enough.")
    if line.looks and (value := _promoted(line, line.looks[-1], record)):
        after = [other for other in record.lines if other is not line and _wide(other, value.size)]
        evidence = (
            f"{value.size:,} {value.dtype} values become float64 here, which doubles the bytes of float32."
        )
        seconds = line.seconds + sum(other.seconds for other in after)
        return Match(
            evidence, "subtract_mean", "This applies if you do not need the precision.", seconds, after
        )
    return None
