"""Place calibrated cameras among exactly known points, with no pose to start from.

Poses through three points are drawn as in RANSAC, and the best goes down the descent of `resect.py`. A flat target
fits nearly as well when it is tilted the other way, so that pose is tried too.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.dense.random import Random
from .._kernels.dense.space import (
    IDENTITY,
    ZERO,
    Mat3,
    Vec3,
    apply,
    cofactors,
    inner,
    longest,
    mat3,
    multiple,
    normalized,
    plus,
    plus_multiple,
    plus_outer,
    product,
    put,
    store,
    summed,
    times,
    trace,
    transpose,
    vec3,
)
from .._kernels.minimal.consensus import (
    COLLINEAR,
    FITTED,
    MOST_SCORED,
    NO_CONSENSUS,
    NOT_CONVERGED,
    NOT_FINITE,
    PREVIEWED,
    SETTLED,
    SLACK,
    TOO_FEW,
    bounding_area,
    draw_samples,
    is_beyond_chance,
    is_enough,
    is_promising,
    least_lane,
    list_known,
    spread_over,
    typical,
)
from .._kernels.minimal.three_points import SOLUTIONS, three_point_poses
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline, step
from .._kernels.runtime.parallel import count_blocks, share
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, any_lane, in_lane, lane_sum, spread, where, with_lane
from .._kernels.runtime.span import Span, as_lanes, local_zeros, local_zeros_like
from .._kernels.runtime.structs import Codes, Floats, Floats2, Floats3, Ints, Mask, struct
from ..camera.fields import ASPECT, CENTER_X, CENTER_Y, PERSPECTIVE, POSE, SKEW
from ..camera.poses import PINHOLE, axes, move_pose, offset, set_pose, squared_scale
from ..camera.projection import project, undistorted
from ..scene.points import POSITION, get3, get4, put3
from .resect import PIXEL, TABLE_ROWS, WEIGHT, Descent, descent_of, linearize, solve_step

SAMPLE, LEAST_POINTS = 3, 4
MOST_SAMPLES = 8192  # enough if a tenth of the points are right
SCORED_WITHOUT_THRESHOLD = 12
# Without a threshold, a fit that misses by so many radians may be a local minimum, and more samples are drawn.
POOR_FIT, MOST_SAMPLES_OF_ALL = 0.005, 64
MAX_EVALUATIONS = 200
LAST_STEP = 100 * SETTLED  # with no inliers to choose, a step that gains less is taken without a check
NO_LIMIT = 1e100  # as a squared threshold. Unlike infinity, it can be multiplied by zero
RAY_TOLERANCE = 1e-5  # radians
THICK = 0.1  # the points' variance across their plane over the lesser one along it, beyond which no other tilt fits
RIVAL = 3.0  # a pose is refined if its first step promises a cost within this factor of the best
WORK_PER_PROBLEM, WORK_PER_POINT = 100_000, 2000

RAY, ROWS = TABLE_ROWS, TABLE_ROWS + 3
_FREE = PINHOLE.unknowns
_POSE_ITEMS = 3 * LANES

# The rotations, the centres, the matrices K [R | t], the RMS, the flat inliers, the outcomes.
Results = tuple[Floats3, Floats2, Floats3, Floats, Mask, Codes]


@struct
class _Search:
    descent: Descent  # its points are measured from a typical one
    known: Ints  # the columns of its table that hold no NaN
    limit: float  # the squared threshold
    random: Random


class _Pose(NamedTuple):
    """A point x is at R x + t."""

    rotation: Mat3
    shift: Vec3
    depth: float  # of the look-at point, which must not lie far beyond the nearest point


class _Fit(NamedTuple):
    pose: _Pose
    inliers: int
    squares: float  # of the inliers' residuals
    cost: float  # with the squared threshold for each other point
    is_settled: bool


def pose_work(points: int) -> int:
    return WORK_PER_PROBLEM + WORK_PER_POINT * points


@routine
def find_poses(points: Floats3, pixels: Floats3, lenses: Floats2, threshold: float, out: Results) -> None:
    """Each input has a row for each problem, or one for all. `lenses` are cameras. The inliers must come in false."""
    count = len(out[3])
    work = count * (WORK_PER_PROBLEM + WORK_PER_POINT * points.shape[1])
    _find_share(count_blocks(count, 4), work, points, pixels, lenses, threshold, out)


@block_routine
def _find_share(
    block: int, blocks: int, points: Floats3, pixels: Floats3, lenses: Floats2, threshold: float, out: Results
) -> None:
    size = points.shape[1]
    known = zeros(size, np.int64)
    descent = descent_of(zeros((ROWS, (size + LANES - 1) // LANES * LANES)), _FREE)
    descent.has_exact_points = True
    search = _Search(descent, known, min(threshold * threshold, NO_LIMIT), Random(0))
    start, stop = share(len(out[3]), block, blocks)
    for k in range(start, stop):
        search.random.state = 0  # so that no answer depends on its place in the batch
        outcome = _solve(
            search, points[k % len(points)], pixels[k % len(pixels)], lenses[k % len(lenses)], known, out, k
        )
        out[5][k] = outcome
        if outcome != FITTED:
            out[0][k] = out[1][k] = out[2][k] = out[3][k] = math.nan


@inline
def _solve(search: _Search, points: Span, pixels: Span, lens: Span, known: Span, out: Results, k: int) -> int:
    """Fill row `k` of the results, and give the outcome. `known` is scratch space."""
    count = list_known(points, 3, pixels, known)
    if count < 0 or not math.isfinite(lens[PERSPECTIVE]):
        return NOT_FINITE
    search.known = known[:count]
    if not _has_enough_distinct(points, pixels, search.known):
        return TOO_FEW
    origin = typical(points, search.known, 0), typical(points, search.known, 1), typical(points, search.known, 2)
    table = search.descent.table
    _load(search, points, pixels, lens, origin)
    fit, samples = _search(search, lens[PERSPECTIVE])
    if fit.cost == math.inf:
        return COLLINEAR
    area = bounding_area(table[PIXEL], table[PIXEL + 1], search.known[: count if fit.inliers < count else 0])
    if not is_beyond_chance(samples, SAMPLE, fit.inliers, count, fit.squares, area):
        return NO_CONSENSUS
    if not fit.is_settled:
        return NOT_CONVERGED
    _mark_inliers(search, fit.pose)
    for p in search.known:
        out[4][k * len(points) + p] = table[RAY, p] > 0
    rotation = fit.pose.rotation
    center = plus(origin, -1.0, apply(fit.pose.shift, rotation))
    store(out[0][k], rotation)
    put(out[1][k], center)
    _put_matrix(lens, rotation, center, out[2][k])
    out[3][k] = math.sqrt(fit.squares / (2 * fit.inliers))
    return FITTED


@inline
def _has_enough_distinct(points: Span, pixels: Span, known: Span) -> bool:
    distinct, count = local_zeros_like(known, LEAST_POINTS), 0
    for k in known:
        is_new = True
        for earlier in distinct[:count]:
            is_new &= vec3(points[earlier]) != vec3(points[k])
            is_new &= pixels[earlier, 0] != pixels[k, 0] or pixels[earlier, 1] != pixels[k, 1]
        distinct[count] = k
        count += is_new
        if count == LEAST_POINTS:
            return True
    return False


@inline
def _load(search: _Search, points: Span, pixels: Span, lens: Span, origin: Vec3) -> None:
    """The columns that are not known get zeros, and no weight."""
    table, camera = search.descent.table, as_lanes(search.descent.camera)
    for field in range(POSE):
        camera[field] = lens[field]
    table[POSITION : POSITION + 3] = table[PIXEL : WEIGHT + 1] = 0.0
    table[POSITION + 3] = 1.0
    for k in search.known:
        put3(table, POSITION, k, plus(vec3(points[k]), -1.0, origin))
        put3(table, PIXEL, k, (pixels[k, 0], pixels[k, 1], 1.0))
    vectors = as_lanes(table)
    for k in range(vectors.shape[1]):
        x, y, _ = undistorted(lens, vectors[PIXEL, k], vectors[PIXEL + 1, k], RAY_TOLERANCE / lens[PERSPECTIVE])
        ray = x, y, spread(1 / lens[PERSPECTIVE])
        put3(vectors, RAY, k, normalized(ray))


@step
def _search(search: _Search, perspective: float) -> tuple[_Fit, int]:
    """The best fit, and the number of samples. Its cost is inf if each of those lay in a line."""
    known, table = search.known, search.descent.table
    picks, poses = local_zeros_like(known, LANES, SAMPLE), as_lanes(local_zeros(SOLUTIONS, 4, _POSE_ITEMS))
    room = local_zeros_like(known, MOST_SCORED)
    scored = spread_over(known, room[: MOST_SCORED if search.limit < NO_LIMIT else SCORED_WITHOUT_THRESHOLD])
    previewed = spread_over(known, local_zeros_like(known, PREVIEWED)[: PREVIEWED * (len(scored) > 2 * PREVIEWED)])
    widest = min(SLACK * search.limit * perspective**2, 1.0)
    best, least_score, samples = _no_fit(), math.inf, 0
    while not _is_done(search, best, samples, perspective):
        draw_samples(known, search.random, picks)
        samples += LANES
        three_point_poses(_picked(table, POSITION, picks), _picked(table, RAY, picks), poses)
        best_lane = best_solution = -1
        for solution in range(SOLUTIONS):
            if len(previewed):
                previews = _score(table, previewed, poses[solution], widest)
                if not is_promising(previews, least_score, len(scored), widest):
                    continue
            lane, least_score = least_lane(_score(table, scored, poses[solution], widest), least_score)
            if lane >= 0:
                best_lane, best_solution = lane, solution
        if best_lane >= 0:
            corners = _corners(table, picks[best_lane])
            pose = _pose_in_lane(poses[best_solution], best_lane, corners)
            if search.limit == NO_LIMIT:
                _face(as_lanes(table), pose.rotation[2], pose.shift[2])
            fit = _refine_both_tilts(search, pose)
            if search.limit == NO_LIMIT:
                _face(as_lanes(table), (0.0, 0.0, 0.0), 1.0)
            if fit.cost < best.cost:
                best = fit
    return best, samples


@inline
def _is_done(search: _Search, best: _Fit, samples: int, perspective: float) -> bool:
    if samples >= MOST_SAMPLES:
        return True
    if search.limit == NO_LIMIT and best.cost < math.inf:
        return samples >= MOST_SAMPLES_OF_ALL or best.squares * perspective**2 < best.inliers * POOR_FIT**2
    return is_enough(samples, SAMPLE, best.inliers, len(search.known))


@inline
def _no_fit() -> _Fit:
    return _Fit(_Pose(IDENTITY, (0.0, 0.0, 0.0), 1.0), 0, math.inf, math.inf, False)


@inline
def _corners(table: Span, sample: Span) -> Mat3:
    return get3(table, POSITION, sample[0]), get3(table, POSITION, sample[1]), get3(table, POSITION, sample[2])


@inline
def _picked(table: Span, row: int, picks: Span) -> Mat3:
    """Three rows of the table, at the three columns of each lane's sample."""
    vectors = as_lanes(local_zeros(SAMPLE, _POSE_ITEMS))
    for place in range(SAMPLE):
        for axis in range(3):
            vector = spread(0.0)
            for lane in range(LANES):
                vector = with_lane(vector, lane, table[row + axis, picks[lane, place]])
            vectors[place, axis] = vector
    return mat3(vectors)


@inline
def _score(table: Span, scored: Span, pose: Span, widest: float) -> Vector:
    """The sum of the squared sines of the angles by which the points miss their rays, each cut off at `widest`."""
    is_valid = abs(pose[3, 0]) < math.inf
    if not any_lane(is_valid):
        return spread(math.inf)
    columns, shift, total = transpose(mat3(pose)), vec3(pose[3]), spread(0.0)
    for k in scored:
        seen = plus(apply(get3(table, POSITION, k), columns), 1.0, shift)
        along = inner(seen, get3(table, RAY, k))
        total += min(spread(widest), 1.0 - along * along / inner(seen, seen))
    return where(is_valid, total, math.inf)


@inline
def _in_lane(vector: Vec3, lane: int) -> Vec3:
    return in_lane(vector[0], lane), in_lane(vector[1], lane), in_lane(vector[2], lane)


@inline
def _rows_in_lane(matrix: Mat3, lane: int) -> Mat3:
    return _in_lane(matrix[0], lane), _in_lane(matrix[1], lane), _in_lane(matrix[2], lane)


@inline
def _pose_in_lane(pose: Span, lane: int, corners: Mat3) -> _Pose:
    rotation, shift = _rows_in_lane(mat3(pose), lane), _in_lane(vec3(pose[3]), lane)
    return _Pose(rotation, shift, min(apply(rotation[2], transpose(corners))) + shift[2])


@inline
def _place(camera: Span, pose: _Pose) -> None:
    scale = 1.0 / (in_lane(camera[PERSPECTIVE], 0) * pose.depth)
    set_pose(camera, multiple(scale, pose.rotation), times(scale, plus(pose.shift, -pose.depth, (0.0, 0.0, 1.0))))


@inline
def _pose_of(camera: Span) -> _Pose:
    unit = 1.0 / math.sqrt(in_lane(squared_scale(camera), 0))
    depth = unit / in_lane(camera[PERSPECTIVE], 0)
    shift = plus(times(unit, _in_lane(offset(camera), 0)), depth, (0.0, 0.0, 1.0))
    return _Pose(multiple(unit, _rows_in_lane(axes(camera), 0)), shift, depth)


@compact
def _refine_both_tilts(search: _Search, pose: _Pose) -> _Fit:
    """The other tilt mirrors the inliers' plane in depth, about their middle."""
    fit = _refine(search, pose, math.inf)
    if fit.inliers < LEAST_POINTS:
        return fit
    middle, covariance = _moments_of_inliers(search, fit.pose)
    adjugate = cofactors(covariance)  # of flat points, its rows lie along their normal
    if inner(adjugate[0], covariance[0]) * trace(covariance) > THICK * trace(adjugate) ** 2:
        return fit
    rotation, shift, depth = fit.pose
    seen = plus(apply(middle, transpose(rotation)), 1.0, shift)
    rotation = product(product(_reflection(seen), rotation), _reflection(longest(adjugate)))
    twin = _Pose(rotation, plus(seen, -1.0, apply(middle, transpose(rotation))), depth)
    rival = _refine(search, twin, RIVAL * fit.cost)
    return rival if rival.cost < fit.cost else fit


@step
def _face(table: Span, forwards: Vec3, height: float) -> None:
    """Give each homogeneous point the sign that puts it in front of a plane.

    Noise can triangulate a far point to behind the cameras, and it then still has its true pixel.
    """
    for k in range(table.shape[1]):
        depth = inner(forwards, get3(table, POSITION, k)) + height * table[POSITION + 3, k]
        for row in range(POSITION, POSITION + 4):
            table[row, k] *= where(depth < 0.0, -1.0, 1.0)


@inline
def _reflection(normal: Vec3) -> Mat3:
    x, y, z = times(-2.0 / inner(normal, normal), normal)
    return plus(IDENTITY[0], x, normal), plus(IDENTITY[1], y, normal), plus(IDENTITY[2], z, normal)


@step
def _refine(search: _Search, pose: _Pose, most_cost: float) -> _Fit:
    """Gauss–Newton, with the inliers chosen anew at each step, and a step quartered if it fails.

    It gives up if the first step promises no cost under `most_cost`.
    """
    state = search.descent
    camera, change = as_lanes(state.camera), as_lanes(state.change)
    _place(camera, pose)
    best, limit, length = _no_fit(), SLACK * search.limit, 1.0
    for evaluation in range(MAX_EVALUATIONS):
        inliers, squares = _evaluate(state, limit)
        cost = squares + (len(search.known) - inliers) * search.limit
        if cost < best.cost:
            gain, length = in_lane(solve_step(state), 0), 1.0
            if not evaluation and not cost - gain < most_cost:
                return best
            if evaluation or search.limit == NO_LIMIT:  # the slack's inliers do not count
                best = _Fit(_pose_of(camera), inliers, squares, cost, True)
                if not gain * inliers > SETTLED * squares + 1e-20:
                    return best
                if search.limit == NO_LIMIT and gain * inliers < LAST_STEP * squares:
                    move_pose(camera, change, 0.0)
                    return _Fit(_pose_of(camera), inliers, squares - gain, cost - gain, True)
        else:
            length /= 4
            if length < 1e-3 or best.cost == math.inf:
                return best
            _place(camera, best.pose)
            for k in range(len(change)):
                change[k] *= 0.25
        move_pose(camera, change, 0.0)
        limit = search.limit
    return _Fit(best.pose, best.inliers, best.squares, best.cost, False)


@inline
def _evaluate(state: Descent, limit: float) -> tuple[int, float]:
    state.limit = limit
    weights, squares, _, _ = linearize(state, True, spread(math.inf), limit)
    return int(in_lane(weights, 0)), in_lane(squares, 0)


@inline
def _inlier_weights(search: _Search, k: int) -> Vector:
    table = as_lanes(search.descent.table)
    if search.limit == NO_LIMIT:
        return table[WEIGHT, k]
    u, v = project(as_lanes(search.descent.camera), get4(table, POSITION, k)).pixel
    across, down = table[PIXEL, k] - u, table[PIXEL + 1, k] - v
    return where(across * across + down * down < search.limit, table[WEIGHT, k], 0.0)


@step
def _moments_of_inliers(search: _Search, pose: _Pose) -> tuple[Vec3, Mat3]:
    """Their mean and their covariance."""
    table = as_lanes(search.descent.table)
    _place(as_lanes(search.descent.camera), pose)
    weights = zero = spread(0.0)
    total = zero, zero, zero
    squares = total, total, total
    for k in range(table.shape[1]):
        weight = _inlier_weights(search, k)
        point = times(weight * table[POSITION + 3, k], get3(table, POSITION, k))
        weights += weight
        total, squares = plus(total, 1.0, point), plus_outer(squares, point)
    share = 1 / lane_sum(weights)
    mean = times(share, summed(total))
    moments = multiple(share, (summed(squares[0]), summed(squares[1]), summed(squares[2])))
    return mean, plus_multiple(moments, -1.0, plus_outer(ZERO, mean))


@step
def _mark_inliers(search: _Search, pose: _Pose) -> None:
    """In the place of the rays' first row."""
    table = as_lanes(search.descent.table)
    _place(as_lanes(search.descent.camera), pose)
    for k in range(table.shape[1]):
        table[RAY, k] = _inlier_weights(search, k)


@inline
def _put_matrix(lens: Span, rotation: Mat3, center: Vec3, out: Span) -> None:
    focal = 1 / lens[PERSPECTIVE]
    intrinsics = (focal, focal * lens[SKEW], lens[CENTER_X]), (0.0, focal * lens[ASPECT], lens[CENTER_Y]), IDENTITY[2]
    for row, left in enumerate(product(intrinsics, rotation)):
        put(out[row], left)
        out[row, 3] = -inner(left, center)
