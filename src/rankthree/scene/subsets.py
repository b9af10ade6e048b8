"""Some of the observations. Tracks keep their numbers."""

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen


def with_rows(seen: ByFrame, chosen: Array) -> ByFrame:
    """The observations under a mask."""
    if chosen.all():
        return seen
    track, pairs = seen.track[chosen], seen.xy.view(np.complex128)[:, 0][chosen]  # in 1-D, whole runs are copied
    is_most = 2 * len(track) > len(chosen)
    before = np.flatnonzero(chosen != is_most).searchsorted(seen.starts)
    starts, observations = seen.starts - before if is_most else before, seen.observations * len(track) // len(chosen)
    return ByFrame(starts, frozen(track, np.int32), frozen(pairs[:, None].view(np.float64)), seen.tracks, observations)


def with_tracks(seen: ByFrame, chosen: Array) -> ByFrame:
    """The tracks under a mask."""
    return seen if chosen.all() else with_rows(seen, chosen[seen.track])


def in_frames(seen: ByFrame, frames: slice) -> ByFrame:
    """A run of frames, numbered from 0."""
    starts = seen.starts[frames.start : frames.stop + 1]
    rows = slice(starts[0], starts[-1])
    return ByFrame(starts - starts[0], seen.track[rows], seen.xy[rows], seen.tracks, int(starts[-1] - starts[0]))


def frames_of(seen: ByFrame) -> Array:
    """Each observation's."""
    return np.arange(len(seen.starts) - 1).repeat(np.diff(seen.starts))
