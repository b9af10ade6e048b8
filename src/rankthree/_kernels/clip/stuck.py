"""Tracks of a clip that were dropped because they freeze part of the way, or never move."""

import math
from typing import NamedTuple

from ..bundle.packets import ByFrame
from ..minimal.frozen import Limits, examine_track
from ..runtime.jit import inline, step
from ..runtime.span import Span, as_rows, section
from .state import VIEWS, WEIGHT, Clip, Rules


class Rows(NamedTuple):
    """Scratch. The first two make a `ByFrame` with a row for every frame and track."""

    starts: Span
    track: Span
    is_frozen: Span
    views: Span  # (2, frames): the frames and the rows of one track
    edges: Span


@step
def remove_freezes(clip: Clip, xy: Span, slots: Span, width: float, rules: Rules, scratch: Rows) -> tuple[int, int]:
    """`xy` is the clip as it was given. Gives the numbers of observations removed, and of tracks that lie still."""
    seen, (frames, rows), removed, still = _by_frame(xy, scratch), (scratch.views[0], scratch.views[1]), 0, 0
    limits = Limits((rules.least_glitch * width / 2, rules.plain_miss * width), rules.abrupt_stop, scratch.edges)
    for p in range(seen.tracks):
        if clip.tracks[VIEWS, p] > 1 and not clip.tracks[WEIGHT, p]:
            count = 0
            for frame in range(len(xy)):
                frames[count], rows[count] = frame, frame * seen.tracks + p
                count += not math.isnan(clip.xy[slots[frame], 0, p])
            spread, _ = examine_track(
                seen, section(frames, 0, count), section(rows, 0, count), limits, scratch.is_frozen
            )
            still += 2 * count > len(xy) and spread < limits.radius[0]
            for k in range(count):
                if scratch.is_frozen[rows[k]]:
                    clip.xy[slots[frames[k]], 0, p], removed = math.nan, removed + 1
    return removed, still


@inline
def _by_frame(xy: Span, scratch: Rows) -> ByFrame:
    """Also finds the edges, and marks nothing as frozen."""
    (frames, tracks, _), edges = xy.shape, scratch.edges
    left = top = math.inf
    right = bottom = -math.inf
    for frame in range(frames):
        scratch.starts[frame + 1] = (frame + 1) * tracks
        for p in range(tracks):
            scratch.track[frame * tracks + p], scratch.is_frozen[frame * tracks + p] = p, 0
            x, y = xy[frame, p, 0], xy[frame, p, 1]
            if not math.isnan(x + y):
                left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    edges[0, 0], edges[0, 1], edges[1, 0], edges[1, 1] = left, right, top, bottom
    return ByFrame(scratch.starts, scratch.track, as_rows(xy), tracks, frames * tracks)
