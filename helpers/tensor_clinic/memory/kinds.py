"""Type tests that import nothing: an object cannot come from a library that is not loaded."""

import sys


def is_a(obj: object, module: str, *names: str) -> bool:
    library = sys.modules.get(module)
    return any(isinstance(obj, getattr(library, name, ())) for name in names)


def is_torch(obj: object) -> bool:
    return is_a(obj, "torch", "Tensor")


def is_tvm(obj: object) -> bool:
    return is_a(obj, "tvm_ffi", "Tensor")


def type_name(obj: object) -> str:
    kind = type(obj)
    library = kind.__module__.partition(".")[0]
    return kind.__name__ if library in ("builtins", "__main__") else f"{library}.{kind.__name__}"
