"""One matrix under many ridges, or a wide one under none, by Eldén's method (1977).

Reflections on both sides make the matrix bidiagonal, once. A ridge then costs a rotation or two for each unknown, with
a problem in each SIMD lane. The matrix is held with its longer side along the rows, as P L Qᵀ with L lower bidiagonal.
A tall one's Lᵀ is upper bidiagonal, and so is a wide one's L in reverse order.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dense.reflectors import make_reflector, undo_reflections
from ..dense.vectors import add_multiple, dot
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.simd import LANES, Vector, in_lane, spread, where, with_lane
from ..runtime.span import Span, as_lanes, flattened, span
from .reduce import LARGEST, SMALLEST, side_in_range


class Scratch(NamedTuple):
    rows: Array  # the matrix, and then Q's reflectors
    left: Array  # P's reflectors
    bands: Array
    row: Array
    sides: Array  # as the bidiagonal problem has them, followed by the squares that no x can explain
    lanes: Array  # three rows of vectors


@kernel
def solve_by_bidiagonal(a: Array, b: Array, picks: Array, ridges: Array, limit: float, x: Array, rss: Array) -> bool:
    """For each matrix, problem k has its side `picks[k]` and the ridge `ridges[k]`. Tells whether all were solved.

    One that is out of range, or whose squared condition number may be over `limit`, gets NaN for its `rss`.
    """
    count, m, n = a.shape
    short, long = min(m, n), max(m, n)
    scratch = Scratch(
        np.empty((short, long)),
        np.empty((short, short)),
        np.zeros((2, short)),
        np.empty(long),
        np.empty((b.shape[1], short + 1)),
        np.empty((3, n * LANES)),
    )
    is_all_solved = True
    for k in range(count):
        squares = np.zeros(n)
        for i in range(m):
            for j in range(n):
                squares[j] -= a[k, i, j] ** 2
        order = np.argsort(squares)  # with the long columns first, the short ones keep their digits
        matrix, sides, out = span(a)[k], span(b)[k], (span(x)[k], span(rss)[k])
        is_all_solved &= _solve_all(matrix, sides, span(picks), span(ridges), limit, order, scratch, *out)
    return is_all_solved


@step
def _solve_all(
    a: Span, b: Span, picks: Span, ridges: Span, limit: float, order: Array, scratch: Scratch, x: Span, rss: Span
) -> bool:
    (m, n), rows, size = a.shape, span(scratch.rows), dot(flattened(a), flattened(a))
    if not SMALLEST**2 < size < LARGEST**2:
        rss[:] = math.nan
        return False
    for i in range(m):
        for j, column in enumerate(span(order)):
            rows[(i, j) if m < n else (j, i)] = a[i, column]
    _bidiagonalize(rows, span(scratch.left), span(scratch.bands), span(scratch.row))
    for k, side in enumerate(b):
        _reflect_side(side, m < n, scratch, span(scratch.sides)[k])

    is_all_solved, y = True, as_lanes(scratch.lanes)[0]
    for first in range(0, len(x), LANES):
        some = min(LANES, len(x) - first)
        ridge, squares, inverse = _solve_tile(picks[first : first + some], ridges[first : first + some], m < n, scratch)
        is_solved = ((size + ridge) * inverse < limit) & (ridge < LARGEST**2) & (squares < math.inf)
        for lane in range(some):
            for j, column in enumerate(span(order)):
                x[first + lane, column] = in_lane(y[j], lane)
            rss[first + lane] = in_lane(where(is_solved, squares, math.nan), lane)
            is_all_solved &= in_lane(is_solved, lane)
    return is_all_solved


@step
def _bidiagonalize(rows: Span, left: Span, bands: Span, scratch: Span) -> None:
    """`bands` get L's diagonal, and what lies under it."""
    for k in range(len(rows)):
        v, u = rows[k][k:], left[k][k + 1 :]
        bands[0, k] = make_reflector(v, dot(v, v))
        if not len(u):
            break
        for i in range(len(u)):
            row = rows[k + 1 + i][k:]
            add_multiple(row, -dot(row, v), v)
            u[i] = row[0]
        bands[1, k] = make_reflector(u, dot(u, u))
        total = scratch[k + 1 :]
        total[:] = 0.0
        for i, factor in enumerate(u):
            add_multiple(total, factor, rows[k + 1 + i][k + 1 :])
        for i, factor in enumerate(u):
            add_multiple(rows[k + 1 + i][k + 1 :], -factor, total)


@inline
def _reflect_side(side: Span, is_wide: bool, scratch: Scratch, out: Span) -> None:
    c, short = span(scratch.row)[: len(side)], len(scratch.rows)
    c[:] = side
    reflectors, offset = (span(scratch.left), 1) if is_wide else (span(scratch.rows), 0)
    for k in range(short - offset):
        v, part = reflectors[k][k + offset :], c[k + offset :]
        add_multiple(part, -dot(v, part), v)
    out[:short] = c[:short]
    size = 0.0
    for item in side:
        size += abs(item)
    out[short] = dot(c[short:], c[short:]) if side_in_range(size) else math.nan


@inline
def _picked(sides: Span, picks: Span, column: int) -> Vector:
    items = spread(0.0)
    for lane in range(LANES):
        items = with_lane(items, lane, sides[picks[min(lane, len(picks) - 1)], column])
    return items


@inline
def _solve_tile(picks: Span, ridges: Span, is_wide: bool, scratch: Scratch) -> tuple[Vector, Vector, Vector]:
    """Leave the solutions in the first row of lanes. Gives the ridges, `rss`, and the squared norm of the inverse."""
    bands, sides, lanes = span(scratch.bands), span(scratch.sides), as_lanes(scratch.lanes)
    y, short = lanes[0], bands.shape[1]
    ridge = spread(0.0)
    for lane in range(LANES):
        ridge = with_lane(ridge, lane, ridges[min(lane, len(ridges) - 1)])
    y[:] = 0.0
    for i in range(short):
        y[i] = _picked(sides, picks, i)
    inverse = _solve_damped(bands, is_wide, ridge, y, lanes[1], lanes[2])

    squares = _picked(sides, picks, short)
    for i in range(short):
        miss = bands[0, i] * y[i] - _picked(sides, picks, i)
        if is_wide and i > 0:
            miss += bands[1, i - 1] * y[i - 1]
        if not is_wide and i + 1 < short:
            miss += bands[1, i] * y[i + 1]
        squares += miss * miss
    if not is_wide:
        undo_reflections(span(scratch.left), 1, y)
        return ridge, squares, inverse
    undo_reflections(span(scratch.rows), 0, y)
    # With a ridge, the directions that A does not see count in the rank too.
    return ridge, where(ridge > 0.0, squares, 0.0 * squares), where(ridge > 0.0, max(1.0 / ridge, inverse), inverse)


@step
def _solve_damped(bands: Span, is_reversed: bool, ridge: Vector, y: Span, reciprocals: Span, beside: Span) -> Vector:
    """Rotate the ridge's rows into the bidiagonal, and solve for the right-hand side in `y`. Gives |R⁻¹|²."""
    size = bands.shape[1]
    damping, carried = math.sqrt(ridge), spread(0.0)  # the row that is still to go in, and its right-hand side
    for k in range(size):
        i = size - 1 - k if is_reversed else k
        following = bands[1, i - is_reversed] if k + 1 < size else 0.0
        reciprocals[i] = reciprocal = 1.0 / math.sqrt(bands[0, i] ** 2 + damping * damping)
        cosine, sine = bands[0, i] * reciprocal, damping * reciprocal
        beside[i] = cosine * following
        y[i], carried = cosine * y[i] + sine * carried, cosine * carried - sine * y[i]
        fill = -sine * following
        damping = math.sqrt(fill * fill + ridge)
        carried = where(damping > 0.0, carried * fill / damping, 0.0)
    item = squares = total = spread(0.0)
    for k in range(size - 1, -1, -1):
        i = size - 1 - k if is_reversed else k
        y[i] = item = (y[i] - beside[i] * item) * reciprocals[i]
        squares = (1.0 + beside[i] * beside[i] * squares) * reciprocals[i] * reciprocals[i]
        total += squares
    return total
