"""Arrays of any strides and several dtypes, read through their address.

The dtype is a value and not a numba type, so one compiled kernel serves every mix of inputs.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numba.np.numpy_support import as_dtype, from_dtype

from .cache import cached_jit
from .jit import Array
from .simd import I32, LANES, VectorType, shuffle
from .span import emit_prefetch

_DTYPES = [np.dtype(code) for code in ("f8", "f4", "?", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")]
KINDS = {dtype: kind for kind, dtype in enumerate(_DTYPES)}
FLOAT64, FLOAT32, BOOL = range(3)

Addresses = tuple[int, int, int, int, int, int, int, int]  # one for each lane

_PYBUF_STRIDES = 0x18  # asks for a buffer of any strides, writable or not
_DOUBLES = VectorType(types.float64, LANES)


class _ExporterType(types.Opaque):
    """A Python object with a buffer, passed to compiled code as it is."""


register_model(_ExporterType)(models.OpaqueModel)
unbox(_ExporterType)(lambda _, exporter, __: NativeValue(exporter))


def address_of(array: Array | bytearray) -> int:
    """`array.ctypes.data` in a fifth of the time, by Python's buffer protocol."""
    return _address_finder()(array)


@functools.cache
def _address_finder() -> Callable[[Any], int]:
    """Compiled once, for any object: typed as an array, each dtype, rank and layout would need a copy."""
    return cached_jit(_find_address, no_cfunc_wrapper=True).compile((_ExporterType("Exporter"),))


def _find_address(array: Array) -> int:
    return _buffer_start(array)


@intrinsic
def _buffer_start(_: Any, exporter: Any) -> Any:
    """`Py_buffer.buf`, which is in Python's stable ABI. The caller must hold the GIL."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        view = python.alloca_buffer()
        signature = ir.FunctionType(I32, [python.pyobj, view.type, I32])
        get_buffer = cgutils.get_or_insert_function(builder.module, signature, "PyObject_GetBuffer")
        failed = builder.call(get_buffer, [values[0], view, I32(_PYBUF_STRIDES)])
        with builder.if_then(cgutils.is_not_null(builder, failed), likely=False):
            context.call_conv.return_exc(builder)
        start = builder.load(builder.bitcast(view, cgutils.intp_t.as_pointer()))
        python.release_buffer(view)
        return start

    return types.intp(exporter), emit


@intrinsic
def kind_of(_: Any, array: Any) -> Any:
    """An array's place in `KINDS`, as a constant."""
    kind = KINDS[as_dtype(array.dtype)]
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, kind)


@intrinsic
def fetch(_: Any, kind: Any, addresses: Any, offset: Any) -> Any:
    """The item `offset` bytes past an address, as float64. For a tuple of addresses, a vector of those."""
    in_lanes = isinstance(addresses, types.BaseTuple)
    result = _DOUBLES if in_lanes else types.float64

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        doubles, done = context.get_value_type(result), builder.append_basic_block()
        blocks = [builder.append_basic_block() for _ in _DTYPES]
        choice = builder.switch(values[0], blocks[FLOAT64])
        builder.position_at_end(done)
        fetched = builder.phi(doubles)
        for code, (dtype, block) in enumerate(zip(_DTYPES, blocks, strict=True)):
            choice.add_case(code, block)
            builder.position_at_end(block)
            items = (_gather if in_lanes else _load)(builder, context.get_data_type(from_dtype(dtype)), *values[1:])
            fetched.add_incoming(_widen(builder, items, dtype, doubles), block)
            builder.branch(done)
        builder.position_at_end(done)
        return fetched

    return result(types.intp, addresses if in_lanes else types.intp, types.intp), emit


def _widen(builder: Any, items: Any, dtype: np.dtype[Any], doubles: Any) -> Any:
    if dtype.kind == "b":
        items = builder.icmp_unsigned("!=", items, ir.Constant(items.type, None))
    return {"f": builder.fpext, "i": builder.sitofp}.get(dtype.kind, builder.uitofp)(items, doubles)


def _load(builder: Any, stored: Any, address: Any, offset: Any) -> Any:
    byte = builder.gep(builder.inttoptr(address, cgutils.voidptr_t), [offset])
    return builder.load(builder.bitcast(byte, stored.as_pointer()), align=1)


def _gather(builder: Any, stored: Any, addresses: Any, offset: Any) -> Any:
    items = ir.Constant(ir.VectorType(stored, LANES), ir.Undefined)
    for lane, address in enumerate(cgutils.unpack_tuple(builder, addresses)):
        items = builder.insert_element(items, _load(builder, stored, address, offset), I32(lane))
    return items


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
