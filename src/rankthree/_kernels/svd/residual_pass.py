"""One read of the tracks gives every sum over the residuals E = W − M S that the verdict needs."""

import numpy as np

from ..dense.space import Vec3, vec3
from ..runtime.jit import Array, inline
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import Vector, broadcast, lane_count, lane_sum
from ..runtime.span import Span, as_vectors, span
from .rows import Pair, Rows, open_pair, prefetch_following, read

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
    rows, total = (vec3(camera[0]), vec3(camera[1])), broadcast(0.0, points[0, 0])
    for p in range(pair.whole):
        prefetch_following(pair, 2 * p)
        total += _add_residuals(read(pair, p), rows, points, p, by_track, moments)
    if pair.whole < len(by_track):
        total += _add_residuals(pair.tails, rows, points, pair.whole, by_track, moments)
    return lane_sum(total)


@inline
def _add_residuals(
    seen: tuple[Vector, Vector], camera: tuple[Vec3, Vec3], points: Span, p: int, by_track: Span, moments: Span
) -> Vector:
    (x, y), point = seen, (points[0, p], points[1, p], points[2, p])
    for k in range(3):
        x, y = x - point[k] * camera[0][k], y - point[k] * camera[1][k]
    group = p % (GROUPS // lane_count(x))
    for k in range(3):
        moments[k, group] += x * point[k]
        moments[3 + k, group] += y * point[k]
    squares = x * x + y * y
    by_track[p] += squares
    return squares
