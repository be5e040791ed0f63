"""Charge the system's counters to a line. Reading them is dear, so it happens only after a slow execution."""

import time

import psutil

from tensor_clinic.diagnosis.record import Line
from tensor_clinic.host import counters
from tensor_clinic.host.limits import allowed_cpus, usable_cpus

SLOW = 60e-6  # seconds
_MANY_FAULTS = 12  # in one execution


class Meter:
    def __init__(self) -> None:
        self._process, self._cpus = psutil.Process(), usable_cpus()
        self._usage = counters.usage()
        self._threads, self._read_at, self._next_read = counters.thread_times(), time.perf_counter(), 0.0

    def charge(self, line: Line, seconds: float) -> None:
        """Whatever quick lines added since the last reading goes to this one too."""
        before, self._usage = self._usage, counters.usage()
        faults, voluntary, involuntary, user, system = (
            b - a for a, b in zip(before, self._usage, strict=True)
        )
        line.slow_hits += 1
        if voluntary + involuntary > 0:
            line.switches += voluntary + involuntary
            self._read_threads(line)
        if faults >= _MANY_FAULTS and line.hits <= 2:
            line.warm_up_seconds += seconds
        elif faults >= _MANY_FAULTS:
            line.faults += faults
            line.faulting_hits += 1
            line.faulting_seconds += seconds
            line.user_seconds += user
            line.system_seconds += system
            if line.faulting_hits < 8 or line.faulting_hits % 16 == 0:
                line.resident[1:] = [(line.faulting_hits, self._process.memory_info().rss)]

    def _read_threads(self, line: Line) -> None:
        now = time.perf_counter()
        if now < self._next_read or len(line.crowding) >= 50:
            return
        before, self._threads = self._threads, counters.thread_times(self._threads)
        if len(self._threads) != counters.thread_count():
            self._threads = counters.thread_times()
        spent = [
            [b - a for a, b in zip(before.get(t, (0, 0)), times, strict=True)]
            for t, times in self._threads.items()
        ]
        busy = [waited for ran, waited in spent if ran > 0]
        line.crowding.append((len(busy), min(self._cpus, allowed_cpus()), sum(busy) / (now - self._read_at)))
        self._read_at = time.perf_counter()
        self._next_read = self._read_at + 10 * (self._read_at - now)  # at most a tenth of the time
        self._usage = counters.usage()
