"""Where footage breaks: at a cut, and in a pause that no tracks outlive. A fit would bridge that with noise."""

import numpy as np

from .._kernels.dense.order import select
from .._kernels.dense.vectors import count_true
from .._kernels.minimal.homography import off_homography
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Mask
from ..judge.still import Motion
from ..scene.observations import ByFrame, with_tracks
from ..scene.thresholds import THRESHOLDS
from .keyframes import MOTION, compare
from .windows import shared_pixels

LONG_LIFE = 0.85  # the quantile of the tracks' durations over which frames are compared
LEAST_SHARED = 12  # tracks, to tell a homography's misfit from its noise


@routine
def joined_frames(motion: Motion, width: float, may_rest: bool) -> Mask:
    """Which frames but the last are joined to the next.

    A logo outlasts a cut, so still tracks join nothing, unless the camera may be at rest.
    """
    counted, is_joined = copied(motion.still), zeros(motion.seen.frames - 1, np.bool_)
    for track, is_still in enumerate(motion.still):
        counted[track] = may_rest or not is_still
    across = _across(motion, counted)
    for frame in range(len(is_joined)):
        is_joined[frame] = across[frame] >= THRESHOLDS.frame_points - 1
    if not may_rest:
        is_paused, start = _paused_frames(motion, counted, width), 0
        for stop in range(len(is_paused) + 1):
            if stop == len(is_paused) or not is_paused[stop]:
                if start < stop:
                    _break_in_pause(motion, counted, across, start, stop, is_joined)
                start = stop + 1
    return is_joined


@compact
def _across(motion: Motion, tracks: Span) -> Span:
    """For each frame, how many of the `tracks` of a mask are seen both up to it and after it."""
    counts = zeros(motion.seen.frames, np.int64)
    for track, is_chosen in enumerate(tracks):
        counts[motion.first[track]] += is_chosen
        counts[motion.last[track]] -= is_chosen
    for frame in range(1, len(counts)):
        counts[frame] += counts[frame - 1]
    return counts


@compact
def _break_in_pause(motion: Motion, moving: Span, across: Span, start: int, stop: int, is_joined: Span) -> None:
    """Unless tracks outlive it, it breaks once few from outside are left."""
    from_outside, outliving = copied(moving), 0
    for track, is_moving in enumerate(moving):
        outliving += is_moving and motion.first[track] <= start and motion.last[track] >= stop
        from_outside[track] &= motion.first[track] < start or motion.last[track] > stop
    if outliving < THRESHOLDS.frame_points - 1:
        left = _across(motion, from_outside)
        for frame in range(start, stop):
            is_joined[frame] &= left[frame] >= THRESHOLDS.pause_support * across[frame]


@compact
def _paused_frames(motion: Motion, moving: Span, width: float) -> Span:
    """For each frame but the last, whether it lies in a long track's life over which nothing shows any parallax."""
    durations, paused = zeros(len(moving)), zeros(motion.seen.frames - 1, np.bool_)
    for track in range(len(moving)):
        durations[track] = motion.last[track] - motion.first[track]
    life = int(select(durations, int(LONG_LIFE * len(durations))))
    if not 2 < life < len(paused) / 2:
        return paused
    seen = motion.seen if count_true(moving) == len(moving) else with_tracks(motion.seen, moving)
    probes = 2 * len(paused) // life
    for probe in range(probes):
        start = (len(paused) - life) * probe // (probes - 1)
        shared, moved = compare(seen, start, start + life, 2 * MOTION * width)
        if shared >= LEAST_SHARED and moved < 0.5:
            noise = _parallax(seen, start, start + 1)
            if _parallax(seen, start, start + life) <= THRESHOLDS.pause_parallax * noise:
                paused[start : start + life] = True
    return paused


@compact
def _parallax(seen: ByFrame, first: int, second: int) -> float:
    pixels = shared_pixels(seen, first, second)
    return off_homography(pixels) if len(pixels) >= LEAST_SHARED else 0.0
