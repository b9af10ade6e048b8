"""What leaves the depth open without perspective: a flat scene, two views, or frames that only a plane joins."""

import math

from .._kernels.dense.eigen import diagonalize
from .._kernels.dense.order import median
from .._kernels.dense.space import Mat3, apply, cross, inner, mat3, plus, put, store, times, transpose, vec3
from .._kernels.dense.vectors import add_multiple
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span, flattened
from .._kernels.runtime.structs import Floats, Floats2, Floats3, struct
from ..bundle.tally import ends_of_tracks
from ..camera.cameras import placed_frames
from ..camera.poses import axes
from ..scene.estimate import Estimate
from ..scene.points import get3
from ..scene.thresholds import THRESHOLDS
from .points import POINT, ROOT, WORST, point_errors
from .shape import Shape

SUSPECT = 4.0  # the thickness under which a joint may be a hinge


@routine
def flatness(estimate: Estimate, shape: Shape) -> float:
    """The points' variance against the scene's thinnest extent: near 1 for a plane, and infinite for two views."""
    extents, directions = _principal_axes(shape.scatter)
    placed = placed_frames(estimate.cameras)
    motion = zeros((len(placed), 2, 3))  # for a scene that is as thick as it is wide
    for k, frame in enumerate(placed):
        for row in range(2):
            in_view = apply(axes(estimate.cameras.table[frame])[row], transpose(shape.rotation))
            for axis in range(3):
                motion[k, row, axis] = inner(in_view, directions[axis]) * math.sqrt(abs(extents[axis, axis]))
    if has_two_views(motion, math.sqrt(estimate.variance / estimate.in_view)):
        return math.inf
    count = scores = 0.0
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            variance = 0.0
            for row in range(ROOT, WORST, 3):
                variance += estimate.variance * inner(get3(shape.errors.table, row, p), directions[2]) ** 2
            scores += inner(get3(shape.errors.table, POINT, p), directions[2]) ** 2 / variance
            count += 1
    return count / scores


@compact
def _principal_axes(scatter: Mat3) -> tuple[Span, Mat3]:
    """The variances on a diagonal, the largest first, and their directions."""
    extents, directions = zeros((3, 3)), zeros((3, 3))
    store(extents, scatter)
    diagonalize(extents, directions)
    return extents, mat3(directions)


@routine
def has_two_views(motion: Floats3, noise: float) -> bool:
    """Whether every frame's (2, 3) matrix looks along one of two directions, to within the noise."""
    furthest, most, from_either = 0, 0.0, 0.0
    for frame in range(len(motion)):
        if _offset(motion, frame, 0) > most:
            furthest, most = frame, _offset(motion, frame, 0)
    for frame in range(len(motion)):
        from_either = max(from_either, min(_offset(motion, frame, 0), _offset(motion, frame, furthest)))
    return from_either < 10 * noise < most / 5


@compact
def _offset(motion: Span, frame: int, other: int) -> float:
    """How far a frame sees a unit step along the `other`'s line of sight."""
    sight = cross(vec3(motion[other, 0]), vec3(motion[other, 1]))
    u, v = inner(vec3(motion[frame, 0]), sight), inner(vec3(motion[frame, 1]), sight)
    return math.sqrt((u * u + v * v) / inner(sight, sight))


@struct
class Joints:
    """For each frame but the last, of the firm points that carry over to the next."""

    thickness: Floats  # over that of a plane
    centroids: Floats2
    normals: Floats2


@routine
def joints_of(estimate: Estimate) -> Joints:
    moments, least_weight, most_weight = _moments(estimate)
    count = len(moments) - 1
    joints = Joints(zeros(count), zeros((count, 3)), zeros((count, 3)))
    whole = _principal_axes(_scatter(moments[count]))[0][2, 2]
    of_a_plane = THRESHOLDS.hinge_thickness**2 * whole + estimate.variance / most_weight
    of_a_plane = min(of_a_plane, whole / (2 * SUSPECT) ** 2)
    for frame, own in enumerate(moments[:count]):
        joints.thickness[frame] = math.inf
        if own[3, 3] > least_weight / 2:
            extents, directions = _principal_axes(_scatter(own))
            joints.thickness[frame] = math.sqrt(abs(extents[2, 2]) / of_a_plane)
            put(joints.centroids[frame], times(1 / own[3, 3], vec3(own[3])))
            put(joints.normals[frame], directions[2])
    return joints


@compact
def _moments(estimate: Estimate) -> tuple[Span, float, float]:
    """Weighted, (F, 4, 4): of each joint, and last of the whole scene. Also the least and the largest weight."""
    errors, ends, last = point_errors(estimate), ends_of_tracks(estimate), len(estimate.frames) - 1
    worst, count = zeros(errors.count), 0
    for p, is_firm in enumerate(estimate.firm):
        worst[count] = errors.worst[p]
        count += is_firm
    typical, least_weight = median(worst[:count]), math.inf
    moments, whole, point = zeros((last + 1, 4, 4)), zeros((4, 4)), zeros(4)
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            weight = 1 / max(errors.worst[p], typical) ** 2
            least_weight = min(least_weight, weight)
            put(point, get3(errors.table, POINT, p))
            point[3] = 1.0
            for row, item in enumerate(point):
                add_multiple(whole[row], weight * item, point)
                add_multiple(moments[ends[0, p], row], weight * item, point)
                add_multiple(moments[ends[1, p], row], -weight * item, point)
    for frame in range(1, last):
        add_multiple(flattened(moments[frame]), 1.0, flattened(moments[frame - 1]))
    moments[last] = whole
    return moments, least_weight, 1 / typical**2


@compact
def _scatter(moments: Span) -> Mat3:
    share = 1 / moments[3, 3]
    x, y, z = centroid = times(share, vec3(moments[3]))
    first, second, third = (
        times(share, vec3(moments[0])),
        times(share, vec3(moments[1])),
        times(share, vec3(moments[2])),
    )
    return plus(first, -x, centroid), plus(second, -y, centroid), plus(third, -z, centroid)
