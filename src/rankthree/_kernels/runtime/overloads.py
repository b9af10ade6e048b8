"""What lets users call public functions from their own `@njit` code."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from .jit import Function


def in_numba(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Decorates a function that takes the arguments' types, and returns what compiled code runs for `function`."""
    return overload(function, strict=False, jit_options={"error_model": "numpy"})


def jitable(function: Function) -> Function:
    """A helper of such code, which unlike a step may allocate and raise."""
    return register_jitable(error_model="numpy")(function)


def array_ndim(kind: Any, name: str, least: int) -> int:
    """The number of axes of an argument, which must be an array of real numbers."""
    if not isinstance(kind, types.Array) or not isinstance(kind.dtype, types.Float | types.Integer | types.Boolean):
        raise TypingError(f"{name} must be an array of real numbers, not {kind}")
    if kind.ndim < least:
        raise TypingError(f"{name} must have {least} axes or more, not {kind.ndim}")
    return kind.ndim


def has_dtype(kind: Any, name: str) -> bool:
    return isinstance(kind, types.Array) and kind.dtype.name == name


def is_none(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)
