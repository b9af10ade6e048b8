"""Many right-hand sides for one matrix A = QR, one to a SIMD lane: c = Qᵀb, and R x = c.

The residual's sum of squares is |b|² − |c|². Where that would cancel, it is summed from b − Qc, at twice the cost.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dense.reflectors import sum_of_products
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.raw import FLOAT32, FLOAT64, opaque
from ..runtime.simd import LANES, Vector, any_lane, broadcast, fma, spread, where
from ..runtime.span import Span, as_lanes, load, prefetch, section, span, span_at
from ..runtime.transpose import transpose_lanes
from .gather import Operand, copy_lanes, spaced
from .outputs import Outputs, Sums, is_plainly_solved, put_lanes, put_tile

AT_ONCE = 4  # columns of Q, whose sums fill half of the registers
MOST_CANCELLATION = 1e4  # |b|² over `rss`, up to which their difference keeps ten digits
PIXELS_AHEAD = 4 * LANES

Four = tuple[Vector, Vector, Vector, Vector]


class Scratch(NamedTuple):
    side: Array  # (1, m) vectors, padded as Qᵀ is
    c: Array  # vectors, padded to whole squares
    square: Array
    staged: Array  # for `put_tile`
    indices: Array


@block_kernel
def by_projection(
    block: int, blocks: int, b: Operand, origin: int, shape: tuple[int, int], qt: Array, r: Array, out: Outputs
) -> None:
    """For A of that `shape`. A lane that is out of range stays pending.

    Qᵀ and R are padded both ways with zeros to multiples of `AT_ONCE`, and R's diagonal holds its reciprocals.
    """
    n = shape[1]
    scratch = Scratch(
        np.zeros((1, qt.shape[1] * LANES)),
        np.zeros((n + LANES - 1) // LANES * LANES * LANES),
        np.empty(LANES * LANES),
        np.empty((n + 1) * LANES),
        np.arange(LANES),
    )
    start, stop = share((len(out.status) + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(b, origin, tile * LANES, shape, span(qt), span(r), out, scratch)


@inline
def _solve_tile(
    b: Operand, origin: int, first: int, shape: tuple[int, int], qt: Span, r: Span, out: Outputs, scratch: Scratch
) -> None:
    (m, n), side, c, square = shape, as_lanes(scratch.side), as_lanes(scratch.c), as_lanes(scratch.square)
    indices, start = span(scratch.indices)[: len(out.status) - first], origin + first * b.column_stride
    _copy_tile(b, start, len(indices), m, out, square, side)
    for k in range(len(r)):
        c[opaque(k)] = 0.0  # a call of memset would take longer
    squares = _project(qt, side[0], c[:n], start + 2 * LANES * b.column_stride, min(abs(b.column_stride), 16 * m))
    rss = squares - sum_of_products(c[:n], c[:n])
    cancels = MOST_CANCELLATION * rss < squares
    if any_lane(cancels):
        rss = where(cancels, take_away(qt, c, side[0][:m]), rss)
    _solve_in_place(r, c)
    sums = Sums(rss, math.sqrt(squares), spread(m))
    if len(indices) == LANES and is_plainly_solved(out, c[:n], sums, rss >= 0):
        _lay_out(c, n, square, span(scratch.staged))
        put_tile(out, first, span(scratch.staged)[: n * LANES], rss)
    else:
        put_lanes(out, indices, first, c[:n], sums, rss >= 0)


@inline
def _copy_tile(b: Operand, start: int, lanes: int, m: int, out: Outputs, square: Span, side: Span) -> None:
    """`out` only lends its dtypes."""
    is_full, rows = lanes == LANES, side[0][:m]
    if is_full and b.kind == FLOAT64 and b.column_stride == 8:
        _copy_neighbours(start, b.row_stride, span(out.x64), rows)
    elif is_full and b.kind == FLOAT32 and b.column_stride == 4:
        _copy_neighbours(start, b.row_stride, span(out.x32), rows)
    elif is_full and b.kind == FLOAT64 and b.row_stride == 8 and m >= LANES:
        _copy_transposed(start, b.column_stride, span(out.x64), square, rows)
    elif is_full and b.kind == FLOAT32 and b.row_stride == 4 and m >= LANES:
        _copy_transposed(start, b.column_stride, span(out.x32), square, rows)
    else:
        ahead = 0 if b.row_stride == 8 else LANES * b.column_stride
        copy_lanes(b, spaced(start, b.column_stride, lanes), 0, ahead, m, side)


@inline
def _lay_out(x: Span, n: int, square: Span, out: Span) -> None:
    """Each lane's first n items in turn. What the last square spills into the next lane is overwritten."""
    for first in range(len(x) - LANES, -1, -LANES):
        transpose_lanes(x[first:], square)
        for lane in range(LANES):
            as_lanes(out[lane * n + first :])[0] = square[lane]


@step
def _copy_neighbours(start: int, stride: int, like: Span, out: Span) -> None:
    """For sides that lie next to each other, as the pixels of a stack of pictures do. Their dtype is that of `like`."""
    for i in range(len(out)):
        items = span_at(start + i * stride, LANES, like)
        prefetch(items, PIXELS_AHEAD)
        out[i] = load(items, 0, out[i])


@step
def _copy_transposed(start: int, stride: int, like: Span, square: Span, out: Span) -> None:
    """For contiguous sides, a square of items at a time. The last square overlaps."""
    for first in range(0, len(out), LANES):
        i = min(first, len(out) - LANES)
        for lane in range(LANES):
            square[lane] = load(span_at(start + lane * stride, len(out), like), i, out[0])
        transpose_lanes(square, section(out, i, i + LANES))


@inline
def _project(qt: Span, b: Span, c: Span, following: int, stride: int) -> Vector:
    """Add Qᵀb to c, and give |b|². A later tile is fetched meanwhile, at an even pace: memory would stall a burst."""
    ahead, pace, squares = span_at(following, 0, qt), stride // len(b) + 1, spread(0.0)
    for i in range(0, len(b), AT_ONCE):
        for k in range(AT_ONCE):
            prefetch(ahead, pace * (i + k))
        items = b[i], b[i + 1], b[i + 2], b[i + 3]
        _add_products(qt, i, items, c)
        squares += _inner(b[i:], items)
    return squares


@inline
def _add_products(rows: Span, first: int, items: Four, sums: Span) -> None:
    """Each of the `sums` gets four columns of its row, times the `items`. None waits for another."""
    for k in range(len(sums)):
        sums[k] += _inner(rows[k][first:], items)


@inline
def _inner(row: Span, items: Four) -> Vector:
    return fma(row[3], items[3], fma(row[2], items[2], fma(row[1], items[1], row[0] * items[0])))


@inline
def inner_products(q: Span, b: Span, c: Span) -> None:
    """c = q b, for `AT_ONCE` rows of numbers."""
    zero = broadcast(0.0, b[0])
    totals = zero, zero, zero, zero
    for i in range(len(b)):
        totals = _plus_products(totals, q, i, b[i])
    c[0], c[1], c[2], c[3] = totals


@inline
def _plus_products(totals: Four, q: Span, i: int, item: Vector) -> Four:
    c0, c1, c2, c3 = totals
    return fma(q[0, i], item, c0), fma(q[1, i], item, c1), fma(q[2, i], item, c2), fma(q[3, i], item, c3)


@inline
def take_away(qt: Span, c: Span, b: Span) -> Vector:
    """b becomes b − Qc. Gives its sum of squares."""
    squares = zero = broadcast(0.0, b[0])
    for k in range(0, len(qt), AT_ONCE):
        q, c0, c1, c2, c3 = section(qt, k, k + AT_ONCE), -c[k], -c[k + 1], -c[k + 2], -c[k + 3]
        squares = zero
        for i in range(len(b)):
            b[i] = left = fma(q[3, i], c3, fma(q[2, i], c2, fma(q[1, i], c1, fma(q[0, i], c0, b[i]))))
            squares = fma(left, left, squares)
    return squares


@inline
def _solve_in_place(r: Span, x: Span) -> None:
    """`AT_ONCE` unknowns at a time, which then leave the rows above."""
    for i in range(len(r) - AT_ONCE, -1, -AT_ONCE):
        a, b, c, d = r[i][i:], r[i + 1][i:], r[i + 2][i:], r[i + 3][i:]
        x[i + 3] = x3 = x[i + 3] * d[3]
        x[i + 2] = x2 = (x[i + 2] - c[3] * x3) * c[2]
        x[i + 1] = x1 = (x[i + 1] - b[3] * x3 - b[2] * x2) * b[1]
        x[i] = x0 = (x[i] - a[3] * x3 - a[2] * x2 - a[1] * x1) * a[0]
        _add_products(r, i, (-x0, -x1, -x2, -x3), x[:i])
