"""A pause that no tracks outlive breaks a shot, as a cut does. A fit would bridge it with parallax made of noise."""

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.runtime.jit import Array
from ..quality.still import Motion
from ..scene.labels import runs_of
from ..scene.subsets import with_tracks
from ..scene.thresholds import THRESHOLDS
from .keyframes import MOTION, compare
from .windows import off_homography, shared_pixels

LONG_LIFE = 0.85  # the quantile of the tracks' durations over which frames are compared
LEAST_SHARED = 12  # tracks, to tell a homography's misfit from its noise


def breaks_in_pauses(motion: Motion, width: float) -> Array:
    """Which frames but the last are not joined to the next: in such a pause, once few tracks from outside are left."""
    breaks, is_moving = np.zeros(len(motion.seen.starts) - 2, bool), ~motion.still
    for start, stop in runs_of(_is_paused(motion, width)):
        outlive = is_moving & (motion.first <= start) & (motion.last >= stop)
        if np.count_nonzero(outlive) < THRESHOLDS.frame_points - 1:
            from_outside = is_moving & ((motion.first < start) | (motion.last > stop))
            is_weak = motion.across(from_outside) < THRESHOLDS.pause_support * motion.across(is_moving)
            breaks[start:stop] = is_weak[start:stop]
    return breaks


def _is_paused(motion: Motion, width: float) -> Array:
    """For each frame but the last, whether it lies in a long track's life over which nothing shows any parallax."""
    seen, durations = with_tracks(motion.seen, ~motion.still), motion.last - motion.first
    paused, rank = np.zeros(len(seen.starts) - 2, bool), int(LONG_LIFE * len(durations))
    if 2 < (life := int(np.partition(durations, rank)[rank])) < len(paused) / 2:
        starts = np.linspace(0, len(paused) - life, 2 * len(paused) // life).astype(int)
        shared, moved = compare(seen, starts, starts + life, 2 * MOTION * width)
        for start in starts[(shared >= LEAST_SHARED) & (moved < 0.5)]:
            parallax, noise = (_parallax(seen, start, start + gap, width) for gap in (life, 1))
            paused[start : start + life] |= parallax <= THRESHOLDS.pause_parallax * noise
    return paused


def _parallax(seen: ByFrame, first: int, second: int, width: float) -> float:
    pixels = shared_pixels(seen, first, second)
    return off_homography((pixels - pixels.mean(axis=0)) / width) if len(pixels) >= LEAST_SHARED else 0.0
