"""The kinds of compiled function, and the one place for their options.

- A `step` is called from compiled code only. It cannot allocate, so it counts no references.
- A `kernel` is a serial entry point, cached on disk. `parallel.py` runs kernels on many threads.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from numba.core import event
from numpy.typing import NDArray

from .cache import cached_jit
from .checks import CHECKED
from .steps import register_step

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-adds only: `nnan` and `ninf` delete the tests for bad input, and `reassoc` deletes
# compensated sums. Sums are vectorised by hand instead, in an order that no processor changes.
OPTIONS: dict[str, Any] = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "boundscheck": CHECKED,
}


def step(function: Function) -> Function:
    register_step(function, (), forceinline=False, **OPTIONS)
    return function


def inline(function: Function) -> Function:
    """A step that belongs in its caller's inner loop."""
    register_step(function, (), forceinline=True, **OPTIONS)
    return function


def compact(function: Function) -> Function:
    """A step that is neither copied into its callers nor unrolled: rare code, or loops of a few turns."""
    register_step(function, ("noinline", "optsize"), forceinline=False, **OPTIONS)
    return function


def exact(function: Function) -> Function:
    """An inline step whose every operation is rounded as written."""
    register_step(function, (), forceinline=True, **OPTIONS | {"fastmath": False})
    return function


def kernel(function: Function) -> Function:
    # A kernel that a step calls would otherwise inherit the step's ban on allocation.
    return cast(Function, cached_jit(function, nogil=True, _nrt=True, forceinline=False, **OPTIONS))


@contextlib.contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if anything inside the block has to be compiled rather than loaded."""

    class Listener(event.Listener):
        notified = False

        def on_start(self, _: Any) -> None:
            if not self.notified:
                self.notified = True
                notify()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
