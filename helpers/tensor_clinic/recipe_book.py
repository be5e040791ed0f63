"""The recipe book's entries, and each fix as text that runs without this package."""

import ast
import functools
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tensor_clinic import recipes

FOLDER = Path(recipes.__file__).parent

# What an entry's example may use without importing it.
_USUAL_IMPORTS = {
    **{name: f"import {name}" for name in ("array", "ctypes", "functools", "numba", "torch", "tvm")},
    "np": "import numpy as np",
    "pd": "import pandas as pd",
}


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _definitions(module: str) -> dict[str, tuple[ast.stmt, str]]:
    """Each top-level name of a recipe module, with its statement and that statement's text."""
    source = (FOLDER / f"{module}.py").read_text(encoding="utf-8")
    found: dict[str, tuple[ast.stmt, str]] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
            found |= {a.asname or a.name: (node, f"{start} {ast.unparse(a)}") for a in node.names}
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
            found[name] = node, "\n".join(source.splitlines()[first - 1 : node.end_lineno])
    return found


@dataclass(frozen=True)
class Recipe:
    title: str
    fix: str
    lesson: str
    symptom: str
    given: str
    slow: str
    use: str
    unless: str
    fails: str = ""
    error: str = ""
    timed: bool = True
    gpu: bool = False

    @property
    def anchor(self) -> str:
        return re.sub(r"[^\w-]", "", self.title.lower().replace(" ", "-"))

    @property
    def example_imports(self) -> list[str]:
        """Imports that the example needs and the fix does not bring."""
        code = "\n".join([self.given, self.slow, self.use, self.fails])
        wanted = [line for name, line in _USUAL_IMPORTS.items() if name in _names(ast.parse(code))]
        return [line for line in wanted if line not in self.parts()[0].splitlines()]

    def parts(self) -> list[str]:
        """The imports and constants, then each function that the fix needs, in the module's order."""
        module, name = self.fix.split(".")
        definitions, needed = _definitions(module), {name}
        while (
            more := {n for name in needed for n in _names(definitions[name][0]) if n in definitions} - needed
        ):
            needed |= more
        chosen = [definitions[name] for name in definitions if name in needed]
        imports = "\n".join(text for node, text in chosen if isinstance(node, ast.Import | ast.ImportFrom))
        constants = "\n".join(text for node, text in chosen if isinstance(node, ast.Assign))
        functions = [text for node, text in chosen if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        return [f"{imports}\n\n{constants}".strip(), *functions]

    @property
    def code(self) -> str:
        return "\n\n\n".join(self.parts())


@functools.cache
def book() -> list[Recipe]:
    entries = tomllib.loads((FOLDER / "book.toml").read_text(encoding="utf-8"))["recipe"]
    return [Recipe(**entry) for entry in entries]
