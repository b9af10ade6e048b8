"""A second process that compiles while the first solve waits for the compiler, which uses one core only."""

import contextlib
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

from .runtime.jit import on_first_compile
from .runtime.threads import usable_threads

RARE_COLLECTIONS = 100_000  # as the threshold of Python's collector, which would take a tenth of the compiler's time

_first_solve = threading.Lock()  # never released


@contextlib.contextmanager
def helped() -> Iterator[None]:
    """If the block has to compile, have the helper do the routines that a solve needs last. It ends with the block.

    Only the first block of a process is watched, since watching would slow a small solve.
    """
    if not _first_solve.acquire(blocking=False) or getattr(sys, "frozen", False) or usable_threads() == 1:
        yield
        return
    with contextlib.ExitStack() as stack, on_first_compile(lambda: _start(stack)):
        yield


def _start(stack: contextlib.ExitStack) -> None:
    stack.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(gc.get_threshold()[0] and RARE_COLLECTIONS)
    command = [sys.executable, "-P", "-m", "rankthree.precompile", "helper"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with contextlib.suppress(OSError):  # the solve does without
        helper = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
        stack.enter_context(helper)
        stack.callback(helper.terminate)
