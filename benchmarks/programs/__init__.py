"""Programs with a known verdict, to score `diagnose` on. All are model-written and model-labelled.

Each function prepares its input, and returns the work to diagnose. A slow program has a comment
`# slow: CAUSE` on the line to blame; a good one has none. Those in `tuning` shaped the rules, and
`held_out` was written after they were frozen.
"""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Work = Callable[[], Any]


@dataclass(frozen=True)
class Program:
    name: str
    prepare: Callable[[], Work]
    cause: str | None
    lines: set[int]  # more than one where a loop's cost is spread over its body
    env: dict[str, int]


def staged(**env: int) -> Callable[[Any], Any]:
    """Marks a program that needs these variables when its process starts."""

    def mark(prepare: Any) -> Any:
        prepare.env = env
        return prepare

    return mark


def programs(group: str) -> list[Program]:
    """Those of a module, or of every module in a package."""
    module, found = importlib.import_module(f"{__name__}.{group}"), []
    for part in pkgutil.iter_modules(getattr(module, "__path__", [])):
        found += programs(f"{group}.{part.name}")
    for name, prepare in vars(module).items():
        if inspect.isfunction(prepare) and prepare.__module__ == module.__name__ and not name.startswith("_"):
            source, first = inspect.getsourcelines(prepare)
            marks = {
                first + i: m[1] for i, text in enumerate(source) if (m := re.search(r"# slow: (\S+)", text))
            }
            found.append(
                Program(
                    name, prepare, next(iter(marks.values()), None), set(marks), getattr(prepare, "env", {})
                )
            )
    return found
