"""One read of W gives both Y = V Wᵀ and Z = Y W.

A pair of rows is multiplied by the basis V and then, while it is still in cache, added into Z with
the weights just found. Each sweep prefetches half of the next pair, so memory never idles: that takes
a pass from 2.0 plain reads to 1.5. Bases come in threes, which fill the sixteen AVX2 registers.
"""

import numpy as np

from .jit import Array, inline
from .parallel import block_kernel, share
from .rows import Pair, Rows, open_pair, prefetch_following, read
from .simd import broadcast, lane_sum
from .span import Span, as_vectors, section, span

# Vectors summed in working precision before the total moves to float64.
RUN = 256


@block_kernel
def fused_pass(block: int, blocks: int, rows: Rows, v: Array, y: Array, z: Array, sums: Array) -> None:
    """Add to `y[:len(v)]`, to `z[block]`, and to each row's sum and sum of squares in `sums`.

    Further rows of `y` hold the caller's own weights, which go into `z` as they are.
    """
    stage = np.empty((2, rows.width), rows.data.dtype)
    start, stop = share((rows.height + 1) // 2, block, blocks)
    for index in range(start, stop):
        _pass_over_pair(rows, index, stage, as_vectors(v), span(y), as_vectors(z)[block], span(sums))


@inline
def _pass_over_pair(rows: Rows, index: int, stage: Array, v: Span, y: Span, z: Span, sums: Span) -> None:
    pair, row = open_pair(rows, index, stage, z[0, 0]), 2 * index
    for k in range(0, len(v), 3):
        for start in range(0, v.shape[1], RUN):
            a, b = _project(pair, section(v, k, k + 3), start, min(start + RUN, v.shape[1]))
            _add_to_column(section(y, k, k + 3), row, a[:3], b[:3])
            if k == 0:
                _add_to_column(sums, row, a[3:], b[3:])
    for k in range(0, len(z), 3):
        a_weights = y[k, row], y[k + 1, row], y[k + 2, row]
        b_weights = y[k, row + 1], y[k + 1, row + 1], y[k + 2, row + 1]
        if row + 1 == rows.height:
            b_weights = 0.0, 0.0, 0.0
        _spread(pair, a_weights, b_weights, section(z, k, k + 3))


@inline
def _project(pair: Pair, v: Span, start: int, stop: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """For each row: its products with the three rows of `v`, its sum, and its sum of squares."""
    a0 = a1 = a2 = a_sum = a_squares = b0 = b1 = b2 = b_sum = b_squares = broadcast(0.0, v[0, 0])
    for j in range(start, stop):
        prefetch_following(pair, j)
        a, b = read(pair, j)
        v0, v1, v2 = v[0, j], v[1, j], v[2, j]
        a0, a1, a2, a_sum, a_squares = a0 + a * v0, a1 + a * v1, a2 + a * v2, a_sum + a, a_squares + a * a
        b0, b1, b2, b_sum, b_squares = b0 + b * v0, b1 + b * v1, b2 + b * v2, b_sum + b, b_squares + b * b
    return (
        (lane_sum(a0), lane_sum(a1), lane_sum(a2), lane_sum(a_sum), lane_sum(a_squares)),
        (lane_sum(b0), lane_sum(b1), lane_sum(b2), lane_sum(b_sum), lane_sum(b_squares)),
    )


@inline
def _add_to_column(out: Span, column: int, a: tuple[float, ...], b: tuple[float, ...]) -> None:
    for k in range(len(a)):
        out[k, column] += a[k]
        out[k, column + 1] += b[k]


@inline
def _spread(pair: Pair, a_weights: tuple[float, ...], b_weights: tuple[float, ...], z: Span) -> None:
    length = z.shape[1]
    for j in range(length):
        prefetch_following(pair, length + j)
        a, b = read(pair, j)
        for k in range(3):
            z[k, j] = z[k, j] + a * a_weights[k] + b * b_weights[k]
