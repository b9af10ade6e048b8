"""Place a camera among known points, by robust Gauss–Newton from a neighbour's pose.

The plain descent has a point in each lane, and nearly always succeeds. If not, eight guesses run side by side, one to a
lane. All but the first begin on a few random points, as in RANSAC, and some are rolled, for photographs that were taken
upright. A point counts in each direction for as much as it is known.
"""

import math

import numpy as np

from .._kernels.dense.cholesky import back_substitute, cholesky
from .._kernels.dense.random import Random, uniform
from .._kernels.dense.space import inner
from .._kernels.dense.vectors import total
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline, step
from .._kernels.runtime.parallel import count_blocks, share
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, in_lane, lane_sum, spread, where, with_lane
from .._kernels.runtime.span import Span, as_lanes, local_zeros
from .._kernels.runtime.structs import Floats, Floats2, Ints, Ints2, struct
from ..camera.fields import FIELDS, PERSPECTIVE, PLACED, POSE_SIZE, SCALE, TURN, has
from ..camera.poses import by_pose, move_look_at, move_pose, to_camera
from ..camera.projection import Image, project
from ..scene.estimate import Estimate
from ..scene.observations import ByFrame
from ..scene.points import POSITION, SQUARES, by_point, chart_of, get4, whitened, whitening_at
from ..scene.thresholds import THRESHOLDS
from .losses import geman_mcclure_weight

MOST_POINTS = 96  # more would hardly improve a pose that the refinement then moves
WORK_PER_POINT = 2000
SAMPLE, SAMPLE_STEPS, MAX_STEPS = 5, 5, 14
ROLLS = 0.0, 0.0, 0.0, 0.0, 0.0, 2.0, -2.0, 1e3  # as Cayley's parameter: none, a quarter turn each way, half a turn
DAMPING = 1e-7
ROW_ITEMS = (POSE_SIZE + 1) * LANES  # of the normal equations
PIXEL, WEIGHT, TABLE_ROWS = SQUARES, SQUARES + 2, SQUARES + 3  # after those of the points' own table


@struct
class Scene:
    """Observations of known points, and what a pose among them must satisfy."""

    seen: ByFrame
    rows: Ints  # each track's column of `points`, or -1 if it may not be used
    points: Floats2
    unknowns: int  # of a pose, as a set
    variance: float
    cut: float  # the largest squared residual of an inlier
    least_points: int
    most_points: int


@compact
def scene_of(estimate: Estimate, seen: ByFrame, rows: Span, most_points: int) -> Scene:
    points, unknowns, cut = estimate.points.table, estimate.unknowns.pose.unknowns, estimate.largest_square
    return Scene(seen, rows, points, unknowns, estimate.variance, cut, estimate.least_points, most_points)


@struct
class Descent:
    """A pose on its way down. The arrays hold vectors."""

    table: Floats2
    camera: Floats
    system: Floats2
    change: Floats
    unknowns: int  # of the pose, as a set
    limit: float = math.inf  # a larger squared residual has no weight
    has_exact_points: bool = False


@compact
def descent_of(table: Span, unknowns: int) -> Descent:
    system = zeros((POSE_SIZE, ROW_ITEMS))
    return Descent(table, zeros(FIELDS * LANES), system, zeros(POSE_SIZE * LANES), unknowns)


@routine
def resect_in_turn(scene: Scene, jobs: Ints2, cameras: Floats2) -> None:
    """A job is a frame, its row of `cameras`, and the row to start from, which may be an earlier job's."""
    for job in jobs:
        resect(scene, job[0], cameras[job[2]], cameras[job[1]])


@routine
def resect_at_once(scene: Scene, jobs: Ints2, cameras: Floats2) -> None:
    _resect_share(count_blocks(len(jobs), 4), WORK_PER_POINT * scene.most_points * len(jobs), scene, jobs, cameras)


@block_routine
def _resect_share(block: int, blocks: int, scene: Scene, jobs: Ints2, cameras: Floats2) -> None:
    start, stop = share(len(jobs), block, blocks)
    resect_in_turn(scene, jobs[start:stop], cameras)


@routine
def resect(scene: Scene, frame: int, source: Floats, target: Floats) -> bool:
    """Tells whether the frame could be placed. If not, `target` gets the pose that it started from."""
    known = _known_observations(scene, frame)
    state = descent_of(zeros((0, 0)), scene.unknowns)
    camera, lane, inliers = as_lanes(state.camera), 0, 0
    if len(known) >= scene.least_points:
        for points_per_vector in (LANES, 1):
            for field in range(FIELDS):
                camera[field] = source[field]
            state.table = _tabulate(scene, known, points_per_vector)
            if points_per_vector == 1:
                _start_on_samples(state, Random(frame))
            lane, inliers = _descend(state, len(known), scene)
            if inliers >= 0.75 * len(known):
                break
    is_placed, found = inliers >= max(scene.least_points, THRESHOLDS.frame_inliers * len(known)), local_zeros(FIELDS)
    for field in range(FIELDS):
        found[field] = in_lane(camera[field], lane)
    if is_placed and has(state.unknowns, SCALE):
        move_look_at(found, _typical_depth(scene, known, found))
    is_placed = is_placed and math.isfinite(total(found))  # points at infinity alone leave the position open
    for field in range(PLACED):
        target[field] = found[field] if is_placed else source[field]
    target[PLACED] = is_placed
    return is_placed


@inline
def _typical_depth(scene: Scene, known: Span, camera: Span) -> float:
    """The mean of Y₃ over the depth, in which no point counts as nearer than a third of the look-at point."""
    depths, rho = 0.0, camera[PERSPECTIVE]
    for row in known:
        point = get4(scene.points, POSITION, scene.rows[scene.seen.track[row]])
        along = to_camera(camera, point)[2]
        depths += along / max(point[3] + rho * along, max(abs(point[3]) / 3, 1.2 * rho * along))
    return depths / len(known)


@inline
def _known_observations(scene: Scene, frame: int) -> Span:
    """An even sample of the frame's, whatever their order."""
    start, stop, out, count = (
        scene.seen.starts[frame],
        scene.seen.starts[frame + 1],
        zeros(scene.most_points, np.int64),
        0,
    )
    stride = (stop - start) // len(out) + 1
    for phase in range(stride):
        for row in range(start + phase, stop, stride):
            if count == len(out):
                return out
            out[count] = row
            count += scene.rows[scene.seen.track[row]] >= 0
    return out[:count]


@step
def _tabulate(scene: Scene, known: Span, per_vector: int) -> Span:
    """With a point in each lane, or one in all. Spare lanes repeat the last point, without weight."""
    points, table = scene.points, zeros((TABLE_ROWS, (len(known) + per_vector - 1) // per_vector * LANES))
    for item in range(table.shape[1]):
        place = item * per_vector // LANES
        row = known[min(place, len(known) - 1)]
        p = scene.rows[scene.seen.track[row]]
        for field in range(PIXEL):
            table[field, item] = points[field, p]
        table[PIXEL, item], table[PIXEL + 1, item] = scene.seen.xy[row, 0], scene.seen.xy[row, 1]
        table[WEIGHT, item] = place < len(known)
    return table


@compact
def _start_on_samples(state: Descent, random: Random) -> None:
    change, count, samples = as_lanes(state.change), as_lanes(state.table).shape[1], zeros((LANES, SAMPLE), np.int64)
    change[:] = 0.0
    for lane in range(LANES):
        change[2] = with_lane(change[2], lane, ROLLS[lane])
        for k in range(SAMPLE):
            samples[lane, k] = int(uniform(random) * count)
    move_pose(as_lanes(state.camera), change, 0.0)
    for _ in range(SAMPLE_STEPS):
        state.system[:] = 0.0
        for lane in range(LANES):
            for k in range(SAMPLE if lane else count):
                column, weight = samples[lane, k] if lane else k, with_lane(spread(0.0), lane, 1.0)
                _add_point(state, column, weight, spread(math.inf), as_lanes(state.system))
        _take_step(state)


@step
def _descend(state: Descent, points: int, scene: Scene) -> tuple[int, int]:
    """Under a Geman–McClure loss that narrows with the residuals. Gives the best lane and its inliers."""
    is_pooled, width = as_lanes(state.table).shape[1] < points, spread(math.inf)
    best, least, count = 0, math.inf, 0
    for _ in range(MAX_STEPS):
        weights, squares, loss, inliers = linearize(state, is_pooled, width, scene.cut)
        _take_step(state)
        previous, width = width, max(2.0 * squares / weights, 16 * scene.variance)
        before, least = least, math.inf
        for lane in range(LANES):
            if in_lane(loss, lane) < least:
                best, least = lane, in_lane(loss, lane)
        count = int(in_lane(inliers, best))
        is_narrow = 1.5 * in_lane(width, best) > in_lane(previous, best)
        if is_narrow and least > 0.95 * before and 2 * count > points:
            break
    return best, count


@step
def linearize(state: Descent, is_pooled: bool, width: Vector, cut: float) -> tuple[Vector, Vector, Vector, Vector]:
    """Fill the normal equations, under a Geman–McClure loss of that `width`. Lanes of one camera are pooled.

    Gives the sums of the weights, of the weighted squares, of a loss of width `cut`, and of the points within it.
    """
    sums = as_lanes(local_zeros(POSE_SIZE, ROW_ITEMS))  # so that they can stay in registers
    weights = squares = loss = inliers = spread(0.0)
    for k, given in enumerate(as_lanes(state.table)[WEIGHT]):
        weight, square = _add_point(state, k, given, width, sums)
        weights += weight
        squares += weight * square
        loss += given * square / (square + cut)
        inliers += where(square < cut, given, 0.0)
    for i in range(POSE_SIZE):
        for j in range(POSE_SIZE + 1):
            if j >= i:  # with constant bounds, both loops unroll
                as_lanes(state.system)[i, j] = _pooled(sums[i, j]) if is_pooled else sums[i, j]
    if is_pooled:
        return _pooled(weights), _pooled(squares), _pooled(loss), _pooled(inliers)
    return weights, squares, loss, inliers


@inline
def _pooled(lanes: Vector) -> Vector:
    return spread(lane_sum(lanes))


@inline
def _add_point(state: Descent, k: int, weight: Vector, width: Vector, system: Span) -> tuple[Vector, Vector]:
    """Add a vector of the table to the normal equations. Gives its robust weight and its squared, whitened residual."""
    camera, table = as_lanes(state.camera), as_lanes(state.table)
    point = get4(table, POSITION, k)
    image = project(camera, point)
    u_precision, regression, v_precision = _precisions(state, k, image)
    u = table[PIXEL, k] - image.pixel[0]
    v = table[PIXEL + 1, k] - image.pixel[1] - regression * u
    square = u * u * u_precision + v * v * v_precision
    weight *= where(square > state.limit, 0.0, geman_mcclure_weight(square, width))
    across, down = by_pose(image.seen, point[3], image.by_seen[0]), by_pose(image.seen, point[3], image.by_seen[1])
    for i in range(POSE_SIZE):
        a, b = weight * u_precision * across[i], weight * v_precision * (down[i] - regression * across[i])
        system[i, POSE_SIZE] += a * u + b * v
        for j in range(POSE_SIZE):
            if j >= i:  # with constant bounds, both loops unroll
                system[i, j] += a * across[j] + b * (down[j] - regression * across[j])
    return weight, square


@inline
def _precisions(state: Descent, k: int, image: Image) -> tuple[Vector, Vector, Vector]:
    """Of u; v's regression on u; and of v given u. The covariance is that of the noise and of the point's image."""
    if state.has_exact_points:
        return spread(1.0), spread(0.0), spread(1.0)
    table = as_lanes(state.table)
    whitening = whitening_at(table, k)
    u_slope, v_slope = by_point(as_lanes(state.camera), image, chart_of(table, k))
    u_slope, v_slope = whitened(whitening, u_slope), whitened(whitening, v_slope)
    u_precision = 1.0 / (1.0 + inner(u_slope, u_slope))
    regression = inner(u_slope, v_slope) * u_precision
    return u_precision, regression, 1.0 / (1.0 + inner(v_slope, v_slope) - regression * inner(u_slope, v_slope))


@step
def _take_step(state: Descent) -> None:
    solve_step(state)
    move_pose(as_lanes(state.camera), as_lanes(state.change), 0.0)


@step
def solve_step(state: Descent) -> Vector:
    """Fill the change. Gives what the whole of it would take off the weighted squares."""
    system, change = as_lanes(state.system), as_lanes(state.change)
    for i in range(POSE_SIZE):
        system[i, i] = system[i, i] * (1 + DAMPING) + (1e-30 if has(state.unknowns, TURN + i) else 1e100)
    cholesky(system, POSE_SIZE)
    back_substitute(system, POSE_SIZE, change)
    # A turn of over half a radian is beyond what the linearisation can foresee.
    limit = 1.0 / max(2.0 * math.sqrt(change[0] * change[0] + change[1] * change[1] + change[5] * change[5]), 1.0)
    gain = spread(0.0)
    for i in range(POSE_SIZE):
        change[i] *= limit
        gain += system[i, POSE_SIZE] * system[i, POSE_SIZE]
    return gain
