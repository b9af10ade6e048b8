"""`ByFrame`: the observations as the stages of a reconstruction read them, and subsets. Tracks keep their numbers."""

import numpy as np

from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import inline
from .._kernels.runtime.parallel import count_blocks, share
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.structs import Floats2, Indices, Ints, Mask, struct

ROWS_PER_BLOCK, MOST_BLOCKS = 8192, 16


@struct
class ByFrame:
    """Frame f has the observations `starts[f]` to `starts[f + 1]`, sorted by track."""

    starts: Ints
    track: Indices
    xy: Floats2
    tracks: int
    observations: int  # of the whole problem, of which these may be a sample

    @property
    def frames(self) -> int:
        return len(self.starts) - 1


@inline
def rows_in(seen: ByFrame, frame: int) -> range:
    return range(seen.starts[frame], seen.starts[frame + 1])


@routine
def with_rows(seen: ByFrame, chosen: Mask) -> ByFrame:
    """The observations under a mask."""
    starts = zeros(len(seen.starts), np.int64)
    for frame in range(seen.frames):
        starts[frame + 1] = starts[frame] + count_true(chosen[seen.starts[frame] : seen.starts[frame + 1]])
    count = starts[seen.frames]
    if count == len(chosen):
        return seen
    track, xy = zeros(count, np.int32), zeros((count, 2))
    subset = ByFrame(starts, track, xy, seen.tracks, seen.observations * count // len(chosen))
    _copy_rows(min(count_blocks(len(chosen), ROWS_PER_BLOCK), MOST_BLOCKS), 30 * len(chosen), seen, chosen, subset)
    return subset


@block_routine
def _copy_rows(block: int, blocks: int, seen: ByFrame, chosen: Mask, out: ByFrame) -> None:
    first, stop = share(seen.frames, block, blocks)
    at = out.starts[first]
    for row in range(seen.starts[first], seen.starts[stop]):
        if chosen[row]:
            out.track[at] = seen.track[row]
            out.xy[at, 0], out.xy[at, 1] = seen.xy[row, 0], seen.xy[row, 1]
            at += 1


@routine
def with_tracks(seen: ByFrame, chosen: Mask) -> ByFrame:
    """The tracks under a mask."""
    rows = zeros(len(seen.track), np.bool_)
    for row, track in enumerate(seen.track):
        rows[row] = chosen[track]
    return with_rows(seen, rows)


@inline
def is_same(first: ByFrame, second: ByFrame) -> bool:
    """Of two sets of observations, one of which is a subset of the other."""
    return len(first.track) == len(second.track)


def in_frames(seen: ByFrame, frames: slice) -> ByFrame:
    """A run of frames, numbered from 0."""
    starts = seen.starts[frames.start : frames.stop + 1]
    rows = slice(starts[0], starts[-1])
    return ByFrame(starts - starts[0], seen.track[rows], seen.xy[rows], seen.tracks, int(starts[-1] - starts[0]))
