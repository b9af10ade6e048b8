"""Short, complete clips from tracks to verdict, without a return to Python.

Each stage is the kernel that long tracks go through, called on one block. A clip that needs more than power
steps, or that `examine` doubts, is left unsolved, for the route that can deal with it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..dense.vectors import dot, fill, mean, rescale
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import REGISTER_BYTES
from ..runtime.span import flattened, section, span
from ..svd import bounds
from ..svd.fused_pass import Sums, fused_pass
from ..svd.residual_pass import GROUPS, residual_pass
from ..svd.ritz import orthonormalize, rayleigh_ritz, settle_signs
from ..svd.rows import Rows
from .cameras import metric_cameras, triangulation_weights
from .examine import Doubt, Fit, Probe, Rules, examine

_fused_pass, _residual_pass = fused_pass.serial, residual_pass.serial


class Job(NamedTuple):
    rows: Rows  # of the first clip
    clip_stride: int
    rules: Rules
    tolerance: float
    epsilon: float
    start: Array  # (3, 2F) random weights
    probe: Probe  # whose pixels each block fills in a copy of


class Clips(NamedTuple):
    """The results, with a leading axis for the clip."""

    points: Array
    cameras: Array
    rotations: Array
    scales: Array
    frame_rms: Array
    track_rms: Array
    uncertainty: Array
    point_errors: Array
    turn_errors: Array
    solved: Array


class Factors(NamedTuple):
    basis: Array  # (3, P)
    left: Array  # (3, 2F)
    right: Array
    values: Array
    residuals: Array
    sizes: Array
    sums: Sums  # whose `y` and `z` are `left` and `right`
    like: Array


class Model(NamedTuple):
    means: Array
    affine: Array  # (F, 2, 3)
    motion: Array
    shape: Array  # (3, P), padded, in the input's precision
    by_track: Array
    moments: Array
    wide_moments: Array  # the same in float64, (F, 2, 3, GROUPS)


@block_kernel
def solve_clips(block: int, blocks: int, job: Job, out: Clips) -> None:
    height, width, dtype = job.rows.height, job.rows.width, job.rows.data.dtype
    frames, lanes = height // 2, REGISTER_BYTES // job.rows.data.itemsize
    padded = (width + lanes - 1) // lanes * lanes
    sums = Sums(np.empty((3, height)), np.empty((1, 3, width)), np.empty((2, height)))
    basis, residuals, like = np.empty((3, width)), np.empty((3, width)), np.empty(0, dtype)
    factors = Factors(basis, sums.y, sums.z[0], np.empty(3), residuals, np.empty(3), sums, like)
    model = Model(
        np.empty(height),
        np.empty((frames, 2, 3)),
        np.empty((frames, 2, 3)),
        np.empty((3, padded), dtype),
        np.empty((1, padded), dtype),
        np.empty((frames, 6, GROUPS), dtype),
        np.empty((frames, 2, 3, GROUPS)),
    )
    probe, shifts = (
        Probe(job.probe.frames, job.probe.tracks, np.empty_like(job.probe.xy), job.probe.draws),
        np.empty(height),
    )
    first, last = share(len(out.solved), block, blocks)
    for clip in range(first, last):
        out.solved[clip] = _solve(job, shifts, factors, model, probe, out, clip)


@inline
def _rows_of(job: Job, clip: int, shifts: Array) -> Rows:
    """A clip's rows, each shifted by its first item."""
    data, origin, height, width, pair, twin, column, _, column_shift = job.rows
    origin += clip * job.clip_stride
    for row in range(height):
        shifts[row] = span(data)[origin + row // 2 * pair + row % 2 * twin]
    return Rows(data, origin, height, width, pair, twin, column, shifts, column_shift)


@step
def _solve(job: Job, shifts: Array, factors: Factors, model: Model, probe: Probe, out: Clips, clip: int) -> bool:
    rows = _rows_of(job, clip, shifts)
    if not _affine_factors(job, rows, factors, model):
        return False
    if job.rules.metric:
        if not metric_cameras(model.affine, job.rules.scaled, out.rotations[clip], out.scales[clip], model.motion):
            return False
        triangulation_weights(model.motion, factors.left)
        _pass(rows, factors.basis[:0], factors)
    else:  # gives the points a spread of 1 along each axis
        _copy(model.motion, 1 / math.sqrt(rows.width), model.affine)
        _copy(factors.right, math.sqrt(rows.width), factors.right)
    _put_model(model, factors.right, out.points[clip], out.cameras[clip])

    frame_rms, track_rms = out.frame_rms[clip], out.track_rms[clip]
    _sum_residuals(rows, model, frame_rms, track_rms)
    for p in range(len(probe.tracks)):
        for k in range(probe.xy.shape[1]):
            span(probe.xy)[p, k] = _item(rows, probe.frames[k // 2], k % 2, probe.tracks[p])
    fit = Fit(out.cameras[clip], model.motion, out.points[clip], model.wide_moments, frame_rms, track_rms)
    doubt, out.uncertainty[clip] = examine(fit, probe, job.rules, out.point_errors[clip], out.turn_errors[clip])
    _to_rms(frame_rms, 2 * rows.width)
    _to_rms(track_rms, rows.height)
    return doubt == Doubt.NONE.value


@step
def _affine_factors(job: Job, rows: Rows, factors: Factors, model: Model) -> bool:
    """Power steps from a random start, for as long as they prove their progress."""
    basis, left, right, values, residuals, sizes, sums, _ = factors
    _copy(left, 1.0, job.start)
    _pass(rows, basis[:0], factors)
    error, tail = math.inf, math.inf
    while not error <= job.tolerance:
        _copy(basis, 1.0, right)
        orthonormalize(basis, _any(0))
        _clear(left)
        _pass(rows, basis, factors)
        energy, energy_read = _center(rows, sums.rows, model.means)
        if not bounds.is_in_range(energy_read, job.epsilon):
            return False
        rayleigh_ritz(basis, left, right, values, residuals, sizes)
        tail = bounds.tail_energy(span(values), energy, job.epsilon * energy_read)
        angle = bounds.angle_bound(span(values), span(sizes), tail)
        previous, error = error, bounds.power_error(span(values), angle, tail, job.epsilon)
        if not (error < bounds.POWER_GAIN * previous or error <= job.tolerance):
            return False
    frames = rows.height // 2
    if not values[2] > bounds.noise_ceiling(bounds.noise_level(tail, frames, rows.width), frames, rows.width):
        return False
    orthonormalize(left, _any(0))
    orthonormalize(right, _any(0))
    settle_signs(left, right)
    for row in range(rows.height):
        for k in range(3):
            span(model.affine)[row // 2, row % 2, k] = span(left)[k, row] * values[k]
    return True


@step
def _center(rows: Rows, sums: Array, means: Array) -> tuple[float, float]:
    """From a pass's sums, make each row's mean its shift. Gives the energy about the means, and as it was read."""
    for row in range(rows.height):
        means[row] = rows.row_shift[row] + span(sums)[0, row] / rows.width
        rows.row_shift[row] = rows.data.dtype.type(means[row])
    energy_read = rows.height * mean(span(sums)[1])
    return energy_read - dot(span(sums)[0], span(sums)[0]) / rows.width, energy_read


@step
def _put_model(model: Model, shape: Array, points: Array, cameras: Array) -> None:
    _clear(model.shape)
    for p in range(len(points)):
        for k in range(3):
            span(points)[p, k] = span(model.shape)[k, p] = span(shape)[k, p]
    _clear(cameras)
    for frame in range(len(cameras)):
        camera = span(cameras)[frame]
        for row in range(2):
            rescale(section(camera[row], 0, 3), 1.0, span(model.motion)[frame, row])
            camera[row, 3] = model.means[2 * frame + row]
        camera[2, 3] = 1.0


@step
def _sum_residuals(rows: Rows, model: Model, by_frame: Array, by_track: Array) -> None:
    _clear(model.by_track)
    _clear(model.moments)
    _residual_pass(_any(0), _any(1), rows, model.motion, model.shape, (by_frame, model.by_track, model.moments))
    _copy(model.wide_moments, 1.0, model.moments)
    _copy(by_track, 1.0, model.by_track)


@inline
def _to_rms(squares: Array, count: int) -> None:
    for k in range(len(squares)):
        span(squares)[k] = math.sqrt(span(squares)[k] / count)


@inline
def _pass(rows: Rows, basis: Array, factors: Factors) -> None:
    """Without a `basis`, `factors.left` holds the weights of the rows."""
    _fused_pass(_any(0), _any(1), rows, basis, _any(True), factors.like, factors.sums)


@inline
def _any(constant: Any) -> Any:
    """numba would compile a kernel afresh for each constant that it is given."""
    return constant


@inline
def _item(rows: Rows, frame: int, axis: int, track: int) -> float:
    start = rows.origin + frame * rows.pair_stride + axis * rows.twin_stride
    return span(rows.data)[start + track * rows.column_stride]


@inline
def _copy(target: Array, factor: float, source: Array) -> None:
    rescale(flattened(target), factor, flattened(source))


@inline
def _clear(array: Array) -> None:
    fill(flattened(array), 0.0)
