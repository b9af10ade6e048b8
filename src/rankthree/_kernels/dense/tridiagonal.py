"""The leading eigenpairs of a positive semidefinite matrix, with no branch that depends on its numbers.

Reflections make it tridiagonal, bisection finds the values, and a twisted factorization gives each vector (Dhillon and
Parlett, 2004). The SIMD lanes hold either several eigenpairs of one matrix, or one of each of several matrices.
Values that nearly tie get the same vector, so callers check the gaps.
"""

import math

import numpy as np

from ..runtime.jit import Array, inline, kernel, step
from ..runtime.simd import LANES, Vector, broadcast, in_lane, lane_count, spread, where, with_lane
from ..runtime.span import Span, as_lanes, span
from .reflectors import make_reflector, sum_of_products, undo_reflections

BISECTIONS = 54
AT_ONCE = 4  # vectors of values, whose divisions overlap
SPARE_ROWS = 3  # of scratch space, under the matrix
TIED = 1e-12  # values must lie further apart than this share of the largest

Four = tuple[Vector, Vector, Vector, Vector]


@kernel
def leading_eigenpairs(matrix: Array, values: Array, vectors: Array) -> bool:
    """Fill `values`, largest first, and as many rows as `vectors` has. False if two of those rows' values tie.

    Only the lower triangle is read. The vectors are orthogonal only to rounding over their gaps.
    """
    n = len(matrix)
    rows, bands = np.zeros((n + SPARE_ROWS, (n + LANES - 1) // LANES * LANES)), np.empty((2, n))
    return _find_eigenpairs(span(matrix), rows, bands, np.empty((3, n * LANES)), span(values), span(vectors))


@step
def _find_eigenpairs(
    matrix: Span, space: Array, band_space: Array, scratch: Array, values: Span, vectors: Span
) -> bool:
    n, rows, bands = len(matrix), span(space), span(band_space)
    for i in range(n):
        for j in range(i + 1):
            rows[i, j] = rows[j, i] = matrix[i, j]
    bound = tridiagonalize(rows, as_lanes(space), bands)
    places = spread(0.0)
    for lane in range(LANES):
        places = with_lane(places, lane, lane)
    for first in range(0, len(values), AT_ONCE * LANES):
        found = bisect(bands, bound, places + first, LANES)
        for k in range(min(AT_ONCE * LANES, len(values) - first)):
            values[first + k] = in_lane(found[k // LANES], k % LANES)
    for k in range(len(vectors) - 1):
        if not values[k] - values[k + 1] > TIED * values[0]:
            return False
    z = as_lanes(scratch)[0]
    for first in range(0, len(vectors), LANES):
        shifts = spread(0.0)
        for lane in range(LANES):
            shifts = with_lane(shifts, lane, values[min(first + lane, len(vectors) - 1)])
        find_vector(bands, bound, shifts, as_lanes(scratch)[1:], z)
        undo_reflections(rows[:n], 1, z)
        for lane in range(min(LANES, len(vectors) - first)):
            for j in range(n):
                vectors[first + lane, j] = in_lane(z[j], lane)
    return True


@step
def tridiagonalize(items: Span, vectors: Span, bands: Span) -> Vector:
    """`bands` get the diagonal and the one beside it, and row k of `items` the reflector from item k + 1 on.

    `items` are the whole matrix and `SPARE_ROWS`, and `vectors` the same memory as vectors. Each reflection is applied
    during the sweep that prepares the next. Gives a bound on the eigenvalues.
    """
    n, per_vector = bands.shape[1], LANES // lane_count(items[0, 0])
    v, w, p = n, n + 1, n + 2
    vectors[v:] = 0.0
    for k in range(n - 1):
        first = k // per_vector
        for j in range(first, vectors.shape[1]):
            vectors[k, j] -= items[v, k] * vectors[w, j] + items[w, k] * vectors[v, j]
        bands[0, k] = items[k, k]
        items[k][: k + 1] = 0.0
        u = items[k][k + 1 : n]
        bands[1, k] = make_reflector(u, sum_of_products(u, u))
        first = (k + 1) // per_vector
        vectors[p] = 0.0
        for i in range(k + 1, n):
            v_i, w_i, u_i = items[v, i], items[w, i], items[k, i]
            for j in range(first, vectors.shape[1]):
                vectors[i, j] = item = vectors[i, j] - v_i * vectors[w, j] - w_i * vectors[v, j]
                vectors[p, j] += u_i * item
        half = 0.5 * sum_of_products(u, items[p][k + 1 : n])
        for j in range(first, vectors.shape[1]):
            vectors[v, j] = vectors[k, j]
            vectors[w, j] = vectors[p, j] - half * vectors[k, j]
    bands[0, n - 1] = items[n - 1, n - 1] - 2.0 * items[v, n - 1] * items[w, n - 1]
    bands[1, n - 1] = 0.0
    return _gershgorin_bound(bands)


@inline
def _gershgorin_bound(bands: Span) -> Vector:
    bound = before = broadcast(0.0, bands[0, 0])
    for i in range(bands.shape[1]):
        bound = max(bound, bands[0, i] + before + abs(bands[1, i]))
        before = abs(bands[1, i])
    return bound


@step
def bisect(bands: Span, bound: Vector, places: Vector, stride: int) -> Four:
    """The eigenvalues that have `places` larger ones, and those with 1, 2 and 3 times `stride` more."""
    zero, one, floor = spread(0.0), spread(1.0), (1e-40 * bound) * (1e-40 * bound)
    a = b = c = d = zero
    width = spread(bound) * (1 + 2.0**-50)
    for _ in range(BISECTIONS):
        width *= 0.5
        first = second = third = fourth = one, zero
        square = floor
        for i in range(bands.shape[1]):
            diagonal = bands[0, i]
            first = _count_pivot(first, diagonal - (a + width), square)
            second = _count_pivot(second, diagonal - (b + width), square)
            third = _count_pivot(third, diagonal - (c + width), square)
            fourth = _count_pivot(fourth, diagonal - (d + width), square)
            square = max(bands[1, i] * bands[1, i], floor)  # so that a zero pivot gives infinity, and not NaN
        a = where(first[1] > places, a + width, a)
        b = where(second[1] > places + stride, b + width, b)
        c = where(third[1] > places + 2 * stride, c + width, c)
        d = where(fourth[1] > places + 3 * stride, d + width, d)
    return a, b, c, d


@inline
def _count_pivot(state: tuple[Vector, Vector], diagonal: Vector, square: Vector) -> tuple[Vector, Vector]:
    """The next pivot of Sturm's sequence, and how many are not negative."""
    pivot = diagonal - square / state[0]
    return pivot, state[1] + where(pivot >= 0.0, 1.0, 0.0)


@step
def find_vector(bands: Span, bound: Vector, value: Vector, ratios: Span, z: Span) -> None:
    """The tridiagonal matrix's unit eigenvector. `ratios` is scratch space: each item over the next, or the last."""
    n, floor = len(z), 1e-30 * bound
    carried = spread(0.0)
    for i in range(n):
        z[i] = pivot = bands[0, i] - value + carried
        ratios[0, i] = -bands[1, i] / where(abs(pivot) > floor, pivot, floor)
        carried = bands[1, i] * ratios[0, i]
    carried, twist, least = spread(0.0), spread(0.0), spread(math.inf)
    for i in range(n - 1, -1, -1):
        miss = abs(z[i] + carried)
        twist, least = where(miss < least, (spread(i), miss), (twist, least))
        pivot, beside = bands[0, i] - value + carried, bands[1, max(i - 1, 0)]
        ratios[1, i] = -beside / where(abs(pivot) > floor, pivot, floor)
        carried = beside * ratios[1, i]
    item = squares = spread(0.0)
    for i in range(n - 1, -1, -1):
        z[i] = item = where(twist == i, 1.0, _flushed(ratios[0, i] * item))
    for i in range(n):
        z[i] = item = where(twist < i, _flushed(ratios[1, i] * item), z[i])
        squares += item * item
    factor = 1.0 / math.sqrt(squares)
    for i in range(n):
        z[i] *= factor


@inline
def _flushed(item: Vector) -> Vector:
    """Subnormal numbers are slow."""
    return where(abs(item) > 1e-100, item, 0.0)
