"""Points stored x, y, z, x, y, z, … as a float64 vector for each coordinate, four points at a time."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .simd import VectorType, shuffle
from .span import vector_pointer

POINTS = 4

_DOUBLES = VectorType(types.float64, POINTS)


@intrinsic
def is_single(_: Any, array: Any) -> Any:
    """Whether `array` holds float32, as a constant."""
    return types.boolean(array), lambda context, *_: context.get_constant(types.boolean, array.dtype == types.float32)


@intrinsic
def load_points(_: Any, flat: Any, index: Any, like: Any) -> Any:
    """The points from item `index` of a span on, with as many coordinates as the tuple `like` has."""
    size = len(like)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = builder.load(vector_pointer(context, builder, flat, values[0], values[1], size * POINTS), align=1)
        parts = [shuffle(builder, items, items, range(k, size * POINTS, size)) for k in range(size)]
        doubles = [builder.fpext(part, context.get_value_type(_DOUBLES)) for part in parts]
        return context.make_tuple(builder, signature.return_type, doubles)

    return types.UniTuple(_DOUBLES, size)(flat, types.intp, like), emit


@intrinsic
def store_points(_: Any, flat: Any, index: Any, coordinates: Any) -> Any:
    """For two or three `coordinates`."""
    size = len(coordinates)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(flat.dtype), POINTS)
        parts = [builder.fptrunc(part, stored) for part in cgutils.unpack_tuple(builder, values[2])]
        halves = [shuffle(builder, a, b, range(2 * POINTS)) for a, b in [parts[:2], [parts[-1]] * 2]]
        items = shuffle(builder, halves[0], halves[1], [k * POINTS + p for p in range(POINTS) for k in range(size)])
        builder.store(items, vector_pointer(context, builder, flat, values[0], values[1], size * POINTS), align=1)

    return types.void(flat, types.intp, coordinates), emit
