"""What a task does with a run of frames, or a group of tracks. Each is pure, so a lost worker's can be done again.

Tracks keep their numbers. Frames are numbered by their place in the task's `frames`.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.routines import NothingFitsError
from .._kernels.runtime.simd import LANES
from .._kernels.status import TrackStatus
from ..bundle.move import move_cameras
from ..bundle.tally import (
    ALL_SQUARES,
    INLIER_COUNT,
    SQUARES,
    VIEW_COUNT,
    Residuals,
    count_by_frame,
    rejected_observations,
    residual_sums,
    sum_over_inliers,
)
from ..bundle.triangulate import triangulate, triangulate_some
from ..camera.cameras import Cameras
from ..judge import refusals
from ..judge.lens_choice import fit_lens
from ..judge.noise import Noise, noise_from
from ..judge.points import point_errors
from ..judge.selection import START_SLACK, judge_tracks, refine, select
from ..scene.estimate import Estimate, estimate_of
from ..scene.observations import ByFrame
from ..scene.thresholds import THRESHOLDS
from ..scene.tracks import Observations, Size, Tracks
from ..scene.unknowns import Unknowns, holding
from ..start import bodies
from ..start.keyframes import GOLDEN_RATIO, keyframes, thinned
from ..storage.pieces import Rows
from .request import Request, by_frame, picture_around
from .stages import QUOTA, TOLERANCE, on_all_frames

LEAST_QUOTA = 50  # tracks in a keyframe, however long the shot
MOST_LINKS = 1000  # more would hardly improve a similarity


class Run(NamedTuple):
    frames: Array  # all that it reads
    start: int  # of its core, the frames that it answers for
    stop: int
    tracks: int  # in the whole problem

    @property
    def core(self) -> Array:
        return (self.frames >= self.start) & (self.frames < self.stop)


class Links(NamedTuple):
    """The points that tie a run to others. For a camera that only turns, they are unit directions."""

    tracks: Array
    points: Array
    covariances: Array


class Polished(NamedTuple):
    """A run's best fit under the keyframes' lens, and how that would change with the lens's k free numbers."""

    cameras: Cameras  # of its core
    links: Links
    variance: float
    lens_information: Array  # (k, k)
    lens_step: Array  # (k,): the change that this run alone asks for
    camera_slopes: Array  # (k, frames, LANES)
    link_slopes: Array  # (k, links, 3)


class Standards(NamedTuple):
    """What all groups of tracks are judged by."""

    unknowns: Unknowns
    variance: float  # of the noise
    size: float  # of the scene
    robust: bool


class Judged(NamedTuple):
    """A group of tracks under the final cameras."""

    tracks: Array
    points: Array  # their table
    status: Array
    kept: Array
    firm: Array
    residuals: Residuals
    rejected: Array  # (N, 2)
    in_first_frame: Array  # the tracks that the first placed frame sees
    noise: Noise | None
    agreement: Array  # (2, frames): the inliers, and the observations that were tested


def seen_in(rows: Rows, frames: Array, tracks: int) -> ByFrame:
    frame, track, xy = rows
    return by_frame(Tracks(frames, np.arange(tracks), Observations(frames.searchsorted(frame), track, xy)))


def sample_keyframes(run: Run, size: Size | None, budget: float, rows: Rows) -> Rows:
    """About `budget` observations at most, of the core's keyframes."""
    seen, core = seen_in(rows, run.frames, run.tracks), run.core
    keys = keyframes(seen, np.arange(len(run.frames)), picture_around(seen.xy, size).width)
    keys = np.union1d(keys, np.flatnonzero(core)[[0, -1]])  # the neighbours' keyframes fall elsewhere
    sample = thinned(seen, keys, int(np.clip(budget / core[keys].sum(), LEAST_QUOTA, bodies.QUOTA)))
    place = np.arange(len(run.frames)).repeat(np.diff(sample.starts))
    return run.frames[place[core[place]]], sample.track[core[place]], sample.xy[core[place]]


def polish_run(
    run: Run, keys: Array, cameras: Cameras, unknowns: Unknowns, shared: Array, request: Request, rows: Rows
) -> Polished | None:
    """From the `cameras` of the keyframes `keys`. `shared` lists the tracks that other runs see too."""
    seen, held = seen_in(rows, run.frames, run.tracks), holding(unknowns, unknowns.shared)
    if len(held.prior.focals) > 1:
        held = held.with_prior(focals=held.prior.focals[run.frames])
    places = run.frames.searchsorted(keys)
    start = estimate_of(thinned(seen, places, QUOTA), places, held, cameras.copy())
    start.variance = (THRESHOLDS.plain_miss * unknowns.picture.width) ** 2 / THRESHOLDS.glitch
    try:
        select(start, slack=START_SLACK)
        estimate = on_all_frames(start, seen, np.arange(len(run.frames)))
        selection, outcome = refine(estimate, TOLERANCE, request.robust)
    except NothingFitsError:
        return None
    refusals.check_convergence(outcome)
    if not estimate.cameras.placed[run.core].any():
        return None
    is_link = selection.used & (sum_over_inliers(estimate, run.core * 1.0) > 0) & np.isin(estimate.tracks, shared)
    chosen = np.flatnonzero(is_link & estimate.firm)
    chosen = np.sort(chosen[np.argsort(estimate.tracks[chosen] * GOLDEN_RATIO % 1)[:MOST_LINKS]])  # as other runs do
    links = _links(estimate, chosen)
    response = _response_to_lens(estimate, unknowns.shared, run.core, chosen)
    return Polished(estimate.cameras[run.core], links, estimate.variance, *response)


def _links(estimate: Estimate, rows: Array) -> Links:
    if estimate.unknowns.at_infinity:
        points = estimate.points.position[rows, :3]
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
        covariances = (
            np.median(estimate.cameras.perspective) ** 2 * np.eye(3) / estimate.points.inliers[rows, None, None]
        )
    else:
        errors = point_errors(estimate)
        points, roots = errors.position[rows], errors.root[rows]
        covariances = roots.mT @ roots
    return Links(estimate.tracks[rows], points, estimate.resolution * covariances)


def _response_to_lens(estimate: Estimate, fields: int, core: Array, links: Array) -> tuple[Array, Array, Array, Array]:
    if not fields:
        return np.zeros((0, 0)), np.zeros(0), np.zeros((0, int(core.sum()), LANES)), np.zeros((0, len(links), 3))
    fit = fit_lens(estimate, fields)
    information = np.linalg.inv((fit.covariance + fit.covariance.T) / 2)
    slopes = np.tensordot(np.linalg.inv(fit.covariance), fit.columns, 1)
    is_link = np.bincount(links, minlength=len(estimate.tracks)) > 0

    def links_after(step: Array) -> Array:
        trial = replace(
            estimate,
            cameras=estimate.cameras.copy(),
            points=replace(estimate.points, table=estimate.points.table.copy()),
        )
        move_cameras(trial.cameras, fit.solver.system.estimate.unknowns, estimate.constraints.lens_of_frame, step)
        triangulate_some(trial, is_link, trial.cameras.table, tolerance=1e-9)
        return _links(trial, links).points

    sizes = np.sqrt(estimate.resolution / information.diagonal())
    link_slopes = [
        (links_after(size * slope) - links_after(-size * slope)) / (2 * size)
        for size, slope in zip(sizes, slopes, strict=True)
    ]
    return information, fit.steps, slopes[:, : len(core)][:, core], np.array(link_slopes)


def with_lens_changed(run: Polished, unknowns: Unknowns, change: Array) -> tuple[Cameras, Links]:
    """To first order, which serves since the keyframes' lens is within a few standard errors."""
    step = np.vstack([np.tensordot(change, run.camera_slopes, 1), np.pad(change, (0, LANES - len(change)))])
    cameras, points = run.cameras.copy(), run.links.points + np.tensordot(change, run.link_slopes, 1)
    move_cameras(cameras, unknowns, np.zeros(len(cameras), np.int64), step)
    return cameras, run.links._replace(points=points)


def judge_group(frames: Array, tracks: int, cameras: Cameras, standards: Standards, rows: Rows) -> Judged:
    """Triangulate and judge whole tracks, with the cameras held."""
    unknowns, variance, size, robust = standards
    estimate = estimate_of(seen_in(rows, frames, tracks), np.arange(len(frames)), unknowns, cameras)
    estimate.variance = variance
    triangulate(estimate, cut=THRESHOLDS.glitch if robust else math.inf)
    try:
        status = judge_tracks(estimate, robust, scene_size=size).status
    except NothingFitsError:  # as in a long pause
        status = np.where(estimate.points.views >= 2, TrackStatus.NO_PARALLAX, TrackStatus.TOO_FEW_VIEWS)
    used = status == TrackStatus.USED
    residuals = residual_sums(estimate, used)
    counts = count_by_frame(estimate, estimate.kept, estimate.kept | (status == TrackStatus.OUTLIER), used[:0])
    seen, first, count = estimate.seen, cameras.placed.argmax(), len(estimate.tracks)
    return Judged(
        estimate.tracks,
        estimate.points.table[:, :count],
        status.astype(np.int8),
        estimate.kept,
        estimate.firm,
        Residuals(residuals.by_frame[:, : SQUARES + 1].copy(), residuals.by_track[: ALL_SQUARES + 1, :count].copy()),
        rejected_observations(estimate, used),
        seen.track[seen.starts[first] : seen.starts[first + 1]].copy(),
        noise_from(estimate, used, residuals) if used.any() else None,
        counts[:, [INLIER_COUNT, VIEW_COUNT]].T.astype(np.int32),
    )
