"""The layout that the refinement reads: by track, with frames along the SIMD lanes.

A track's frames are mostly consecutive, so the cameras that see a packet are one vector load, and nothing is gathered.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, inline, kernel
from ..runtime.simd import LANES, Vector, where
from ..runtime.span import Span, span


class ByFrame(NamedTuple):
    """Frame f has the observations `starts[f]` to `starts[f + 1]`, sorted by track."""

    starts: Array
    track: Array
    xy: Array
    tracks: int
    observations: int  # of the whole problem, of which these may be a sample


class Packets(NamedTuple):
    """Track p has the packets `starts[p]` to `starts[p + 1]`. Packet k holds the frames from `LANES * group[k]` on."""

    starts: Array
    group: Array
    xy: Array  # (packets, 2 * LANES): the x of each frame, then the y. NaN where the track is unseen


@kernel
def count_packets(seen: ByFrame, frames: Array) -> tuple[Array, Array]:
    """The tracks that the chosen `frames` see, in order of appearance, and the start of each one's packets."""
    last, counts = np.full(seen.tracks, -1, np.int32), np.zeros(seen.tracks, np.int32)
    order, found = np.empty(seen.tracks, np.int64), 0
    for place in range(len(frames)):
        for k in range(seen.starts[frames[place]], seen.starts[frames[place] + 1]):
            p = np.uint32(span(seen.track)[k])
            if last[p] != place // LANES:
                if last[p] < 0:
                    order[found], found = p, found + 1
                last[p] = place // LANES
                counts[p] += 1
    starts = np.zeros(found + 1, np.int64)
    for k in range(found):
        starts[k + 1] = starts[k] + counts[order[k]]
    return order[:found], starts


@kernel
def fill_packets(seen: ByFrame, frames: Array, cursors: Array, out: Packets) -> None:
    """A counting sort. `cursors` holds the packet before each track's first."""
    groups, pixels, last = span(out.group), span(out.xy), np.full(len(cursors), -1, np.int32)
    for place in range(len(frames)):
        group, lane = place // LANES, place % LANES
        for k in range(seen.starts[frames[place]], seen.starts[frames[place] + 1]):
            p = np.uint32(span(seen.track)[k])
            if last[p] != group:
                cursors[p] += 1
                last[p] = groups[cursors[p]] = group
                for j in range(2 * LANES):
                    pixels[cursors[p], j] = math.nan
            pixels[cursors[p], lane], pixels[cursors[p], LANES + lane] = span(seen.xy)[k, 0], span(seen.xy)[k, 1]


@inline
def residual(observed: Span, predicted: tuple[float, float]) -> tuple[Vector, Vector]:
    """Observed less predicted, and zero where the track is unseen."""
    is_seen = observed[0] == observed[0]
    return where(is_seen, observed[0] - predicted[0], 0.0), where(is_seen, observed[1] - predicted[1], 0.0)


@inline
def share_of_tracks(starts: Array, block: int, blocks: int) -> tuple[int, int]:
    """One of `blocks` runs of tracks with about equally many packets."""
    total = starts[len(starts) - 1]
    return _first_from(span(starts), total * block // blocks), _first_from(span(starts), total * (block + 1) // blocks)


@inline
def _first_from(starts: Span, packet: int) -> int:
    low, high = 0, len(starts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if starts[middle] < packet else (low, middle)
    return low
