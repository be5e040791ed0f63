"""Try everything that a lesson needs, and say what to mend."""

import functools
import importlib
import sys
from collections.abc import Callable

REINSTALL = "Run `python start.py setup`. If that does not help, delete the .venv folder and run it again."
LIBRARIES = (
    "numpy",
    "torch",
    "numba",
    "scipy.linalg",
    "cv2",
    "pandas",
    "matplotlib",
    "jupyterlab",
    "ipywidgets",
)
OPTIONAL = {
    "tvm": "Lesson 07 will show a recorded run. `python start.py setup` tries to install it again.",
    "compiler": "Lesson 05 will leave it out. Install g++ (Linux) or run `xcode-select --install` (macOS).",
    "glibc": "Lesson 04 will show a recorded run. There is nothing to mend.",
    "affinity": "Lesson 06 will show a recorded run. There is nothing to mend.",
    "gpu": "The GPU cells will be passed over. There is nothing to mend.",
}


def _video() -> None:
    from tensor_clinic.course import samples

    samples.frame_reader()()


def _kernel() -> None:
    import nbformat

    from tools.execute import execute

    code = "import numpy as np, tensor_clinic as tc\ntc.limit_threads()\ntc.recipes.point_depths(np.eye(3), np.eye(3))"
    if error := execute(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])).error:
        raise RuntimeError(error.strip().splitlines()[-1])


def _memory() -> None:
    from tensor_clinic.host.limits import memory_limit

    if memory_limit() < 1.8e9:
        raise MemoryError(f"this process may use {memory_limit() / 1e9:.1f} GB")


def main() -> int:
    checks: list[tuple[str, Callable[[], object], str]] = [
        *(
            (f"{name} loads", functools.partial(importlib.import_module, name), REINSTALL)
            for name in LIBRARIES
        ),
        (
            "the sample video decodes",
            _video,
            "Download the course again: data/street.mp4 is missing or damaged.",
        ),
        ("a notebook runs Numba code", _kernel, f"Allow Python through your firewall. {REINSTALL}"),
        (
            "there is enough memory",
            _memory,
            "The lessons need 2 GB. Raise the limit, or use another machine.",
        ),
    ]
    broken = 0
    for what, attempt, advice in checks:
        try:
            attempt()
            print(f"ok    {what}", flush=True)
        except Exception as error:
            broken += 1
            print(f"MEND  {what}: {type(error).__name__}: {error}\n      {advice}", flush=True)
    if broken:
        print("\nNot ready. Mend the first line marked MEND, or send this output to your instructor.")
        return 1

    import tensor_clinic as tc
    from tensor_clinic.course.needs import missing

    for need, advice in OPTIONAL.items():
        if reason := missing(need):
            print(f"note  {reason}\n      {advice}")
    print(f"\nReady. {tc.machine().summary()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
