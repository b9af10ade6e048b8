"""A disk cache that cannot serve stale code, and that no call depends on.

numba keys its cache on a function's name and its own file. It notices neither a changed helper in
another file nor changed options, so a digest of all that the function uses goes into the name of
the copy that is compiled.
"""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba.core import caching, codegen, config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from .checks import CHECKED
from .digest import digest_of

CACHE_LINE = 64  # bytes, of the processor's cache


class _OptionalCache(caching.FunctionCache):
    """A file that cannot be read or written costs a compilation, and nothing more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own would first import all that it can compile, SciPy's BLAS too: a third of a short run."""
        try:
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)


class _Dispatcher(CPUDispatcher):
    """Compiles under settings of its own, and leaves numba's as they were."""

    owner: Callable[..., Any] | None  # until the cache is open

    def compile(self, signature: Any) -> Any:
        with (
            global_compiler_lock,
            # Users set this to debug their own code. Ours cannot run as Python.
            _overridden(config, "DISABLE_JIT", 0),
            # With numba's 32 bytes, chance decides whether every AVX-512 load of scratch space straddles two lines.
            _overridden(self.targetctx, "get_preferred_array_alignment", lambda _: CACHE_LINE),
            # The passes on the whole module do all that those on each function would.
            _overridden(codegen.CPUCodeLibrary, "_optimize_functions", _set_layout),
        ):
            if self.owner:
                self._open_cache(self.owner)
                self.owner = None
            return super().compile(signature)

    def _open_cache(self, owner: Callable[..., Any]) -> None:
        """Not at import, when the helpers further down a file do not exist yet."""
        name = f"{self.py_func.__name__}_{Path(owner.__code__.co_filename).stem}_{owner.__name__}"
        if CHECKED:  # another name, not another digest, so that neither mode removes the other's files
            name += "__checked"
        digest = digest_of(owner)
        self.py_func.__qualname__ = f"{name}.{digest}"
        try:
            self._cache = _OptionalCache(self.py_func)
        except RuntimeError:  # no cache directory is writable
            return
        for path in _cached_files(self.stats.cache_path):
            if f".{name}." in path.name and digest not in path.name:
                with contextlib.suppress(OSError):  # another process got there first
                    path.unlink()


def _set_layout(library: Any, module: Any) -> None:
    module.data_layout = library._codegen._data_layout


@contextlib.contextmanager
def _overridden(owner: Any, name: str, value: Any) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


def cached_jit(function: Callable[..., Any], owner: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first use, and keep the code on disk. Each `owner` gets a copy of its own."""
    copy = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    functools.update_wrapper(copy, function)
    dispatcher = _Dispatcher(copy, targetoptions={"nopython": True, **options})
    dispatcher.owner = owner or function
    return dispatcher


@functools.cache
def _cached_files(directory: str) -> list[Path]:
    return list(Path(directory).glob("*.nb[ic]"))
