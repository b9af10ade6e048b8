"""One pass over the observations gives the gradient of the reduced camera system, or a product with it.

With J the Jacobian by the cameras, and Π the projection that removes what the points can absorb, the system is JᵀΠJ.
Both a camera's step and a point's act through Y, the point in the camera's axes, so only the pixel's slopes by Y are
ever formed.
"""

from typing import NamedTuple

from ..dense.space import Vec3, apply, cross, inner, mat3, plus, put, summed, times, vec3
from ..projection.camera import Vec2, Vec4, axes, by_lens, offset, project, to_camera
from ..runtime.jit import Array, inline
from ..runtime.parallel import block_kernel
from ..runtime.simd import Vector, broadcast, lane_sum
from ..runtime.span import Span, as_lanes, section, span
from .jacobians import Linearization
from .packets import residual, share_of_tracks
from .points import Chart, chart_of, moved, vec4, whitened

POSE_UNKNOWNS = 6  # three turns, two shifts and the scale, which the lens's unknowns follow

# What the first loop over a track leaves for the second, for each packet: Y, then for u and for v the slopes by Y, the
# slope by w and the error e. The slopes by the lens's unknowns follow, in pairs.
SEEN, ACROSS, DOWN, LENS = 0, 3, 8, 13


class Sweep(NamedTuple):
    fields: Array  # the lens's unknowns
    sums: Array  # (blocks, groups, unknowns) vectors: JᵀΠe
    moves: Array  # (P, 3): the θ that absorbs most of e
    squares: Array  # (P,): |Πe|²
    scratch: Array  # (blocks, most packets, LENS + 2 fields) vectors


@block_kernel
def sweep(block: int, blocks: int, at: Linearization, factors: Array, change: Array, out: Sweep) -> None:
    """For e = factor · residuals − J `change`. `factors`, one for each track, or `change`, in lanes, may be empty."""
    first, last = share_of_tracks(at.packets.starts, block, blocks)
    sums, saved = as_lanes(out.sums)[block], as_lanes(out.scratch)[block]
    for p in range(first, last):
        if at.track_weights[p] > 0:
            chart, whitening = chart_of(at.points, p), mat3(span(at.points.whitening)[p])
            gradient = _linearize(
                at, p, chart, factors[p] if len(factors) else 0.0, as_lanes(change), span(out.fields), saved
            )
            move = apply(whitened(whitening, gradient), whitening)
            put(span(out.moves)[p], move)
            out.squares[p] = _accumulate(at, p, moved((0.0, 0.0, 0.0, 0.0), chart, move), saved, sums)


@inline
def _linearize(at: Linearization, p: int, chart: Chart, factor: float, change: Span, fields: Span, saved: Span) -> Vec3:
    """Leave the slopes and e, and give e's gradient by the point."""
    start, inliers, point = at.packets.starts[p], as_lanes(at.inliers), vec4(span(at.points.position)[p])
    by_weight = zero = broadcast(0.0, inliers[start])
    by_position = zero, zero, zero
    for k in range(start, at.packets.starts[p + 1]):
        group, row = span(at.packets.group)[k], saved[k - start]
        camera = as_lanes(at.cameras)[group]
        image = project(camera, point)
        u, v = residual(as_lanes(at.packets.xy)[k], image.pixel) if factor else (zero, zero)
        u, v = factor * u, factor * v
        for j in range(len(fields)):
            row[LENS + 2 * j], row[LENS + 2 * j + 1] = by_lens(camera, image, fields[j])
        if len(change):
            u, v = _less_change(
                u, v, image.by_seen, _pose_change(image.seen, point[3], change[group]), change[group], row
            )
        put(section(row, SEEN, ACROSS), image.seen)
        _save(section(row, ACROSS, DOWN), image.by_seen[0], image.by_weight[0], u)
        _save(section(row, DOWN, LENS), image.by_seen[1], image.by_weight[1], v)
        u, v = inliers[k] * u, inliers[k] * v
        by_seen = plus(times(u, image.by_seen[0]), v, image.by_seen[1])
        by_position = plus(by_position, 1.0, apply(by_seen, axes(camera)))
        by_weight += inner(by_seen, offset(camera)) + u * image.by_weight[0] + v * image.by_weight[1]
    gradient = summed(by_position)
    return plus(gradient, inner(gradient, vec3(chart.pivot)) + lane_sum(by_weight) * chart.pivot[3], chart.normal)


@inline
def _pose_change(seen: Vec3, weight: float, change: Span) -> Vec3:
    x, y, z = plus(cross(vec3(change), seen), change[5], seen)
    return x + weight * change[3], y + weight * change[4], z


@inline
def _less_change(u: Vector, v: Vector, by_seen: tuple[Vec3, Vec3], shift: Vec3, change: Span, row: Span) -> Vec2:
    u, v = u - inner(by_seen[0], shift), v - inner(by_seen[1], shift)
    for j in range(len(change) - POSE_UNKNOWNS):
        u, v = u - row[LENS + 2 * j] * change[POSE_UNKNOWNS + j], v - row[LENS + 2 * j + 1] * change[POSE_UNKNOWNS + j]
    return u, v


@inline
def _save(out: Span, by_seen: Vec3, by_weight: Vector, error: Vector) -> None:
    (out[0], out[1], out[2]), out[3], out[4] = by_seen, by_weight, error


@inline
def _accumulate(at: Linearization, p: int, move: Vec4, saved: Span, sums: Span) -> float:
    """Add up the slopes times what the point's `move` leaves of e. Gives the squares of that."""
    start, inliers, point_weight = at.packets.starts[p], as_lanes(at.inliers), span(at.points.position)[p, 3]
    squares = broadcast(0.0, inliers[start])
    for k in range(start, at.packets.starts[p + 1]):
        group, row, weight = span(at.packets.group)[k], saved[k - start], at.track_weights[p] * inliers[k]
        shift, own = to_camera(as_lanes(at.cameras)[group], move), sums[group]
        seen, across, down = vec3(row), section(row, ACROSS, DOWN), section(row, DOWN, LENS)
        u = across[4] - inner(vec3(across), shift) - across[3] * move[3]
        v = down[4] - inner(vec3(down), shift) - down[3] * move[3]
        squares += weight * (u * u + v * v)
        u, v = weight * u, weight * v
        by_seen = plus(times(u, vec3(across)), v, vec3(down))
        put(own, plus(vec3(own), 1.0, cross(seen, by_seen)))
        own[3] += point_weight * by_seen[0]
        own[4] += point_weight * by_seen[1]
        own[5] += inner(by_seen, seen)
        for j in range(len(own) - POSE_UNKNOWNS):
            own[POSE_UNKNOWNS + j] += row[LENS + 2 * j] * u + row[LENS + 2 * j + 1] * v
    return lane_sum(squares)
