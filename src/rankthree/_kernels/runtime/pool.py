"""The threads that share the blocks of a kernel or of a routine's pass.

A solve has hundreds of passes of a few microseconds. numba's loop would wait for every thread at the end of each, and
so for a whole time slice whenever another program has one of the cores. Here a block goes to whoever asks first, and
the caller waits only for blocks that have been begun.
"""

import atexit
import ctypes
import functools
import sys
import threading
from collections.abc import Sequence
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.extending import intrinsic

from .cache import cached_jit
from .heap import (
    LEAST_WORK,
    STATE_WORDS,
    emit_c_call,
    emit_symbol,
    free_since,
    set_state_address,
    state_address,
    thread_state,
    words_at,
)
from .jit import OPTIONS, compact
from .span import Span, unpack_span

NEVER = 2**63 - 1  # as the work from which blocks run in parallel
_TASK_TYPE = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * 3)  # of (block, blocks, job); 1 if the block raised
PATIENCE = 4000  # turns, of about half a microsecond, that a helper looks for work before it sleeps

# The words of the board on which a pass is posted. Then each helper has its lock, and 1 while it sleeps on that.
_UNCLAIMED, _LAST, _UNFINISHED, _FAILURES, _TASK, _JOB, _BLOCKS, _WANTED, _IS_CLOSED, _FIRST_HELPER = range(10)
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

_words = (ctypes.c_int64 * (_FIRST_HELPER + 2 * config.NUMBA_NUM_THREADS))()
binding.add_symbol("rankthree.board", ctypes.addressof(_words))


@functools.cache
def start_helpers() -> None:
    serve = cached_jit(_serve, nogil=True, _nrt=False, **OPTIONS).compile((types.intp,))
    new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
    release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_release_lock", ctypes.pythonapi))
    helpers = []
    for number in range(config.NUMBA_NUM_THREADS - 1):
        _words[_FIRST_HELPER + 2 * number] = new_lock()
        helpers.append(threading.Thread(target=serve, args=(number,), name="rankthree", daemon=True))
        helpers[-1].start()

    @atexit.register
    def close() -> None:
        """Python frees the code that they run."""
        _words[_IS_CLOSED] = 1
        for number, helper in enumerate(helpers):
            while helper.is_alive():
                if _words[_FIRST_HELPER + 2 * number + 1]:
                    _words[_FIRST_HELPER + 2 * number + 1] = 0
                    release(_words[_FIRST_HELPER + 2 * number])
                helper.join(0.001)


@compact
def run_blocks(task: int, job: int, first: int, stop: int, blocks: int, helpers: int) -> int:
    """Run those from `first` up to `stop`, and give how many raised.

    The caller takes them from the first on and the helpers from the last, so that each finds its data in its cache.
    """
    board = _board(_FIRST_HELPER)
    board[_TASK], board[_JOB], board[_BLOCKS], board[_WANTED] = task, job, blocks, helpers
    board[_LAST], board[_UNFINISHED], board[_FAILURES] = stop - 1, stop - first, 0
    _exchange(board, _UNCLAIMED, stop - first)
    for number in range(min(helpers, stop - first - 1)):
        own = _own_words(number)
        if _load(own, 1) and _exchange(own, 1, 0):
            _release(own[0])
    block = first
    while _add(board, _UNCLAIMED, -1) > 0:
        _run_block(board, block)
        block += 1
    while _load(board, _UNFINISHED):
        _yield()
    return board[_FAILURES]


def emit_job(context: Any, builder: Any, address: Any, kinds: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """The `task` and the `job` for `run_blocks`, which call the function at `address` with (block, blocks, *arguments).

    `kinds` are the types of `arguments`. The job lies on the caller's stack.
    """
    job = cgutils.make_anonymous_struct(builder, [address, *arguments])
    task = ir.Function(builder.module, _TASK_TYPE, builder.module.get_unique_name("task"))
    task.linkage = "internal"
    inner = ir.IRBuilder(task.append_basic_block())
    block, blocks, pointer = task.args
    address, *arguments = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(pointer, job.type.as_pointer())))
    status, _ = emit_call_at(
        context, inner, address, types.none, [types.intp, types.intp, *kinds], [block, blocks, *arguments]
    )
    inner.ret(inner.zext(status.is_error, cgutils.intp_t))
    return [builder.ptrtoint(each, cgutils.intp_t) for each in (task, cgutils.alloca_once_value(builder, job))]


def emit_call_at(context: Any, builder: Any, address: Any, result: Any, kinds: Any, values: Any) -> tuple[Any, Any]:
    """Emit a call of the compiled function at `address`. Gives the status and the result."""
    convention = context.call_conv
    function = builder.inttoptr(address, convention.get_function_type(result, kinds).as_pointer())
    return convention.call_function(builder, function, result, kinds, values)


def _serve(number: int) -> None:
    board, own, idle = _board(_FIRST_HELPER), _own_words(number), 0
    _acquire(own[0])
    while not _load(board, _IS_CLOSED):
        if _load(board, _UNCLAIMED) > 0 and number < board[_WANTED] and _add(board, _UNCLAIMED, -1) > 0:
            _run_block(board, _add(board, _LAST, -1))
            idle = 0
        elif idle < PATIENCE:
            _yield()
            idle += 1
        else:
            _exchange(own, 1, 1)
            _acquire(own[0])
            idle = 0


@compact
def _run_block(board: Span, block: int) -> None:
    """With a state of its own, under which the passes that it starts stay on its thread."""
    usual = state_address()
    set_state_address(_state_on_the_stack())
    thread_state()[LEAST_WORK] = NEVER
    if not _load(board, _FAILURES) and _call_task(board[_TASK], block, board[_BLOCKS], board[_JOB]):
        _add(board, _FAILURES, 1)
    free_since(0)
    set_state_address(usual)
    _add(board, _UNFINISHED, -1)


@compact
def _board(words: int) -> Span:
    return words_at(_board_address(), words)


@compact
def _own_words(number: int) -> Span:
    return _board(_FIRST_HELPER + 2 * number + 2)[_FIRST_HELPER + 2 * number :]


@intrinsic
def _board_address(_: Any) -> Any:
    return types.intp(), lambda _, builder, *__: emit_symbol(builder, "rankthree.board")


def _word(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(unpack_span(context, builder, signature.args[0], values[0])[0], [values[1]])


def _atomic(operation: str) -> Any:
    """An intrinsic of (words, index, value), which gives what the word was before."""

    def typed(_: Any, words: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.atomic_rmw(operation, _word(context, builder, signature, values), values[2], "seq_cst")

        return types.int64(words, types.intp, types.int64), emit

    return intrinsic(typed)


_add, _exchange = _atomic("add"), _atomic("xchg")


@intrinsic
def _load(_: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_word(context, builder, signature, values), "acquire", 8)

    return types.int64(words, types.intp), emit


@intrinsic
def _yield(_: Any) -> Any:
    return types.intp(), lambda _, builder, *__: emit_c_call(builder, _YIELD)


@intrinsic
def _acquire(_: Any, lock: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return emit_c_call(builder, "PyThread_acquire_lock", values[0], cgutils.intp_t(1))

    return types.intp(types.intp), emit


@intrinsic
def _release(_: Any, lock: Any) -> Any:
    return types.intp(types.intp), lambda _, builder, __, values: emit_c_call(builder, "PyThread_release_lock", *values)


@intrinsic
def _call_task(_: Any, task: Any, block: Any, blocks: Any, job: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _TASK_TYPE.as_pointer()), values[1:])

    return types.intp(*[types.intp] * 4), emit


@intrinsic
def _state_on_the_stack(_: Any) -> Any:
    def emit(_: Any, builder: Any, *__: Any) -> Any:
        state = cgutils.alloca_once(builder, cgutils.intp_t, size=STATE_WORDS)
        cgutils.memset(builder, state, cgutils.intp_t(8 * STATE_WORDS), 0)
        return builder.ptrtoint(state, cgutils.intp_t)

    return types.intp(), emit
