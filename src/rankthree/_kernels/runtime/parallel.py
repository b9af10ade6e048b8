"""Block kernels, and how a job is cut into blocks.

A block kernel does one share of a job. Callers cut the job into blocks by its shape alone, and the
pool calls the kernel by address, so every thread count runs the same machine code on the same
shares and gives the same bits.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from . import threads
from .cache import cached_jit
from .checks import CHECKED
from .jit import OPTIONS, compact, inline, kernel
from .pool import emit_job, run_blocks, start_helpers

# Arithmetic operations below which waking the pool costs more than it saves.
PARALLEL_WORK = 1_000_000

MAX_BLOCKS = 64

# Python hears Ctrl-C only between calls of compiled code, so a call does about this many operations on each thread.
UNINTERRUPTED_WORK = 400_000_000


@compact
def count_blocks(items: int, least: int) -> int:
    """A power of two of blocks with `least` items or more each, or else one block."""
    blocks = 1
    while blocks < MAX_BLOCKS and 2 * blocks * least <= items:
        blocks *= 2
    return blocks


def independent_blocks(items: int, least: int, work: int) -> int:
    """`count_blocks` for items that share no sums, and as many more as keep each block short."""
    return max(count_blocks(items, least), min(4 * work // UNINTERRUPTED_WORK, items // least))


@inline
def share(total: int, block: int, blocks: int) -> tuple[int, int]:
    """The start and stop of one of `blocks` even shares of `range(total)`."""
    return total * block // blocks, total * (block + 1) // blocks


class _Build(NamedTuple):
    entry: Callable[..., None]  # for Python; it checks no types
    address: int
    signature: tuple[Any, ...]


class BlockKernel:
    """Decorates `function(block, blocks, *arguments)`, which is then called without its `block`."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.serial: Any = kernel(function)
        self.builds: dict[Any, _Build] = {}

    def __call__(self, blocks: int, *arguments: Any, work: int, types_key: Any = None) -> None:
        """Run every block; `work` is a rough count of the arithmetic operations in all of them.

        Calls with an equal `types_key` promise equal argument types, which saves 5 µs of finding them.
        """
        key = _type_key(arguments) if types_key is None else types_key
        build = self.builds.get(key) or self.builds.setdefault(key, self._build(arguments))
        if CHECKED:
            self._check_types(build, arguments)
        # An exception cannot leave the pool, so checked kernels do the same blocks on this thread.
        if blocks > 1 and work >= PARALLEL_WORK and not CHECKED and threads.claim_pool():
            try:
                start_helpers()
                self._in_parallel(build, blocks, arguments, work)
            finally:
                threads.release_pool()
        else:
            for block in range(blocks):
                build.entry(block, blocks, *arguments)

    def _in_parallel(self, build: _Build, blocks: int, arguments: tuple[Any, ...], work: int) -> None:
        at_once, count = blocks, threads.count_threads()
        if work > UNINTERRUPTED_WORK:
            at_once = max(blocks * UNINTERRUPTED_WORK // work, 1) * count
        for first in range(0, blocks, at_once):
            if self._loop(build.address, first, min(first + at_once, blocks), blocks, count - 1, arguments):
                raise MemoryError("a kernel could not allocate its scratch space")

    def _build(self, arguments: tuple[Any, ...]) -> _Build:
        signature = _signature_of(arguments)
        entry, compiled = self.serial.compile(signature), self.serial.overloads[signature]
        return _Build(entry, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name), signature)

    def _check_types(self, build: _Build, arguments: tuple[Any, ...]) -> None:
        """Machine code that gets other types than it was compiled for reads nonsense, or crashes."""
        for place, (given, compiled) in enumerate(zip(_signature_of(arguments), build.signature, strict=True)):
            if given != compiled:
                name = self.serial.py_func.__name__
                raise TypeError(f"one types_key of {name} stands for both {compiled} and {given}, as argument {place}")

    @functools.cached_property
    def _loop(self) -> Any:
        return cached_jit(_each_block, self.serial.py_func, nogil=True, **OPTIONS)


block_kernel = BlockKernel


@contextlib.contextmanager
def always_parallel() -> Iterator[None]:
    """Use the pool even for small jobs, to compile or to test the parallel loops."""
    global PARALLEL_WORK
    usual, PARALLEL_WORK = PARALLEL_WORK, 0
    try:
        yield
    finally:
        PARALLEL_WORK = usual


def _signature_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(numba.typeof, (0, 0, *arguments)))


def _type_key(value: Any) -> Any:
    """All that decides the numba type of a value, ten times faster than `numba.typeof` finds it."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return (type(value), *map(_type_key, value)) if isinstance(value, tuple) else type(value)


def _each_block(address: int, first: int, stop: int, blocks: int, helpers: int, arguments: tuple[Any, ...]) -> int:
    task, job = _as_job(address, arguments)
    return run_blocks(task, job, first, stop, blocks, helpers)


@intrinsic
def _as_job(_: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = emit_job(context, builder, values[0], list(arguments), cgutils.unpack_tuple(builder, values[1]))
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.intp, 2)(types.intp, arguments), emit
