"""Observations that lie anywhere in the picture, as a matcher's mistakes do. Too many would swamp any robust fit.

Where the true ones move little from frame to frame, the false ones are far from all their neighbours along the track.
"""

import math

from .._kernels.dense.order import select
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Mask
from ..scene.covisibility import ByTrack
from ..scene.observations import ByFrame
from ..scene.thresholds import THRESHOLDS

SAMPLED_STEPS = 500
NEIGHBOURS = 3  # views to each side
LEAP = 0.15  # of the picture's width, from one view to the next. Nine in ten random steps are longer


@routine
def true_reach(seen: ByFrame, views: ByTrack, width: float) -> float:
    """How far a true track may move in a frame. It is infinite unless many leap, and the others plainly do not."""
    steps, count, leaps = zeros(SAMPLED_STEPS), 0, 0
    for at in range(1, len(views.rows), len(views.rows) // SAMPLED_STEPS + 1):
        if seen.track[views.rows[at]] == seen.track[views.rows[at - 1]]:
            steps[count] = _distance(seen, views, at, at - 1)
            is_leap = steps[count] > LEAP * width
            leaps += is_leap
            count += not is_leap
    if not (count and leaps > THRESHOLDS.rejected_share * (leaps + count)):
        return math.inf
    reach = 3 * select(steps[:count], 3 * count // 4) + THRESHOLDS.plain_miss * width
    return reach if reach < LEAP * width else math.inf


@routine
def mark_mismatches(seen: ByFrame, views: ByTrack, reach: float, is_false: Mask) -> None:
    for track in range(seen.tracks):
        start, stop = views.starts[track], views.starts[track + 1]
        for at in range(start, stop):
            is_false[views.rows[at]] = not _has_support(seen, views, at, start, stop, reach)


@compact
def _has_support(seen: ByFrame, views: ByTrack, at: int, start: int, stop: int, reach: float) -> bool:
    """The reach grows more slowly than the time between, or chance would fill it."""
    for other in range(max(at - NEIGHBOURS, start), min(at + NEIGHBOURS + 1, stop)):
        if other != at and _distance(seen, views, at, other) < reach * math.sqrt(abs(other - at)):
            return True
    return False


@inline
def _distance(seen: ByFrame, views: ByTrack, first: int, second: int) -> float:
    a, b = seen.xy[views.rows[first]], seen.xy[views.rows[second]]
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2)
