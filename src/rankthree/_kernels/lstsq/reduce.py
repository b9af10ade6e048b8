"""From a problem's rows to its triangle, and the tests that say whether to trust it.

The triangle `r` has R in its first n columns and a c for each right-hand side after them. Under
each c, in row n, is the sum of squares that no x can explain. A ridge is n more rows, √λ on a diagonal:
the triangle starts as those.
"""

import math
from typing import NamedTuple

from ..dense.cholesky import cholesky
from ..runtime.jit import compact, inline
from ..runtime.simd import Vector, any_lane, broadcast, lane_count, total_like, where, with_lane
from ..runtime.span import Span, flattened, section
from .gram import add_gram
from .householder import fold, fold_sides
from .problems import (
    OUT,
    A,
    B,
    Batch,
    Cursor,
    chunk_count,
    chunk_height,
    penalty,
    read,
    read_weights,
    take_roots,
    weigh,
)

# Columns within these magnitudes can be squared, twice over, with digits to spare.
SMALLEST, LARGEST = 1e-60, 1e60

# Normal equations lose this factor of accuracy at most: the squared condition number, and for `rss`
# the share of |b|² that cancels.
NORMAL_LOSS = 5e5


class Work(NamedTuple):
    """Scratch space. Only `chunk` always holds vectors; the rest hold a number for each problem."""

    chunk: Span  # (n + 3, height): A's columns, two right-hand sides, the weights' roots
    r: Span  # (n + 2, more than n + sides)
    reflectors: Span  # (n, 3)
    sizes: Span  # for A's columns their sums of squares, for right-hand sides their sums of magnitudes
    x: Span  # (n,)
    rows: Span  # (1,): the rows whose weight is not 0


@inline
def read_chunk(batch: Batch, cursor: Cursor, index: int, scales: Span, chunk: Span) -> Span:
    """Read A and the first right-hand side, weighted, and give the weights' roots."""
    n, first_side = batch.n, min(batch.sides, 1)
    read(batch, cursor, index, A, (0, n), chunk)
    read(batch, cursor, index, B, (0, first_side), section(chunk, n, n + 1))
    columns = section(chunk, 0, n + first_side)
    roots = read_weights(batch, cursor, index, columns, section(chunk, n + 2, n + 3))
    if len(roots) or len(scales):
        take_roots(batch, roots)
        weigh(columns, chunk_height(batch, cursor, index), roots, scales)
    return roots


@compact
def read_sides(batch: Batch, cursor: Cursor, index: int, side: int, roots: Span, scales: Span, chunk: Span) -> int:
    """Read up to two right-hand sides from `side` on, over the first, and give their number."""
    n, count = batch.n, min(2, batch.sides - side)
    read(batch, cursor, index, B, (side, side + count), section(chunk, n, n + 2))
    later_scales = section(scales, n + side, len(scales)) if len(scales) else scales
    weigh(section(chunk, n, n + count), chunk_height(batch, cursor, index), roots, later_scales)
    return count


@inline
def reduce_by_qr(batch: Batch, cursor: Cursor, scales: Span, work: Work) -> None:
    """`scales` multiply the columns of [A | b], or are empty."""
    n, chunk, r = batch.n, work.chunk, work.r
    _clear(work, cursor.rows)
    if batch.ridge[0]:
        _start_from_ridge(batch, cursor, scales, r)
    for index in range(chunk_count(batch, cursor)):
        roots, height = read_chunk(batch, cursor, index, scales, chunk), chunk_height(batch, cursor, index)
        _count_rows(roots, index, work.rows)
        add_magnitudes(chunk[n], height, work.sizes, n)
        fold(chunk, height, n, batch.sides > 0, r, work.reflectors)
        for side in range(1, batch.sides, 2):
            for k in range(read_sides(batch, cursor, index, side, roots, scales, chunk)):
                add_magnitudes(chunk[n + k], height, work.sizes, n + side + k)
            fold_sides(chunk, height, n, r, n + side, work.reflectors)
    for j in range(n):
        for i in range(j + 1):
            work.sizes[j] += r[i, j] * r[i, j]


@inline
def solve_by_gram(batch: Batch, cursor: Cursor, scales: Span, work: Work) -> Vector:
    """Find the triangle and `work.x` for one right-hand side. Gives `inverse_size`, for the caller to judge."""
    n, chunk, r = batch.n, work.chunk, work.r
    _clear(work, cursor.rows)
    for index in range(chunk_count(batch, cursor)):
        _count_rows(read_chunk(batch, cursor, index, scales, chunk), index, work.rows)
        add_magnitudes(chunk[n], chunk_height(batch, cursor, index), work.sizes, n)
        add_gram(chunk, chunk_height(batch, cursor, index), n + 1, r)
    for j in range(n):
        work.sizes[j] = r[j, j]
    cholesky(r, n)
    loss = inverse_size(work, n)
    solve_triangle(work, n)

    cancelled = rss = r[n, n]
    for j in range(n):
        rss -= r[j, n] * r[j, n]
        cancelled += work.sizes[j] * work.x[j] * work.x[j]
    inexact = NORMAL_LOSS * rss < cancelled
    r[n, n] = where(inexact, _residual_squares(batch, cursor, scales, work), rss) if any_lane(inexact) else rss
    return loss


@compact
def _residual_squares(batch: Batch, cursor: Cursor, scales: Span, work: Work) -> Vector:
    chunk, chunks = work.chunk, chunk_count(batch, cursor)
    residual, total = chunk[batch.n], broadcast(0.0, chunk[0, 0])
    for index in range(chunks):
        if chunks > 1:
            read_chunk(batch, cursor, index, scales, chunk)
        height = chunk_height(batch, cursor, index)
        for j in range(batch.n):
            factor = work.x[j]
            for i in range(height):
                residual[i] -= factor * chunk[j, i]
        for i in range(height):
            total += residual[i] * residual[i]
    return total_like(total, work.x[0])


@inline
def inverse_size(work: Work, n: int) -> Vector:
    """|R⁻¹|² in the Frobenius norm, for unit columns: at least 1/σ_min², and at most n times that.

    R's diagonal alone proves nothing, as Kahan's matrix shows. R⁻¹ is left under R, for `inverse_item`.
    """
    r, reciprocals = work.r, work.reflectors
    for j in range(n):
        reciprocals[j, 0] = 1 / r[j, j]
    total = broadcast(0.0, r[0, 0])
    for i in range(n):
        r[i + 1, i] = first = reciprocals[i, 0]
        squares = first * first
        for j in range(i + 1, n):
            item = first * r[i, j]
            for k in range(i + 1, j):
                item += inverse_item(r, i, k) * r[k, j]
            r[j + 1, i] = item = -item * reciprocals[j, 0]
            squares += item * item
        total += work.sizes[i] * squares
    return total


@inline
def inverse_item(r: Span, i: int, j: int) -> Vector:
    """Item (i, j) of R⁻¹, for i ≤ j."""
    return r[j + 1, i]


@inline
def solve_triangle(work: Work, column: int) -> None:
    """R `work.x` = `r[:, column]`, after `inverse_size`, whose reciprocals spare a chain of divisions."""
    r, x = work.r, work.x
    for i in range(len(x) - 1, -1, -1):
        total = r[i, column]
        for k in range(len(x) - 1, i, -1):  # the newest unknown comes last, so that the rest need not wait for it
            total -= r[i, k] * x[k]
        x[i] = total * inverse_item(r, i, i)


@inline
def full_rank_limit(cutoff: float, n: int) -> float:
    """An `inverse_size` under this proves that no singular value is below `cutoff` times the largest."""
    return 1 / (4 * n * cutoff**2)


@inline
def columns_in_range(sizes: Span, n: int) -> Vector:
    fine = (sizes[0] > SMALLEST**2) & (sizes[0] < LARGEST**2)
    for j in range(1, n):
        fine = fine & (sizes[j] > SMALLEST**2) & (sizes[j] < LARGEST**2)
    return fine


@inline
def side_in_range(size: Vector) -> Vector:
    return (size == 0) | ((size > SMALLEST) & (size < LARGEST))


@inline
def all_in_range(sizes: Span, n: int, sides: int) -> Vector:
    fine = columns_in_range(sizes, n)
    for side in range(sides):
        fine = fine & side_in_range(sizes[n + side])
    return fine


@inline
def _clear(work: Work, rows: int) -> None:
    work.rows[0] = rows
    items = flattened(work.r)
    for k in range(len(items)):
        items[k] = 0.0
    for j in range(len(work.sizes)):
        work.sizes[j] = 0.0


@compact
def _start_from_ridge(batch: Batch, cursor: Cursor, scales: Span, r: Span) -> None:
    for j in range(batch.n):
        for lane in range(lane_count(r[j, j])):
            root = math.sqrt(penalty(batch, cursor.starts[OUT, lane], j))
            r[j, j] = with_lane(r[j, j], lane, root * scales[j] if len(scales) else root)


@inline
def _count_rows(roots: Span, chunk: int, count: Span) -> None:
    if len(roots):
        total = broadcast(0.0, roots[0])
        for i in range(len(roots)):
            total += where(roots[i] == 0, 0.0, 1.0)
        count[0] = total_like(total, count[0]) + where(chunk > 0, count[0], 0.0)


@inline
def add_magnitudes(column: Span, height: int, sizes: Span, at: int) -> None:
    total = broadcast(0.0, column[0])
    for i in range(height):
        total += abs(column[i])
    sizes[at] += total_like(total, sizes[at])
