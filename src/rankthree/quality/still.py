"""Tracks that stay where they are in the picture while others move: a background, a logo, a stuck tracker."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.minimal import frozen as kernels
from .._kernels.runtime.jit import Array
from ..bundle.tally import count_across
from ..bundle.triangulate import blocks_for, triangulate
from ..scene.estimate import Estimate
from ..scene.subsets import in_frames, with_rows, with_tracks
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Picture
from .outliers import median

LEAST_MOVING = 5  # tracks, to tell how fast the scene moves


class Motion(NamedTuple):
    """What the tracks show before any camera is known. The cameras then have the last word on both suspicions."""

    seen: ByFrame
    frozen: Array  # which observations lie in a stretch where their track has stopped short
    still: Array  # which tracks never move, though a typical one would have in that time
    first: Array  # each track's frame
    last: Array

    def in_frames(self, frames: slice) -> "Motion":
        rows = slice(self.seen.starts[frames.start], self.seen.starts[frames.stop])
        return self._replace(seen=in_frames(self.seen, frames), frozen=self.frozen[rows])

    def of_body(self, tracks: Array) -> "Motion":
        rows = tracks[self.seen.track]
        return self._replace(seen=with_rows(self.seen, rows), frozen=self.frozen[rows], still=self.still & False)

    def across(self, tracks: Array) -> Array:
        """For each frame but the last, how many of the `tracks` of a mask are seen both up to it and after it."""
        return count_across(self.first[tracks], self.last[tracks], len(self.seen.starts) - 1)

    def moving(self) -> ByFrame:
        """The observations that are neither frozen nor still."""
        return with_rows(self.seen, ~(self.frozen | self.still[self.seen.track]) if self.still.any() else ~self.frozen)


def motion_of(seen: ByFrame, picture: Picture, robust: bool) -> Motion:
    """Unless `robust`, nothing is suspected."""
    count, width = len(seen.track), picture.width
    by_track = kernels.ByTrack(np.zeros(seen.tracks + 1, np.int64), *np.empty((2, count), np.int32))
    kernels.sort_by_track(seen, by_track)
    radii = THRESHOLDS.least_glitch * width / 2, THRESHOLDS.plain_miss * width
    limits = kernels.Limits(radii, THRESHOLDS.abrupt_stop, _edges(seen.xy))
    figures, frozen = np.zeros((seen.tracks, kernels.FIGURES)), np.zeros(count, np.uint8)
    kernels.find_frozen(blocks_for(count // 8), seen, by_track, limits, figures, frozen, work=60 * count, types_key=0)
    spread, jitter, first, last = figures.T
    still, frozen = _are_still(spread, jitter, last - first, width) & robust, frozen.view(bool) & robust
    return Motion(seen, frozen, still, first.astype(int), last.astype(int))


def _edges(xy: Array) -> Array:
    """Nearly the extremes: wild values lie beyond, and tracks that are held at an edge are many."""
    some = xy[:: len(xy) // 4_000 + 1]
    ranks = [len(some) // 500, len(some) - 1 - len(some) // 500]
    return np.ascontiguousarray(np.partition(some, ranks, axis=0)[ranks].T)


def _are_still(spread: Array, jitter: Array, duration: Array, width: float) -> Array:
    quiet = spread < np.clip(2.5 * jitter, THRESHOLDS.least_glitch * width, THRESHOLDS.plain_miss * width)
    if np.count_nonzero(~quiet) < LEAST_MOVING:
        return np.zeros_like(quiet)
    expected = duration * median(spread[~quiet] / duration[~quiet])
    return quiet & (expected > THRESHOLDS.still_ratio * np.maximum(spread, THRESHOLDS.least_glitch * width / 4))


def fit_the_scene(motion: Motion, estimate: Estimate) -> bool:
    """Whether the cameras explain most still tracks, as they do a distant background or points on an orbit's axis."""
    others = Estimate.of(with_tracks(motion.seen, motion.still), estimate.frames, estimate.unknowns, estimate.cameras)
    if not len(others.tracks):
        return True
    others.variance = estimate.variance
    triangulate(others, cut=math.inf)
    freedom = np.maximum(others.freedom, 0)
    fits = others.points.squares <= THRESHOLDS.body_cut * estimate.resolution * freedom
    return bool(freedom[fits].sum() >= THRESHOLDS.still_in_scene * freedom.sum())


def thawed(motion: Motion, estimate: Estimate) -> Motion:
    """Tracks that fit about as well with their frozen observations, glitches aside, only seemed to stop."""
    seen = motion.seen
    is_suspect = (np.bincount(seen.track[motion.frozen], minlength=seen.tracks) > 0)[seen.track]
    suspects = with_rows(seen, is_suspect)
    whole, part = (
        estimate.on_frames(estimate.frames, estimate.cameras, some)
        for some in (suspects, with_rows(suspects, ~motion.frozen[is_suspect]))
    )
    for fit in (whole, part):
        triangulate(fit, cut=THRESHOLDS.glitch)
    without, has_stopped = np.full(seen.tracks, estimate.resolution), np.ones(seen.tracks, bool)
    without[part.tracks] = np.fmax(part.points.squares / np.maximum(part.freedom, 1), estimate.resolution)
    has_stopped[whole.tracks] = ~(whole.points.squares < THRESHOLDS.equal_fit * without[whole.tracks] * whole.freedom)
    frozen = motion.frozen.copy()
    frozen[motion.frozen] = has_stopped[seen.track[motion.frozen]]
    return motion._replace(frozen=frozen)
