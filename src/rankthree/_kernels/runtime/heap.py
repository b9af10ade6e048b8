"""The memory that routines allocate, and what else a thread's routines share.

Each thread has a stack of blocks. A routine's are freed when it returns, unless it returns a struct or a span: they
then pass to its caller. So nothing counts references.
"""

import ctypes
import functools
import mmap
import threading
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, type_callable

from .cache import CACHE_LINE
from .jit import Array, compact
from .span import Span, SpanType, pack_span, span_at, unpack_span
from .steps import emit_step

# A thread's state: its newest block, the work from which blocks run in parallel, on how many more threads, and the
# Python function that listens.
TOP, LEAST_WORK, HELPERS, LISTENER, STATE_WORDS = range(5)
# The words before a block's first item: the block before it, and the address to free.
_PREVIOUS, _ALLOCATED, _HEADER_WORDS = range(3)
_HEADER_BYTES = 8 * _HEADER_WORDS
_WORD = np.zeros(0, np.int64)
# Fresh memory costs a fault for each page. Linux gives huge pages on request, as NumPy asks for arrays this large.
_LARGE_BLOCK, _HUGE_PAGES = 2**22, getattr(mmap, "MADV_HUGEPAGE", None)
_PAGE = mmap.PAGESIZE

_pointer = ctypes.c_void_p
_free = ctypes.PYFUNCTYPE(None, _pointer)(("PyMem_RawFree", ctypes.pythonapi))
_key = ctypes.PYFUNCTYPE(_pointer)(("PyThread_tss_alloc", ctypes.pythonapi))()
ctypes.PYFUNCTYPE(ctypes.c_int, _pointer)(("PyThread_tss_create", ctypes.pythonapi))(_key)
binding.add_symbol("rankthree.thread_state", _key)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.state = (ctypes.c_int64 * STATE_WORDS)()
        ctypes.PYFUNCTYPE(ctypes.c_int, _pointer, _pointer)(("PyThread_tss_set", ctypes.pythonapi))(_key, self.state)


thread = _Thread()


class _Memory:
    """The base of an array that compiled code has made."""

    def __init__(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": shape, "typestr": dtype.str}
        self.allocated = 0

    def __del__(self, free: Any = _free) -> None:  # globals may be gone at exit
        if self.allocated:
            free(self.allocated)


class Blocks:
    """Those that a call from Python has left above `mark`. Arrays adopt some, and the rest go with this."""

    def __init__(self, mark: int) -> None:
        self._allocated = {}
        while (block := thread.state[TOP]) != mark:
            header = (ctypes.c_int64 * _HEADER_WORDS).from_address(block - _HEADER_BYTES)
            self._allocated[block] = header[_ALLOCATED]
            thread.state[TOP] = header[_PREVIOUS]

    def array_at(self, address: int, shape: tuple[int, ...], dtype: Any) -> Array:
        if 0 in shape:
            return np.empty(shape, dtype)
        memory = _Memory(address, shape, dtype)
        if address not in self._allocated:
            return np.array(memory)
        memory.allocated = self._allocated.pop(address)
        return np.asarray(memory)

    def __del__(self) -> None:
        while self._allocated:
            _free(self._allocated.popitem()[1])


def emit_c_call(builder: Any, name: str, *words: Any) -> Any:
    """Emit a call of a C function whose arguments and result are pointers or sizes."""
    word = cgutils.intp_t
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(word, [word] * len(words)), name)
    return builder.call(function, words)


def emit_symbol(builder: Any, name: str) -> Any:
    """Emit the address that this process has given to a name, which cached code cannot hold as a number."""
    symbol = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, ir.IntType(8), name)
    return builder.ptrtoint(symbol, cgutils.intp_t)


@intrinsic
def state_address(_: Any) -> Any:
    def emit(_: Any, builder: Any, *__: Any) -> Any:
        return emit_c_call(builder, "PyThread_tss_get", emit_symbol(builder, "rankthree.thread_state"))

    return types.intp(), emit


@intrinsic
def set_state_address(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        emit_c_call(builder, "PyThread_tss_set", emit_symbol(builder, "rankthree.thread_state"), values[0])

    return types.void(types.intp), emit


@intrinsic
def _calloc(_: Any, size: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return emit_c_call(builder, "PyMem_RawCalloc", values[0], cgutils.intp_t(1))

    return types.intp(types.intp), emit


@intrinsic
def _ask_for_huge_pages(_: Any, address: Any, size: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        if _HUGE_PAGES is not None:
            emit_c_call(builder, "madvise", *values, cgutils.intp_t(_HUGE_PAGES))

    return types.void(types.intp, types.intp), emit


@intrinsic
def _raw_free(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        emit_c_call(builder, "PyMem_RawFree", values[0])

    return types.void(types.intp), emit


@compact
def words_at(address: int, count: int) -> Span:
    return span_at(address, count, _WORD)


@compact
def thread_state() -> Span:
    return words_at(state_address(), STATE_WORDS)


@compact
def allocate(size: int) -> int:
    """The address of so many zero bytes, on a cache line."""
    allocated = _calloc(size + _HEADER_BYTES + CACHE_LINE)
    if not allocated:
        raise MemoryError("a kernel could not allocate its arrays")
    if size >= _LARGE_BLOCK:
        _ask_for_huge_pages(allocated // _PAGE * _PAGE, size)
    block = (allocated + _HEADER_BYTES + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
    header, state = words_at(block - _HEADER_BYTES, _HEADER_WORDS), thread_state()
    header[_PREVIOUS] = state[TOP]
    header[_ALLOCATED] = allocated
    state[TOP] = block
    return block


@compact
def newest_block() -> int:
    return thread_state()[TOP]


@compact
def free_since(mark: int) -> None:
    state = thread_state()
    while state[TOP] != mark:
        header = words_at(state[TOP] - _HEADER_BYTES, _HEADER_WORDS)
        state[TOP] = header[_PREVIOUS]
        _raw_free(header[_ALLOCATED])


def zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
    """In a routine or its steps, a span."""
    return np.zeros(shape, dtype)


def copied(source: Array) -> Array:
    return source.copy()


@type_callable(zeros)
def _type_zeros(_: Any) -> Any:
    def result(shape: Any, dtype: Any = None) -> Any:
        return SpanType(dtype.instance_type if dtype else types.float64, getattr(shape, "count", 1))

    return result


def _emit_zeros(context: Any, builder: Any, kind: SpanType, shape: list[Any]) -> tuple[Any, Any]:
    """The address and the size in bytes."""
    size = functools.reduce(
        builder.mul, shape, cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    )
    return builder.inttoptr(emit_step(context, builder, allocate, [types.intp], [size]), cgutils.voidptr_t), size


@lower_builtin(zeros, types.VarArg(types.Any))
def _lower_zeros(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    given, kind = signature.args[0], signature.return_type
    if isinstance(given, types.BaseTuple):
        shape = cgutils.unpack_tuple(
            builder, context.cast(builder, values[0], given, types.UniTuple(types.intp, kind.ndim))
        )
    else:
        shape = [context.cast(builder, values[0], given, types.intp)]
    return pack_span(context, builder, kind, _emit_zeros(context, builder, kind, shape)[0], shape)


type_callable(copied)(lambda _: lambda source: source)


@lower_builtin(copied, SpanType)
def _lower_copied(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    source, shape = unpack_span(context, builder, signature.return_type, values[0])
    data, size = _emit_zeros(context, builder, signature.return_type, shape)
    cgutils.raw_memcpy(builder, data, source, size, 1)
    return pack_span(context, builder, signature.return_type, data, shape)
