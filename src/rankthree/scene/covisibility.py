"""Which frames see the same tracks. The graph is never stored: tracks lead from frame to frame."""

import numpy as np

from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Indices, Ints, struct
from .observations import ByFrame, rows_in

SAMPLED_PER_FRAME = 64  # tracks, which are enough to tell a frame's neighbours
CHAINED = 0.9  # the share of the frames that must be like the one before, for their given order to stand


@struct
class ByTrack:
    """Track p has the items `starts[p]` to `starts[p + 1]`, by frame."""

    starts: Ints
    frames: Indices
    rows: Indices  # of the observations by frame


@routine
def by_track(seen: ByFrame, stride: int = 1) -> ByTrack:
    """A counting sort of every `stride`-th track, where that is a power of two. The others seem to have no views."""
    starts, skipped = zeros(seen.tracks + 1, np.int64), stride - 1
    for track in seen.track:
        starts[track + 1] += not track & skipped
    for track in range(seen.tracks):
        starts[track + 1] += starts[track]
    cursors, tracks = copied(starts), seen.track
    frames, rows = zeros(starts[seen.tracks], np.int32), zeros(starts[seen.tracks], np.int32)
    for frame in range(seen.frames):
        for row in rows_in(seen, frame):
            if not tracks[row] & skipped:
                at = cursors[tracks[row]]
                cursors[tracks[row]] = at + 1
                frames[at] = frame
                rows[at] = row
    return ByTrack(starts, frames, rows)


@inline
def frames_of_track(views: ByTrack, track: int) -> Span:
    return views.frames[views.starts[track] : views.starts[track + 1]]


@routine
def covisible_order(seen: ByFrame) -> Ints:
    """The frames that see anything, so that neighbours share many tracks: as they come, if they do so already.

    Otherwise each next frame is the one that shares most with those so far, from one end of the graph on.
    """
    frames, count = zeros(seen.frames, np.int64), 0
    for frame in range(seen.frames):
        frames[count] = frame
        count += seen.starts[frame + 1] > seen.starts[frame]
    if _is_chained(seen, frames[:count]):
        return frames[:count]
    stride = 1
    while 2 * stride * SAMPLED_PER_FRAME * count <= len(seen.track):
        stride *= 2
    views = by_track(seen, stride)
    outwards = _by_shared_tracks(seen, views, frames[:count], frames[0])
    return _by_shared_tracks(seen, views, frames[:count], outwards[count - 1])


@compact
def _is_chained(seen: ByFrame, frames: Span) -> bool:
    """Whether most frames share over a third of their tracks with the one before. Some probes tell."""
    marks, probes, alike = zeros(seen.tracks, np.int32), 0, 0
    for place in range(1, len(frames), len(frames) // 32 + 1):
        shared = 0
        for row in rows_in(seen, frames[place - 1]):
            marks[seen.track[row]] = place
        for row in rows_in(seen, frames[place]):
            shared += marks[seen.track[row]] == place
        probes += 1
        alike += 3 * shared > seen.starts[frames[place] + 1] - seen.starts[frames[place]]
    return alike >= CHAINED * probes


@compact
def _by_shared_tracks(seen: ByFrame, views: ByTrack, frames: Span, first: int) -> Span:
    """A frame's claim is the share of its tracks that have been seen, so none that is passed stays behind."""
    totals, known, is_open = zeros(seen.frames), zeros(seen.frames), zeros(seen.tracks, np.bool_)
    for frame in views.frames:
        totals[frame] += 1
    is_open[:] = True
    order, front, size, unvisited = zeros(len(frames), np.int64), zeros(len(frames), np.int64), 1, 0
    is_reached = zeros(seen.frames, np.bool_)
    front[0], is_reached[first] = first, True
    for place in range(len(frames)):
        if not size:  # another piece of the graph
            while is_reached[frames[unvisited]]:
                unvisited += 1
            front[0], is_reached[frames[unvisited]], size = frames[unvisited], True, 1
        best = 0
        for k in range(size):
            if known[front[k]] * totals[front[best]] > known[front[best]] * totals[front[k]]:
                best = k
        order[place] = front[best]
        size -= 1
        front[best:size] = front[best + 1 : size + 1]
        for row in rows_in(seen, order[place]):
            if is_open[seen.track[row]]:
                is_open[seen.track[row]] = False
                for other in frames_of_track(views, seen.track[row]):
                    known[other] += 1
                    if not is_reached[other]:
                        front[size], is_reached[other] = other, True
                        size += 1
    return order
