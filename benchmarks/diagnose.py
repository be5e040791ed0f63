"""Score `diagnose` on programs with a known verdict, and show what two profilers say of the five cases."""

import cProfile
import functools
import pstats
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensor_clinic as tc
from benchmarks.programs import Program, programs
from benchmarks.report import Report
from tensor_clinic.display.units import times

# Code that is mostly Python steps may take 10× as long under diagnose, and any other 1.5×.
_PYTHON_HEAVY = 100_000  # lines of Python a second, libraries' included
_SHORTEST = (
    0.3  # seconds; a shorter program is repeated, or the fixed cost of about 10 ms would be all we saw
)


@dataclass
class Score:
    program: Program
    right: bool
    said: str
    overhead: float
    python_heavy: bool


def _seconds(fn: Callable[[], Any]) -> float:
    start = time.perf_counter()
    fn()
    return time.perf_counter() - start


def _score(program: Program) -> Score:
    from tensor_clinic.course.costs import python_lines

    warnings.simplefilter("ignore")
    work = program.prepare()
    found = [(finding.cause, finding.line) for finding in tc.diagnose(work).findings]  # cold, as a user would
    right = (
        not found
        if program.cause is None
        else bool(found) and found[0][0] == program.cause and found[0][1] in program.lines
    )
    repeats = range(1 + int(_SHORTEST / _seconds(work)))

    def repeated() -> None:
        for _ in repeats:
            work()

    pairs = [(_seconds(repeated), _seconds(lambda: tc.diagnose(repeated))) for _ in range(3)]
    plain, watched = (statistics.median(column) for column in zip(*pairs, strict=True))
    said = ", ".join(f"{cause} at line {line}" for cause, line in found) or "nothing"
    return Score(program, right, said, watched / plain, python_lines(repeated) > _PYTHON_HEAVY * plain)


def _profilers(program: Program) -> tuple[str, str]:
    warnings.simplefilter("ignore")
    work = program.prepare()
    profile = cProfile.Profile()
    profile.runcall(work)
    stats = pstats.Stats(profile).get_stats_profile()
    name, top = max(stats.func_profiles.items(), key=lambda item: item[1].tottime)
    elapsed = []
    ops = tc.count_ops(lambda: elapsed.append(_seconds(work)), nested=True)
    operator = max(ops.seconds, key=ops.seconds.__getitem__, default=None)
    torch_says = f"`{operator}`, {ops.seconds[operator] / elapsed[0]:.0%}" if operator else "no operators"
    return f"`{name}`, {top.tottime / stats.total_tt:.0%}", torch_says


def _in_child(task: Callable[[Program], Any], program: Program) -> Any:
    return tc.isolated(functools.partial(task, program), env=program.env, timeout=200).value


def score_group(group: str) -> list[Score]:
    return [_in_child(_score, program) for program in programs(group)]


def measure() -> Report:
    report, rows = Report(), []
    groups = {group: score_group(group) for group in ("tuning", "held_out")}
    for group, scores in groups.items():
        slow, good = (
            [s.right for s in scores if (s.program.cause is None) == is_good] for is_good in (False, True)
        )
        met = report.judge(sum(slow) >= 0.9 * len(slow) and all(good))
        rows.append(
            (group.replace("_", " "), f"{sum(slow)} of {len(slow)}", f"{sum(good)} of {len(good)}", met)
        )
    every = [score for scores in groups.values() for score in scores]
    wrong = [
        f"`{s.program.name}`: expected {s.program.cause or 'nothing'}, and it said {s.said}."
        for s in every
        if not s.right
    ]
    report.add(
        ("Programs", "Right cause and line first", "Good ones with no finding", "90%, and all"), rows, *wrong
    )

    rows = []
    for kind, heavy, most in (("Array-heavy", False, 1.5), ("Mostly Python steps", True, 10)):
        chosen = [score for score in every if score.python_heavy == heavy]
        worst = max(chosen, key=lambda score: score.overhead)
        typical = times(statistics.median(score.overhead for score in chosen))
        met = f"{times(most)}: {report.judge(worst.overhead <= most)}"
        rows.append(
            (f"{kind} ({len(chosen)})", typical, f"{times(worst.overhead)} (`{worst.program.name}`)", met)
        )
    report.add(("Run time under `diagnose`", "Median", "Worst", "At most"), rows)

    cases = [score for score in groups["tuning"] if score.program.name.startswith("case_")]
    table = [
        (s.program.name[-1].upper(), *_in_child(_profilers, s.program), s.said, report.judge(s.right))
        for s in cases
    ]
    report.add(("Case", "cProfile's top entry", "torch.profiler's top entry", "`diagnose`", "Found"), table)
    return report
