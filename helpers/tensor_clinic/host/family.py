"""A process together with all its descendants."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil


def kill(child: subprocess.Popen[Any]) -> None:
    """If it leads a process group, that reaches even the descendants whose parents have gone."""
    with suppress(psutil.Error):
        for process in psutil.Process(child.pid).children(recursive=True) if child.poll() is None else []:
            process.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()


def resident_bytes(pid: int) -> int:
    """Shared libraries count once for each process. 0 if one of them ends while this looks."""
    with suppress(psutil.Error):
        head = psutil.Process(pid)
        return sum(process.memory_info().rss for process in [head, *head.children(recursive=True)])
    return 0
