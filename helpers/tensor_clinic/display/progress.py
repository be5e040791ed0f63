"""A progress bar that appears after two seconds and leaves nothing behind."""

import contextvars
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from tensor_clinic.display.views import METADATA_KEY, in_notebook

DELAY = 2.0
_one_bar = threading.Lock()  # the outermost task owns the bar


class _Bar:
    def __init__(self, label: str) -> None:
        self.label = label
        self.started = time.perf_counter()
        self.due = self.started + DELAY
        self.fraction: float | None = None
        self.shown: Any = None
        self.drawing = threading.Lock()

    def advance(self, fraction: float) -> None:
        self.fraction = min(fraction, 1.0)
        self.draw_if_due()

    def draw_if_due(self, late: float = 0.0) -> None:
        with self.drawing:
            now = time.perf_counter()
            if now < self.due + late:
                return
            self.due = now + 0.5
            if in_notebook():
                value = "" if self.fraction is None else f' value="{self.fraction:.2f}"'
                elapsed = f"{now - self.started:.0f} s"
                self._publish({"text/html": f"<progress{value}></progress> {escape(self.label)}, {elapsed}"})
            else:
                self._print()

    def _publish(self, data: dict[str, str]) -> None:
        options = {"raw": True, "metadata": {METADATA_KEY: {"kind": "progress"}}}
        if self.shown is None:
            self.shown = sys.modules["IPython"].display.display(data, display_id=True, **options)
        else:
            self.shown.update(data, **options)

    def _print(self) -> None:
        from tqdm import tqdm

        if self.shown is None:
            layout = "{desc} {bar} {elapsed}"
            self.shown = tqdm(desc=self.label, total=1.0, leave=False, disable=None, bar_format=layout)
        self.shown.n = self.fraction or 0.0
        self.shown.refresh()

    def close(self) -> None:
        if self.shown is not None:
            self._publish({"text/html": ""}) if in_notebook() else self.shown.close()


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call, between measurements, with the fraction done.

    Drawing happens in that call, so it is never timed. A thread draws only when one step runs long.
    """
    if not _one_bar.acquire(blocking=False):
        yield lambda fraction: None
        return
    bar, done = _Bar(label), threading.Event()

    def watch() -> None:
        while not done.wait(max(0.25, bar.due + 0.3 - time.perf_counter())):
            bar.draw_if_due(late=0.25)

    watcher = threading.Thread(target=contextvars.copy_context().run, args=(watch,), daemon=True)
    try:
        watcher.start()
        yield bar.advance
    finally:
        done.set()
        _one_bar.release()
        if watcher.is_alive():
            watcher.join()
        bar.close()
