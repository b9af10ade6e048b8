"""Grow a start again where a stretch of it may have its relief reversed.

A seed that faces a wall can have its relief reversed. That stretch fits well by itself, and so does what grows from it,
but the frames at its ends lose many tracks. Growth from a seed elsewhere passes through it rightly. Where the camera
mostly turns, there is too little parallax for the ends to lose tracks.
"""

import math

import numpy as np

from .._kernels.dense.order import median
from .._kernels.dense.random import Random
from .._kernels.dense.space import length_of, normalized, plus
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Mask
from ..bundle.tally import INLIER_COUNT, VIEW_COUNT, count_by_frame
from ..camera.cameras import first_placed, placed_frames
from ..camera.fields import PERSPECTIVE
from ..camera.poses import axes, center_of, squared_scale
from ..scene.estimate import Estimate, freedom_of
from ..scene.thresholds import THRESHOLDS
from .choice import from_seed
from .two_view import loss_of, seeds_of
from .windows import frames_in, windows_of

SAME_LOSS = 5e-4  # the share by which rough fits of one solution differ
SAME_TURN = 0.1  # of the cameras' turn between neighbours, by which two growths to one solution differ in that
MOST_WORK = 60_000  # observations in all further growths, of which there is at least one
AGREEMENT = 0.75  # of the typical frame's share of tracks that fit, under which a frame is suspect
PAN_TRAVEL = 0.4  # of an orbit's for the same turn, under which a camera mostly turns


@routine
def suspect_frames(estimate: Estimate) -> Mask:
    """Tracks of two views fit many a wrong pose, so they have no say."""
    telling, fitting = copied(estimate.kept), copied(estimate.kept)
    for p, squares in enumerate(estimate.points.squares):
        telling[p] = estimate.points.views[p] > 2
        fitting[p] &= telling[p] and squares < THRESHOLDS.body_cut * estimate.resolution * freedom_of(estimate, p)
    counts, placed = count_by_frame(estimate, fitting, telling, telling[:0]), placed_frames(estimate.cameras)
    shares, is_suspect = zeros(len(placed)), zeros(len(counts), np.bool_)
    for k, frame in enumerate(placed):
        shares[k] = counts[frame, INLIER_COUNT] / max(counts[frame, VIEW_COUNT], 1.0)
    least = AGREEMENT * median(shares)
    for frame in placed:
        is_suspect[frame] = counts[frame, INLIER_COUNT] < least * counts[frame, VIEW_COUNT] - THRESHOLDS.frame_points
    return is_suspect


@routine
def is_wide_pan(estimate: Estimate) -> bool:
    """Whether the camera mostly turns, for more than the width of its picture."""
    if estimate.unknowns.at_infinity or not estimate.unknowns.has_perspective:
        return False
    earlier, halves = first_placed(estimate.cameras), 0
    half_view = math.atan(earlier[PERSPECTIVE] * estimate.unknowns.picture.width / 2)
    for frame in placed_frames(estimate.cameras):
        camera = estimate.cameras.table[frame]
        turn, travel = _turn_and_travel(earlier, camera)
        if turn > half_view:
            halves += travel < PAN_TRAVEL * turn
            earlier = camera
    return halves > 2


@compact
def _turn_and_travel(first: Span, second: Span) -> tuple[float, float]:
    """How far the optical axis turns, as a chord, and how far the camera moves, over its distance from the scene."""
    turn = plus(normalized(axes(first)[2]), -1.0, normalized(axes(second)[2]))
    move = plus(center_of(first), -1.0, center_of(second))
    nearness = first[PERSPECTIVE] * math.sqrt(squared_scale(first))
    return length_of(turn), length_of(move) * nearness


def regrown(start: Estimate, random: Random) -> Estimate:
    """The best of the start and, if it may have a reversed stretch, of growths from other seeds, until two agree."""
    if start.unknowns.at_infinity or not start.unknowns.has_perspective:
        return start
    is_pan = is_wide_pan(start)
    if not (is_pan or suspect_frames(start).any()):
        return start
    best, unknowns = start, start.unknowns.under("pinhole")
    for row in windows_of(start.seen, start.frames[start.cameras.placed]).frames[1 : 1 + most_growths(start)]:
        seed = seeds_of(start.seen, frames_in(row), unknowns, random)[0]
        if seed.exists and (rival := from_seed(seed.estimate, start.frames)):
            is_confirmed, best = is_same_fit(rival, best), min(best, rival, key=loss_of)
            if is_confirmed or not (is_pan or suspect_frames(best).any()):
                break
    return best


def most_growths(start: Estimate) -> int:
    return 1 + MOST_WORK // start.tiles.observations


def is_same_fit(first: Estimate, second: Estimate) -> bool:
    """Whether two fits on the same frames are as good, and turn alike between frames, which drift does not change."""
    if abs(loss_of(first) - loss_of(second)) > SAME_LOSS * abs(loss_of(second)):
        return False
    both = first.cameras.placed & second.cameras.placed
    if both.sum() < max(0.9 * (first.cameras.placed | second.cameras.placed).sum(), 2):
        return False
    a, b = (fit.cameras.rotations[both] for fit in (first, second))
    a, b = a[1:] @ a[:-1].mT, b[1:] @ b[:-1].mT
    return bool(np.square(a - b).sum() < SAME_TURN**2 * np.square(a - np.eye(3)).sum())
