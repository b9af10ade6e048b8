"""Timers around block routines: the hot loops of a solve, which compiled code calls with no Python between."""

import ctypes

from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

TICKS_PER_SECOND = 1e6  # of C's `clock`, as POSIX fixes it
_WORD = ir.IntType(64)


class Totals(ctypes.Structure):
    """Since the timer was put in place. `ticks` exceeds `own_ticks` by a planted slowdown."""

    _fields_ = (("calls", ctypes.c_int64), ("ticks", ctypes.c_int64), ("own_ticks", ctypes.c_int64))


def put_timer(routine, slowdown=0.0):
    """Have compiled code call a loaded routine through a timer. It is right on one thread only."""
    context, totals = cpu_target.target_context, Totals()
    module = context.create_module("timer")
    kind = context.call_conv.get_function_type(routine.result, routine.kinds)
    timer = ir.Function(module, kind, f"timed {routine.name}")
    builder = ir.IRBuilder(timer.append_basic_block())
    clock = ir.Function(module, ir.FunctionType(_WORD, []), "clock")

    def add(field, amount):
        pointer = builder.inttoptr(_WORD(ctypes.addressof(totals) + field.offset), _WORD.as_pointer())
        total = builder.add(builder.load(pointer), amount)
        builder.store(total, pointer)
        return total

    start = builder.call(clock, [])
    status = builder.call(builder.inttoptr(_WORD(routine._cell[0]), kind.as_pointer()), timer.args)
    spent = cgutils.alloca_once_value(builder, builder.sub(builder.call(clock, []), start))
    due = builder.sdiv(
        builder.mul(add(Totals.own_ticks, builder.load(spent)), _WORD(round(1e4 * (1 + slowdown)))), _WORD(10**4)
    )
    test, spin, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(
        builder.icmp_signed("<", builder.add(add(Totals.ticks, _WORD(0)), builder.load(spent)), due), spin, done
    )
    builder.position_at_end(spin)
    builder.store(builder.sub(builder.call(clock, []), start), spent)
    builder.branch(test)
    builder.position_at_end(done)
    add(Totals.ticks, builder.load(spent))
    add(Totals.calls, _WORD(1))
    builder.ret(status)

    with global_compiler_lock:
        library = context.codegen().create_library(timer.name)
        library.add_ir_module(module)
        routine._cell[0] = library.get_pointer_to_function(timer.name)
    return totals
