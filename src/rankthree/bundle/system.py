"""The normal equations for a step of the cameras, with the points eliminated.

With J the Jacobian by the cameras, and Π the projection that removes what the points can absorb, the system is JᵀΠJ.
A vector of unknowns has a row of `LANES` for each frame's own, and then rows for each lens's shared ones.
"""

import copy
import math

import numpy as np

from .._kernels.dense.skyline import LANE_SQUARE
from .._kernels.dense.space import Vec3, inner, plus, put, times, vec3
from .._kernels.dense.vectors import sum_copies
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, any_lane, spread, where
from .._kernels.runtime.span import Span, as_lanes, flattened, local_zeros
from .._kernels.runtime.structs import Floats, Floats2, Floats3, Ints, struct
from .._kernels.runtime.transpose import gather, scatter_add
from ..camera.fields import POSE_SIZE, TURN, listed
from ..camera.poses import by_pose
from ..camera.projection import by_lens, project
from ..scene.estimate import Estimate, freedom_of, load_cameras, start_cameras
from ..scene.points import (
    POSITION,
    WEIGHT,
    Chart,
    by_point,
    chart_of,
    get4,
    no_information,
    put3,
    whitened,
    whitening_at,
)
from ..scene.tiles import residual, share_by_rows
from ..scene.unknowns import Unknowns
from .losses import loss_and_slope
from .priors import add_priors, lens_row
from .triangulate import CAMERA_ITEMS

# The columns of a weighted Jacobian: by the whitened point, the residual, and by the frame's unknowns.
RESIDUAL, FIRST_UNKNOWN = 3, 4
# What a sweep finds of each track: its whitened move, |Πe|², and the product of Πe with its residuals.
MOVE, SQUARE, PRODUCT, SWEPT_ROWS = 0, 3, 4, 5

MOST_KEPT = 2**22  # bytes of Jacobians. Beyond the cache, working them out again is as fast as reading them
MOST_ITEMS = 3 * LANE_SQUARE  # of a step of a frame and its lens, in lanes


@struct
class System:
    """It shares the estimate's arrays, and is stale from when they change until it is linearised again."""

    estimate: Estimate
    columns: Ints  # the code of each of a frame's unknowns: its pose's, its private ones, and its lens's shared ones
    own: int  # how many of those are not shared
    parts: int  # the rows of a vector that a frame depends on
    jacobians: Floats3  # of every row of the tiles and a spare one, or empty
    right: Floats2
    by_frame: Floats2  # each frame's part of that, by its `columns`
    priors: Floats3  # their block for each row of a vector


@struct
class Sweep:
    """A pass for e = `factors` · residuals + `noise` − J `step`. Any array may be empty."""

    factors: Floats  # by track
    noise: Floats3  # like the tiles' pixels
    step: Floats2
    vector: Floats2  # gets JᵀΠe
    by_track: Floats2  # gets `SWEPT_ROWS`


@routine
def system_of(estimate: Estimate, unknowns: Unknowns) -> System:
    """Not linearised yet."""
    at = copy.copy(estimate)
    at.unknowns = unknowns
    private, shared = listed(unknowns.own_lens_fields), listed(unknowns.shared)
    own = POSE_SIZE + len(private)
    columns = zeros(own + len(shared), np.int64)
    for k in range(POSE_SIZE):
        columns[k] = TURN + k
    columns[POSE_SIZE:own] = private
    columns[own:] = shared
    rows, width = len(at.tiles.frame) + 1, (FIRST_UNKNOWN + len(columns)) * LANES
    jacobians = zeros((rows if 16 * rows * width <= MOST_KEPT else 0, 2, width))
    size = lens_row(at, at.constraints.lenses, 0)
    right, by_frame, priors = zeros((size, LANES)), zeros((len(at.frames), len(columns))), zeros((size, LANES, LANES))
    return System(at, columns, own, 1 + at.lens_rows, jacobians, right, by_frame, priors)


@routine
def linearize(system: System, loss_width: float = math.inf) -> None:
    """At the present cameras and points, under Cauchy's loss on each track's variance if that has a width."""
    estimate = system.estimate
    scale, weights = loss_width * estimate.variance, estimate.points.table[WEIGHT]
    for p, squares in enumerate(estimate.points.squares):
        weights[p] = 0.0
        if estimate.kept[p] and estimate.points.table[POSITION, p] == estimate.points.table[POSITION, p]:
            weights[p] = 1 / (1 + squares / (scale * max(freedom_of(estimate, p), 1.0)))
    if len(system.jacobians):
        _keep_jacobians(estimate.tiles.blocks, estimate.tiles.work, system)
    ones = zeros(len(weights))
    ones[:] = 1.0
    sums = sweep(system, Sweep(ones, zeros((0, 0, 0)), zeros((0, 0)), system.right, zeros((0, 0))))
    for frame, own in enumerate(system.by_frame):
        own[:] = sums[frame][: len(own)]
    system.priors[:] = 0.0
    add_priors(estimate, system.right, system.priors)


@block_routine
def _keep_jacobians(block: int, blocks: int, system: System) -> None:
    starts = system.estimate.tiles.starts
    for tile in share_by_rows(starts, block, blocks):
        if has_weight(system, tile):
            _fill_jacobians(system, tile, system.jacobians[starts[tile] :])


@inline
def has_weight(system: System, tile: int) -> bool:
    return any_lane(as_lanes(system.estimate.points.table)[WEIGHT, tile] > 0.0)


@compact
def jacobian_scratch(system: System) -> Span:
    return zeros((0 if len(system.jacobians) else system.estimate.tiles.longest + 1, 2, system.jacobians.shape[2]))


@inline
def jacobians_of(system: System, tile: int, scratch: Span) -> Span:
    """(rows and one more, 2, columns) vectors."""
    if len(system.jacobians):
        return as_lanes(system.jacobians[system.estimate.tiles.starts[tile] :])
    _fill_jacobians(system, tile, scratch)
    return as_lanes(scratch)


@routine
def _fill_jacobians(system: System, tile: int, out: Floats3) -> None:
    """The columns of each point are orthonormal, so Π is one less their square."""
    estimate, table, zero = system.estimate, as_lanes(system.estimate.points.table), spread(0.0)
    counts, origin = table[WEIGHT, tile] > 0.0, (zero, zero, zero, spread(1.0))
    point = where(counts, get4(table, POSITION, tile), origin)
    chart = where(counts, chart_of(table, tile), Chart(origin, (zero, zero, zero)))
    whitening, track_root = where(counts, whitening_at(table, tile), no_information()), math.sqrt(table[WEIGHT, tile])
    cameras, constraints, camera = estimate.cameras.table, estimate.constraints, as_lanes(local_zeros(CAMERA_ITEMS))
    start, stop = estimate.tiles.starts[tile], estimate.tiles.starts[tile + 1]
    weights, xy = as_lanes(estimate.inliers[start:stop]), as_lanes(estimate.tiles.xy[start:stop])
    has_one_lens, loss, lens_unknowns = estimate.has_one_lens, constraints.loss, system.columns[POSE_SIZE:]
    start_cameras(cameras, camera)
    for row, frames in enumerate(estimate.tiles.frame[start:stop]):
        load_cameras(cameras, frames, has_one_lens, camera)
        image, weight, jacobian = project(camera, point), weights[row, 0], as_lanes(out)[row]
        misses, slopes = residual(xy[row], image.pixel), by_point(camera, image, chart)
        if loss:
            weight *= loss_and_slope(loss, constraints.loss_scale, misses[0] * misses[0] + misses[1] * misses[1])[1]
        own_root = math.sqrt(weight)
        root = own_root * track_root
        for axis in range(2):
            put(jacobian[axis], whitened(whitening, times(own_root, slopes[axis])))
            jacobian[axis, RESIDUAL] = root * misses[axis]
            by_unknown = by_pose(image.seen, point[3], times(root, image.by_seen[axis]))
            for k in range(POSE_SIZE):
                jacobian[axis, FIRST_UNKNOWN + k] = by_unknown[k]
        for k, unknown in enumerate(lens_unknowns):
            u, v = by_lens(camera, image, unknown)
            jacobian[0, FIRST_UNKNOWN + POSE_SIZE + k] = root * u
            jacobian[1, FIRST_UNKNOWN + POSE_SIZE + k] = root * v


@routine
def sweep(system: System, job: Sweep) -> Floats2:
    """One pass over the observations. Within it, and in the sums that it gives, each frame has a lens of its own."""
    estimate, own, shared = system.estimate, system.own, len(system.columns) - system.own
    frames, width = len(estimate.frames), (own + shared + LANES - 1) // LANES * LANES
    change = zeros((frames if len(job.step) else 0, width))
    for frame in range(len(change)):
        change[frame][:own] = job.step[frame][:own]
        change[frame][own : own + shared] = flattened(job.step[row_of(system, frame, 1) :])[:shared]
    blocks = min(estimate.tiles.blocks, max(count_blocks(estimate.tiles.observations, 32 * frames), 2))
    sums = zeros((blocks, frames if len(job.vector) else 0, width))
    _sweep_tiles(blocks, estimate.tiles.work // (2 if len(system.jacobians) else 1), system, job, change, sums)
    sum_copies(sums)
    job.vector[:] = 0.0
    for frame, total in enumerate(sums[0]):
        job.vector[frame][:own] = total[:own]
        of_lens = flattened(job.vector[row_of(system, frame, 1) :])
        for k in range(shared):
            of_lens[k] += total[own + k]
    return sums[0]


@inline
def row_of(system: System, frame: int, part: int) -> int:
    """Of a vector: for the frame's own unknowns, which are part 0, or for some of its lens's."""
    if part == 0:
        return frame
    return (
        len(system.estimate.frames) + system.estimate.constraints.lens_of_frame[frame] * (system.parts - 1) + part - 1
    )


@inline
def columns_in(system: System, part: int) -> tuple[int, int]:
    """The start and the stop of a part among the `columns`."""
    if part == 0:
        return 0, system.own
    start = system.own + LANES * (part - 1)
    return start, min(start + LANES, len(system.columns))


@block_routine
def _sweep_tiles(block: int, blocks: int, system: System, job: Sweep, change: Floats2, sums: Floats3) -> None:
    tiles, scratch = system.estimate.tiles, jacobian_scratch(system)
    errors = as_lanes(zeros((tiles.longest, 2 * LANES)))
    for tile in share_by_rows(tiles.starts, block, blocks):
        if has_weight(system, tile):
            jacobians, frames = (
                jacobians_of(system, tile, scratch),
                tiles.frame[tiles.starts[tile] : tiles.starts[tile + 1]],
            )
            move = _find_errors(system, job, tile, jacobians, frames, as_lanes(change), errors)
            square, product = _add_errors(jacobians, frames, errors, move, as_lanes(sums[block]))
            if len(job.by_track):
                put3(as_lanes(job.by_track), MOVE, tile, move)
                as_lanes(job.by_track)[SQUARE, tile] = square
                as_lanes(job.by_track)[PRODUCT, tile] = product


@inline
def _find_errors(system: System, job: Sweep, tile: int, jacobians: Span, frames: Span, change: Span, out: Span) -> Vec3:
    """Leave e, and give the whitened move of the points that absorbs most of it."""
    zero, step, count = spread(0.0), as_lanes(local_zeros(MOST_ITEMS)), len(system.columns)
    factor = as_lanes(job.factors)[tile] if len(job.factors) else zero
    noise = as_lanes(job.noise)[system.estimate.tiles.starts[tile] if len(job.noise) else 0 :]
    move = zero, zero, zero
    for row in range(len(frames)):
        across, down = jacobians[row, 0], jacobians[row, 1]
        u, v = factor * across[RESIDUAL], factor * down[RESIDUAL]
        if len(noise):
            u, v = u + noise[row, 0, 0], v + noise[row, 1, 0]
        if len(change):
            for column in range(change.shape[1]):
                gather(change, frames[row], column, step[LANES * column :])
            for k in range(count):
                u -= across[FIRST_UNKNOWN + k] * step[k]
                v -= down[FIRST_UNKNOWN + k] * step[k]
        out[row, 0], out[row, 1] = u, v
        move = plus(plus(move, u, vec3(across)), v, vec3(down))
    return move


@inline
def _add_errors(jacobians: Span, frames: Span, errors: Span, move: Vec3, sums: Span) -> tuple[Vector, Vector]:
    """Add up the slopes times what the points' `move` leaves of e. Gives its square, and its product with r."""
    terms, square, product = as_lanes(local_zeros(LANE_SQUARE)), spread(0.0), spread(0.0)
    for row in range(len(frames)):
        across, down = jacobians[row, 0], jacobians[row, 1]
        u, v = errors[row, 0] - inner(vec3(across), move), errors[row, 1] - inner(vec3(down), move)
        square += u * u + v * v
        product += u * across[RESIDUAL] + v * down[RESIDUAL]
        if len(sums):
            for column in range(sums.shape[1]):
                u_slopes, v_slopes = columns_from(jacobians, row, FIRST_UNKNOWN + LANES * column)
                for k in range(LANES):
                    terms[k] = u * u_slopes[k] + v * v_slopes[k]
                scatter_add(sums, frames[row], column, terms)
    return square, product


@inline
def columns_from(jacobians: Span, row: int, first: int) -> tuple[Span, Span]:
    """For u and for v, `LANES` columns or more. Those past the last hold other finite numbers."""
    items = flattened(jacobians[row : row + 2])
    return items[first:], items[jacobians.shape[2] + first :]


@routine
def multiply(system: System, step: Floats2, out: Floats2) -> None:
    """JᵀΠJ `step`, negated."""
    sweep(system, Sweep(zeros(0), zeros((0, 0, 0)), step, out, zeros((0, 0))))


@routine
def response_to(system: System, step: Floats2) -> Floats2:
    """`SWEPT_ROWS` for e = −J `step`: how the points follow it, and what it then does to their residuals."""
    by_track = zeros((SWEPT_ROWS, system.estimate.points.table.shape[1]))
    sweep(system, Sweep(zeros(0), zeros((0, 0, 0)), step, zeros((0, 0)), by_track))
    return by_track
