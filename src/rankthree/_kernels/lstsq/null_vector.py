"""The unit x that minimises |R x|, for a triangle per SIMD lane, by one-sided Jacobi on R's columns."""

import math

import numpy as np

from ..dense.jacobi import orthogonalize_rows
from ..runtime.jit import Array, kernel, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, in_lane
from ..runtime.span import Span, as_lanes, span

# Components this close to the largest count as tied for the sign rule, so rounding does not decide it.
TIE = 1 - 1e-6


@block_kernel
def null_vectors(block: int, blocks: int, triangles: Array, x: Array, values: Array) -> None:
    """`values` get the smallest singular value, the next one, and the largest; NaN if R is not finite."""
    n = x.shape[1]
    rows, squares, peaks = np.empty((n, 2 * n * LANES)), np.empty(n * LANES), np.empty(LANES)
    start, stop = share((len(x) + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(span(triangles), tile * LANES, span(x), span(values), rows, squares, peaks)


@step
def _solve_tile(triangles: Span, first: int, x: Span, values: Span, rows: Array, squares: Array, peaks: Array) -> None:
    lanes = min(LANES, len(x) - first)
    for lane in range(LANES):
        peaks[lane] = _load(triangles[first + min(lane, lanes - 1)], span(rows), lane)
    orthogonalize_rows(as_lanes(rows), len(rows), as_lanes(squares))
    for lane in range(lanes):
        _store(as_lanes(rows), as_lanes(squares), lane, peaks[lane], x[first + lane], values[first + lane])


@step
def _load(triangle: Span, rows: Span, lane: int) -> float:
    """Fill one lane with [Rᵀ / peak | I], and give the peak."""
    n, peak, probe = len(rows), 1e-300, 0.0
    for i in range(n):
        for j in range(i, n):
            peak, probe = max(peak, abs(triangle[i, j])), probe + 0 * triangle[i, j]
    factor = 1 / peak
    for j in range(n):
        for i in range(n):
            rows[j, i * LANES + lane] = factor * triangle[i, j]
            rows[j, (n + i) * LANES + lane] = 1.0 if i == j else 0.0
    return peak + probe


@step
def _store(rows: Span, squares: Span, lane: int, peak: float, x: Span, values: Span) -> None:
    n, best, least, second, largest = len(x), 0, math.inf, math.inf, 0.0
    for j in range(n):
        square = in_lane(squares[j], lane)
        if square < least:
            best, least, second = j, square, least
        else:
            second = min(second, square)
        largest = max(largest, square)
    values[0], values[1], values[2] = peak * math.sqrt(least), peak * math.sqrt(second), peak * math.sqrt(largest)
    for j in range(n):
        x[j] = in_lane(rows[best, n + j], lane) + 0 * peak
    normalize_with_sign(x)


@step
def normalize_with_sign(x: Span) -> None:
    """Scale to unit length, with the first of the largest components positive."""
    largest = total = 0.0
    for j in range(len(x)):
        largest, total = max(largest, abs(x[j])), total + x[j] ** 2
    leader = 0
    while abs(x[leader]) < TIE * largest:
        leader += 1
    factor = math.copysign(1 / math.sqrt(total), x[leader])
    for j in range(len(x)):
        x[j] *= factor


@kernel
def normalize_rows(vectors: Array) -> None:
    for row in range(len(vectors)):
        normalize_with_sign(span(vectors)[row])
