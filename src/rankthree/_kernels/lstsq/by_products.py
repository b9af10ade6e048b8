"""Problems that share one matrix A = QR and differ in their weights or gaps, one to a SIMD lane.

Most weightings leave Q nearly orthogonal, so QᵀWQ = LᵀL is well conditioned however A is. Its items are the weights'
inner products with a table that all problems share, and LR is the triangle that QR of the weighted rows would give.
"""

from typing import NamedTuple

import numpy as np

from ..dense.cholesky import cholesky
from ..runtime.jit import Array, compact, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, broadcast, where
from ..runtime.span import Span, as_lanes, section, span
from .by_projection import AT_ONCE, inner_products, take_away
from .outputs import Options, Outputs, put_healthy
from .problems import OUT, WEIGHTS, B, Batch, Cursor, locate_tile, read, unless_missing
from .reduce import Work, columns_in_range, full_rank_limit, inverse_size, side_in_range, solve_triangle

# Of the mean eigenvalue of QᵀWQ over the harmonic mean. A weighting that loses more stays pending, for QR.
MOST_LOSS = 16.0


class Basis(NamedTuple):
    """The tables have zero rows up to a multiple of `AT_ONCE`."""

    qt: Array
    products: Array  # of each pair of Q's columns, along the rows of the upper triangle
    r: Array


@block_kernel
def by_products(
    block: int, blocks: int, batch: Batch, origins: tuple[int, int, int], basis: Basis, options: Options, out: Outputs
) -> None:
    """`batch` has one right-hand side for each item, and all its rows in one chunk."""
    n = batch.n
    chunk, r = np.empty((3, batch.m * LANES)), np.empty((n + 2, (n + 1) * LANES))
    vectors, reflectors = np.zeros((4, len(basis.products) * LANES)), np.empty((n, 3 * LANES))
    scratch = chunk, r, reflectors, vectors, np.empty((4, LANES), np.int64)
    start, stop = share((batch.items + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(batch, origins, tile * LANES, basis, options, out, scratch)


@inline
def _solve_tile(
    batch: Batch,
    origins: tuple[int, int, int],
    item: int,
    basis: Basis,
    options: Options,
    out: Outputs,
    scratch: tuple[Array, ...],
) -> None:
    n, lanes, vectors = batch.n, min(LANES, batch.items - item), as_lanes(scratch[3])
    chunk, r, cursor = as_lanes(scratch[0]), as_lanes(scratch[1]), Cursor(span(scratch[4]), batch.m, False)
    work, sums = Work(chunk, r, as_lanes(scratch[2]), vectors[0], section(vectors[1], 0, n), vectors[2]), vectors[3]
    locate_tile(batch, origins, item, lanes, cursor.starts)
    read(batch, cursor, 0, B, (0, 1), chunk)
    read(batch, cursor, 0, WEIGHTS, (0, 1), section(chunk, 1, 2))
    side, weights, weighted_side = chunk[0], chunk[1], chunk[2]
    healthy = _weigh_side(side, weights, batch.omit > 0, weighted_side, work)

    _normal_equations(basis, weights, weighted_side, sums, r)
    healthy = healthy & _factor(work)
    solve_triangle(work, n)
    r[n, n] = _residual_squares(span(basis.qt), vectors[1], side, weights)

    _times_triangle(work, span(basis.r))
    healthy = healthy & columns_in_range(work.sizes, n) & (inverse_size(work, n) < full_rank_limit(options.cutoff, n))
    solve_triangle(work, n)
    put_healthy(out, section(cursor.starts[OUT], 0, lanes), 0, work, 0, healthy)


@step
def _weigh_side(side: Span, weights: Span, omit: bool, weighted: Span, work: Work) -> Vector:
    """A row of weight 0 vanishes, NaN and all. Also counts the rows, and tells where no weight is negative."""
    rows = size = least = broadcast(0.0, side[0])
    for i in range(len(side)):
        if omit:
            weights[i] = unless_missing(weights[i], side[i] == side[i])
        weight = weights[i]
        is_ignored = weight == 0
        item = where(is_ignored, 0.0, side[i])
        weighted[i] = weight * item
        rows, size, least = rows + where(is_ignored, 0.0, 1.0), size + abs(item), min(least, weight)
    work.rows[0], work.sizes[len(work.x)] = rows, size
    return least >= 0


@step
def _normal_equations(basis: Basis, weights: Span, weighted_side: Span, sums: Span, out: Span) -> None:
    """[QᵀWQ | QᵀWb], as an upper triangle."""
    n, place = len(basis.r), 0
    _all_products(span(basis.products), weights, sums)
    for i in range(n):
        for j in range(i, n):
            out[i, j], place = sums[place], place + 1
    _all_products(span(basis.qt), weighted_side, sums)
    for i in range(n):
        out[i, n] = sums[i]


@compact
def _all_products(table: Span, column: Span, out: Span) -> None:
    for k in range(0, len(table), AT_ONCE):
        inner_products(section(table, k, k + AT_ONCE), column, section(out, k, k + AT_ONCE))


@step
def _factor(work: Work) -> Vector:
    """The normal equations become [L | c]. Tells where that has lost next to nothing."""
    n, trace = len(work.x), broadcast(0.0, work.x[0])
    for j in range(n):
        trace += work.r[j, j]
    for j in range(n):
        work.sizes[j] = trace
    cholesky(work.r, n)
    return side_in_range(trace) & (inverse_size(work, n) < MOST_LOSS * n * n)


@step
def _residual_squares(qt: Span, coefficients: Span, side: Span, weights: Span) -> Vector:
    """`side` becomes the residual."""
    take_away(qt, coefficients, side)
    total = broadcast(0.0, side[0])
    for i in range(len(side)):
        total += where(weights[i] == 0, 0.0, weights[i] * side[i] * side[i])
    return total


@step
def _times_triangle(work: Work, shared: Span) -> None:
    """L becomes LR, and `work.sizes` its columns' sums of squares."""
    for j in range(len(shared) - 1, -1, -1):
        work.sizes[j] = 0.0
        for i in range(j + 1):
            total = work.r[i, j] * shared[j, j]
            for k in range(i, j):
                total += work.r[i, k] * shared[k, j]
            work.r[i, j] = total
            work.sizes[j] += total * total
