"""Whether other work is competing for the CPUs, which makes any timing doubtful."""

import os
import time

from tensor_clinic.host.limits import usable_cpus, visible_cpus

_PROBE = 0.12  # seconds; longer than a cgroup's usual period


def is_busy() -> bool:
    """True if this thread cannot get a whole CPU just now, or the machine has had a queue for a minute."""
    wall, cpu = time.perf_counter(), time.thread_time()
    while time.perf_counter() - wall < _PROBE:
        pass
    starved = time.thread_time() - cpu < 0.8 * _PROBE
    return starved or (hasattr(os, "getloadavg") and os.getloadavg()[0] > visible_cpus() + usable_cpus() / 2)
