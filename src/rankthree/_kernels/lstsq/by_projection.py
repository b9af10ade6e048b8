"""Many right-hand sides for one matrix A = QR, one to a SIMD lane: c = Qᵀb, and R x = c.

The residual's sum of squares is |b|² − |c|². Where that would cancel, it is summed from b − Qc, at twice the cost.
"""

import math

import numpy as np

from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.raw import FLOAT32, FLOAT64, Addresses
from ..runtime.simd import LANES, Vector, any_lane, broadcast, fma, where
from ..runtime.span import Span, as_lanes, load, prefetch, section, span, span_at
from ..runtime.transpose import transpose_lanes
from .gather import Operand, copy_lanes, spaced
from .outputs import Outputs, Sums, put_lanes, put_tile

AT_ONCE = 4  # columns of Q, whose sums fill half of the registers
MOST_CANCELLATION = 1e4  # |b|² over `rss`, up to which their difference keeps ten digits
PIXELS_AHEAD = 4 * LANES

Four = tuple[Vector, Vector, Vector, Vector]


@block_kernel
def by_projection(block: int, blocks: int, b: Operand, origin: int, qt: Array, r: Array, out: Outputs) -> None:
    """`qt` is Qᵀ, padded with zero rows to a multiple of `AT_ONCE`. A lane that is out of range stays pending."""
    scratch = (
        np.empty((1, qt.shape[1] * LANES)),
        np.empty(len(qt) * LANES),
        np.empty(LANES, np.int64),
        np.empty(LANES * LANES),
    )
    start, stop = share((len(out.status) + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(b, origin, tile * LANES, span(qt), span(r), out, scratch)


@inline
def _solve_tile(
    b: Operand, origin: int, first: int, qt: Span, r: Span, out: Outputs, scratch: tuple[Array, ...]
) -> None:
    sides, c, lanes = as_lanes(scratch[0]), as_lanes(scratch[1]), min(LANES, len(out.status) - first)
    addresses = spaced(origin + first * b.column_stride, b.column_stride, lanes)
    if lanes == LANES and b.kind == FLOAT64 and b.column_stride == 8:
        _copy_neighbours(addresses[0], b.row_stride, span(out.x64), sides[0])
    elif lanes == LANES and b.kind == FLOAT32 and b.column_stride == 4:
        _copy_neighbours(addresses[0], b.row_stride, span(out.x32), sides[0])
    elif b.kind == FLOAT32 and b.row_stride == 4 and len(sides[0]) >= LANES:
        _copy_transposed(addresses, span(out.x32), as_lanes(scratch[3]), sides[0])
    else:
        copy_lanes(b, addresses, 0, 0 if b.row_stride == 8 else LANES * b.column_stride, qt.shape[1], sides)
    squares = rss = _project(qt, sides[0], c, span_at(addresses[0] + 2 * LANES * b.column_stride, 0, r))
    for j in range(len(r)):
        rss -= c[j] * c[j]
    cancels = MOST_CANCELLATION * rss < squares
    if any_lane(cancels):
        rss = where(cancels, take_away(qt, c, sides[0]), rss)
    x, indices = section(c, 0, len(r)), section(span(scratch[2]), 0, lanes)
    _solve_in_place(r, x)
    sums = Sums(rss, math.sqrt(squares), broadcast(qt.shape[1], rss))
    if lanes == LANES and put_tile(out, first, x, sums, rss >= 0):
        return
    for lane in range(lanes):
        indices[lane] = lane
    put_lanes(out, indices, first, x, sums, rss >= 0)


@step
def _copy_neighbours(start: int, stride: int, like: Span, out: Span) -> None:
    """For sides that lie next to each other, as the pixels of a stack of pictures do. Their dtype is that of `like`."""
    for i in range(len(out)):
        items = span_at(start + i * stride, LANES, like)
        prefetch(items, PIXELS_AHEAD)
        out[i] = load(items, 0, out[i])


@step
def _copy_transposed(addresses: Addresses, like: Span, square: Span, out: Span) -> None:
    """For contiguous sides, a square of items at a time. The last square overlaps."""
    for first in range(0, len(out), LANES):
        i = min(first, len(out) - LANES)
        for lane in range(LANES):
            square[lane] = load(span_at(addresses[lane], len(out), like), i, out[0])
        transpose_lanes(square, section(out, i, i + LANES))


@step
def _project(qt: Span, b: Span, c: Span, following: Span) -> Vector:
    """c = Qᵀb. Gives |b|². A later tile is fetched meanwhile, at an even pace: memory would stall a burst."""
    zero, sweeps = broadcast(0.0, b[0]), len(qt) // AT_ONCE
    pace, squares = (LANES + sweeps - 1) // sweeps, zero
    for sweep in range(sweeps):
        k, totals, squares = sweep * AT_ONCE, (zero, zero, zero, zero), zero
        for i in range(len(b)):
            prefetch(following, pace * (sweep * len(b) + i))
            totals, squares = _plus_products(totals, section(qt, k, k + AT_ONCE), i, b[i]), fma(b[i], b[i], squares)
        c[k], c[k + 1], c[k + 2], c[k + 3] = totals
    return squares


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
    """`AT_ONCE` rows at a time, so that as many sums overlap. The short block goes first, where the rows are short."""
    zero, stop = broadcast(0.0, x[0]), len(x)
    for start in range((len(x) - 1) // AT_ONCE * AT_ONCE, -1, -AT_ONCE):
        if stop < len(x):
            totals = zero, zero, zero, zero
            for k in range(len(x) - 1, stop - 1, -1):
                totals = _plus_products(totals, section(r, start, stop), k, x[k])
            for i, total in enumerate(totals):
                x[start + i] -= total
        for i in range(stop - 1, start - 1, -1):
            total = x[i]
            for k in range(stop - 1, i, -1):
                total -= r[i, k] * x[k]
            x[i] = total * (1 / r[i, i])
        stop = start
