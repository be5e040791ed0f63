"""Set up the course in .venv, then open it or run one of its commands.

This file uses only the standard library, and only syntax that an old Python can read, so that an
old Python gets as far as being told that it is too old.
"""

import argparse
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "tensor-clinic-ready"
OLDEST, NEWEST = (3, 11), (3, 13)

# Each command's help, and the module and arguments that it runs.
COMMANDS = {
    "lab": (
        "open JupyterLab on lesson 00 (the default)",
        ["jupyterlab", "--ip=127.0.0.1", "--LabApp.default_url=/lab/tree/notebooks/00_start_here.ipynb"],
    ),
    "setup": ("only set up; with no network: setup --from FOLDER", []),
    "check": ("try what the lessons need, and say what to mend", ["tools.check"]),
    "test": ("run the tests, every lesson included", ["pytest"]),
    "run": ("run lessons from their sources: run [NN...] [--update]", ["tools.run"]),
    "gpu": ("run the GPU cells and tests, and record them: gpu [FOLDER]", ["tools.gpu"]),
    "bench": ("measure the course against its targets: bench [SECTION...]", ["benchmarks"]),
    "site": ("build a searchable site in build/site", ["tools.site"]),
    "links": ("print Binder and Colab links for this clone", ["tools.links"]),
    "gather": ("download the packages for a room with poor wifi: gather FOLDER", ["tools.gather"]),
}
HAVE_EXTRAS = {
    "site": "myst_nb",
    "gather": "uv",
}  # commands with an extra of the same name, and a module of it

DOWNLOAD = """Setting up in .venv. This downloads about 0.6 GB, once.
On Linux, pip's usual torch is a CUDA build that adds about 3 GB. For the small CPU build, press Ctrl+C,
set PIP_EXTRA_INDEX_URL to the CPU index named on PyTorch's "Get Started" page, and run this again.
The conda environment in docs/setup.md is also CPU-only."""


def unsupported(version: "tuple[int, ...]") -> str:
    """One line for a Python that cannot run the course, or nothing."""
    if OLDEST <= version[:2] <= NEWEST:
        return ""
    return (
        f"Tensor Clinic needs Python 3.11 to 3.13, and this is {version[0]}.{version[1]}: install one and "
        "run `python3.13 start.py` (Windows: `py -3.13 start.py`), or use conda as in docs/setup.md."
    )


def succeeds(*command: object, quiet: bool = False) -> bool:
    output = subprocess.DEVNULL if quiet else None
    try:
        return subprocess.call([str(word) for word in command], cwd=ROOT, stdout=output, stderr=output) == 0
    except OSError:
        return False


def wanted() -> str:
    """Changes when the dependencies do, or when the checkout moves."""
    lists = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    return hashlib.sha256(b"".join([*lists, os.fsencode(ROOT)])).hexdigest()


def forget_half_installed() -> None:
    """Pip writes INSTALLER last. A package without one was interrupted, and would pass for complete."""
    for pattern in ("lib/*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info"):
        for record in VENV.glob(pattern):
            if not (record / "INSTALLER").exists():
                shutil.rmtree(record)


def pip_install(folder: "Path | None" = None) -> "list[object]":
    pins = [] if os.environ.get("TENSOR_CLINIC_CONSTRAINTS") == "none" else ["-c", "constraints.txt"]
    offline = ["--no-index", "--find-links", folder] if folder else []
    return [PYTHON, "-m", "pip", "install", "--prefer-binary", *pins, *offline]


def set_up(again: bool, folder: "Path | None" = None) -> None:
    if not again and PYTHON.exists() and STAMP.exists() and STAMP.read_text() == wanted():
        return
    print(f"Setting up in .venv from {folder}." if folder else DOWNLOAD, flush=True)
    if STAMP.exists():
        STAMP.unlink()
    forget_half_installed()
    usable = succeeds(PYTHON, "-m", "pip", "--version", quiet=True)
    if not usable and not succeeds(sys.executable, "-m", "venv", "--clear", VENV):
        sys.exit("Could not make .venv. On Debian or Ubuntu, install python3-venv and run this again.")
    install = pip_install(folder)
    if not succeeds(*install, "-e", ".[jupyter,test]"):
        sys.exit("The set-up stopped at the error above. Run the same command again to resume.")
    if not succeeds(*install, "--only-binary=apache-tvm,apache-tvm-ffi", "-e", ".[tvm]"):
        print("TVM could not be installed, so lesson 07 will show a recorded run. The rest is ready.")
        print("To try again, run `python start.py setup`.", flush=True)
    STAMP.write_text(wanted())


def launch(python: Path, arguments: "list[str]") -> int:
    paths = [str(ROOT / "helpers"), str(ROOT), os.environ.get("PYTHONPATH", "")]
    env = dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, paths)), PYTHONUTF8="1")
    env["PATH"] = os.pathsep.join([str(python.parent), env.get("PATH", "")])
    command = [str(python), "-m", *arguments]
    env["TENSOR_CLINIC_CALLED_FROM"] = os.getcwd()
    os.chdir(ROOT)
    if os.name != "nt":
        os.execve(python, command, env)  # so that Ctrl+C and signals reach the command itself
    return subprocess.call(command, env=env)


def main(argv: "list[str]") -> int:
    problem = unsupported(tuple(sys.version_info[:2]))
    if problem:
        sys.exit(problem)
    parser = argparse.ArgumentParser(
        usage="python start.py [--no-install] [command] [arguments for the command]",
        epilog="commands:\n" + "\n".join(f"  {name:7}{about}" for name, (about, _) in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--no-install", action="store_true", help="use this Python's packages, not .venv")
    words = [word for word in argv if word != "--no-install"]
    command = words.pop(0) if words and not words[0].startswith("-") else "lab"
    if command not in COMMANDS:
        parser.error(f"there is no command {command!r}: choose from {', '.join(COMMANDS)}")
    folder = None
    if command == "setup":
        parser.add_argument("--from", dest="folder", type=Path, help="a folder that `gather` filled")
        folder = parser.parse_args(words).folder
        if folder and not any(folder.glob("*.whl")):
            parser.error(f"{folder} holds no packages: give the folder that `gather` filled")
    elif command == "lab":
        parser.parse_known_args(words)  # answers --help; the rest is JupyterLab's
        words += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []  # as in a container
    # A GPU machine often has its own torch and no way to install anything.
    as_it_is = command == "gpu" and not STAMP.exists() and importlib.util.find_spec("torch")
    install = "--no-install" not in argv and not as_it_is
    try:
        if install:
            set_up(again=command == "setup", folder=folder and folder.resolve())
            lacking = command in HAVE_EXTRAS and not succeeds(
                PYTHON, "-c", f"import {HAVE_EXTRAS[command]}", quiet=True
            )
            if lacking and not succeeds(*pip_install(), "-q", "-e", f".[{command}]"):
                sys.exit(f"The packages for `{command}` could not be installed: see the error above.")
    except KeyboardInterrupt:
        sys.exit("\nThe set-up was interrupted. Run the same command again to resume.")
    if command == "setup":
        return 0
    return launch(PYTHON if install else Path(sys.executable), COMMANDS[command][1] + words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
