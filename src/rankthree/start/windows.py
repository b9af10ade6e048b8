"""Short runs of frames from which a two-view start might begin, the most promising first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.minimal.relative_pose import SAMPLE
from .._kernels.projection.camera import ASPECT, SKEW
from .._kernels.runtime.jit import Array
from .._kernels.runtime.simd import LANES
from ..quality.outliers import median
from ..scene.unknowns import CENTER, Unknowns
from .keyframes import compare

ANCHORS = 0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9  # along the frames
WINDOW_FRAMES = LANES  # so that a track is one packet
LONGEST_WINDOW = 12  # keyframes
SHARED = 0.35  # of the tracks that a frame shares with the next, the share that the window's last frame must still see
MOST_RAYS = 96
STRAY, MOST_FITS = 5.0, 4  # a pair so many medians off a homography is left out of the next fit


class Window(NamedTuple):
    frames: Array
    pixels: Array  # (N, 2, 2): of some tracks in the first and the last frame
    parallax: float  # their median distance from the best homography, which a pause, a pan and a plane all follow
    motion: float

    @property
    def promise(self) -> float:
        """Motion counts a little, for a scene that is flat."""
        return (self.parallax + 0.02 * self.motion) * len(self.pixels) * min(len(self.frames) - 1.5, 2)


def window_frames(seen: ByFrame, frames: Array, lasting: float = SHARED) -> Iterator[Array]:
    """From each anchor, as far along the `frames` as that share of its tracks lasts."""
    for first in {min(int(anchor * len(frames)), max(len(frames) - WINDOW_FRAMES, 0)) for anchor in ANCHORS}:
        later = frames[first : first + LONGEST_WINDOW]
        shared = compare(seen, later[0], later[1:], 1.0)[0]
        if len(reach := np.flatnonzero(shared >= max(lasting * shared.max(initial=0), SAMPLE - 1))):
            yield later[np.linspace(0, reach[-1] + 1, min(WINDOW_FRAMES, reach[-1] + 2)).round().astype(int)]


def windows_of(seen: ByFrame, frames: Array, unknowns: Unknowns) -> list[Window]:
    found, width = [], unknowns.picture.width
    for chosen in window_frames(seen, frames):
        pixels = _squared(shared_pixels(seen, chosen[0], chosen[-1]), unknowns.usual)
        motion = median(np.abs(pixels[:, 1] - pixels[:, 0]).sum(axis=1))
        found.append(Window(chosen, pixels, width * off_homography(pixels / width), motion))
    return sorted(found, key=lambda window: -window.promise)


def homography_share(windows: list[Window], tolerance: float) -> float:
    """The share of the windows whose parallax is under that share of their motion."""
    return sum(window.parallax < tolerance * window.motion for window in windows) / max(len(windows), 1)


def shared_pixels(seen: ByFrame, first: int, second: int) -> Array:
    """(N, 2, 2): of some of the tracks that two frames share."""
    a, b = (slice(seen.starts[frame], seen.starts[frame + 1]) for frame in (first, second))
    _, in_a, in_b = np.intersect1d(seen.track[a], seen.track[b], assume_unique=True, return_indices=True)
    return np.stack([seen.xy[a][in_a], seen.xy[b][in_b]], axis=1)[:: max(len(in_a) // MOST_RAYS, 1)][:MOST_RAYS]


def _squared(pixels: Array, lens: Array) -> Array:
    """Square, and about the centre. Distortion is left to the refinement."""
    xy = pixels - lens[CENTER]
    y = xy[..., 1] / lens[ASPECT]
    return np.stack([xy[..., 0] - lens[SKEW] * y, y], axis=-1)


def off_homography(pixels: Array) -> float:
    """The median distance of pairs of pixels, (N, 2, 2), from their best homography."""
    (x, y), (u, v) = pixels.transpose(1, 2, 0)
    one, zero = np.ones(len(x)), np.zeros(len(x))
    rows = np.hstack(
        [[x, y, one, zero, zero, zero, -u * x, -u * y, u], [zero, zero, zero, x, y, one, -v * x, -v * y, v]]
    )
    is_near = np.ones(len(x), bool)
    for _ in range(MOST_FITS):
        gram = (rows * np.tile(is_near, 2)) @ rows.T
        fit = np.linalg.solve(gram[:8, :8] + 1e-12 * np.trace(gram) * np.eye(8), gram[:8, 8])
        misses = np.abs(fit @ rows[:8] - rows[8]).reshape(2, -1).sum(axis=0)
        if not (is_stray := is_near & (misses > STRAY * median(misses))).any():
            break
        is_near &= ~is_stray
    return median(misses)
