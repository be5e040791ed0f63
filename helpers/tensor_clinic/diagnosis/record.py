"""What was seen while the code ran. The rules read nothing else."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tensor_clinic.diagnosis.statements import Statement
from tensor_clinic.diagnosis.values import Value


@dataclass
class Look:
    """A close look at one execution of a line: its 1st, 2nd, 4th, 8th and so on."""

    inputs: list[Value] = field(default_factory=list)
    operands: list[Value] = field(default_factory=list)  # the inputs that it does arithmetic on
    outputs: list[Value] = field(default_factory=list)
    before: list[Any] = field(default_factory=list)  # its large inputs, until the line ends
    replaces_input: bool = False  # it binds a name that it also reads
    seconds: float = 0.0
    call_seconds: dict[str, float] = field(default_factory=dict)  # in library functions, by name
    call_counts: Counter[str] = field(default_factory=Counter)
    copy_of: Value | None = None  # the input that its output duplicates
    written_later: bool = False  # one of its large inputs or outputs

    def seconds_in(self, names: set[str]) -> float:
        """The most time spent in any one of these functions. They may call each other, so it is no sum."""
        return max((self.call_seconds.get(name, 0.0) for name in names), default=0.0)


@dataclass(eq=False)
class Line:
    file: str
    statement: Statement
    hits: int = 0
    turns: int = 0  # also counts each turn of a comprehension
    seconds: float = 0.0  # without the user's own functions that it calls, imports or compiling
    next_look: int = 1
    looks: list[Look] = field(default_factory=list)
    callers: list["Line"] = field(default_factory=list)  # innermost first
    # The system's counters, read only after slow executions. Faults leave out the first two, as warm-up.
    slow_hits: int = 0
    switches: float = 0
    faults: float = 0
    faulting_hits: int = 0
    warm_up_seconds: float = 0.0
    faulting_seconds: float = 0.0
    user_seconds: float = 0.0
    system_seconds: float = 0.0
    resident: list[tuple[int, int]] = field(default_factory=list)  # (faulting hit, bytes): first and latest
    crowding: list[tuple[int, int, float]] = field(default_factory=list)  # threads, CPUs, share spent waiting
    gc_seconds: float = 0.0
    collections: int = 0
    recompile_seconds: float = 0.0
    compilations: int = 0

    @property
    def cost(self) -> float:
        return self.seconds + self.recompile_seconds

    def inputs(self) -> Iterator[Value]:
        return (value for look in self.looks for value in look.inputs)

    def outputs(self) -> Iterator[Value]:
        return (value for look in self.looks for value in look.outputs)

    def largest(self, *kinds: str) -> Value | None:
        """The largest input of these kinds."""
        return max((v for v in self.inputs() if v.kind in kinds), key=lambda v: v.size, default=None)

    def called(self, *names: str) -> bool:
        return any(name in look.call_counts for look in self.looks for name in names)

    def share_in(self, names: set[str]) -> float:
        """The share of its time that the line spends in these library functions."""
        return sum(look.seconds_in(names) for look in self.looks) / (sum(k.seconds for k in self.looks) or 1)


@dataclass
class Record:
    lines: list[Line]
    setup_seconds: float  # imports, and compiling each function for the first time
    stopped_at: Line | None = None  # where observing had to end, to leave the result unchanged


@dataclass
class Match:
    """A rule's verdict on a line."""

    evidence: str
    recipe: str  # its function's name in the recipe book
    caveat: str = ""  # where the advice depends on what the author means to do
    seconds: float | None = None  # if not the line's own
    covers: list[Line] = field(default_factory=list)  # other lines that the same cause explains
