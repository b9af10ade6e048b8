"""The measurement matrix, read in place two rows at a time.

Two rows are the x and y of one frame in `(F, P, 2)` tracks, or neighbours in a plain matrix.
"""

from typing import NamedTuple

from ..runtime.jit import Array, inline, step
from ..runtime.simd import Vector, broadcast, lane_count, unzip, with_lane
from ..runtime.span import Span, load, prefetch, section, span


class Rows(NamedTuple):
    """Item (i, j) is `data[origin + i // 2 * pair_stride + i % 2 * twin_stride + j * column_stride]`."""

    data: Array
    origin: int
    height: int
    width: int
    pair_stride: int
    twin_stride: int
    column_stride: int
    row_shift: Array  # subtracted on reading; padded to an even length
    column_shift: Array  # subtracted by the fused pass, in its own precision; or empty


class Pair(NamedTuple):
    """Two rows, ready to be read as vectors."""

    first: Span
    second: Span
    zipped: bool  # whether `first` holds both rows, as x, y, x, y, ...
    shifts: tuple[Vector, Vector]
    whole: int  # how many full vectors a row has
    tails: tuple[Vector, Vector]  # what is left after those, shifted, and padded with zeros
    following: Span  # where the next pair starts


@inline
def open_pair(rows: Rows, index: int, stage: Array, like: Vector) -> Pair:
    """Pair number `index`. Rows that cannot be loaded where they lie are copied to `stage`, (2, width)."""
    data, width, stride = span(rows.data), rows.width, rows.column_stride
    start = rows.origin + index * rows.pair_stride
    twin = rows.twin_stride if 2 * index + 1 < rows.height else 0  # an odd last row is its own twin
    first, second = section(data, start, len(data)), section(data, start + twin, len(data))
    zipped = stride == 2 and twin == 1
    if not (zipped or stride == 1):
        _copy_row(data, start, stride, span(stage)[0])
        _copy_row(data, start + twin, stride, span(stage)[1])
        first, second, stride, zipped = span(stage)[0], span(stage)[1], 1, False

    shifts = broadcast(rows.row_shift[2 * index], like), broadcast(rows.row_shift[2 * index + 1], like)
    whole, left_over = divmod(width, lane_count(like))
    x, y = shifts
    for lane in range(left_over):
        at = (width - left_over + lane) * stride
        x, y = with_lane(x, lane, first[at]), with_lane(y, lane, second[at])
    following = section(data, min(max(start + rows.pair_stride, 0), len(data)), len(data))  # the last pair has none
    return Pair(first, second, zipped, shifts, whole, (x - shifts[0], y - shifts[1]), following)


@step
def _copy_row(data: Span, start: int, stride: int, out: Span) -> None:
    for j in range(len(out)):
        out[j] = data[start + j * stride]


@inline
def read(pair: Pair, index: int) -> tuple[Vector, Vector]:
    """One whole vector from each of the two rows, less their shifts."""
    like = pair.shifts[0]
    column = index * lane_count(like)
    if pair.zipped:
        x, y = unzip(load(pair.first, 2 * column, like), load(pair.first, 2 * column + lane_count(like), like))
    else:
        x, y = load(pair.first, column, like), load(pair.second, column, like)
    return x - pair.shifts[0], y - pair.shifts[1]


@inline
def prefetch_following(pair: Pair, vector: int) -> None:
    """Request vector number `vector` of the next pair's memory, which holds two rows' worth."""
    prefetch(pair.following, vector * lane_count(pair.shifts[0]))
