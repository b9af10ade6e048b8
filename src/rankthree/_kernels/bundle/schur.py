"""The reduced camera system as a band matrix, with the shared unknowns of the lens as its border.

Its nodes are single frames, or else runs of whole groups of frames that move together along a few modes. A track that
is longer than the band is cut into pieces, so that lasting tracks and closed loops cause no fill-in.
"""

from typing import NamedTuple

from ..dense.band import subtract_square
from ..dense.space import Mat3, Vec3, plus, times
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel
from ..runtime.simd import LANES, any_lane, broadcast, in_lane, lane_sum
from ..runtime.span import Span, as_lanes, section, span
from .jacobians import FIRST_UNKNOWN, Linearization, fill_jacobian, point_slopes
from .packets import share_of_tracks
from .points import chart_of, plus_square, vec4, whitened, whitening_of


class Nodes(NamedTuple):
    own: int  # unknowns of each frame; the rest are shared
    groups: int  # in a node, unless the nodes are frames
    reach: int  # the most groups that a piece of a track may span
    modes: Array  # (groups, modes, own) vectors: each frame's step along each mode. Empty if the nodes are frames


class Schur(NamedTuple):
    """Each has a leading axis for the block."""

    frames: Array  # (groups, unknowns, unknowns) vectors: the upper triangle of each frame's JᵀJ
    band: Array  # gets what the points take away from that
    scratch: Array  # (most packets, 2, columns) vectors
    coupling: Array  # (3, unknowns) vectors
    panel: Array  # (RANK, a row of the band)


@block_kernel
def build_schur(block: int, blocks: int, at: Linearization, nodes: Nodes, out: Schur) -> None:
    first, last = share_of_tracks(at.packets.starts, block, blocks)
    groups = span(at.packets.group)
    for p in range(first, last):
        start, stop = at.packets.starts[p], at.packets.starts[p + 1]
        # Cuts are staggered, or complete tracks would all break at the same frames.
        shift = p % nodes.reach if groups[stop - 1] - groups[start] >= nodes.reach else -groups[start]
        while start < stop and at.track_weights[p] > 0:
            end = start
            while end < stop and (groups[end] + shift) // nodes.reach == (groups[start] + shift) // nodes.reach:
                end += 1
            _add_piece(at, p, start, end, nodes, out, block)
            start = end


@step
def _add_piece(at: Linearization, p: int, start: int, stop: int, nodes: Nodes, out: Schur, block: int) -> None:
    groups, inliers = section(span(at.packets.group), start, stop), section(as_lanes(at.inliers), start, stop)
    jacobians, coupling, panel = as_lanes(out.scratch)[block], as_lanes(out.coupling)[block], span(out.panel)[block]
    whitening = _add_frames(at, p, groups, inliers, jacobians, as_lanes(out.frames)[block])
    modes = as_lanes(nodes.modes)
    width = modes.shape[1] if len(modes) else LANES * nodes.own  # of a node in the band, or of a group of them
    origin, low, high = groups[0] // nodes.groups * width // LANES * LANES, out.band.shape[1], 0
    for k in range(len(groups)):
        if any_lane(inliers[k] > 0.0):
            _couple(jacobians[k], inliers[k] * at.track_weights[p] ** 0.5, whitening, coupling)
            _put_shared(coupling, nodes.own, panel)
            column = groups[k] // nodes.groups * width
            if len(modes):
                _put_group(coupling, modes[groups[k]], panel, column - origin)
                low, high = min(low, column), column + width
            for lane in range(0 if len(modes) else LANES):
                if in_lane(inliers[k], lane) > 0:
                    _put_frame(coupling, nodes.own, lane, panel, column + lane * nodes.own - origin)
                    low, high = min(low, column + lane * nodes.own), column + (lane + 1) * nodes.own
    subtract_square(span(out.band)[block], panel, origin, low, high)
    for row in range(3):
        tiles = as_lanes(panel[row])
        for j in range((high - origin + LANES - 1) // LANES):
            tiles[j] = 0.0
        tiles[len(tiles) - 1] = 0.0


@inline
def _add_frames(at: Linearization, p: int, groups: Span, inliers: Span, jacobians: Span, frames: Span) -> Mat3:
    """Leave the Jacobians, add their squares to the frames', and give the whitening of the point."""
    point, chart = vec4(span(at.points.position)[p]), chart_of(at.points, p)
    zero = broadcast(0.0, inliers[0])
    information = zero, zero, zero, zero, zero, zero
    for k in range(len(groups)):
        jacobian, own, weight = jacobians[k], frames[groups[k]], at.track_weights[p] * inliers[k]
        fill_jacobian(as_lanes(at.cameras)[groups[k]], point, chart, span(at.columns), jacobian)
        for slope in point_slopes(jacobian):
            information = plus_square(information, inliers[k], slope)
        for i in range(len(own)):
            u, v = weight * jacobian[0, FIRST_UNKNOWN + i], weight * jacobian[1, FIRST_UNKNOWN + i]
            for j in range(i, len(own)):
                own[i, j] += u * jacobian[0, FIRST_UNKNOWN + j] + v * jacobian[1, FIRST_UNKNOWN + j]
    return whitening_of(information, at.ridge / at.points.inliers[p])


@inline
def _couple(jacobian: Span, weight: float, whitening: Mat3, out: Span) -> None:
    """How each unknown pulls on the point, in units of the point's own standard error."""
    u_slope, v_slope = point_slopes(jacobian)
    u_slope, v_slope = times(weight, whitened(whitening, u_slope)), times(weight, whitened(whitening, v_slope))
    for j in range(out.shape[1]):
        u, v = jacobian[0, FIRST_UNKNOWN + j], jacobian[1, FIRST_UNKNOWN + j]
        out[0, j], out[1, j], out[2, j] = plus(times(u, u_slope), v, v_slope)


@inline
def _column(coupling: Span, j: int) -> Vec3:
    return coupling[0, j], coupling[1, j], coupling[2, j]


@inline
def _put_shared(coupling: Span, own: int, panel: Span) -> None:
    for j in range(own, coupling.shape[1]):
        for row in range(3):
            panel[row, panel.shape[1] - LANES + j - own] += lane_sum(coupling[row, j])


@inline
def _put_frame(coupling: Span, own: int, lane: int, panel: Span, column: int) -> None:
    for j in range(own):
        for row in range(3):
            panel[row, column + j] = in_lane(coupling[row, j], lane)


@inline
def _put_group(coupling: Span, modes: Span, panel: Span, column: int) -> None:
    for mode in range(len(modes)):
        total = times(modes[mode, 0], _column(coupling, 0))
        for j in range(1, modes.shape[1]):
            total = plus(total, modes[mode, j], _column(coupling, j))
        for row in range(3):
            panel[row, column + mode] += lane_sum(total[row])
