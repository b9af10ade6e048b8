"""Tracks that stay where they are in the picture while others move: a background, a logo, a stuck tracker."""

import math
from dataclasses import replace

import numpy as np

from .._kernels.dense.order import median, nonzero
from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Ints, Mask, struct
from ..bundle.triangulate import triangulate
from ..scene.covisibility import by_track, frames_of_track
from ..scene.estimate import Estimate, estimate_of, freedom_of, on_frames
from ..scene.observations import ByFrame, in_frames, with_rows, with_tracks
from ..scene.picture import Picture, extremes, lies_outside
from ..scene.thresholds import THRESHOLDS
from .freezes import FIGURES, JITTER, SPREAD, Limits, find_freezes
from .mismatches import mark_mismatches, true_reach

LEAST_MOVING = 5  # tracks, to tell how fast the scene moves


@struct
class Motion:
    """What the tracks show before any camera is known. The cameras then have the last word on both suspicions."""

    seen: ByFrame
    frozen: Mask  # which observations are set aside: where a track stops short, leaps, or leaves the picture
    still: Mask  # which tracks never move, though a typical one would have in that time
    first: Ints  # each track's frame
    last: Ints
    refuted: Mask  # which of the frozen observations are false for certain

    def in_frames(self, frames: slice) -> "Motion":
        rows = slice(self.seen.starts[frames.start], self.seen.starts[frames.stop])
        return replace(self, seen=in_frames(self.seen, frames), frozen=self.frozen[rows], refuted=self.refuted[rows])

    def of_body(self, tracks: Array) -> "Motion":
        rows = tracks[self.seen.track]
        masks = {"frozen": self.frozen[rows], "refuted": self.refuted[rows], "still": self.still & False}
        return replace(self, seen=with_rows(self.seen, rows), **masks)

    def without(self, is_false: Array) -> "Motion":
        """For a mask of the observations that are `moving`."""
        refuted = self.refuted.copy()
        refuted[~(self.frozen | self.still[self.seen.track])] = is_false
        return replace(self, frozen=self.frozen | refuted, refuted=refuted)


@routine
def moving(motion: Motion) -> ByFrame:
    """The observations that are neither frozen nor still."""
    if not (count_true(motion.still) or count_true(motion.frozen)):
        return motion.seen
    chosen, has_still = zeros(len(motion.frozen), np.bool_), count_true(motion.still) > 0
    for row, track in enumerate(motion.seen.track):
        chosen[row] = not (motion.frozen[row] | (has_still and motion.still[track]))
    return with_rows(motion.seen, chosen)


@routine
def motion_of(seen: ByFrame, picture: Picture, robust: bool) -> Motion:
    """Unless `robust`, nothing is suspected."""
    views, count = by_track(seen), len(seen.track)
    first, last = zeros(seen.tracks, np.int64), zeros(seen.tracks, np.int64)
    for track in range(seen.tracks):
        frames = frames_of_track(views, track)
        if len(frames):
            first[track], last[track] = frames[0], frames[len(frames) - 1]
    motion = Motion(seen, zeros(count, np.bool_), zeros(seen.tracks, np.bool_), first, last, zeros(count, np.bool_))
    if robust:
        radii = THRESHOLDS.least_glitch * picture.width / 2, THRESHOLDS.plain_miss * picture.width
        # Nearly the extremes: wild values lie beyond, and tracks that are held at an edge are many.
        limits, figures = Limits(radii, extremes(seen.xy, 4_000, 500)), zeros((seen.tracks, FIGURES))
        find_freezes(min(count_blocks(count, 4096), 16), 200 * count, seen, views, limits, figures, motion.frozen)
        _mark_still(motion, figures, picture.width)
        reach = true_reach(seen, views, picture.width)
        if reach < math.inf:
            mark_mismatches(seen, views, reach, motion.refuted)
        for row, pixel in enumerate(seen.xy):
            motion.frozen[row] |= motion.refuted[row] | lies_outside(picture, pixel[0], pixel[1])
    return motion


@routine
def count_outside(motion: Motion, picture: Picture) -> int:
    """Of the observations that are set aside."""
    count = 0
    for row, pixel in enumerate(motion.seen.xy):
        count += motion.frozen[row] and lies_outside(picture, pixel[0], pixel[1])
    return count


@routine
def contradicts_size(seen: ByFrame, picture: Picture) -> bool:
    """Whether most tracks are never inside the picture, or many leave it just where an upright one would have them.

    A tracker's guesses leave it on any side, and from within.
    """
    upright = Picture((picture.middle[1], picture.middle[0]), picture.width, True, False, 0.0, 0.0)
    is_seen, was_inside, outside, beyond_both = zeros(seen.tracks, np.bool_), zeros(seen.tracks, np.bool_), 0, 0
    for row, pixel in enumerate(seen.xy):
        is_seen[seen.track[row]] = True
        if lies_outside(picture, pixel[0], pixel[1]):
            outside += 1
            beyond_both += lies_outside(upright, pixel[0], pixel[1])
        else:
            was_inside[seen.track[row]] = True
    is_upright = outside > THRESHOLDS.outside_picture * len(seen.xy) and beyond_both < outside / 20
    return is_upright or 2 * count_true(was_inside) < count_true(is_seen)


@compact
def _mark_still(motion: Motion, figures: Span, width: float) -> None:
    least, most = THRESHOLDS.least_glitch * width, THRESHOLDS.plain_miss * width
    is_quiet, speeds, count = copied(motion.still), zeros(len(figures)), 0
    for track, own in enumerate(figures):
        is_quiet[track] = own[SPREAD] < min(max(2.5 * own[JITTER], least), most)
        speeds[count] = own[SPREAD] / (motion.last[track] - motion.first[track])
        count += not is_quiet[track]
    if count >= LEAST_MOVING:
        speed = median(speeds[:count])
        for track, own in enumerate(figures):
            expected = speed * (motion.last[track] - motion.first[track])
            motion.still[track] = is_quiet[track] and expected > THRESHOLDS.still_ratio * max(own[SPREAD], least / 4)


@routine
def fit_the_scene(motion: Motion, estimate: Estimate) -> bool:
    """Whether the cameras explain most still tracks, as they do a distant background or points on an orbit's axis."""
    others = estimate_of(with_tracks(motion.seen, motion.still), estimate.frames, estimate.unknowns, estimate.cameras)
    others.variance = estimate.variance
    triangulate(others, math.inf)
    fitting = total = 0.0
    for p, squares in enumerate(others.points.squares):
        freedom = max(freedom_of(others, p), 0.0)
        fitting += freedom * (squares <= THRESHOLDS.body_cut * estimate.resolution * freedom)
        total += freedom
    return fitting >= THRESHOLDS.still_in_scene * total


@routine
def thawed(motion: Motion, estimate: Estimate) -> Motion:
    """Tracks that fit about as well with their frozen observations, glitches aside, only seemed to stop."""
    seen, is_suspect = motion.seen, zeros(motion.seen.tracks, np.bool_)
    frozen, rows = copied(motion.frozen), nonzero(motion.frozen)
    for row in rows:
        is_suspect[seen.track[row]] |= not motion.refuted[row]
    is_whole, is_left = zeros(len(frozen), np.bool_), zeros(len(frozen), np.bool_)
    for row, track in enumerate(seen.track):
        if is_suspect[track]:
            is_whole[row] = not motion.refuted[row]
            is_left[row] = not (frozen[row] or motion.still[track])
    whole, part = _variances(estimate, with_rows(seen, is_whole)), _variances(estimate, with_rows(seen, is_left))
    for row in rows:
        track = seen.track[row]
        without = part[track] if estimate.resolution < part[track] < math.inf else estimate.resolution
        frozen[row] = motion.refuted[row] or not whole[track] < THRESHOLDS.equal_fit * without
    return Motion(seen, frozen, motion.still, motion.first, motion.last, motion.refuted)


@compact
def _variances(estimate: Estimate, seen: ByFrame) -> Span:
    """Of other observations under the estimate's cameras, by track. Infinite for one without freedom."""
    fit, variances = on_frames(estimate, seen, estimate.frames, estimate.cameras), zeros(seen.tracks)
    triangulate(fit, THRESHOLDS.glitch)
    variances[:] = math.inf
    for p, track in enumerate(fit.tracks):
        if freedom_of(fit, p) > 0:
            variances[track] = fit.points.squares[p] / freedom_of(fit, p)
    return variances
