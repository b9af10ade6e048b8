"""`@routine`: compiled code that Python and other routines both call, for the types that its annotations name.

Routines call each other by address. So each is compiled once, when it is first reached, however many use it; and a
whole solve runs with no Python between its passes. A `@block_routine` does one share of a pass, as a block kernel does.
"""

import contextlib
import ctypes
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, cast

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin

from . import parallel, threads
from .cache import cached_jit
from .checks import CHECKED
from .crossing import Call
from .heap import (
    HELPERS,
    LEAST_WORK,
    LISTENER,
    TOP,
    Blocks,
    emit_symbol,
    free_since,
    newest_block,
    thread,
    thread_state,
    words_at,
)
from .jit import OPTIONS, Function, compact
from .pool import NEVER, emit_call_at, emit_job, run_blocks, start_helpers
from .span import SpanType
from .steps import emit_step
from .structs import StructType, digest_parts, kind_of

_ADDRESS, _COMPILER = range(2)  # the words of a routine's cell

ROUTINES: dict[str, "_Routine"] = {}


class NothingFitsError(Exception):
    """What `give_up` raises: an estimate has lost all its tracks, say. Another start is tried, or the cause sought."""


class _Routine:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__name__}"
        self.parameters = inspect.signature(function)
        self.kinds = [kind_of(parameter.annotation) for parameter in self.parameters.parameters.values()]
        self.result = kind_of(self.parameters.return_annotation)
        self._function = function
        self._entry: Any = None
        self._compiler = lambda _: self.compile()
        self._cell = (ctypes.c_int64 * 2)(0, id(self._compiler))
        binding.add_symbol(self.name, ctypes.addressof(self._cell))
        function.compiled_as = self.digest_parts()  # type: ignore[attr-defined]
        ROUTINES[self.name] = self

    def digest_parts(self) -> tuple[Any, ...]:
        defaults = tuple(repr(parameter.default) for parameter in self.parameters.parameters.values())
        return self.name, tuple(self.parameters.parameters), defaults, *map(digest_parts, [*self.kinds, self.result])

    def compile(self) -> Any:
        if self._entry is None:
            with global_compiler_lock:  # two threads must not each load a copy
                self._entry = self._entry or self._load()
        return self._entry

    def _load(self) -> Any:
        if self is vars(_post)["routine"]:
            start_helpers()
        self._dispatcher = cached_jit(self._function, nogil=True, forceinline=False, _nrt=False, **OPTIONS)
        entry = self._dispatcher.compile(signature(self.result, *self.kinds))
        compiled = self._dispatcher.overloads[tuple(self.kinds)]
        self._cell[_ADDRESS] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        return entry

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if keywords or len(arguments) != len(self.kinds):
            bound = self.parameters.bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = tuple(bound.arguments.values())
        entry, call, state = self.compile(), Call(), thread.state
        words = [*map(call.argument, self.kinds, arguments)]
        mark, least_work = state[TOP], state[LEAST_WORK]
        has_pool = not CHECKED and threads.claim_pool()  # an exception cannot leave the pool
        try:
            state[LEAST_WORK] = NEVER
            if has_pool:
                state[LEAST_WORK], state[HELPERS] = parallel.PARALLEL_WORK, threads.count_threads() - 1
            value = entry(*words)
        except StopIteration:
            raise NothingFitsError from None
        finally:
            if has_pool:
                threads.release_pool()
            state[LEAST_WORK] = least_work
            blocks = Blocks(mark)
            call.write_back()
        return call.result(self.result, value, blocks)

    def emit_address(self, context: Any, builder: Any) -> Any:
        return emit_step(context, builder, _compiled, [types.intp], [emit_symbol(builder, self.name)])

    def emit_call(self, context: Any, builder: Any, values: Any, may_give_up: bool = False) -> Any:
        """Gives the result or, if it `may_give_up`, whether it did not."""
        mark = emit_step(context, builder, newest_block, [], [])
        address = self.emit_address(context, builder)
        status, result = emit_call_at(context, builder, address, self.result, self.kinds, values)
        has_failed = status.is_error
        if may_give_up:
            result = builder.not_(status.is_stop_iteration)
            has_failed = builder.and_(has_failed, result)
        with builder.if_then(has_failed, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        if not _holds_memory(self.result):
            emit_step(context, builder, free_since, [types.intp], [mark])
        return result

    def emit_blocks(self, context: Any, builder: Any, values: Any) -> Any:
        blocks, work, *arguments = values
        is_parallel = emit_step(context, builder, _is_parallel, [types.intp] * 2, [blocks, work])
        with builder.if_else(is_parallel) as (on_the_pool, here):
            with on_the_pool:
                words = emit_job(context, builder, self.emit_address(context, builder), self.kinds[2:], arguments)
                emit_step(context, builder, _run_on_the_pool, [types.intp] * 3, [*words, blocks])
            with here, cgutils.for_range(builder, blocks) as loop:
                self.emit_call(context, builder, [loop.index, blocks, *arguments])
        return context.get_dummy_value()


def _holds_memory(kind: Any) -> bool:
    return (
        any(map(_holds_memory, kind)) if isinstance(kind, types.BaseTuple) else isinstance(kind, StructType | SpanType)
    )


def _registered(made: _Routine, function: Function, emit: Callable[[Any, Any, Any], Any]) -> Function:
    @functools.wraps(function)
    def from_python(*arguments: Any, **keywords: Any) -> Any:
        return made.call(arguments, keywords)

    class Template(AbstractTemplate):
        key = staticmethod(from_python)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            made.parameters.bind(*arguments, **keywords)
            return signature(made.result, *made.kinds).replace(pysig=made.parameters)

    vars(from_python).update(digest_parts=made.digest_parts, routine=made)
    infer_global(from_python, types.Function(Template))
    lower_builtin(from_python, types.VarArg(types.Any))(
        lambda context, builder, _, values: emit(context, builder, values)
    )
    return cast(Function, from_python)


def routine(function: Function) -> Function:
    made = _Routine(function)
    return _registered(made, function, made.emit_call)


def block_routine(function: Function) -> Function:
    """Decorates `function(block, blocks, *arguments)`. Routines then call `function(blocks, work, *arguments)`.

    That runs every block, in parallel if `work`, a rough count of the operations in all of them, is large.
    """
    made = _Routine(function)
    return _registered(made, function, made.emit_blocks)


@intrinsic
def give_up(_: Any) -> Any:
    """Leave every routine up to one that `succeeds` has called, or else raise `NothingFitsError` in Python."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_stop_iteration(builder)

    return types.void(), emit


@intrinsic
def succeeds(_: Any, function: Any, *arguments: Any) -> Any:
    """Call a routine with all its arguments, and tell whether it ended without giving up. Its result is lost."""
    made = function.typing_key.routine

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[1]), call.args[1], made.kinds, strict=True)
        return made.emit_call(context, builder, [context.cast(builder, *argument) for argument in given], True)

    return types.boolean(function, types.StarArgTuple.from_types(arguments)), emit


@contextlib.contextmanager
def listening(listener: Callable[[float], object] | None) -> Iterator[None]:
    """Have this thread's calls of `notify` reach `listener`."""
    usual = thread.state[LISTENER]
    thread.state[LISTENER] = id(listener) if listener else 0
    try:
        yield
    finally:
        thread.state[LISTENER] = usual


@compact
def notify(value: float, work: int) -> None:
    """Tell any listener of progress. Python hears Ctrl-C only when it runs, so after much `work` it runs anyway."""
    listener = thread_state()[LISTENER]
    if listener or work > parallel.UNINTERRUPTED_WORK // 16:
        _call_python(listener, value)


@intrinsic
def _call_python(_: Any, function: Any, value: Any) -> Any:
    """With the GIL, run the signal handlers, and then the function at that address unless it is 0."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        check = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals"
        )
        is_quiet = cgutils.is_null(builder, builder.call(check, []))
        with builder.if_then(builder.and_(is_quiet, cgutils.is_not_null(builder, values[0]))):
            number = python.float_from_double(values[1])
            python.decref(python.call_function_objargs(builder.inttoptr(values[0], python.pyobj), [number]))
            python.decref(number)
        failed = cgutils.is_not_null(builder, python.err_occurred())
        python.gil_release(gil)
        with builder.if_then(failed, likely=False):
            context.call_conv.return_exc(builder)

    return types.void(types.intp, types.float64), emit


@compact
def _compiled(cell: int) -> int:
    words = words_at(cell, 2)
    if not words[_ADDRESS]:
        _call_python(words[_COMPILER], 0.0)
    return words[_ADDRESS]


@compact
def _is_parallel(blocks: int, work: int) -> bool:
    return blocks > 1 and work >= thread_state()[LEAST_WORK]


@compact
def _run_on_the_pool(task: int, job: int, blocks: int) -> None:
    if _post(task, job, blocks):
        _call_python(0, 0.0)  # passes on what Python raised, as at Ctrl-C while a block waited for the compiler
        raise MemoryError("a kernel could not allocate its arrays")


@routine
def _post(task: int, job: int, blocks: int) -> int:
    return run_blocks(task, job, 0, blocks, blocks, thread_state()[HELPERS])
