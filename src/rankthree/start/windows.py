"""Short runs of frames from which a two-view start might begin, the most promising first."""

import numpy as np

from .._kernels.dense.order import median
from .._kernels.dense.space import put
from .._kernels.minimal.homography import off_homography
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats2, Floats3, Ints, Ints2, struct
from ..scene.observations import ByFrame
from .keyframes import compare
from .relative_pose import SAMPLE

ANCHORS = 0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9  # along the frames
WINDOW_FRAMES = 6
LONGEST_WINDOW = 12  # keyframes
SHARED = 0.35  # of the tracks that a frame shares with the next, the share that the window's last frame must still see
MOST_RAYS = 96

# The figures of a window. Its parallax is its tracks' median distance from the best homography, which a pause, a pan
# and a plane all follow.
PARALLAX, MOTION, PROMISE, FIGURES = range(4)


@struct
class Windows:
    frames: Ints2  # a row for each, which ends in -1 if it is short
    figures: Floats2

    @property
    def count(self) -> int:
        return len(self.frames)


@compact
def frames_in(row: Span) -> Span:
    count = 0
    while count < len(row) and row[count] >= 0:
        count += 1
    return row[:count]


@routine
def window_frames(seen: ByFrame, frames: Ints, lasting: float = SHARED) -> Ints2:
    """From each anchor, as far along the `frames` as that share of its tracks lasts."""
    found, shared, count, previous = zeros((len(ANCHORS), WINDOW_FRAMES), np.int64), zeros(LONGEST_WINDOW), 0, -1
    for anchor in ANCHORS:
        first = min(int(anchor * len(frames)), max(len(frames) - WINDOW_FRAMES, 0))
        if first == previous:
            continue
        later, previous, most, reach = frames[first : first + LONGEST_WINDOW], first, 0.0, 0
        for k in range(1, len(later)):
            shared[k] = compare(seen, later[0], later[k], 1.0)[0]
            most = max(most, shared[k])
        for k in range(1, len(later)):
            if shared[k] >= max(lasting * most, SAMPLE - 1.0):
                reach = k
        if reach:
            length = min(WINDOW_FRAMES, reach + 1)
            found[count] = -1
            for k in range(length):
                found[count, k] = later[int(reach * k / (length - 1) + 0.5)]
            count += 1
    return found[:count]


@routine
def windows_of(seen: ByFrame, frames: Ints) -> Windows:
    found = window_frames(seen, frames)
    windows = Windows(copied(found), zeros((len(found), FIGURES)))
    for place, row in enumerate(found):
        chosen = frames_in(row)
        pixels = shared_pixels(seen, chosen[0], chosen[len(chosen) - 1])
        moves = zeros(len(pixels))
        for k, pair in enumerate(pixels):
            moves[k] = abs(pair[1, 0] - pair[0, 0]) + abs(pair[1, 1] - pair[0, 1])
        parallax, motion = off_homography(pixels), median(moves)
        promise = (parallax + 0.02 * motion) * len(pixels) * min(len(chosen) - 1.5, 2.0)  # motion, for a flat scene
        while place and windows.figures[place - 1, PROMISE] < promise:
            windows.frames[place] = windows.frames[place - 1]
            windows.figures[place] = windows.figures[place - 1]
            place -= 1
        windows.frames[place] = row
        put(windows.figures[place], (parallax, motion, promise))
    return windows


@compact
def follows_homography(figures: Span, tolerance: float) -> bool:
    """Whether a window's parallax is under that share of its motion."""
    return figures[PARALLAX] < tolerance * figures[MOTION]


@compact
def homography_share(windows: Windows, tolerance: float) -> float:
    flat = 0
    for figures in windows.figures:
        flat += follows_homography(figures, tolerance)
    return flat / max(windows.count, 1)


@routine
def shared_pixels(seen: ByFrame, first: int, second: int) -> Floats3:
    """(N, 2, 2): of some of the tracks that two frames share."""
    stride, pixels = max(compare(seen, first, second, 1.0)[0] // MOST_RAYS, 1), zeros((MOST_RAYS, 2, 2))
    i, j, shared, count = seen.starts[first], seen.starts[second], 0, 0
    while i < seen.starts[first + 1] and j < seen.starts[second + 1] and count < MOST_RAYS:
        a, b = seen.track[i], seen.track[j]
        if a == b:
            pixels[count, 0], pixels[count, 1] = seen.xy[i], seen.xy[j]
            count += shared % stride == 0
            shared += 1
        i, j = i + (a <= b), j + (b <= a)
    return pixels[:count]
