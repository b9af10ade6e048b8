"""When numba's thread pool may be used, and how it is started without side effects."""

import contextlib
import contextvars
import functools
import multiprocessing
import os
import threading
from collections.abc import Iterator

import numba

_IMPORTING_PROCESS = os.getpid()

# The workqueue layer aborts when two threads enter it, so a second caller runs serially.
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
    start_pool()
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
def start_pool() -> None:
    """Launch numba's threads, leaving the start method and the caller's OpenMP settings as found."""
    start_method = multiprocessing.get_start_method(allow_none=True)
    # OpenMP's thread count belongs to the thread that sets it, and PyTorch reads the same one.
    launcher = threading.Thread(target=numba.get_num_threads)
    launcher.start()
    launcher.join()
    multiprocessing.set_start_method(start_method, force=True)


def _is_forked() -> bool:
    """GNU OpenMP kills a forked child, even one that imported this package after the fork."""
    if os.getpid() != _IMPORTING_PROCESS:
        return True
    is_worker = multiprocessing.parent_process() is not None
    return is_worker and multiprocessing.get_start_method(allow_none=True) == "fork"
