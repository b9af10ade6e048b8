"""The normal equations for a step of a clip's cameras, with the points eliminated.

A vector of unknowns holds each slot's pose in turn, and then the shared ones. The poses are factored out, which leaves
those a small system of their own: any of them can then be held or freed at next to no cost.
"""

import math
from typing import NamedTuple

from ..bundle.points import by_point, whitened
from ..dense.blocks import add_gram, factor_columns, solve_lower
from ..dense.space import inner, plus, times
from ..dense.vectors import dot, fill, rescale
from ..projection.camera import PERSPECTIVE, axes, by_lens, by_pose, look_at, project, to_camera
from ..runtime.jit import inline, step
from ..runtime.simd import where
from ..runtime.span import Span, as_lanes, flattened, section
from .state import (
    GRADIENT,
    LENS_UNKNOWNS,
    POSE_UNKNOWNS,
    POSITION,
    SHARED_UNKNOWNS,
    WEIGHT,
    Clip,
    chart_of,
    error_at,
    get3,
    get4,
    put3,
    whitening_of,
)

# The rows of one frame's weighted Jacobian: by its pose, by the lens, the residuals, and by the whitened points.
RESIDUAL = POSE_UNKNOWNS + LENS_UNKNOWNS
BY_POINT, JACOBIAN_ROWS = RESIDUAL + 1, RESIDUAL + 4

FRAME_UNKNOWNS = POSE_UNKNOWNS + SHARED_UNKNOWNS
HELD = 1e9  # times its own information: the stiffness that holds an unknown


class System(NamedTuple):
    zooms: Span  # (slots, ZOOM_MODES): each mode's value
    jacobian: Span  # (JACOBIAN_ROWS, 2 · tracks): across, then down
    frames: Span  # (slots, RESIDUAL, RESIDUAL): each frame's JᵀJ
    descents: Span  # (slots, RESIDUAL): each frame's Jᵀe
    coupling: Span  # (unknowns, 3 · tracks): how each unknown pulls on the whitened points
    matrix: Span  # the frames' JᵀJ, less the coupling's Gram matrix
    lower: Span  # its factor
    pivots: Span
    lens: Span  # the lens's Schur complement
    right: Span  # the right side, solved with the factor's lower triangle


@inline
def for_slots(system: System, slots: int) -> System:
    poses = POSE_UNKNOWNS * slots
    size = poses + SHARED_UNKNOWNS
    return System(
        system.zooms,
        system.jacobian,
        system.frames,
        system.descents,
        section(system.coupling, 0, size),
        section(system.matrix, 0, size),
        section(system.lower, 0, size),
        section(system.pivots, 0, poses),
        system.lens,
        section(system.right, 0, size),
    )


@step
def fill_jacobian(clip: Clip, slot: int, out: Span, with_points: bool) -> None:
    """Also leaves the frame's squared residuals in the clip."""
    camera, tracks, rows = clip.cameras[slot], as_lanes(clip.tracks), as_lanes(out)
    groups = tracks.shape[1]
    for group in range(groups):
        image = project(camera, get4(tracks, POSITION, group))
        weight, down = as_lanes(clip.weights)[slot, group], groups + group
        root = math.sqrt(weight * tracks[WEIGHT, group])
        u, v = error_at(as_lanes(clip.xy)[slot], group, image.pixel)
        as_lanes(clip.squares)[slot, group] = u * u + v * v
        rows[RESIDUAL, group], rows[RESIDUAL, down] = root * u, root * v
        u_slope, v_slope = by_pose(image, 0), by_pose(image, 1)
        for k in range(POSE_UNKNOWNS):
            u, v = by_lens(camera, image, k)
            rows[k, group], rows[k, down] = root * u_slope[k], root * v_slope[k]
            rows[POSE_UNKNOWNS + k, group], rows[POSE_UNKNOWNS + k, down] = root * u, root * v
        if with_points:
            across, downwards = by_point(camera, image, chart_of(tracks, group))
            put3(rows, BY_POINT, group, times(weight, whitened(whitening_of(tracks, group), across)))
            put3(rows, BY_POINT, down, times(weight, whitened(whitening_of(tracks, group), downwards)))


@step
def linearize(clip: Clip, system: System, with_matrix: bool) -> None:
    """Find the frames' descents and, unless an earlier one is to serve, the matrix."""
    jacobian, poses = system.jacobian, len(system.pivots)
    if with_matrix:
        fill(flattened(system.matrix), 0.0)
        fill(flattened(section(system.coupling, poses, len(system.coupling))), 0.0)
    for slot in range(len(clip.cameras)):
        fill_jacobian(clip, slot, jacobian, with_matrix)
        for k in range(RESIDUAL):
            system.descents[slot, k] = dot(jacobian[k], jacobian[RESIDUAL])
        if with_matrix:
            _add_frame(system, slot)
            _couple(system, slot)
    if with_matrix:
        add_gram(system.matrix, -1.0, system.coupling)
        _fix_gauge(clip.cameras, system)


@inline
def _place(system: System, slot: int, k: int) -> int:
    """Of a frame's unknown among all."""
    return k + (POSE_UNKNOWNS * slot if k < POSE_UNKNOWNS else len(system.pivots) - POSE_UNKNOWNS)


@inline
def _slope(system: System, slot: int, k: int) -> tuple[int, float]:
    """The row of the Jacobian for a frame's unknown, and a factor on it."""
    return (k, 1.0) if k < RESIDUAL else (POSE_UNKNOWNS + PERSPECTIVE, system.zooms[slot, k - RESIDUAL])


@inline
def _add_frame(system: System, slot: int) -> None:
    own = system.frames[slot]
    fill(flattened(own), 0.0)
    add_gram(own, 1.0, section(system.jacobian, 0, RESIDUAL))
    for i in range(FRAME_UNKNOWNS):
        for j in range(i + 1):
            (a, first), (b, second) = _slope(system, slot, i), _slope(system, slot, j)
            row, column = _place(system, slot, i), _place(system, slot, j)
            system.matrix[row, column] += first * second * own[max(a, b), min(a, b)]


@inline
def _couple(system: System, slot: int) -> None:
    rows = as_lanes(system.jacobian)
    groups = rows.shape[1] // 2
    for k in range(FRAME_UNKNOWNS):
        out, (row, factor) = as_lanes(system.coupling)[_place(system, slot, k)], _slope(system, slot, k)
        for group in range(groups):
            across, down = get3(rows, BY_POINT, group), get3(rows, BY_POINT, groups + group)
            pull = plus(times(rows[row, group], across), rows[row, groups + group], down)
            for axis in range(3):
                at = axis * groups + group
                out[at] = factor * pull[axis] + out[at] if k >= POSE_UNKNOWNS else pull[axis]


@inline
def _fix_gauge(cameras: Span, system: System) -> None:
    """Hold the first camera, and the one move of the second that most changes their distance."""
    rho, axis = cameras[0, PERSPECTIVE], axes(cameras[0])[2]
    x, y, z = plus(times(rho, look_at(cameras[0])), -1 / inner(axis, axis), axis)
    x, y, z = to_camera(cameras[1], (x, y, z, rho))  # the first's centre, which may be at infinity
    along, own = (x, y, rho * (z + 1)), system.frames[1]
    best = 0
    for k in range(3):
        best = k if along[k] ** 2 * own[3 + k, 3 + k] > along[best] ** 2 * own[3 + best, 3 + best] else best
    for k in range(POSE_UNKNOWNS):
        system.matrix[k, k] += HELD * system.frames[0, k, k]
    system.matrix[POSE_UNKNOWNS + 3 + best, POSE_UNKNOWNS + 3 + best] += HELD * own[3 + best, 3 + best]


@step
def add_damping(system: System, share: float) -> None:
    """A share of the diagonal of the frames' JᵀJ."""
    for slot in range(len(system.pivots) // POSE_UNKNOWNS):
        for k in range(RESIDUAL):
            system.matrix[_place(system, slot, k), _place(system, slot, k)] += share * system.frames[slot, k, k]


@step
def factor_poses(system: System) -> bool:
    poses = len(system.pivots)
    for i in range(SHARED_UNKNOWNS):
        rescale(system.lens[i], 1.0, section(system.matrix[poses + i], poses, poses + SHARED_UNKNOWNS))
    if not factor_columns(system.matrix, system.lower, system.pivots):
        return False
    add_gram(system.lens, -1.0, section(system.lower, poses, poses + SHARED_UNKNOWNS))
    return True


@step
def solve_right_side(clip: Clip, system: System) -> None:
    """The descents, less what the points have left to take of them."""
    tracks, left = as_lanes(clip.tracks), section(flattened(system.jacobian), 0, system.coupling.shape[1])
    for axis in range(3):
        for group in range(tracks.shape[1]):
            weight, gradient = tracks[WEIGHT, group], tracks[GRADIENT + axis, group]
            as_lanes(left)[axis * tracks.shape[1] + group] = where(weight > 0.0, math.sqrt(weight) * gradient, 0.0)
    for k in range(len(system.right)):
        system.right[k] = -dot(system.coupling[k], left)
    for slot in range(len(clip.cameras)):
        for k in range(FRAME_UNKNOWNS):
            row, factor = _slope(system, slot, k)
            system.right[_place(system, slot, k)] += factor * system.descents[slot, row]
    solve_lower(system.lower, system.pivots, system.right)
