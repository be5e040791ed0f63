"""Follow the library calls of one execution of a line, with `sys.setprofile`."""

import sys
import types
from contextlib import suppress
from time import perf_counter
from typing import Any

from tensor_clinic.diagnosis.copies import COPIERS, Copies
from tensor_clinic.diagnosis.expressions import scopes_of
from tensor_clinic.diagnosis.names import name_of
from tensor_clinic.diagnosis.record import Call, Look
from tensor_clinic.diagnosis.values import Value, describe, summed

MOST_CALLS = 3000  # counted in one look
_MOST_DESCRIBED = 8  # of those that the line makes itself


def _is_plumbing(frame: types.FrameType) -> bool:
    """NumPy calls a stub before each of its functions, and the collector calls the observer."""
    name = frame.f_code.co_name
    stub = name.endswith("_dispatcher") or frame.f_globals.get("__name__") == "numpy._core.multiarray"
    return stub or name == "_on_collection"


class CallTimer:
    """Arguments and results show values that have no name, such as the copy in `x.copy().sum()`."""

    def __init__(self, look: Look, copies: Copies) -> None:
        self.look, self.copies, self.budget = look, copies, MOST_CALLS
        self._open: list[
            tuple[str, float, Call | None, int]
        ] = []  # the last is its frame, or its caller's in C
        self._own_seconds, self._passes = 0.0, 0

    def __call__(self, frame: types.FrameType, event: str, argument: Any) -> None:
        if event in ("call", "c_call"):
            name = frame.f_code.co_name if event == "call" else getattr(argument, "__name__", "")
            self.look.call_counts[name] += 1
            described = not self._open and len(self.look.calls) < _MOST_DESCRIBED
            call = None
            if described and not _is_plumbing(frame):
                with suppress(Exception):  # an error here would be raised in the user's program
                    call = self._describe(frame, argument)
            self._open.append((name, perf_counter(), call, id(frame)))
            self.budget -= 1
            if self.budget <= 0:
                sys.setprofile(None)
        elif self._open and self._open[-1][-1] == id(frame):  # other calls began while this was switched off
            call = self._close_one(perf_counter())
            if call and event == "return":
                call.result = self.notice(argument)

    def _describe(self, frame: types.FrameType, builtin: Any) -> Call:
        if builtin is not None:
            call = Call(name_of(builtin))
            given = [self.notice(getattr(builtin, "__self__", None))]
        else:
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            call = Call(f"{package}.{frame.f_code.co_name}")
            # Numba reports its calls with a made-up frame, which has no module and no variables to read.
            given = self._arguments(frame) if package else []
        call.arguments = [value for value in given if value]
        self.look.calls.append(call)
        return call

    def passes_to(self, frame: types.FrameType) -> None:
        """A copy that goes straight into one of the user's functions may be written there."""
        if COPIERS & self.look.call_counts.keys() and self._passes < _MOST_DESCRIBED:
            self._passes += 1
            with suppress(Exception):
                self._arguments(frame)
            self.take_own_seconds()

    def _arguments(self, frame: types.FrameType) -> list[Value | None]:
        with scopes_of(frame) as (variables, _):
            return [self.notice(obj) for obj in list(variables.values())[:3]]

    def notice(self, obj: Any) -> Value | None:
        began, value = perf_counter(), None
        with suppress(Exception):
            if value := describe(obj) or summed(obj):
                self.copies.meet(self.look, obj, value, new=True)
        self._own_seconds += perf_counter() - began
        return value

    def take_own_seconds(self) -> float:
        """The time spent describing since this was last asked, which is not the line's."""
        seconds, self._own_seconds = self._own_seconds, 0.0
        return seconds

    def forget(self) -> None:
        """A compiler's calls say nothing about the line that set it off."""
        self._open.clear()
        self.look.calls.clear()
        self.look.call_counts.clear()
        self.look.call_seconds.clear()
        self.budget = 0

    def _close_one(self, now: float) -> Call | None:
        name, began, call, _ = self._open.pop()
        if all(name != outer for outer, *_ in self._open):
            self.look.call_seconds[name] = self.look.call_seconds.get(name, 0.0) + now - began
        if call:
            call.seconds = now - began
        return call

    def close(self, now: float) -> None:
        while self._open:
            self._close_one(now)
