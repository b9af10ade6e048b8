"""How much each track moves, and where it freezes: it stops short, while the tracks around it carry on.

A *rest* is a stretch in which one coordinate keeps within the track's noise. A smooth motion rests too, as it turns
back, but then it has moved only some 27 of the rest's standard deviations in the same time before.
"""

import math
from typing import NamedTuple

from .._kernels.runtime.jit import inline, step
from .._kernels.runtime.routines import block_routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats2, Mask
from ..scene.covisibility import ByTrack
from ..scene.observations import ByFrame
from ..scene.thresholds import THRESHOLDS
from ..scene.tiles import share_by_rows

LEAST_REST = 3  # observations
WITNESSES = 15  # other tracks that are asked whether they carried on
CARRIES_ON = 0.4  # of its earlier travel
SPREAD, JITTER, FIGURES = range(3)  # of a track


class Limits(NamedTuple):
    radius: tuple[float, float]  # the least and the most that a rest may stray
    edges: tuple[tuple[float, float], tuple[float, float]]  # the picture's least and largest x, and then y


class Track(NamedTuple):
    frames: Span
    rows: Span
    xy: Span  # of all the observations
    radius: float


@block_routine
def find_freezes(
    block: int, blocks: int, seen: ByFrame, views: ByTrack, limits: Limits, figures: Floats2, is_frozen: Mask
) -> None:
    """Mark the observations of every freeze, and fill in each track's `figures`."""
    for p in share_by_rows(views.starts, block, blocks):
        start, stop = views.starts[p], views.starts[p + 1]
        if start < stop:
            frames, rows = views.frames[start:stop], views.rows[start:stop]
            jitter = _jitter(Track(frames, rows, seen.xy, 0.0))
            track = Track(frames, rows, seen.xy, min(max(4 * jitter, limits.radius[0]), limits.radius[1]))
            variance = 0.0
            for axis in range(2):
                _mark_freezes(seen, track, axis, limits, is_frozen)
                variance += _moments(track, axis, 0, len(rows))[1] ** 2
            figures[p, SPREAD] = math.sqrt(variance)
            figures[p, JITTER] = jitter


@inline
def _at(track: Track, k: int, axis: int) -> float:
    return track.xy[track.rows[k], axis]


@step
def _moments(track: Track, axis: int, start: int, stop: int) -> tuple[float, float]:
    """The mean and the standard deviation."""
    origin, total, squares, count = _at(track, start, axis), 0.0, 0.0, stop - start
    for k in range(start, stop):
        offset = _at(track, k, axis) - origin
        total, squares = total + offset, squares + offset * offset
    return origin + total / count, math.sqrt(max(squares - total * total / count, 0.0) / count)


@inline
def _jitter(track: Track) -> float:
    """The standard deviation of independent noise whose second differences would be as large."""
    total = 0.0
    for k in range(2, len(track.rows)):
        for axis in range(2):
            total += abs(_at(track, k, axis) - 2 * _at(track, k - 1, axis) + _at(track, k - 2, axis))
    return total / (2 * max(len(track.rows) - 2, 1) * math.sqrt(12 / math.pi))


@step
def _mark_freezes(seen: ByFrame, track: Track, axis: int, limits: Limits, is_frozen: Span) -> None:
    start, count = 0, len(track.rows)
    while start < count:
        stop, total = start + 1, _at(track, start, axis)
        while stop < count and abs(_at(track, stop, axis) * (stop - start) - total) < track.radius * (stop - start):
            stop, total = stop + 1, total + _at(track, stop, axis)
        if stop - start >= LEAST_REST and _is_freeze(seen, track, axis, start, stop, limits):
            place, reach = total / (stop - start), 2 * track.radius  # noise may have cut the rest short
            while start and abs(_at(track, start - 1, axis) - place) < reach:
                start -= 1
            while stop < count and abs(_at(track, stop, axis) - place) < reach:
                stop += 1
            for k in range(start, stop):
                is_frozen[track.rows[k]] = True
        start = stop


@inline
def _is_freeze(seen: ByFrame, track: Track, axis: int, start: int, stop: int, limits: Limits) -> bool:
    """At the picture's edge, one coordinate alone may be held."""
    before, after = max(2 * start - stop, 0), min(2 * stop - start, len(track.rows)) - 1
    arrival = abs(_at(track, before, axis) - _at(track, start, axis))
    travel = max(arrival, abs(_at(track, after, axis) - _at(track, stop - 1, axis)))
    if travel < 3 * track.radius:
        return False
    (place, deviation), edges = _moments(track, axis, start, stop), limits.edges[axis]
    is_at_edge = min(place - edges[0], edges[1] - place) < 2 * track.radius
    if travel < THRESHOLDS.abrupt_stop * deviation:
        return False
    if not is_at_edge and _moments(track, 1 - axis, start, stop)[1] > track.radius / 2:
        return False
    end, inwards = (start, 1) if travel == arrival else (stop - 1, -1)
    reach = 1
    while abs(_at(track, end - inwards * reach, axis) - _at(track, end, axis)) < min(travel, 6 * track.radius):
        reach += 1
    inside = track.frames[end + inwards * min(reach, stop - start - 1)]
    return _others_carry_on(seen, track.frames[end - inwards * reach], track.frames[end], inside, 2 * track.radius)


@step
def _others_carry_on(seen: ByFrame, outside: int, middle: int, inside: int, least_travel: float) -> bool:
    """Whether most tracks that move from one frame to the `middle` one go on to the third. In a pause, none does."""
    asked = carried_on = 0
    for row in range(seen.starts[middle], seen.starts[middle + 1]):
        travel, further = _distance(seen, row, outside), _distance(seen, row, inside)
        if travel > least_travel and further >= 0:
            asked += 1
            carried_on += further * abs(middle - outside) > CARRIES_ON * travel * abs(inside - middle)
        if asked == WITNESSES:
            break
    return 2 * carried_on > asked


@step
def _distance(seen: ByFrame, row: int, frame: int) -> float:
    """From an observation to its track's in another frame, or NaN if there is none."""
    tracks, xy = seen.track, seen.xy
    low, high = seen.starts[frame], seen.starts[frame + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tracks[middle] < tracks[row] else (low, middle)
    if low == seen.starts[frame + 1] or tracks[low] != tracks[row]:
        return math.nan
    return math.hypot(xy[low, 0] - xy[row, 0], xy[low, 1] - xy[row, 1])
