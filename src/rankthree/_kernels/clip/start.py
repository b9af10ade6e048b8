"""A clip's first cameras: the relative pose of its two ends, and the frames between by resection."""

import math
from typing import NamedTuple

from ..bundle.robust import reweighted
from ..dense.blocks import add_gram
from ..dense.cholesky import back_substitute, cholesky
from ..dense.order import median
from ..dense.space import Mat3, Vec3, apply, cross, inner, mat3, plus, put, times, transpose, vec3
from ..dense.vectors import dot, fill, rescale
from ..minimal.relative_pose import SAMPLE, from_random_starts
from ..projection.camera import PERSPECTIVE, PLACED, POSE, move_pose, roughly_undistorted
from ..runtime.jit import inline, step
from ..runtime.simd import LANES, broadcast, in_lane, lane_sum, where
from ..runtime.span import Span, as_lanes, flattened, local_zeros, section
from .state import POSE_UNKNOWNS, WEIGHT, Clip
from .system import RESIDUAL, fill_jacobian

LEAST_SHARED = 16  # tracks that both ends see
RESECTION_STEPS, RESECTION_TOLERANCE = 8, 0.05


class TwoViews(NamedTuple):
    """Scratch for `from_random_starts`."""

    rays: Span
    samples: Span
    pose: Span
    system: Span
    change: Span
    chosen: Span


@step
def place_ends(
    clip: Clip, usual: Span, miss: float, draws: Span, starts: Span, views: TwoViews, nearness: Span
) -> bool:
    """The first two slots, under the `usual` lens. `miss` is a plain one, in pixels.

    `starts` are batches of random poses, and `draws`, uniform in [0, 1), choose the sample of each.
    """
    for slot in range(2):
        camera = clip.cameras[slot]
        fill(camera, 0.0)
        rescale(section(camera, 0, POSE), 1.0, usual)
        camera[POSE] = camera[POSE + 5] = camera[POSE + 10] = camera[PLACED] = 1.0
    rays, focal = _shared_rays(clip, views.rays), 1 / usual[PERSPECTIVE]
    if len(rays) < LEAST_SHARED:
        return False
    rotation, travel = _relative_pose(rays, (miss / 2 / focal) ** 2, draws, starts, views)
    for k in range(len(rays)):
        a, b = apply(vec3(rays[k, 0]), transpose(rotation)), vec3(rays[k, 1])
        nearness[k] = inner(cross(a, b), cross(a, b)) / (inner(cross(b, travel), cross(a, b)) * rays[k, 0, 2] + 1e-300)
    # The first look-at point lies at the scene's median depth, and the second as deep as that is from there.
    baseline = focal * max(median(section(nearness, 0, len(rays))), 0.0)
    origin = plus(times(focal, transpose(rotation)[2]), baseline, travel)
    depth, pose = max(origin[2], focal / 4), section(clip.cameras[1], POSE, PLACED)
    for row in range(3):
        put(section(pose, 4 * row, 4 * row + 3), times(focal / depth, rotation[row]))
        pose[4 * row + 3] = focal / depth * (origin[row] - depth * (row == 2))
    return True


@inline
def _shared_rays(clip: Clip, out: Span) -> Span:
    """Of an even sample of the tracks that both ends see."""
    count, skip, focal = 0, clip.tracks.shape[1] // len(out) + 1, 1 / clip.cameras[0, PERSPECTIVE]
    for phase in range(skip):
        for p in range(phase, clip.tracks.shape[1], skip):
            if count < len(out) and not math.isnan(clip.xy[0, 0, p] + clip.xy[1, 0, p]):
                for end in range(2):
                    x, y = roughly_undistorted(clip.cameras[0], clip.xy[end, 0, p], clip.xy[end, 1, p])
                    put(out[count, end], times(1 / math.sqrt(x * x + y * y + focal * focal), (x, y, focal)))
                count += 1
    return section(out, 0, count)


@inline
def _relative_pose(rays: Span, width: float, draws: Span, starts: Span, views: TwoViews) -> tuple[Mat3, Vec3]:
    best, least, pose = local_zeros(4, 3), math.inf, as_lanes(views.pose)
    for batch in range(len(draws)):
        rescale(flattened(views.pose), 1.0, flattened(starts[batch]))
        for k in range(SAMPLE * LANES):
            flattened(views.samples)[k] = int(flattened(draws[batch])[k] * len(rays))
        losses = from_random_starts(rays, views.samples, width, pose, (views.system, views.change, views.chosen))
        for lane in range(LANES):
            if in_lane(losses, lane) < least:
                least = in_lane(losses, lane)
                for k in range(12):
                    best[k // 3, k % 3] = in_lane(pose[1 + k // 3, k % 3], lane)
    return mat3(best), vec3(best[3])


@step
def resect_all(clip: Clip, jobs: Span, typical: float, jacobian: Span) -> None:
    """Each job is a slot, and the one whose camera it starts from. The points have a `typical` variance."""
    for k in range(len(jobs)):
        _resect(clip, jobs[k, 0], jobs[k, 1], typical, jacobian)


@inline
def _resect(clip: Clip, slot: int, source: int, typical: float, jacobian: Span) -> None:
    """Under Geman and McClure's loss."""
    weights, squares, tracks = as_lanes(clip.weights)[slot], as_lanes(clip.squares)[slot], as_lanes(clip.tracks)
    gram, normal, change = local_zeros(6, 6), local_zeros(6, 7), local_zeros(6)
    rescale(clip.cameras[slot], 1.0, clip.cameras[source])
    for group in range(len(weights)):
        x = as_lanes(clip.xy)[slot, 0, group]
        weights[group] = where(x == x, 1.0, 0.0)
    for count in range(RESECTION_STEPS):
        fill_jacobian(clip, slot, jacobian, False)
        fill(flattened(gram), 0.0)
        add_gram(gram, 1.0, section(jacobian, 0, POSE_UNKNOWNS))
        for i in range(POSE_UNKNOWNS):
            normal[i, POSE_UNKNOWNS] = dot(jacobian[i], jacobian[RESIDUAL])
            for j in range(i, POSE_UNKNOWNS):
                normal[i, j] = gram[j, i]
        cholesky(normal, POSE_UNKNOWNS)
        back_substitute(normal, POSE_UNKNOWNS, change)
        move_pose(clip.cameras[slot], change, 0.0)
        cost, gain, total = dot(jacobian[RESIDUAL], jacobian[RESIDUAL]), 0.0, broadcast(0.0, weights[0])
        for i in range(POSE_UNKNOWNS):
            gain += normal[i, POSE_UNKNOWNS] ** 2
        for group in range(len(weights)):
            total += weights[group] * tracks[WEIGHT, group]
        variance = max(cost / lane_sum(total), typical)
        if gain < RESECTION_TOLERANCE * cost and count:
            break
        for group in range(len(weights)):
            weights[group] = reweighted(weights[group], squares[group], broadcast(variance, total))
