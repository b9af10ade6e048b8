"""How an estimate's cameras, and with them its whole shape, may be bent; docs/method/uncertainty.md has the reasons.

A wild bootstrap flips the signs of whole tracks' residuals and solves for the change, so it sees drift as well as
noise. Every number of the lens that was not given is free in it, admitted or not.
"""

import copy
import math

from .._kernels.dense.random import Random, random_sign
from .._kernels.dense.space import ZERO, Mat3, apply, cross, inner, multiple, plus, put, times, vec3
from .._kernels.dense.vectors import count_true, dot, rescale
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.routines import give_up, routine
from .._kernels.runtime.span import Span, flattened
from .._kernels.runtime.structs import Floats, Floats2, Floats3, Ints, struct
from ..bundle.move import move_cameras
from ..bundle.priors import lens_row, prior_weight
from ..bundle.solver import Solver, solve, undamped_solver
from ..bundle.system import MOVE, PRODUCT, SQUARE, SWEPT_ROWS, Sweep, response_to, sweep, system_of
from ..camera.cameras import Cameras, placed_frames
from ..camera.fields import PERSPECTIVE, POSE_SIZE, has, listed, place_of
from ..camera.poses import axes, center_of, squared_scale
from ..scene.estimate import Estimate
from ..scene.points import put3
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import prior_deviation, with_all_free
from .noise import Noise, noise_of
from .readout import UNCHANGED, Readout, fit_readout
from .shape import Shape, add_bend, path_of, shape_of
from .trend import suspected_trend

LEAST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 8, 16, 96
MOST_WORK = 1_000_000  # observations in all the draws beyond the usual ones
FEW_TRACKS = 40  # in a frame. Fewer bend the cameras to themselves, and their residuals hide their errors
LEFT = 1.0  # variances of a draw's cost that its solve may leave

# A step's squared effects: on the shape, the mean focal length and the frames' own about that, the rotations, the
# directions of view and the path; then by track; and last by frame.
SHAPE, FOCAL_LENGTH, FOCAL_SPREAD, TURNS, TILTS, PATH, BY_TRACK = 0, 1, 2, 3, 4, 5, 8
SMALL_STEP = 1e-3  # of a draw's, along which the cameras move in a straight line


@struct
class Bends:
    """Mean squares of the errors."""

    shape: float  # relative
    by_track: Floats  # in world units, by the track's number; NaN for one without a firm point
    by_frame: Floats  # of the rotations, by the frame's number; NaN for one that the estimate lacks
    path: float  # relative
    focal: float  # relative
    turn: float  # of the rotations, relative to their spread
    tilt_ratio: float  # how much the direction of view varies, over how much its errors do
    readout: Readout
    slow: float = 0.0  # of the sample's noise
    in_view: float = 0.0  # the sample's tracks in a frame
    share: float = 1.0  # the factor on the sample's variances that was taken to hold for all the observations
    sampled: float = 1.0  # the share of those that the sample had
    trend: float = 0.0  # the steady zoom that they count

    @property
    def turns(self) -> bool:
        return self.tilt_ratio > THRESHOLDS.least_tilt


@struct
class _Bootstrap:
    solver: Solver
    shape: Shape
    path: Shape
    placed: Ints
    views: Floats2  # the placed frames' directions of view, less their mean
    tolerance: float  # what a solve may leave of the cost


@routine
def bends_of(estimate: Estimate, whole: Estimate, random: Random) -> Bends:
    """As they will be with all the frames. The estimate may have only the keyframes, and `whole` has those between."""
    if count_true(estimate.firm) < THRESHOLDS.frame_points:
        give_up()
    noise, by_track = noise_of(estimate, estimate.kept), zeros(estimate.seen.tracks)
    by_frame = zeros(estimate.seen.frames)
    if noise.student == math.inf:
        by_track[:] = by_frame[:] = math.inf
        return Bends(math.inf, by_track, by_frame, math.inf, math.inf, math.inf, math.inf, UNCHANGED)
    against_priors, placed = copy.copy(estimate), placed_frames(estimate.cameras)
    against_priors.variance = noise.repeats * estimate.resolution
    solver = undamped_solver(system_of(against_priors, with_all_free(estimate.unknowns)), 2 * LEAST_DRAWS)
    shape, path = shape_of(estimate), path_of(estimate)
    bootstrap = _Bootstrap(solver, shape, path, placed, _views(estimate, placed), LEFT * estimate.variance)

    sampled = estimate.tiles.observations / estimate.seen.observations
    share = _remaining_share(noise.slow, (noise.repeats - 1) / sampled, sampled)
    absorbed = (estimate.redundancy + estimate.camera_unknowns) / max(estimate.redundancy, 1.0)
    found = _mean_squares(bootstrap, math.sqrt(share * noise.student * noise.shared * absorbed), 0.0, random)
    if estimate.in_view < FEW_TRACKS or estimate.variance < estimate.resolution:
        hidden = 1 + (noise.repeats - 1) * min(6 / estimate.in_view, 1.0) ** 2  # by the drift that the cameras take up
        sigma = math.sqrt(share * noise.student * hidden * estimate.resolution)
        for k, square in enumerate(_mean_squares(bootstrap, 0.0, sigma, random)):
            found[k] = max(found[k], square)
    if not estimate.unknowns.has_perspective:
        _add_draw(bootstrap, _pull_of_perspective(solver), found)
    readout, trend, step = UNCHANGED, 0.0, zeros(solver.is_free.shape)
    if estimate.unknowns.has_perspective and estimate.unknowns.prior.readout_deviation:
        readout = fit_readout(solver, whole, step)
        _add_squares(bootstrap, step, zeros((0, 0, 0)), found)
    if estimate.unknowns.may_zoom and not estimate.unknowns.has_given_focal:
        trend, shifts = suspected_trend(solver, noise, step)
        if trend > 0:
            _add_squares(bootstrap, step, shifts, found)
            found[FOCAL_SPREAD] += trend**2 / 12  # of an even spread

    by_track[:] = by_frame[:] = math.nan
    for k, place in enumerate(placed):
        by_frame[estimate.frames[place]] = found[len(found) - len(placed) + k]
    for p, track in enumerate(estimate.tracks):
        if estimate.firm[p]:
            by_track[track] = found[BY_TRACK + p]
    tilt = dot(flattened(bootstrap.views), flattened(bootstrap.views)) / len(placed)
    turn, tilt_ratio = found[TURNS] / max(tilt, 0.25), tilt * share / found[TILTS]
    focal = found[FOCAL_LENGTH] + found[FOCAL_SPREAD]
    bends = Bends(found[SHAPE], by_track, by_frame, found[PATH], focal, turn, tilt_ratio, readout)
    bends.share = share * noise.shared
    bends.sampled = sampled
    bends.trend = trend
    bends.slow = noise.slow
    bends.in_view = estimate.in_view
    return bends


@compact
def under_noise(bends: Bends, noise: Noise, whole: Estimate) -> Bends:
    """Between keyframes, drift passes for independent noise. All the frames show how little of it averages out."""
    remaining = _remaining_share(noise.slow, noise.repeats - 1, bends.sampled)
    # What tracks share is as large on the sample's few. But a lens hides most of it, so there it counts as on all.
    thinned = 1.0 if whole.unknowns.has_perspective else min(bends.in_view / whole.in_view, 1.0)
    share = remaining + (noise.shared - 1) * max(remaining * thinned, bends.sampled)
    factor, by_track, by_frame = max(share / bends.share, 1.0), copied(bends.by_track), copied(bends.by_frame)
    rescale(by_track, factor, by_track)
    rescale(by_frame, factor, by_frame)
    shape, path, focal, turn = factor * bends.shape, factor * bends.path, factor * bends.focal, factor * bends.turn
    return Bends(shape, by_track, by_frame, path, focal, turn, bends.tilt_ratio, bends.readout)


@compact
def _remaining_share(slow: float, drift: float, sampled: float) -> float:
    """More frames average out only the independent noise. `drift` is `slow` times the length of a whole track."""
    return (drift + 1 - slow) / (drift + (1 - slow) / sampled)


@inline
def _rotation(estimate: Estimate, frame: int) -> Mat3:
    camera = estimate.cameras.table[frame]
    return multiple(1 / math.sqrt(squared_scale(camera)), axes(camera))


@compact
def _views(estimate: Estimate, placed: Span) -> Span:
    views = zeros((len(placed), 3))
    for k, frame in enumerate(placed):
        put(views[k], _rotation(estimate, frame)[2])
    _center(views)
    return views


@compact
def _center(rows: Span) -> None:
    mean = ZERO[0]
    for row in rows:
        mean = plus(mean, 1 / len(rows), vec3(row))
    for row in rows:
        put(row, plus(vec3(row), -1.0, mean))


@compact
def _pull_of_perspective(solver: Solver) -> Span:
    """What cameras without perspective lose by ignoring the little that the tracks show."""
    right, estimate = copied(solver.system.right), solver.system.estimate
    for k, field in enumerate(listed(estimate.unknowns.shared)):
        if field != PERSPECTIVE:
            flattened(right[len(estimate.frames) :])[k] = 0.0
    return right


@compact
def _mean_squares(bootstrap: _Bootstrap, factor: float, sigma: float, random: Random) -> Span:
    """Over draws of the residuals times ± `factor` for each track, or of ± `sigma` for each coordinate."""
    system, estimate = bootstrap.solver.system, bootstrap.solver.system.estimate
    tracks, rows = estimate.points.table.shape[1], len(estimate.tiles.xy)
    noise, right = zeros((rows if sigma else 0, *estimate.tiles.xy.shape[1:])), zeros(system.right.shape)
    job = Sweep(zeros(tracks), noise, zeros((0, 0)), right, zeros((0, 0)))
    totals, draws = zeros(BY_TRACK + tracks + len(bootstrap.placed)), 0
    most = max(min(MOST_DRAWS, MOST_WORK // estimate.tiles.observations), USUAL_DRAWS)
    while draws < most and not _is_decided(math.sqrt(totals[SHAPE] / max(draws, 1)), draws):
        for p in range(tracks):
            job.factors[p] = factor * random_sign(random)
        for k in range(len(flattened(noise))):
            flattened(noise)[k] = sigma * random_sign(random)
        sweep(system, job)
        for lens in range(estimate.constraints.lenses):
            pulls, sign = flattened(right[lens_row(estimate, lens, 0) :]), random_sign(random) if lens else 1.0
            for k, field in enumerate(listed(estimate.unknowns.shared)):
                pulls[k] += sign * _pull_of_prior(estimate, field) * _hadamard(draws, k + 1)
        _add_draw(bootstrap, right, totals)
        draws += 1
    for k in range(len(totals)):
        totals[k] /= draws
    if estimate.unknowns.has_perspective and has(estimate.unknowns.shared | estimate.unknowns.private, PERSPECTIVE):
        totals[FOCAL_LENGTH] = _focal_square(bootstrap.solver, factor, sigma)
    return totals


@compact
def _focal_square(solver: Solver, factor: float, sigma: float) -> float:
    """What endless draws would give, as the sum of every influence on one number: the mean relative change."""
    estimate, unit, column = solver.system.estimate, zeros(solver.is_free.shape), zeros(solver.is_free.shape)
    placed = placed_frames(estimate.cameras)
    for frame in placed:
        share = 1 / (len(placed) * estimate.cameras.table[frame, PERSPECTIVE])
        if estimate.unknowns.zooms:
            unit[frame, POSE_SIZE] = share
        else:
            lens = lens_row(estimate, estimate.constraints.lens_of_frame[frame], 0)
            flattened(unit[lens:])[place_of(estimate.unknowns.shared, PERSPECTIVE)] += share
    solve(solver, unit, column, 1e-3)
    response, square = response_to(solver.system, column), 0.0
    for p, product in enumerate(response[PRODUCT]):
        square += (factor * product) ** 2 + sigma**2 * response[SQUARE, p]
    for k, field in enumerate(listed(estimate.unknowns.shared)):
        square += (_pull_of_prior(estimate, field) * flattened(column[len(estimate.frames) :])[k]) ** 2
    return square


@compact
def _pull_of_prior(estimate: Estimate, field: int) -> float:
    return prior_weight(estimate, field) * prior_deviation(estimate.unknowns, field)


@compact
def _hadamard(row: int, column: int) -> float:
    """The lens causes the largest bends, and with these signs for its priors, eight draws give their sum exactly."""
    return -1.0 if place_of(row & column, 8) % 2 else 1.0


@routine
def _add_draw(bootstrap: _Bootstrap, right: Floats2, out: Floats) -> None:
    step = zeros(right.shape)
    solve(bootstrap.solver, right, step, 1e-3, bootstrap.tolerance)
    _add_squares(bootstrap, step, zeros((0, 0, 0)), out)


@routine
def _add_squares(bootstrap: _Bootstrap, step: Floats2, shifts_of_pixels: Floats3, out: Floats) -> None:
    system, estimate, placed = bootstrap.solver.system, bootstrap.solver.system.estimate, bootstrap.placed
    turns, unknowns, moved = zeros((len(placed), 3)), estimate.unknowns, _moved(estimate, step)
    shifts, mean, square = zeros((3, len(bootstrap.path.weights))), 0.0, 0.0
    for k, frame in enumerate(placed):
        before, after = estimate.cameras.table[frame], moved[frame]
        put(turns[k], apply(vec3(step[frame]), _rotation(estimate, frame)))
        if unknowns.has_perspective:
            change = (after[PERSPECTIVE] / before[PERSPECTIVE] - 1) / SMALL_STEP
            mean += change / len(placed)
            square += change * change / len(placed)
            put3(shifts, MOVE, k, times(1 / SMALL_STEP, plus(center_of(after), -1.0, center_of(before))))
    out[FOCAL_LENGTH] += mean * mean
    out[FOCAL_SPREAD] += max(square - mean * mean, 0.0)
    _center(turns)
    tilts = along = 0.0
    for k, frame in enumerate(placed):
        tilt = cross(vec3(turns[k]), _rotation(estimate, frame)[2])
        tilts += inner(tilt, tilt)
        out[len(out) - len(placed) + k] += inner(vec3(turns[k]), vec3(turns[k]))
        along += inner(tilt, vec3(bootstrap.views[k]))
    # A wrong focal length scales all the tilts alike, which is no error in telling whether there are any.
    spread = max(dot(flattened(bootstrap.views), flattened(bootstrap.views)), 1e-300)
    out[TILTS] += max(tilts - along * along / spread, 0.0) / len(placed)
    out[TURNS] += dot(flattened(turns), flattened(turns)) / len(placed)
    if not unknowns.at_infinity:
        moves = zeros((SWEPT_ROWS, estimate.points.table.shape[1]))
        sweep(system, Sweep(zeros(0), shifts_of_pixels, step, zeros((0, 0)), moves))
        out[SHAPE] += add_bend(bootstrap.shape, moves, out[BY_TRACK : len(out) - len(placed)])
        if unknowns.has_perspective:
            out[PATH] += add_bend(bootstrap.path, shifts, zeros(shifts.shape[1]))


@compact
def _moved(estimate: Estimate, step: Span) -> Span:
    """The cameras after a small part of the step."""
    cameras, part = Cameras(copied(estimate.cameras.table)), zeros(step.shape)
    rescale(flattened(part), SMALL_STEP, flattened(step))
    move_cameras(cameras, estimate.unknowns, estimate.constraints.lens_of_frame, part)
    return cameras.table


@compact
def _is_decided(bend: float, draws: int) -> bool:
    """Whether more draws could hardly bring the estimate to the other side of the limit."""
    limit = THRESHOLDS.depth_uncertainty
    if draws < USUAL_DRAWS:
        return draws >= LEAST_DRAWS and not limit / 5 < bend < 5 * limit
    margin = 2 / math.sqrt(2 * draws)  # two standard errors, if one mode dominates
    return not bend * (1 - margin) < limit < bend * (1 + margin)
