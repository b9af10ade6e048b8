"""Pictures of 8 bits as vectors of float32: a row of a patch at a time, or a whole small square.

A picture is a 2-D span.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .checks import check_index
from .simd import I32, VectorType, shuffle
from .span import SpanType, advance, pack_span, unpack_span, view_in_lanes

ROW, SQUARE_SIDE = 16, 8

_ROW, _SQUARE = VectorType(types.float32, ROW), VectorType(types.float32, SQUARE_SIDE**2)
_BYTE, _PAIR = ir.IntType(8), ir.IntType(16)


@intrinsic
def columns(_: Any) -> Any:
    """A row that holds 0, 1, 2 and so on."""
    return _ROW(), lambda context, *_: ir.Constant(context.get_value_type(_ROW), [float(k) for k in range(ROW)])


@intrinsic
def as_patch_rows(_: Any, array: Any) -> Any:
    """View the last axis as vectors of `ROW` items."""
    return view_in_lanes(array, ROW)


@intrinsic
def picture_at(_: Any, pixels: Any, start: Any, height: Any, width: Any) -> Any:
    """The picture that begins at an item of a 1-D span."""
    result = SpanType(pixels.dtype, 2)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, shape = unpack_span(context, builder, pixels, values[0])
        return pack_span(context, builder, result, advance(builder, data, shape, [values[1]]), list(values[2:]))

    return result(pixels, types.intp, types.intp, types.intp), emit


def _load(context: Any, builder: Any, kind: Any, picture: Any, y: Any, x: Any, count: int) -> Any:
    """Emit a vector of the `count` items from (x, y) on."""
    data, shape = unpack_span(context, builder, kind, picture)
    for index, length in ((y, shape[0]), (x, shape[1]), (builder.add(x, x.type(count - 1)), shape[1])):
        check_index(context, builder, index, length)
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.load(builder.bitcast(advance(builder, data, shape, [y, x]), vector.as_pointer()), align=1)


@intrinsic
def load_row(_: Any, picture: Any, y: Any, x: Any) -> Any:
    """The `ROW` pixels from (x, y) on. They may be float32 already."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        items = _load(context, builder, picture, values[0], values[1], values[2], ROW)
        return items if picture.dtype == types.float32 else builder.uitofp(items, context.get_value_type(_ROW))

    return _ROW(picture, types.intp, types.intp), emit


@intrinsic
def load_square(_: Any, picture: Any, top: Any, left: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        rows = (builder.add(values[1], cgutils.intp_t(row)) for row in range(SQUARE_SIDE))
        parts = [_load(context, builder, picture, values[0], y, values[2], SQUARE_SIDE) for y in rows]
        while len(parts) > 1:
            lanes = range(2 * parts[0].type.count)
            parts = [shuffle(builder, a, b, lanes) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return builder.uitofp(parts[0], context.get_value_type(_SQUARE))

    return _SQUARE(picture, types.intp, types.intp), emit


@intrinsic
def truncated(_: Any, row: Any) -> Any:
    """Each lane without its fraction."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.sitofp(builder.fptosi(values[0], ir.VectorType(I32, ROW)), values[0].type)

    return _ROW(_ROW), emit


@intrinsic
def load_pairs(_: Any, picture: Any, places: Any) -> Any:
    """For each lane, the pixel at that place in the order of memory, and the next one. Places are under 2²⁴."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, (height, width) = unpack_span(context, builder, picture, values[0])
        indices = builder.fptosi(values[1], ir.VectorType(I32, ROW))
        pairs = ir.Constant(ir.VectorType(_PAIR, ROW), ir.Undefined)
        for lane in map(I32, range(ROW)):
            index = builder.zext(builder.extract_element(indices, lane), cgutils.intp_t)
            check_index(context, builder, builder.add(index, index.type(1)), builder.mul(height, width))
            address = builder.bitcast(builder.gep(data, [index], inbounds=True), _PAIR.as_pointer())
            pairs = builder.insert_element(pairs, builder.load(address, align=1), lane)
        items = builder.bitcast(pairs, ir.VectorType(_BYTE, 2 * ROW))
        halves = [shuffle(builder, items, items, range(first, 2 * ROW, 2)) for first in (0, 1)]
        rows = [builder.uitofp(half, context.get_value_type(_ROW)) for half in halves]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(_ROW, 2)(picture, _ROW), emit
