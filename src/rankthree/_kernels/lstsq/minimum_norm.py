"""The shortest solutions of equations [R S | c] on unit columns, where R is a regular triangle.

They become y + T z = g, in the basic unknowns y and the free ones z. The norm that is minimised is that of the
unknowns in their own units, and unknowns change sides until T is small in those, so that little can cancel.
"""

import math

import numpy as np

from ..dense.vectors import add_multiple, dot, fill
from ..runtime.jit import Array, compact, kernel, step
from ..runtime.simd import LANES, lane_sum, spread, with_lane
from ..runtime.span import Span, as_lanes, as_numbers, section, span
from .strips import load_strip, substitute_strip

LARGEST_ITEM = 2.0  # of T. An exchange multiplies the basis's volume by more than this, so the exchanges end


@kernel
def minimum_norm_kernel(rows: Array, order: Array, norms: Array, noise: float, x: Array) -> None:
    _with_scratch(rows, order, norms, noise, x, np.empty(len(norms) * LANES))


@step
def _with_scratch(rows: Array, order: Array, norms: Array, noise: float, x: Array, scratch: Array) -> None:
    minimum_norm(span(rows), span(order), span(norms), noise, span(x), as_lanes(scratch))


@compact
def minimum_norm(rows: Span, order: Span, norms: Span, noise: float, x: Span, strip: Span) -> None:
    """Fill `x`, (k, n). Column j of `rows` belongs to the unknown `order[j]`, and was divided by that one's norm.

    `strip` is scratch space for n vectors.
    """
    rank, n = len(rows), len(order)
    _solve_for_basic(rows, n, n + len(x), noise, section(strip, 0, rank))
    while _exchange(rows, order, norms, noise, n + len(x)):
        pass
    for i in range(rank):
        for j in range(rank, n + len(x)):
            rows[i, j] = rows[i, j] * (norms[order[j]] if j < n else 1.0) / norms[order[i]]
    _factor(rows, n, section(strip, 0, rank))
    scratch = as_numbers(strip)
    for k in range(len(x)):
        _shortest(rows, n + k, section(scratch, 0, n))
        for j in range(n):
            x[k, order[j]] = scratch[j]


@compact
def _solve_for_basic(rows: Span, n: int, stop: int, noise: float, strip: Span) -> None:
    """[S | c] becomes [T | g].

    Items within `noise` become zero. Otherwise the rounding between two large twin columns would pass for a cheap
    way to do the work of a small one.
    """
    items = as_numbers(strip)
    for first in range(len(rows), stop, LANES):
        noises = spread(0.0)
        for lane in range(min(LANES, n - first)):
            noises = with_lane(noises, lane, noise)
        load_strip(rows, first, stop, strip)
        substitute_strip(rows, noises, strip)
        for lane in range(min(LANES, stop - first)):
            for i in range(len(rows)):
                rows[i, first + lane] = items[i * LANES + lane]


@compact
def _exchange(rows: Span, order: Span, norms: Span, noise: float, stop: int) -> bool:
    """One Gauss–Jordan step on T's largest item in the unknowns' own units. False if none is needed."""
    rank, n = len(rows), len(order)
    largest, row, column = LARGEST_ITEM, -1, -1
    for i in range(rank):
        peak = 0.0
        for j in range(rank, n):
            peak = max(peak, abs(rows[i, j]) * norms[order[j]])
        if peak > largest * norms[order[i]]:
            largest, row, column = peak / norms[order[i]], i, rank
            while abs(rows[i, column]) * norms[order[column]] != peak:
                column += 1
    if row < 0:
        return False
    order[row], order[column] = order[column], order[row]
    pivot, rows[row, column] = rows[row, column], 1.0
    for j in range(rank, stop):
        rows[row, j] /= pivot
    for i in range(rank):
        if i != row:
            factor, rows[i, column] = rows[i, column], 0.0
            for j in range(rank, stop):
                item = rows[i, j] - factor * rows[row, j]
                rows[i, j] = 0.0 if j < n and abs(item) <= noise * abs(rows[i, j]) else item
    return True


@compact
def _factor(rows: Span, n: int, strip: Span) -> None:
    """R gives way to the Cholesky factor of I + T Tᵀ, into which T's columns are reflected a strip at a time."""
    rank = len(rows)
    for i in range(rank):
        fill(section(rows[i], i, rank), 0.0)
        rows[i, i] = 1.0
    for first in range(rank, n, LANES):
        load_strip(rows, first, n, strip)
        for i, row in enumerate(rows):
            v, diagonal = strip[i], row[i]
            row[i] = norm = math.sqrt(diagonal * diagonal + lane_sum(v * v))
            reciprocal, back = 1 / norm, v * (1 / (diagonal + norm))
            for j in range(i + 1, rank):
                old = row[j]
                row[j] = new = (diagonal * old + lane_sum(v * strip[j])) * reciprocal
                strip[j] -= (old + new) * back


@step
def _shortest(rows: Span, side: int, out: Span) -> None:
    """z = Tᵀ (I + T Tᵀ)⁻¹ g. Then y = g − T z, which meets the equations whatever the rounding in z."""
    rank, n = len(rows), len(out)
    y, z = section(out, 0, rank), section(out, rank, n)
    for i in range(rank):
        y[i] = rows[i, side]
    for i in range(rank):
        y[i] /= rows[i, i]
        add_multiple(section(y, i + 1, rank), -y[i], section(rows[i], i + 1, rank))
    fill(z, 0.0)
    for i in range(rank - 1, -1, -1):
        y[i] = (y[i] - dot(section(y, i + 1, rank), section(rows[i], i + 1, rank))) / rows[i, i]
        add_multiple(z, y[i], section(rows[i], rank, n))
    for i in range(rank):
        y[i] = rows[i, side] - dot(z, section(rows[i], rank, n))
