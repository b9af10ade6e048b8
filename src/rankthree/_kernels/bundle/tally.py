"""Sums over an estimate's observations, by frame and by track."""

from typing import NamedTuple

from ..projection.camera import CENTER_X, CENTER_Y, PLACED, Vec2, project
from ..runtime.jit import Array, inline, kernel
from ..runtime.parallel import block_kernel
from ..runtime.simd import LANES, Vector, broadcast, lane_sum, where
from ..runtime.span import Span, as_lanes, load, local_zeros, span
from .packets import Packets, residual, share_of_tracks
from .points import vec4

TWO_VECTORS = 2 * LANES

FRAME_SUMS = 7  # of `frame_terms`


class Residuals(NamedTuple):
    by_frame: Array  # (blocks, groups, FRAME_SUMS) vectors, over the inliers of the chosen tracks
    inlier_squares: Array  # (P,)
    all_squares: Array  # (P,): of every observation in a placed frame
    products: Array  # (P,): of the residuals of inliers in neighbouring frames
    pairs: Array  # (P,): the mean of those same residuals' squares, summed likewise


@kernel
def add_by_frame(packets: Packets, lanes: Array, rows: Array, out: Array) -> None:
    """Add up the `lanes` of the tracks in `rows`. If `lanes` is empty, count their observations."""
    xy, totals = as_lanes(packets.xy), as_lanes(out)
    for p in rows:
        for k in range(packets.starts[p], packets.starts[p + 1]):
            totals[span(packets.group)[k]] += (
                as_lanes(lanes)[k] if len(lanes) else where(xy[k, 0] == xy[k, 0], 1.0, 0.0)
            )


@kernel
def add_by_track(packets: Packets, lanes: Array, by_frame: Array, out: Array) -> None:
    """Add up each track's `lanes`, each times its frame's value."""
    values = as_lanes(by_frame)
    for p in range(len(out)):
        total = broadcast(0.0, values[0])
        for k in range(packets.starts[p], packets.starts[p + 1]):
            total += as_lanes(lanes)[k] * values[span(packets.group)[k]]
        out[p] = lane_sum(total)


@kernel
def find_ends(packets: Packets, inliers: Array, rows: Array, out: Array) -> None:
    """The frames of the first and the last inlier of the tracks in `rows`, each of which must have one."""
    for k in range(len(rows)):
        first, last = LANES * packets.starts[rows[k]], LANES * packets.starts[rows[k] + 1] - 1
        while not inliers[first]:
            first += 1
        while not inliers[last]:
            last -= 1
        out[0, k] = LANES * packets.group[first // LANES] + first % LANES
        out[1, k] = LANES * packets.group[last // LANES] + last % LANES


@inline
def frame_terms(camera: Span, pixel: Vec2, u: Vector, v: Vector, weight: Vector) -> tuple[Vector, ...]:
    """Of a residual (u, v) at (x, y): its weight, u² + v², x, y, x² + y², and the moments of a stretch and a shear."""
    x, y = pixel[0] - camera[CENTER_X], pixel[1] - camera[CENTER_Y]
    return weight, u * u + v * v, x, y, x * x + y * y, u * x - v * y, u * y + v * x


@block_kernel
def add_residuals(
    block: int,
    blocks: int,
    packets: Packets,
    cameras: Array,
    points: Array,
    inliers: Array,
    chosen: Array,
    out: Residuals,
) -> None:
    first, last = share_of_tracks(packets.starts, block, blocks)
    by_frame, row = as_lanes(out.by_frame)[block], local_zeros(3, TWO_VECTORS)
    for p in range(first, last):
        inlying = everything = products = pairs = broadcast(0.0, by_frame[0, 0])
        for k in range(packets.starts[p], packets.starts[p + 1]):
            camera, weight = as_lanes(cameras)[span(packets.group)[k]], as_lanes(inliers)[k]
            pixel = project(camera, vec4(span(points)[p])).pixel
            u, v = residual(as_lanes(packets.xy)[k], pixel)
            square = u * u + v * v
            everything += where(camera[PLACED] > 0.0, square, 0.0)
            inlying += where(weight > 0.0, square, 0.0)
            if chosen[p]:
                sums = by_frame[span(packets.group)[k]]
                for j, term in enumerate(frame_terms(camera, pixel, u, v, weight)):
                    sums[j] += where(weight > 0.0, term, 0.0)
            as_lanes(row)[0, 0], as_lanes(row)[1, 0], as_lanes(row)[2, 0] = u, v, weight
            next_u, next_v, both = load(row[0], 1, u), load(row[1], 1, u), weight * load(row[2], 1, u)
            products += where(both > 0.0, u * next_u + v * next_v, 0.0)
            pairs += where(both > 0.0, 0.5 * (square + next_u * next_u + next_v * next_v), 0.0)
        out.inlier_squares[p], out.all_squares[p] = lane_sum(inlying), lane_sum(everything)
        out.products[p], out.pairs[p] = lane_sum(products), lane_sum(pairs)
