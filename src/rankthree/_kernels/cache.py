"""A disk cache that cannot serve stale code.

numba keys its cache on a function's name and its own file. It notices neither a changed helper in
another file nor changed options, so both go into the name of the copy that is compiled.
"""

import contextlib
import functools
import hashlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()[:12]


def cached_jit(function: Callable[..., Any], build: str, **options: Any) -> Any:
    """Compile `function` on first use, and keep the code on disk under the name of this `build`."""
    copy = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    functools.update_wrapper(copy, function)
    copy.__qualname__ = f"{function.__name__}_{build}_{SOURCE_DIGEST}"
    try:
        dispatcher = numba.njit(cache=True, **options)(copy)
    except RuntimeError:  # no cache directory is writable
        return numba.njit(**options)(copy)
    _remove_stale_files(dispatcher.stats.cache_path)
    return dispatcher


@functools.cache
def _remove_stale_files(directory: str) -> None:
    for path in Path(directory).glob("*.nb[ic]"):
        if SOURCE_DIGEST not in path.name:
            with contextlib.suppress(OSError):  # another process got there first
                path.unlink()
