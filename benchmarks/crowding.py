"""Lesson 06's staged contention."""

import os

from tensor_clinic.host.counters import thread_ids


def confine_to_one_cpu() -> None:
    """Move every thread that has started onto one CPU, for the rest of this process's life."""
    for thread in thread_ids():
        os.sched_setaffinity(thread, {min(os.sched_getaffinity(0))})
