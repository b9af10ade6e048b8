"""The two ways to put a drop-in in the place of another library's function."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., Any]
Restore = Callable[[], None]


def replace_attribute(module: Any, name: str, ours: Function) -> Restore:
    restore = functools.partial(setattr, module, name, getattr(module, name))
    setattr(module, name, ours)
    return restore


def replace_implementation(public: Any, ours: Function) -> tuple[Function, Restore]:
    """Change what a NumPy function does with plain arrays. Gives the function as it was, and the way back.

    Libraries of units, numba and pickle all know such a function by its identity, so it must stay the same
    object. Only the code that runs after its `__array_function__` dispatch is exchanged.
    """
    inner = public._implementation
    saved = types.FunctionType(inner.__code__, inner.__globals__, inner.__name__, inner.__defaults__)
    saved.__kwdefaults__ = inner.__kwdefaults__

    def after_dispatch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return (saved if _has_own_dispatch(args, kwargs) else ours)(*args, **kwargs)

    def original(*args: Any, **kwargs: Any) -> Any:
        return (public if _has_own_dispatch(args, kwargs) else saved)(*args, **kwargs)

    def restore() -> None:
        inner.__code__ = saved.__code__
        inner.__kwdefaults__ = saved.__kwdefaults__
        del inner.__signature__

    inner.__signature__ = inspect.signature(inner)
    inner.__kwdefaults__ = (saved.__kwdefaults__ or {}) | {"_target": after_dispatch}
    inner.__code__ = _forward.__code__
    return original, restore


def _forward(*args: Any, _target: Function, **kwargs: Any) -> Any:
    """Runs with NumPy's globals, so it gets its target as a default."""
    return _target(args, kwargs)


def _has_own_dispatch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) is not np.ndarray and hasattr(value, "__array_function__"):
            return True
    return False
