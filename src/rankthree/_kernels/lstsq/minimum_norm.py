"""The shortest solutions of equations [R S | c] on unit columns, where R is a regular triangle.

They become y + T z = g, in the basic unknowns y and the free ones z. The norm that is minimised is that of the
unknowns in their own units, and unknowns change sides until T is small in those, so that little can cancel.
"""

import math

import numpy as np

from ..dense.vectors import add_multiple, dot, fill, rescale, rotate
from ..runtime.jit import Array, compact, kernel, step
from ..runtime.span import Span, section, span

LARGEST_ITEM = 2.0  # of T. An exchange multiplies the basis's volume by more than this, so the exchanges end


@kernel
def minimum_norm_kernel(rows: Array, order: Array, norms: Array, noise: float, x: Array) -> None:
    _with_scratch(rows, order, norms, noise, x, np.empty(len(norms)))


@step
def _with_scratch(rows: Array, order: Array, norms: Array, noise: float, x: Array, scratch: Array) -> None:
    minimum_norm(span(rows), span(order), span(norms), noise, span(x), span(scratch))


@compact
def minimum_norm(rows: Span, order: Span, norms: Span, noise: float, x: Span, scratch: Span) -> None:
    """Fill `x`, (k, n). Column j of `rows` belongs to the unknown `order[j]`, and was divided by that one's norm."""
    rank, n = len(rows), len(order)
    _solve_for_basic(rows, n, n + len(x), noise)
    while _exchange(rows, order, norms, noise, n + len(x)):
        pass
    for i in range(rank):
        for j in range(rank, n + len(x)):
            rows[i, j] = rows[i, j] * (norms[order[j]] if j < n else 1.0) / norms[order[i]]
    _factor(rows, n, section(scratch, 0, rank))
    for k in range(len(x)):
        _shortest(rows, n + k, section(scratch, 0, n))
        for j in range(n):
            x[k, order[j]] = scratch[j]


@step
def _solve_for_basic(rows: Span, n: int, stop: int, noise: float) -> None:
    """[S | c] becomes [T | g].

    Items within `noise` become zero. Otherwise the rounding between two large twin columns would pass for a cheap
    way to do the work of a small one.
    """
    rank = len(rows)
    for i in range(rank - 1, -1, -1):
        row = section(rows[i], rank, stop)
        for k in range(rank - 1, i, -1):
            add_multiple(row, -rows[i, k], section(rows[k], rank, stop))
        for j in range(n - rank):
            if abs(row[j]) <= noise:
                row[j] = 0.0
        rescale(row, 1 / rows[i, i], row)


@compact
def _exchange(rows: Span, order: Span, norms: Span, noise: float, stop: int) -> bool:
    """One Gauss–Jordan step on T's largest item in the unknowns' own units. False if none is needed."""
    rank, n = len(rows), len(order)
    largest, row, column = LARGEST_ITEM, -1, -1
    for i in range(rank):
        for j in range(rank, n):
            if abs(rows[i, j]) * norms[order[j]] > largest * norms[order[i]]:
                largest, row, column = abs(rows[i, j]) * norms[order[j]] / norms[order[i]], i, j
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


@step
def _factor(rows: Span, n: int, column: Span) -> None:
    """R gives way to the Cholesky factor of I + T Tᵀ, into which each column of T is rotated."""
    rank = len(rows)
    for i in range(rank):
        fill(section(rows[i], i, rank), 0.0)
        rows[i, i] = 1.0
    for j in range(rank, n):
        for i in range(rank):
            column[i] = rows[i, j]
        for i in range(rank):
            reciprocal = 1 / math.sqrt(rows[i, i] ** 2 + column[i] ** 2)
            cosine, sine = rows[i, i] * reciprocal, column[i] * reciprocal
            rotate(section(rows[i], i, rank), section(column, i, rank), cosine, sine)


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
