"""How much of the machine this process may use: affinity, cgroups (v1 and v2) and JupyterHub's variables."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def read_text(path: Path) -> str:
    """The contents of a system file, or nothing where the system lacks it."""
    try:
        return path.read_text()
    except OSError:
        return ""


def _positive(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if 0 < value < math.inf else None


def cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors, since a limit on any of them applies."""
    for line in read_text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = CGROUP_ROOT / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def _quota(folder: Path) -> float | None:
    fields = read_text(folder / "cpu.max").split() or [
        read_text(folder / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    ]
    allowed, period = _positive(fields[0]), _positive(fields[-1])
    return allowed / period if allowed and period else None


def throttling_files() -> list[Path]:
    """The `cpu.stat` of each cgroup that puts a quota on this process."""
    return [folder / "cpu.stat" for folder in cgroup_folders("cpu") if _quota(folder)]


def cpu_quota() -> float | None:
    """CPUs' worth of time that the process may spend, which can be a fraction; None if unlimited."""
    quotas = [*map(_quota, cgroup_folders("cpu")), _positive(os.environ.get("CPU_LIMIT", ""))]
    return min(filter(None, quotas), default=None)


def visible_cpus() -> int:
    return os.cpu_count() or 1


def allowed_cpus() -> int:
    """Those that this process may be scheduled on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else visible_cpus()


def usable_cpus() -> int:
    """The least of affinity and quota. A fraction rounds down, as one thread more would be throttled."""
    allowed = allowed_cpus()
    return max(1, int(min(allowed, cpu_quota() or allowed)))


def memory_limit() -> int:
    """Bytes: the least of physical memory, cgroup limits and `MEM_LIMIT`."""
    limits = [
        _positive(read_text(folder / name))
        for folder in cgroup_folders("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    ]
    limits += [_positive(os.environ.get("MEM_LIMIT", "")), psutil.virtual_memory().total]
    return int(min(filter(None, limits)))
