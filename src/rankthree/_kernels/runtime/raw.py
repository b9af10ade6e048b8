"""Arrays of any strides and several dtypes, read through their address.

The dtype is a value and not a numba type, so one compiled kernel serves every mix of inputs.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .jit import Array, inline
from .simd import I32, LANES, Vector, VectorType, shuffle
from .span import emit_prefetch

FLOAT64, FLOAT32, BOOL, INT64 = range(4)
KINDS = {np.dtype(dtype): kind for kind, dtype in enumerate([np.float64, np.float32, np.bool_, np.int64])}

Addresses = tuple[int, int, int, int, int, int, int, int]  # one for each lane

_size_at = ctypes.c_ssize_t.from_address
_DOUBLES = VectorType(types.float64, LANES)
_STORED = {FLOAT64: ir.DoubleType(), FLOAT32: ir.FloatType(), BOOL: ir.IntType(8), INT64: ir.IntType(64)}


def address_of(array: Array) -> int:
    """`array.ctypes.data` in a fifth of the time: NumPy's ABI puts it right after the object's header."""
    return _size_at(id(array) + object.__basicsize__).value


@inline
def fetch(kind: int, addresses: Addresses, offset: int) -> Vector:
    """The item `offset` bytes past each address, as float64."""
    if kind == FLOAT64:
        return _gather(FLOAT64, addresses, offset)
    if kind == FLOAT32:
        return _gather(FLOAT32, addresses, offset)
    return _gather(BOOL, addresses, offset) if kind == BOOL else _gather(INT64, addresses, offset)


def _load(builder: Any, stored: Any, address: Any, offset: Any) -> Any:
    byte = builder.gep(builder.inttoptr(address, cgutils.voidptr_t), [offset])
    return builder.load(builder.bitcast(byte, stored.as_pointer()), align=1)


@intrinsic(prefer_literal=True)
def _gather(_: Any, kind: Any, addresses: Any, offset: Any) -> Any:
    stored = _STORED[kind.literal_value]

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        items, doubles = ir.Constant(ir.VectorType(stored, LANES), ir.Undefined), context.get_value_type(_DOUBLES)
        for lane, address in enumerate(cgutils.unpack_tuple(builder, values[1])):
            items = builder.insert_element(items, _load(builder, stored, address, values[2]), I32(lane))
        if kind.literal_value == BOOL:
            return builder.uitofp(builder.icmp_unsigned("!=", items, ir.Constant(items.type, None)), doubles)
        if kind.literal_value == INT64:
            return builder.sitofp(items, doubles)
        return builder.fpext(items, doubles) if kind.literal_value == FLOAT32 else items

    return _DOUBLES(kind, addresses, types.intp), emit


@intrinsic
def fetch_two_doubles(_: Any, addresses: Any, offset: Any) -> Any:
    """`fetch` of two neighbouring doubles, in the instructions that one takes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(ir.DoubleType(), 2)
        parts = [_load(builder, stored, address, values[1]) for address in cgutils.unpack_tuple(builder, values[0])]
        # Joined in this order, the halves need no shuffle across 128 bits, which is the slow kind.
        parts = [_join(builder, _join(builder, *parts[k:4:2]), _join(builder, *parts[4 + k :: 2])) for k in (0, 1)]
        picks = [[k + lane // 2 * 2 + lane % 2 * LANES for lane in range(LANES)] for k in (0, 1)]
        vectors = [shuffle(builder, parts[0], parts[1], lanes) for lanes in picks]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(_DOUBLES, 2)(addresses, types.intp), emit


def _join(builder: Any, low: Any, high: Any) -> Any:
    return shuffle(builder, low, high, range(2 * low.type.count))


@intrinsic
def fetch_double(_: Any, address: Any, offset: Any) -> Any:
    return types.float64(types.intp, types.intp), lambda _, builder, __, values: _load(
        builder, ir.DoubleType(), *values
    )


@intrinsic
def prefetch_each(_: Any, addresses: Any, offset: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        for address in cgutils.unpack_tuple(builder, values[0]):
            emit_prefetch(builder, builder.gep(builder.inttoptr(address, cgutils.voidptr_t), [values[1]]))

    return types.void(addresses, types.intp), emit


@intrinsic
def opaque(_: Any, offset: Any) -> Any:
    """`offset`, hidden from LLVM, which would turn eight uses of it into eight counters and spill them."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.asm(ir.FunctionType(cgutils.intp_t, [cgutils.intp_t]), "", "=r,0", values, side_effect=False)

    return types.intp(types.intp), emit
