"""What a task does with a run of frames, or a group of tracks. Each is pure, so a lost worker's can be done again.

Tracks keep their numbers. Frames are numbered by their place in the task's `frames`.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.noise import Noise
from .._kernels.bundle.packets import ByFrame
from .._kernels.bundle.points import Points
from .._kernels.bundle.robust import START_SLACK
from .._kernels.runtime.jit import Array
from .._kernels.runtime.simd import LANES
from .._kernels.status import TrackStatus
from ..bundle.adjust import moved
from ..bundle.tally import inliers_by_frame, residual_sums, sum_over_inliers, views_by_frame
from ..bundle.triangulate import triangulate
from ..quality import refusals
from ..quality.lens_choice import LensFit
from ..quality.noise import noise_of
from ..quality.points import point_errors
from ..quality.selection import NothingFitsError, judge_tracks, refine, select
from ..scene.cameras import Cameras
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from ..scene.tracks import Observations, Size, Tracks
from ..scene.unknowns import Unknowns
from ..start.keyframes import GOLDEN_RATIO, keyframes, thinned
from ..storage.pieces import Rows
from .refined import QUOTA, TOLERANCE, on_all_frames
from .request import Request, by_frame, picture_of
from .solution import Tally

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
    camera_slopes: Array  # (k, frames, own)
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
    points: Points
    status: Array
    kept: Array
    firm: Array
    tally: Tally
    noise: Noise | None
    agreement: Array  # (2, frames): the inliers, and the observations that were tested


def seen_in(rows: Rows, frames: Array, tracks: int) -> ByFrame:
    frame, track, xy = rows
    return by_frame(Tracks(frames, np.arange(tracks), Observations(frames.searchsorted(frame), track, xy)))


def sample_keyframes(run: Run, size: Size | None, budget: float, rows: Rows) -> Rows:
    """About `budget` observations at most, of the core's keyframes."""
    seen, core = seen_in(rows, run.frames, run.tracks), run.core
    keys = keyframes(seen, np.arange(len(run.frames)), picture_of(seen.xy, size).width)
    keys = np.union1d(keys, np.flatnonzero(core)[[0, -1]])  # the neighbours' keyframes fall elsewhere
    sample = thinned(seen, keys, int(np.clip(budget / core[keys].sum(), LEAST_QUOTA, QUOTA)))
    place = np.arange(len(run.frames)).repeat(np.diff(sample.starts))
    return run.frames[place[core[place]]], sample.track[core[place]], sample.xy[core[place]]


def polish_run(
    run: Run, keys: Array, cameras: Cameras, unknowns: Unknowns, shared: Array, request: Request, rows: Rows
) -> Polished | None:
    """From the `cameras` of the keyframes `keys`. `shared` lists the tracks that other runs see too."""
    seen, rng = seen_in(rows, run.frames, run.tracks), np.random.default_rng(request.seed)
    held = replace(unknowns.holding(*unknowns.shared), lens=unknowns.lens.on_frames(run.frames))
    places = run.frames.searchsorted(keys)
    start = Estimate.of(thinned(seen, places, QUOTA), places, held, cameras.copy())
    start.variance = (THRESHOLDS.plain_miss * unknowns.picture.width) ** 2 / THRESHOLDS.glitch
    try:
        select(start, slack=START_SLACK)
        estimate = on_all_frames(start, seen, np.arange(len(run.frames)), rng)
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
        errors = point_errors(estimate, rows)
        points, covariances = errors.position, errors.root.mT @ errors.root
    return Links(estimate.tracks[rows], points, estimate.resolution * covariances)


def _response_to_lens(
    estimate: Estimate, fields: tuple[int, ...], core: Array, links: Array
) -> tuple[Array, Array, Array, Array]:
    if not fields:
        shape = 0, int(core.sum()), len(estimate.unknowns.own)
        return np.zeros((0, 0)), np.zeros(0), np.zeros(shape), np.zeros((0, len(links), 3))
    fit = LensFit(estimate, fields)
    covariance = np.array([fit.system.shared_part(column) for column in fit.columns])
    information = np.linalg.inv((covariance + covariance.T) / 2)
    slopes = np.linalg.solve(covariance, fit.columns)

    def links_after(step: Array) -> Array:
        points = Points(*(part.copy() for part in estimate.points))
        trial = replace(estimate, cameras=moved(estimate.cameras, fit.unknowns, step), points=points)
        triangulate(trial, links, tolerance=1e-9)
        return _links(trial, links).points

    sizes = np.sqrt(estimate.resolution / information.diagonal())
    link_slopes = [
        (links_after(size * slope) - links_after(-size * slope)) / (2 * size)
        for size, slope in zip(sizes, slopes, strict=True)
    ]
    own = np.array([fit.system.own_part(slope)[: len(core)][core] for slope in slopes])
    return information, fit.columns @ fit.right, own, np.array(link_slopes)


def with_lens_changed(run: Polished, unknowns: Unknowns, change: Array) -> tuple[Cameras, Links]:
    """To first order, which serves since the keyframes' lens is within a few standard errors."""
    step = np.concatenate([np.tensordot(change, run.camera_slopes, 1).ravel(), change, np.zeros(LANES - len(change))])
    points = run.links.points + np.tensordot(change, run.link_slopes, 1)
    return moved(run.cameras, unknowns, step), run.links._replace(points=points)


def judge_group(frames: Array, tracks: int, cameras: Cameras, standards: Standards, rows: Rows) -> Judged:
    """Triangulate and judge whole tracks, with the cameras held."""
    unknowns, variance, size, robust = standards
    estimate = Estimate.of(seen_in(rows, frames, tracks), np.arange(len(frames)), unknowns, cameras)
    estimate.variance = variance
    triangulate(estimate, cut=THRESHOLDS.glitch if robust else math.inf)
    try:
        status = judge_tracks(estimate, robust, scene_size=size).status
    except NothingFitsError:  # as in a long pause
        status = np.where(estimate.points.views >= 2, TrackStatus.NO_PARALLAX, TrackStatus.TOO_FEW_VIEWS)
    used = status == TrackStatus.USED
    residuals = residual_sums(estimate, used)
    tested = views_by_frame(estimate, estimate.kept | (status == TrackStatus.OUTLIER))
    return Judged(
        estimate.tracks,
        estimate.points,
        status.astype(np.int8),
        estimate.kept,
        estimate.firm,
        Tally.of(estimate, used, residuals),
        noise_of(estimate, used, residuals) if used.any() else None,
        np.array([inliers_by_frame(estimate, estimate.kept), tested], np.int32),
    )
