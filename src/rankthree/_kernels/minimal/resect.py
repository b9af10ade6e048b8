"""Place a camera among known points, by robust Gauss–Newton from a neighbour's pose.

The plain descent has a point in each lane, and nearly always succeeds. If not, eight guesses run side by side, one to a
lane. All but the first begin on a few random points, as in RANSAC, and some are rolled, for photographs that were taken
upright. A point counts in each direction for as much as it is known.
"""

import math
from typing import NamedTuple

import numpy as np

from ..bundle.packets import ByFrame
from ..bundle.points import Chart, Points, by_point, vec4, whitened
from ..dense.cholesky import back_substitute, cholesky
from ..dense.space import inner, vec3
from ..dense.vectors import fill
from ..projection.camera import FIELDS, PERSPECTIVE, PLACED, by_pose, move_look_at, move_pose, project, to_camera
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, broadcast, in_lane, lane_sum, where, with_lane
from ..runtime.span import Span, as_lanes, flattened, section, span

SAMPLE, SAMPLE_STEPS, MAX_STEPS = 5, 5, 14
ROLLS = 0.0, 0.0, 0.0, 0.0, 0.0, 2.0, -2.0, 1e3  # as Cayley's parameter: none, a quarter turn each way, half a turn
DAMPING = 1e-7
POSITION, PIVOT, NORMAL, WHITENING, PIXEL, WEIGHT, COLUMNS = 0, 4, 8, 11, 20, 22, 23


class Scene(NamedTuple):
    seen: ByFrame
    rows: Array  # each track's row of `points`, or -1 if it may not be used
    points: Points


class Search(NamedTuple):
    unknowns: int  # the first so many of three turns, two shifts and the scale
    most_points: int
    variance: float
    cut: float  # the largest squared residual of an inlier
    least_inliers: int
    least_share: float  # of the known points
    draws: Array  # (LANES, SAMPLE), uniform in [0, 1)


class Work(NamedTuple):
    known: Array  # observations, by their number
    table: Array  # (rows, COLUMNS) vectors: those, with their points
    camera: Array
    system: Array
    change: Array


@block_kernel
def resect(block: int, blocks: int, scene: Scene, search: Search, jobs: Array, cameras: Array, out: Array) -> None:
    """A job is a frame, its row of `cameras`, and the row to start from. `out` gets its inliers, or 0 if it failed."""
    known, table = np.empty(search.most_points, np.int64), np.empty((search.most_points, COLUMNS * LANES))
    work = Work(known, table, np.empty(FIELDS * LANES), np.empty((6, 7 * LANES)), np.empty(6 * LANES))
    first, last = share(len(jobs), block, blocks)
    for job in range(first, last):
        frame, target, source = jobs[job, 0], span(cameras)[jobs[job, 1]], span(cameras)[jobs[job, 2]]
        out[job] = _place(scene, search, frame, source, target, work)


@step
def _place(scene: Scene, search: Search, frame: int, source: Span, target: Span, work: Work) -> int:
    known = section(span(work.known), 0, _gather(scene, frame, span(work.known)))
    camera, lane, inliers = as_lanes(work.camera), 0, 0
    for attempt in range(2 if len(known) >= search.least_inliers else 0):
        for field in range(FIELDS):
            camera[field] = source[field]
        table = _tabulate(scene, known, 1 if attempt else LANES, span(work.table))
        if attempt:
            _start_on_samples(table, search, work)
        lane, inliers = _descend(table, len(known), search, work)
        if inliers >= 0.75 * len(known):
            break
    inliers *= inliers >= max(search.least_inliers, search.least_share * len(known))
    for field in range(PLACED):
        target[field] = in_lane(camera[field], lane) if inliers else source[field]
    if inliers and search.unknowns == 6:
        move_look_at(target, _typical_depth(scene, known, target))
    return inliers


@inline
def _typical_depth(scene: Scene, known: Span, camera: Span) -> float:
    """The mean of Y₃ over the depth, in which no point counts as nearer than a third of the look-at point."""
    total, rho = 0.0, camera[PERSPECTIVE]
    for j in range(len(known)):
        point = vec4(span(scene.points.position)[scene.rows[scene.seen.track[known[j]]]])
        along = to_camera(camera, point)[2]
        total += along / max(point[3] + rho * along, max(abs(point[3]) / 3, 1.2 * rho * along))
    return total / len(known)


@inline
def _gather(scene: Scene, frame: int, out: Span) -> int:
    """An even sample of the frame's known points, whatever their order."""
    start, stop, count = scene.seen.starts[frame], scene.seen.starts[frame + 1], 0
    stride = (stop - start) // len(out) + 1
    for phase in range(stride):
        for k in range(start + phase, stop if count < len(out) else 0, stride):
            if scene.rows[scene.seen.track[k]] >= 0 and count < len(out):
                out[count], count = k, count + 1
    return count


@step
def _tabulate(scene: Scene, known: Span, per_row: int, out: Span) -> Span:
    """With a point in each lane, or one in all. Spare lanes repeat the last point, without weight."""
    rows, points = (len(known) + per_row - 1) // per_row, scene.points
    for j in range(rows):
        for lane in range(LANES):
            place = j * per_row + lane % per_row
            k = known[min(place, len(known) - 1)]
            p, column = scene.rows[scene.seen.track[k]], 0
            for part in (
                span(points.position)[p],
                span(points.chart)[p],
                flattened(span(points.whitening)[p]),
                span(scene.seen.xy)[k],
            ):
                for item in range(len(part)):
                    out[j, column * LANES + lane], column = part[item], column + 1
            out[j, WEIGHT * LANES + lane] = place < len(known)
    return as_lanes(section(out, 0, rows))


@step
def _start_on_samples(table: Span, search: Search, work: Work) -> None:
    change, zero = as_lanes(work.change), broadcast(0.0, as_lanes(work.change)[0])
    for j in range(6):
        change[j] = 0.0
    for lane in range(LANES):
        change[2] = with_lane(change[2], lane, ROLLS[lane])
    move_pose(as_lanes(work.camera), change, 0.0)
    for _ in range(SAMPLE_STEPS):
        fill(flattened(as_lanes(work.system)), 0.0)
        for lane in range(LANES):
            for j in range(SAMPLE if lane else len(table)):
                row = int(search.draws[lane, j] * len(table)) if lane else j
                _add_point(table[row], with_lane(zero, lane, 1.0), zero, work)
        _take_step(search.unknowns, work)


@step
def _descend(table: Span, points: int, search: Search, work: Work) -> tuple[int, int]:
    """Under a Geman–McClure loss that narrows with the residuals. Gives the best lane and its inliers."""
    zero = sharpness = broadcast(0.0, as_lanes(work.change)[0])
    best, least, count = 0, math.inf, 0
    for _ in range(MAX_STEPS):
        fill(flattened(as_lanes(work.system)), 0.0)
        weights = squares = loss = inliers = zero
        for j in range(len(table)):
            given = table[j, WEIGHT]
            weight, square = _add_point(table[j], given, sharpness, work)
            weights, squares = weights + weight, squares + weight * square
            loss += given * square / (square + search.cut)
            inliers += where(square < search.cut, given, 0.0)
        if len(table) < points:
            weights, squares, loss, inliers = _pooled(weights), _pooled(squares), _pooled(loss), _pooled(inliers)
            system = flattened(as_lanes(work.system))
            for k in range(len(system)):
                system[k] = _pooled(system[k])
        _take_step(search.unknowns, work)
        previous, sharpness = sharpness, 1.0 / max(2.0 * squares / weights, 16 * search.variance)
        before, least = least, math.inf
        for lane in range(LANES):
            if in_lane(loss, lane) < least:
                best, least = lane, in_lane(loss, lane)
        count = int(in_lane(inliers, best))
        is_narrow = in_lane(sharpness, best) < 1.5 * in_lane(previous, best)
        if is_narrow and least > 0.95 * before and 2 * count > points:
            break
    return best, count


@inline
def _pooled(lanes: Vector) -> Vector:
    return broadcast(lane_sum(lanes), lanes)


@step
def _add_point(row: Span, weight: Vector, sharpness: Vector, work: Work) -> tuple[Vector, Vector]:
    """Add a row of the table to the normal equations. Gives its robust weight and its squared, whitened residual."""
    camera, system = as_lanes(work.camera), as_lanes(work.system)
    image, chart = (
        project(camera, vec4(row)),
        Chart(vec4(section(row, PIVOT, NORMAL)), vec3(section(row, NORMAL, NORMAL + 3))),
    )
    rows = section(row, WHITENING, WHITENING + 9)
    whitening = vec3(rows), vec3(section(rows, 3, 6)), vec3(section(rows, 6, 9))
    u_slope, v_slope = by_point(camera, image, chart)
    u_slope, v_slope = whitened(whitening, u_slope), whitened(whitening, v_slope)
    # The residual's covariance is that of the noise and of the point's image. Take u, and v given u.
    u_precision = 1.0 / (1.0 + inner(u_slope, u_slope))
    regression = inner(u_slope, v_slope) * u_precision
    v_precision = 1.0 / (1.0 + inner(v_slope, v_slope) - regression * inner(u_slope, v_slope))
    u = row[PIXEL] - image.pixel[0]
    v = row[PIXEL + 1] - image.pixel[1] - regression * u
    square = u * u * u_precision + v * v * v_precision
    root = 1.0 / (1.0 + square * sharpness)
    weight = weight * root * root
    across, down = by_pose(image, 0), by_pose(image, 1)
    for i in range(6):
        a, b = weight * u_precision * across[i], weight * v_precision * (down[i] - regression * across[i])
        system[i, 6] += a * u + b * v
        for j in range(6):
            if j >= i:  # with constant bounds, both loops unroll
                system[i, j] += a * across[j] + b * (down[j] - regression * across[j])
    return weight, square


@step
def _take_step(unknowns: int, work: Work) -> None:
    system, change = as_lanes(work.system), as_lanes(work.change)
    for i in range(6):
        system[i, i] = system[i, i] * (1 + DAMPING) + 1e-30 if i < unknowns else system[i, i] * 0.0 + 1e100
    cholesky(system, 6)
    back_substitute(system, 6, change)
    # A turn of over half a radian is beyond what the linearisation can foresee.
    limit = 1.0 / max(2.0 * math.sqrt(change[0] * change[0] + change[1] * change[1] + change[5] * change[5]), 1.0)
    for i in range(6):
        change[i] = change[i] * limit
    move_pose(as_lanes(work.camera), change, 0.0)
