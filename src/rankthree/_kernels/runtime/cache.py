"""A disk cache that cannot serve stale code, and that no call depends on.

numba keys its cache on a function's name and its own file. It notices neither a changed helper in
another file nor changed options, so a digest of all that the function uses goes into the name of
the copy that is compiled.
"""

import contextlib
import functools
import pickle
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from .checks import CHECKED
from .digest import digest_of
from .loading import LoadedLibrary

CACHE_LINE = 64  # bytes, of the processor's cache

_FILE_ERRORS = OSError, EOFError, pickle.UnpicklingError  # no access, a full disk, or a file that was cut short
_warned: set[str] = set()


class _Format(caching.CompileResultCacheImpl):
    def reduce(self, compiled: Any) -> Any:
        """Leaves out what is slow to save or load and is never read: the annotated source, and empty environments."""
        *parts, environments = super().reduce(compiled._replace(type_annotation=""))
        return *parts, tuple(environment for environment in environments if environment.consts)

    def rebuild(self, context: Any, saved: Any) -> Any:
        generator = context.codegen()
        with _overridden(generator, "unserialize_library", functools.partial(LoadedLibrary, generator)):
            return super().rebuild(context, saved)


class _OptionalCache(caching.FunctionCache):
    """A file that cannot be read or written costs a compilation, and nothing more."""

    _impl_class = _Format

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own would first import all that it can compile, SciPy's BLAS too: a third of a short run."""
        with _tolerated("load"):
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        with _tolerated("clear"):  # a damaged index would also stop the new code from being saved
            self.flush()
        return None

    def save_overload(self, *arguments: Any) -> None:
        with _tolerated("save"):
            super().save_overload(*arguments)
            self._remove_stale_files()

    def _remove_stale_files(self) -> None:
        name, _, digest = self._py_func.__qualname__.partition(".")
        for path in Path(self.cache_path).glob(f"*.{name}.*.nb[ic]"):
            if digest not in path.name:
                path.unlink(missing_ok=True)  # another process may have got there first


@contextlib.contextmanager
def _tolerated(action: str) -> Iterator[None]:
    """An error that no file explains may recur in every run, as after a change in numba, so it is told once."""
    try:
        yield
    except _FILE_ERRORS:
        pass
    except Exception as error:
        if action not in _warned:
            _warned.add(action)
            warnings.warn(
                f"rankthree could not {action} its cached kernels with numba {numba.__version__}, so it compiles them "
                f"again: {error!r}. If this recurs, upgrade rankthree or install an earlier numba",
                RuntimeWarning,
                stacklevel=3,
            )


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
        self.py_func.__qualname__ = f"{name}.{digest_of(owner)}"
        with _tolerated("open"):
            try:
                self._cache = _OptionalCache(self.py_func)
            except RuntimeError as error:
                if "no locator available" not in str(error):  # which says that no cache directory is writable
                    raise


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
