"""When the pool may be used, and with how many threads."""

import contextlib
import contextvars
import functools
import multiprocessing
import os
import threading
from collections.abc import Iterator

import numba

_IMPORTING_PROCESS = os.getpid()

# The pool takes one job at a time, so a second caller runs serially.
_pool_in_use = threading.Lock()
_alone = contextvars.ContextVar("alone", default=False)


def claim_pool() -> bool:
    """Take the pool if that is safe and it is free. After True, call `release_pool`."""
    return not _is_forked() and not _alone.get() and _pool_in_use.acquire(blocking=False)


def usable_threads() -> int:
    """How many cores this caller may keep busy."""
    return 1 if _is_forked() or _alone.get() else count_threads()


def count_threads() -> int:
    """As numba has been told."""
    _start_numbas_threads()
    return numba.get_num_threads()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For a task of a scheduler that already keeps every core busy."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def release_pool() -> None:
    _pool_in_use.release()


@functools.cache
def _start_numbas_threads() -> None:
    """Asking for their count would start them, and change the start method and the caller's OpenMP settings."""
    start_method = multiprocessing.get_start_method(allow_none=True)
    # OpenMP's thread count belongs to the thread that sets it, and PyTorch reads the same one.
    launcher = threading.Thread(target=numba.get_num_threads)
    launcher.start()
    launcher.join()
    multiprocessing.set_start_method(start_method, force=True)


def _is_forked() -> bool:
    """A forked child lacks its parent's threads, and GNU OpenMP may kill one that uses numba's."""
    if os.getpid() != _IMPORTING_PROCESS:
        return True
    is_worker = multiprocessing.parent_process() is not None
    return is_worker and multiprocessing.get_start_method(allow_none=True) == "fork"
