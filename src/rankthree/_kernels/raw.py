"""Arrays of any strides and several dtypes, read through their address.

The dtype is a value and not a numba type, so one compiled kernel serves every mix of inputs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .jit import inline
from .simd import I32, LANES, Vector, VectorType
from .span import emit_prefetch

FLOAT64, FLOAT32, BOOL, INT64 = range(4)
KINDS = {np.dtype(dtype): kind for kind, dtype in enumerate([np.float64, np.float32, np.bool_, np.int64])}

Addresses = tuple[int, int, int, int, int, int, int, int]  # one for each lane

_STORED = {FLOAT64: ir.DoubleType(), FLOAT32: ir.FloatType(), BOOL: ir.IntType(8), INT64: ir.IntType(64)}


@inline
def fetch(kind: int, addresses: Addresses, offset: int) -> Vector:
    """The item `offset` bytes past each address, as float64."""
    if kind == FLOAT64:
        return _gather(FLOAT64, addresses, offset)
    if kind == FLOAT32:
        return _gather(FLOAT32, addresses, offset)
    return _gather(BOOL, addresses, offset) if kind == BOOL else _gather(INT64, addresses, offset)


@intrinsic(prefer_literal=True)
def _gather(_: Any, kind: Any, addresses: Any, offset: Any) -> Any:
    stored, result = _STORED[kind.literal_value], VectorType(types.float64, LANES)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        items = ir.Constant(ir.VectorType(stored, LANES), ir.Undefined)
        for lane, address in enumerate(cgutils.unpack_tuple(builder, values[1])):
            byte = builder.gep(builder.inttoptr(address, cgutils.voidptr_t), [values[2]])
            item = builder.load(builder.bitcast(byte, stored.as_pointer()), align=1)
            items = builder.insert_element(items, item, I32(lane))
        doubles = context.get_value_type(result)
        if kind.literal_value == BOOL:
            return builder.uitofp(builder.icmp_unsigned("!=", items, ir.Constant(items.type, None)), doubles)
        if kind.literal_value == INT64:
            return builder.sitofp(items, doubles)
        return builder.fpext(items, doubles) if kind.literal_value == FLOAT32 else items

    return result(kind, addresses, types.intp), emit


@intrinsic
def prefetch_address(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        emit_prefetch(builder, builder.inttoptr(values[0], cgutils.voidptr_t))

    return types.void(types.intp), emit
