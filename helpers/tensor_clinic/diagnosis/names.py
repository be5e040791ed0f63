"""Functions are known by their package and name, such as `numpy.exp`."""

import functools
import sys
import types
from typing import Any

import numpy as np

_FUNCTION_TYPES = ("_ArrayFunctionDispatcher", "cython_function_or_method")


def names(*texts: str) -> set[str]:
    return set(" ".join(texts).split())


def short(name: str) -> str:
    return name.rpartition(".")[2]


def package(name: str) -> str:
    return name.partition(".")[0]


def name_of(function: Any) -> str:
    """Under whatever alias it is called."""
    kind = type(function)
    if kind is functools.partial:
        return name_of(function.func)
    if kind is types.MethodType:
        return name_of(function.__func__)
    if kind is np.ufunc:
        return f"numpy.{function.__name__}"
    if issubclass(kind, types.BuiltinFunctionType):
        owner = function.__self__
        if owner is None and not function.__module__:  # OpenCV's functions do not say where they are from
            return (
                f"{'cv2' if hasattr(sys.modules.get('cv2'), function.__name__) else ''}.{function.__name__}"
            )
        module = function.__module__ or (owner if issubclass(type(owner), type) else type(owner)).__module__
        return f"{package(module).lstrip('_')}.{function.__name__}"
    if kind is types.MethodDescriptorType:
        return f"{package(function.__objclass__.__module__)}.{function.__name__}"
    if issubclass(kind, types.FunctionType | type) or kind.__name__ in _FUNCTION_TYPES:
        return f"{package(str(function.__module__)).lstrip('_')}.{function.__name__}"
    return f"{package(kind.__module__)}.{kind.__name__}"
