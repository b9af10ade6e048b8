"""Tracks that come back after a long gap. They close a loop, or they join two places that only look alike.

A start that followed them at once could place a frame at the wrong one. So it rests on the frames' order, and such
a link may bend it only if the two nearly agree.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Ints
from ..bundle.adjust import adjust
from ..bundle.tally import sum_over_inliers
from ..bundle.triangulate import triangulate
from ..judge.selection import LOSS_WIDTH, ROUGH_STEPS, START_SLACK, select
from ..scene.estimate import Estimate, estimate_of
from ..scene.observations import ByFrame, rows_in, with_tracks
from ..scene.thresholds import THRESHOLDS

LEAST_GAP, GAP_OVER_VIEWS = 8, 3  # in frames; over a typical track's views. Other tracks bridge a shorter gap
TOLERANCE = 1e-4


class Visits(NamedTuple):
    """The tracks, cut at their long gaps."""

    seen: ByFrame  # with a number for each visit
    returns: Array  # which tracks have several
    is_lesser: Array  # which observations belong to another than their track's longest


@routine
def visit_numbers(seen: ByFrame, order: Ints) -> Ints:
    """For each observation, how many long gaps its track has had. It is empty if too few have any to place a frame."""
    last, visits, tracks = zeros(seen.tracks, np.int64), zeros(seen.tracks, np.int64), 0
    for track in seen.track:
        tracks += not last[track]
        last[track] = 1
    longest, numbers, returns = (
        max(LEAST_GAP, GAP_OVER_VIEWS * len(seen.track) / tracks),
        zeros(len(seen.track), np.int64),
        0,
    )
    last[:] = seen.frames
    for place, frame in enumerate(order):
        for row in rows_in(seen, frame):
            track = seen.track[row]
            is_back = place - last[track] > longest
            returns += is_back
            visits[track] += is_back
            numbers[row], last[track] = visits[track], place
    return numbers[: len(numbers) if returns >= THRESHOLDS.frame_points else 0]


def visits_of(seen: ByFrame, order: Array) -> Visits | None:
    """Along that `order` of the frames. None if hardly a track comes back."""
    if not len(seen.track) or not len(numbers := visit_numbers(seen, order)):
        return None
    counts = np.ones(seen.tracks, np.int64)
    np.maximum.at(counts, seen.track, numbers + 1)
    firsts = counts.cumsum() - counts
    visit = firsts[seen.track] + numbers
    merits = np.bincount(visit, minlength=counts.sum()) - np.linspace(0, 0.5, counts.sum())  # the earlier of equals
    is_lesser = merits[visit] < np.maximum.reduceat(merits, firsts)[seen.track]
    return Visits(replace(seen, track=visit.astype(np.int32), tracks=len(merits)), counts > 1, is_lesser)


def false_returns(seen: ByFrame, visits: Visits, along: Estimate) -> Array:
    """Which observations contradict the cameras `along` the order by more than those can have drifted."""
    fit = _triangulated(with_tracks(seen, visits.returns), along)
    is_false = np.zeros(seen.tracks, bool)
    is_false[fit.tracks] = (fit.points.views > 1) & ~_nearly_fits(fit)
    return visits.is_lesser & is_false[seen.track]


def closed(seen: ByFrame, along: Estimate) -> Estimate:
    """The start, on whole tracks. Those that come back pull at it though they do not fit yet."""
    estimate = _triangulated(seen, along)
    estimate.kept = _nearly_fits(estimate)
    adjust(estimate, ROUGH_STEPS, TOLERANCE, LOSS_WIDTH)
    select(estimate, slack=START_SLACK)
    return estimate


def is_contradicted(seen: ByFrame, joined: Estimate, is_new: Array) -> bool:
    """Whether many of the tracks that the new frames, a mask by place, share with the other placed ones miss."""
    fit = _triangulated(seen, joined)
    crosses = (sum_over_inliers(fit, is_new * 1.0) > 0) & (sum_over_inliers(fit, ~is_new * 1.0) > 0)
    misses = np.sum(crosses & ~_nearly_fits(fit))
    return bool(misses >= max(THRESHOLDS.frame_points, THRESHOLDS.frame_inliers * crosses.sum()))


def _triangulated(seen: ByFrame, along: Estimate) -> Estimate:
    """With every observation in a placed frame as an inlier."""
    fit = estimate_of(seen, along.frames, along.unknowns, along.cameras.copy())
    fit.variance = along.variance
    triangulate(fit, math.inf)
    return fit


def _nearly_fits(fit: Estimate) -> Array:
    limit = (THRESHOLDS.loop_drift * fit.unknowns.picture.width) ** 2
    return np.isfinite(fit.points.position[:, 0]) & (fit.points.squares < limit * fit.points.inliers)
