"""The leading singular vectors of small matrices, one to a SIMD lane, as eigenvectors of their Gram matrices.

Squaring loses the small singular values, so a matrix counts as solved only if its error's bound is within `tol`.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dense.reflectors import sum_of_products, undo_reflections
from ..dense.tridiagonal import AT_ONCE, SPARE_ROWS, bisect, find_vector, tridiagonalize
from ..dense.vectors import add_multiple, rescale
from ..lstsq.gather import Operand, copy_lanes, spaced
from ..lstsq.gram import add_gram
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, in_lane, spread, where
from ..runtime.span import Span, as_lanes, span
from .bounds import GRAM_ROUNDING

LEAST_GAP = 1e-10  # between the wanted eigenvalues, as a share of the largest
SMALLEST, LARGEST = 1e-60, 1e60  # eigenvalues

Stack = tuple[int, int, int, int, int]  # its address and dtype's kind, and the strides of its three axes
Results = tuple[Array, Array, Array, Array, Array]  # u, s, vt, the means, and which are solved


class Scratch(NamedTuple):
    """In lanes. A matrix is held with its longer side along the rows."""

    wide: Array
    gram: Array
    short: Array  # the eigenvectors; then two rows for the bands, and two for `find_vector`
    long: Array  # their images
    vectors: Array  # the values, and the means


@block_kernel
def small_gram_svds(block: int, blocks: int, stack: Stack, center: bool, tol: float, out: Results) -> None:
    (count, m, rank), n = out[0].shape, out[2].shape[2]
    short, long = min(m, n), max(m, n)
    scratch = Scratch(
        np.empty((short, (long | 1) * LANES)),  # an odd pitch keeps the rows in different sets of the cache
        np.empty((short + SPARE_ROWS, short * LANES)),
        np.empty((rank + 4, short * LANES)),
        np.empty((rank, long * LANES)),
        np.zeros((2, (m + AT_ONCE) * LANES)),
    )
    start, stop = share((count + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(stack, tile * LANES, center, tol, scratch, out)


@step
def _solve_tile(stack: Stack, first: int, center: bool, tol: float, scratch: Scratch, out: Results) -> None:
    address, kind, stride, row_stride, column_stride = stack
    (count, m, rank), n = out[0].shape, out[2].shape[2]
    wide, short, long = as_lanes(scratch.wide), as_lanes(scratch.short), as_lanes(scratch.long)
    values, means = as_lanes(scratch.vectors)[0], as_lanes(scratch.vectors)[1][:m]
    lanes, is_tall = min(LANES, count - first), m > n
    operand = Operand(kind, row_stride, column_stride) if is_tall else Operand(kind, column_stride, row_stride)
    copy_lanes(operand, spaced(address + first * stride, stride, lanes), 0, LANES * stride, max(m, n), wide)
    if center:
        _center(wide, is_tall, n, means)

    _find_eigenpairs(wide, max(m, n), as_lanes(scratch.gram), values[: rank + AT_ONCE], short)
    is_solved = _is_within(values[: rank + 1], tol)
    for k in range(rank):
        _orthonormalize_last(short[: k + 1])
        _combine(short[k], wide, long[k])
        values[k] = _orthonormalize_last(long[: k + 1])
    left, right = (long, short[:rank]) if is_tall else (short[:rank], long)
    for k in range(rank):
        _settle_sign(left[k], right[k])
    for lane in range(lanes):
        _store(left, values, right, means, lane, first + lane, out)
        span(out[4])[first + lane] = in_lane(is_solved, lane)


@inline
def _center(wide: Span, is_tall: bool, n: int, means: Span) -> None:
    """Of the rows of the matrix as it was given, which have `n` items."""
    for i in range(len(means)):
        means[i] = 0.0
        for _ in range(2):  # the second turn takes off the rounding of a large mean
            total = spread(0.0)
            for j in range(n):
                total += wide[j, i] if is_tall else wide[i, j]
            offset = total / n
            means[i] += offset
            for j in range(n):
                wide[(j, i) if is_tall else (i, j)] -= offset


@inline
def _find_eigenpairs(wide: Span, length: int, gram: Span, values: Span, out: Span) -> None:
    """For as many vectors as `out` has rows above its scratch space. The values go on to the next, or to zero."""
    size, rank = len(wide), len(out) - 4
    gram[:] = 0.0
    add_gram(wide, length, size, gram)
    for i in range(size):
        for j in range(i):
            gram[i, j] = gram[j, i]
    bands = out[rank : rank + 2]
    bound = tridiagonalize(gram, gram, bands)
    for first in range(0, rank + 1, AT_ONCE):
        for k, value in enumerate(bisect(bands, bound, spread(first), 1)):
            values[first + k] = value
    for k in range(rank):
        find_vector(bands, bound, values[k], out[rank + 2 :], out[k])
        undo_reflections(gram[:size], 1, out[k])


@inline
def _is_within(values: Span, tol: float) -> Vector:
    """By Davis and Kahan's bound. The last value is the first that is not wanted."""
    rank, largest = len(values) - 1, values[0]
    is_sound, squares = (largest > SMALLEST) & (largest < LARGEST), spread(0.0)
    for k in range(rank):
        is_sound = is_sound & (values[k] - values[k + 1] > LEAST_GAP * largest)
        sine = GRAM_ROUNDING * largest / (values[k] - values[rank])
        squares += sine * sine
    return is_sound & (squares <= tol * tol)


@step
def _combine(weights: Span, rows: Span, out: Span) -> None:
    """`weights @ rows`, two rows at a time."""
    odd = len(rows) % 2
    rescale(out, weights[0] * odd, rows[0])
    for i in range(odd, len(rows), 2):
        first, second = weights[i], weights[i + 1]
        for j in range(len(out)):
            out[j] = out[j] + first * rows[i, j] + second * rows[i + 1, j]


@step
def _orthonormalize_last(rows: Span) -> Vector:
    """Against the earlier rows, to which it is nearly orthogonal. Gives its norm."""
    last = rows[len(rows) - 1]
    for earlier in rows[: len(rows) - 1]:
        add_multiple(last, -sum_of_products(earlier, last), earlier)
    norm = math.sqrt(sum_of_products(last, last))
    rescale(last, 1.0 / norm, last)
    return norm


@inline
def _settle_sign(u: Span, v: Span) -> None:
    largest = spread(0.0)
    for item in u:
        largest = where(abs(item) > abs(largest), item, largest)
    sign = where(largest < 0.0, -1.0, 1.0)
    rescale(u, sign, u)
    rescale(v, sign, v)


@inline
def _store(left: Span, values: Span, right: Span, means: Span, lane: int, item: int, out: Results) -> None:
    u, s, vt, mean = span(out[0])[item], span(out[1])[item], span(out[2])[item], span(out[3])[item]
    for k in range(len(s)):
        s[k] = in_lane(values[k], lane)
        for i in range(len(u)):
            u[i, k] = in_lane(left[k, i], lane)
        for j in range(vt.shape[1]):
            vt[k, j] = in_lane(right[k, j], lane)
    for i in range(len(mean)):
        mean[i] = in_lane(means[i], lane)
