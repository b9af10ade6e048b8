"""One read of the tracks gives every sum over the residuals E = W − M S that the verdict needs."""

import numpy as np

from .jit import Array, inline
from .parallel import block_kernel, share
from .rows import Pair, Rows, open_pair, prefetch_following, read
from .simd import broadcast, lane_count, lane_sum
from .span import Span, as_vectors, span

# Track p belongs to group p % GROUPS, so a group is a vector lane and costs no extra sweep.
GROUPS = 16


@block_kernel
def residual_pass(
    block: int, blocks: int, rows: Rows, motion: Array, shape: Array, sums: tuple[Array, Array, Array]
) -> None:
    """Add up E² by frame, E² by track for this block, and E Sᵀ by frame and group, (F, 6, GROUPS)."""
    by_frame, by_track, moments = sums
    stage = np.empty((2, rows.width), rows.data.dtype)
    points = as_vectors(shape)
    start, stop = share(rows.height // 2, block, blocks)
    for frame in range(start, stop):
        pair = open_pair(rows, frame, stage, points[0, 0])
        by_frame[frame] = _sweep(
            pair, span(motion)[frame], points, as_vectors(by_track)[block], as_vectors(moments)[frame]
        )


@inline
def _sweep(pair: Pair, camera: Span, points: Span, by_track: Span, moments: Span) -> float:
    i0, i1, i2, j0, j1, j2 = camera[0, 0], camera[0, 1], camera[0, 2], camera[1, 0], camera[1, 1], camera[1, 2]
    total = broadcast(0.0, points[0, 0])
    group_vectors = GROUPS // lane_count(total)
    for p in range(len(by_track)):
        prefetch_following(pair, 2 * p)
        x, y = read(pair, p)
        point = points[0, p], points[1, p], points[2, p]
        x = x - point[0] * i0 - point[1] * i1 - point[2] * i2
        y = y - point[0] * j0 - point[1] * j1 - point[2] * j2
        squares = x * x + y * y
        total += squares
        by_track[p] += squares
        for k in range(3):
            moments[k, p % group_vectors] += x * point[k]
            moments[3 + k, p % group_vectors] += y * point[k]
    return lane_sum(total)
