"""A Jupyter server extension that ends idle kernels to make room for the lesson in use.

Each lesson leaves a kernel of 400 to 700 MB behind, and Binder allows 2 GB for all of them. An idle
timeout would end the kernel of someone who is only reading, and still be too slow for someone who
runs lessons back to back. This acts only where MEM_LIMIT is set, as it is on Binder and JupyterHub.
"""

import os
from typing import Any, NamedTuple

import psutil

_RESERVED = 1.4e9  # bytes, for one lesson at its peak and the server
_LOADED = 200e6  # a kernel this large has imported torch; a smaller one belongs to a tab that was only opened


class Kernel(NamedTuple):
    id: str
    last_active: Any
    busy: bool
    nbytes: int


def to_end(kernels: list[Kernel], limit: float) -> list[str]:
    """The idle kernels that do not fit beside the one in use. The most recently used are kept."""
    loaded = sorted(
        (k for k in kernels if k.nbytes > _LOADED), key=lambda k: (k.busy, k.last_active), reverse=True
    )
    room, ended = limit - _RESERVED, []
    for kernel in loaded[1:] + [k for k in kernels if k.nbytes <= _LOADED]:
        if kernel.busy or kernel.nbytes <= room or kernel is max(kernels, key=lambda k: k.last_active):
            room -= kernel.nbytes
        else:
            ended.append(kernel.id)
    return ended


def _load_jupyter_server_extension(server: Any) -> None:
    from tornado.ioloop import PeriodicCallback

    if not os.environ.get("MEM_LIMIT", "").isdigit():
        return
    manager = server.kernel_manager

    async def make_room() -> None:
        kernels = []
        for name in manager.list_kernel_ids():
            kernel = manager.get_kernel(name)
            try:
                nbytes = psutil.Process(kernel.provisioner.pid or -1).memory_info().rss
                kernels.append(Kernel(name, kernel.last_activity, kernel.execution_state == "busy", nbytes))
            except (psutil.Error, AttributeError, ValueError):  # it is starting or ending
                continue
        for name in to_end(kernels, int(os.environ["MEM_LIMIT"])):
            server.log.info("Ending idle kernel %s to stay within MEM_LIMIT", name)
            await manager.shutdown_kernel(name)

    PeriodicCallback(make_room, 500).start()


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
