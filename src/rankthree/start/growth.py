"""Grow an estimate from its placed frames: resect those that see most of it, triangulate, and now and then refine."""

import math
from dataclasses import replace

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.bundle.robust import START_SLACK
from .._kernels.minimal.resect import Scene
from .._kernels.runtime.jit import Array
from ..bundle.resect import resect
from ..bundle.tally import views_by_frame
from ..bundle.triangulate import triangulate
from ..quality import points
from ..quality.outliers import median
from ..quality.selection import Selection, refine_roughly
from ..scene.cameras import Cameras
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from .keyframes import frame_distances

REFINE_AT = 2.0  # times the frames that the last refinement had
REFINE_SOONER_AT, MOST_MISFIT = 1.05, 1.3  # if the newest tracks have this many times the variance, as the path drifts
REFINE_STEPS = 4
BETWEEN_POINTS = 32  # for a frame between keyframes, on which nothing else rests
WAVE_SUPPORT = 0.6  # frames are placed together if they see this share of the known points that the best one does
KNOWN = 2.5  # the `looseness` up to which a point's depth can carry the scale on to another frame
KNOWN_BY_CHANCE = 0.08  # the share of the points that seem so in a long pause, where no scale is left to carry


class _Front:
    """What the unplaced frames can rest on. A wave changes it only near its own frames, however long the path is."""

    def __init__(self, estimate: Estimate, size: float) -> None:
        self.estimate, self.size, self.known = estimate, size, _known(estimate, None, size)
        self.scene = Scene(estimate.seen, estimate.rows_of_kept(), estimate.points)
        self._counts = self._count(np.arange(len(estimate.tracks)))

    def support(self) -> Array:
        """The known points of each frame, unless they could seem known by chance."""
        known, kept = self._counts
        return known * (known > KNOWN_BY_CHANCE * kept)

    def add_views(self, rows: Array) -> float:
        """Of the tracks that new frames see. Gives their typical variance over the estimate's."""
        estimate, before = self.estimate, self._count(rows)
        misfit = _add_views(estimate, rows)
        self.known[rows] = _known(estimate, rows, self.size)
        self.scene.rows[estimate.tracks[rows]] = np.where(estimate.kept[rows], rows, -1)
        self._counts += self._count(rows) - before
        return misfit

    def _count(self, rows: Array) -> Array:
        return np.array([views_by_frame(self.estimate, rows[mask[rows]]) for mask in (self.known, self.estimate.kept)])


def grow(estimate: Estimate, selection: Selection, rng: np.random.Generator) -> None:
    """Place every frame that can be reached."""
    tried = np.zeros(len(estimate.frames))  # the known points that each frame had when it was last tried
    rows_of = np.full(estimate.seen.tracks, -1)
    rows_of[estimate.tracks] = np.arange(len(estimate.tracks))
    front, refined = _Front(estimate, selection.size), estimate.cameras.placed.sum()
    while not (placed := estimate.cameras.placed).all() and estimate.kept.any():
        support = front.support() * ~placed
        wave = _next_wave(support * (support > 1.2 * tried), placed, THRESHOLDS.frame_points - 1)
        tried[wave], misfit = support[wave], 1.0
        if len(new := wave[_place(estimate, front.scene, wave, rng)]):
            misfit = front.add_views(rows_of[_tracks_in(estimate, new)])
        count = placed.sum() + len(new)
        due = (REFINE_SOONER_AT if misfit > MOST_MISFIT else REFINE_AT) * refined if len(new) else refined + 1
        if due <= count < len(placed):
            front, refined = _Front(estimate, refine_roughly(estimate, REFINE_STEPS).size), count
            tried *= estimate.cameras.placed
        elif not len(wave):
            break


def add_frames(estimate: Estimate, seen: ByFrame, order: Array, rng: np.random.Generator) -> Estimate:
    """An estimate on all that is `seen`, in that `order`. Each new frame is resected from the nearest placed."""
    places = np.argsort(order)[estimate.frames]
    cameras = Cameras.unplaced(len(order), estimate.cameras.lenses[0])
    cameras.table[places] = estimate.cameras.table
    others = np.flatnonzero(~cameras.placed)
    jobs = np.column_stack([order[others], others, _nearest(cameras.placed, others)])
    resect(replace(estimate, seen=seen), cameras, jobs, rng, most_points=BETWEEN_POINTS)
    return estimate.on_frames(order, cameras, seen)


def _next_wave(support: Array, placed: Array, least: int) -> Array:
    """The frames to try next, nearest first."""
    wave = np.flatnonzero(support >= max(least, WAVE_SUPPORT * support.max()))
    return wave[np.argsort(np.abs(wave - _nearest(placed, wave)), kind="stable")][: max(placed.sum(), 2)]


def _nearest(placed: Array, frames: Array) -> Array:
    known = np.flatnonzero(placed)
    return known[np.searchsorted((known[:-1] + known[1:]) / 2, frames)]


def _place(estimate: Estimate, scene: Scene, wave: Array, rng: np.random.Generator) -> Array:
    """Each frame starts from its neighbour in the order or, if that fails, from the placed frame most like it."""
    cameras, frames = estimate.cameras, estimate.frames
    sources = _nearest(cameras.placed, wave)
    inwards = wave + np.sign(sources - wave)
    sources = np.where((inwards[:, None] == wave).any(axis=1), inwards, sources)
    done = resect(estimate, cameras, np.column_stack([frames[wave], wave, sources]), rng, chained=True, scene=scene)
    if len(rest := wave[~done]):
        placed = np.flatnonzero(cameras.placed)
        distances = frame_distances(estimate.seen, frames[rest, None], frames[placed], estimate.unknowns.picture.width)
        done[~done] = resect(
            estimate, cameras, np.column_stack([frames[rest], rest, placed[distances.argmin(axis=1)]]), rng, scene=scene
        )
    return done


def _tracks_in(estimate: Estimate, places: Array) -> Array:
    starts, track = estimate.seen.starts, estimate.seen.track
    return np.unique(np.concatenate([track[starts[frame] : starts[frame + 1]] for frame in estimate.frames[places]]))


def _add_views(estimate: Estimate, rows: Array) -> float:
    """Triangulate the tracks, and keep those that fit about as well as the others."""
    triangulate(estimate, rows, cut=THRESHOLDS.glitch, tolerance=0.1)
    freedom = estimate.freedom_of(rows)
    variances = estimate.points.squares[rows] / np.maximum(freedom, 1)
    telling = variances[(freedom > 0) & (variances < estimate.foreign_variance)]
    typical = max(estimate.variance, median(telling) if len(telling) else 0.0)
    fits = variances < min(START_SLACK * typical, estimate.foreign_variance)
    estimate.kept[rows] = np.isfinite(estimate.points.position[rows, 0]) & fits
    return typical / estimate.resolution


def _known(estimate: Estimate, rows: Array | None, size: float) -> Array:
    kept = estimate.kept[slice(None) if rows is None else rows]
    if estimate.unknowns.at_infinity:
        return kept.copy()
    loose = points.looseness(points.point_errors(estimate, rows), estimate.variance, size if size > 0 else math.inf)
    return kept & (loose < KNOWN)
