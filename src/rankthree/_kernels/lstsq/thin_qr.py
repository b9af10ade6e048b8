"""A = QR with Q formed, by Gram–Schmidt, which projects again where the first projection has cancelled."""

import math

import numpy as np

from ..dense.vectors import add_multiple, dot, rescale
from ..runtime.jit import Array, kernel, step
from ..runtime.simd import LANES
from ..runtime.span import Span, as_lanes, span
from .reduce import columns_in_range
from .strips import inverse_squares

KEPT_ENOUGH = 0.5  # of a column's squares


@kernel
def thin_qr(qt: Array, r: Array) -> float:
    """`qt` comes in as Aᵀ, and `r` as zeros. Gives `reduce.inverse_size`, or NaN if a column is out of range."""
    return _factor(span(qt), span(r), np.empty(len(r)), np.empty(len(r) * LANES))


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
