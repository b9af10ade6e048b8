"""A = QR with Q formed, by Gram–Schmidt, which projects again where the first projection has cancelled."""

import math
from typing import NamedTuple

import numpy as np

from ..dense.vectors import add_multiple, dot, rescale, total
from ..runtime.jit import Array, kernel, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES
from ..runtime.span import Span, as_lanes, flattened, span
from .reduce import columns_in_range
from .strips import inverse_squares

KEPT_ENOUGH = 0.5  # of a column's squares


class Limits(NamedTuple):
    """On squares of Frobenius norms."""

    scaled_inverse: float  # on `reduce.inverse_size`
    inverse: float
    condition: float  # on |A|² |A⁺|²


@kernel
def thin_qr(qt: Array, r: Array) -> float:
    """`qt` comes in as Aᵀ, and `r` as zeros. Gives `reduce.inverse_size`, or NaN if a column is out of range."""
    return _factor(span(qt), span(r), np.empty(len(r)), np.empty(len(r) * LANES))


@block_kernel
def thin_inverses(block: int, blocks: int, stack: Array, limits: Limits, is_solved: Array) -> None:
    """Each matrix of the `stack` comes in as Aᵀ, and leaves as A⁺ = R⁻¹Qᵀ. It `is_solved` if it is within `limits`."""
    n = stack.shape[1]
    r, sizes, strip = np.empty((n, n)), np.empty(n), np.empty(n * LANES)
    start, stop = share(len(stack), block, blocks)
    for k in range(start, stop):
        is_solved[k] = _invert(span(stack)[k], limits, r, sizes, strip)


@step
def _invert(rows: Span, limits: Limits, triangle: Array, sizes: Array, strip: Array) -> bool:
    r = span(triangle)
    r[:] = 0.0
    if not _factor(rows, r, sizes, strip) < limits.scaled_inverse:
        return False
    for i in range(len(r) - 1, -1, -1):
        for k in range(i + 1, len(r)):
            add_multiple(rows[i], -r[i, k], rows[k])
        rescale(rows[i], 1 / r[i, i], rows[i])
    squares = dot(flattened(rows), flattened(rows))
    return squares < limits.inverse and total(span(sizes)) * squares < limits.condition


@step
def _factor(qt: Span, r: Span, sizes: Array, strip: Array) -> float:
    for j in range(len(r)):
        column = qt[j]
        sizes[j] = squares = dot(column, column)
        for _ in range(2):
            for i in range(j):
                part = dot(qt[i], column)
                add_multiple(column, -part, qt[i])
                r[i, j] += part
            before, squares = squares, dot(column, column)
            if squares > KEPT_ENOUGH * before:
                break
        r[j, j] = math.sqrt(squares)
        rescale(column, 1 / r[j, j], column)
    return inverse_squares(r, span(sizes), as_lanes(strip)) if columns_in_range(span(sizes), len(r)) else math.nan
