"""Between a vector for each item and an item in each lane. Transposes are several times faster than gathers."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from .checks import check_index
from .simd import LANES, shuffle
from .span import advance, unpack_span


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Emit the transpose of a square of vectors, by exchanging ever larger blocks."""
    for size in (1, 2, 4):
        low = [lane - size + LANES if lane & size else lane for lane in range(LANES)]
        high = [lane + LANES if lane & size else lane + size for lane in range(LANES)]
        vectors = [
            shuffle(builder, vectors[row & ~size], vectors[row | size], high if row & size else low)
            for row in range(LANES)
        ]
    return vectors


def _square(context: Any, builder: Any, kind: Any, source: Any) -> list[Any]:
    """Emit the addresses of the first `LANES` items of a 1-D span."""
    data, (length,) = unpack_span(context, builder, kind, source)
    check_index(context, builder, length.type(LANES - 1), length)
    return [builder.gep(data, [length.type(k)], inbounds=True) for k in range(LANES)]


def _picked(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Emit the addresses of `table[picks[lane], column]`, which are the first three arguments."""
    data, shape = unpack_span(context, builder, signature.args[0], values[0])
    rows = [builder.load(pick) for pick in _square(context, builder, signature.args[1], values[1])]
    rows = [builder.sext(row, cgutils.intp_t) for row in rows]
    for row in rows:
        check_index(context, builder, row, shape[0])
    return [advance(builder, data, shape, [row, values[2]]) for row in rows]


def _move_transposed(builder: Any, sources: list[Any], targets: list[Any], adding: bool = False) -> None:
    vectors = _transposed(builder, [builder.load(source, align=8) for source in sources])
    for vector, target in zip(vectors, targets, strict=True):
        builder.store(builder.fadd(builder.load(target, align=8), vector) if adding else vector, target, align=8)


@intrinsic
def transpose_lanes(_: Any, source: Any, out: Any) -> Any:
    """Lane i of `out[j]` becomes lane j of `source[i]`, for `LANES` vectors."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _move_transposed(
            builder, _square(context, builder, source, values[0]), _square(context, builder, out, values[1])
        )

    return types.void(source, out), emit


@intrinsic
def gather(_: Any, table: Any, picks: Any, column: Any, out: Any) -> Any:
    """Lane i of `out[j]` becomes item j of the vector `table[picks[i], column]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _move_transposed(
            builder, _picked(context, builder, signature, values), _square(context, builder, out, values[3])
        )

    return types.void(table, picks, types.intp, out), emit


@intrinsic
def scatter_add(_: Any, table: Any, picks: Any, column: Any, source: Any) -> Any:
    """The reverse of `gather`, which adds to the table. Picks may repeat."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        targets = _picked(context, builder, signature, values)
        _move_transposed(builder, _square(context, builder, source, values[3]), targets, adding=True)

    return types.void(table, picks, types.intp, source), emit
