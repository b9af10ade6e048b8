"""A start without perspective: factorize the best short window, then grow outwards from it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.affine.beliefs import ROWS, Rules
from .._kernels.affine.grow import Growth, grow
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from ..affine.complete import affine_factors, window_cameras
from ..camera.cameras import Cameras
from ..camera.fields import ASPECT, CENTER, SCALE, has
from ..judge import refusals
from ..judge.outliers import screen
from ..judge.refusals import AffineFactors
from ..scene.estimate import Estimate, estimate_of
from ..scene.observations import ByFrame
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns

ANCHORS = 8  # places at which windows are tried
WINDOW_FRAMES = 10
GOOD_WINDOW = 0.03  # the depth uncertainty at which the search stops


class Window(NamedTuple):
    frames: Array
    factors: AffineFactors
    cameras: Array | None
    uncertainty: float  # of its depth; infinite if its cameras are only affine

    @property
    def rank(self) -> tuple[float, float, float]:
        """The lower, the better a seed. Of flat windows, the longest tells most of the cause."""
        clarity = self.factors.values[2] / self.factors.noise / sum(map(math.sqrt, self.size))
        return self.uncertainty, -clarity * (self.factors.dimensions() == 3), -abs(self.frames[-1] - self.frames[0])

    @property
    def size(self) -> tuple[int, int]:
        return 2 * len(self.frames), self.factors.shape.shape[1]


def best_window(seen: ByFrame, frames: Array, unknowns: Unknowns, rng: np.random.Generator) -> Window | None:
    """The one whose depth is best known or, failing that, clearest."""
    best, places = None, np.unique(np.linspace(0, len(frames), ANCHORS, endpoint=False).astype(int))
    for chosen, xy in (window for place in places for window in _windows(seen, frames[place:])):
        xy = _squared(xy, unknowns)
        source, factors = affine_factors(xy.compress(screen(xy, rng), axis=1), "scaled", rng, lambda *_: None)
        cameras, uncertainty = None, math.inf
        if refusals.is_large_enough(len(chosen), source.shape[1], "scaled"):
            cameras, uncertainty = window_cameras(source, factors, "scaled")
        if not uncertainty < THRESHOLDS.seed_uncertainty:
            cameras, uncertainty = (
                window_cameras(source, factors, "affine")[0] if not unknowns.pose.is_metric else None,
                math.inf,
            )
        window = Window(chosen, factors, cameras, uncertainty)
        best = window if best is None or window.rank < best.rank else best
        if best.uncertainty < GOOD_WINDOW:
            break
    return best


def grow_window(seen: ByFrame, frames: Array, window: Window, unknowns: Unknowns) -> Estimate | None:
    """An estimate on `frames`, of which as many are placed as the window leads to."""
    if window.cameras is None:
        return None
    squared = seen if unknowns.usual[ASPECT] == 1 else replace(seen, xy=_squared(seen.xy, unknowns))
    rows, placed = _grow(squared, frames, window, unknowns, careful=True)
    if not unknowns.pose.is_metric and not placed.all():
        rows, placed = _grow(squared, frames, window, unknowns, careful=False)  # depth is not judged
    rows[..., 3] -= _squared(unknowns.usual[CENTER], unknowns)
    cameras = Cameras.unplaced(len(frames), unknowns.usual)
    cameras.mark(placed, True)
    if not unknowns.pose.is_metric:
        return estimate_of(seen, frames, unknowns, cameras.with_matrices(rows))
    scales = np.linalg.norm(rows[placed, 0, :3], axis=1, keepdims=True)
    cameras.poses[placed, :2] = rows[placed]
    cameras.poses[placed, 2, :3] = np.cross(rows[placed, 0, :3], rows[placed, 1, :3]) / scales
    if not has(unknowns.pose.unknowns, SCALE):
        cameras.poses[..., :3] = cameras.rotations
    return estimate_of(seen, frames, unknowns, cameras)


def _squared(xy: Array, unknowns: Unknowns) -> Array:
    """In square pixels."""
    return xy / (1, unknowns.usual[ASPECT])


def _grow(seen: ByFrame, frames: Array, window: Window, unknowns: Unknowns, careful: bool) -> tuple[Array, Array]:
    """The 2×4 matrices of `frames`, and which are placed."""
    count, factors = len(seen.starts) - 1, window.factors
    cameras, placed, is_metric = np.zeros((count, 3, 4)), np.zeros(count, bool), math.isfinite(window.uncertainty)
    size = float(np.linalg.norm(factors.values)) / math.sqrt(math.prod(window.size))  # of the scene, in pixels
    cameras[window.frames] = window.cameras
    cameras[..., :3] /= 1.0 if is_metric else size
    observations = frozen(seen.starts, np.int64), frozen(seen.track, np.int32), frozen(seen.xy)
    growth = Growth(*observations, np.zeros((seen.tracks, ROWS, 3)), cameras, placed)
    variance = max(factors.noise, THRESHOLDS.least_noise * unknowns.picture.width) ** 2
    unfixed = 1e9 * variance  # beyond this, only the ridge holds a point
    limits = (
        (min((THRESHOLDS.scene_share * size) ** 2, unfixed), THRESHOLDS.jitter_share * size**2)
        if careful
        else (unfixed, math.inf)
    )
    rules = Rules(variance, *limits, careful, is_metric)
    grow(growth, rules, window.frames, True)
    first = int(np.argmax(frames == window.frames[0]))
    outwards = np.concatenate([frames[first:], frames[:first][::-1]])
    while grow(growth, rules, outwards, False) and not placed[frames].all():
        outwards = outwards[::-1].copy()  # what was out of reach may be reached from the other side
    return cameras[frames, :2], placed[frames]


def _windows(seen: ByFrame, frames: Array) -> Iterator[tuple[Array, Array]]:
    """The few longest windows from `frames[0]` on that enough tracks last through: some frames, and those tracks."""

    def in_all(chosen: Array) -> tuple[Array, list[slice]]:
        rows = [slice(seen.starts[frame], seen.starts[frame + 1]) for frame in chosen]
        tracks, counts = np.unique(np.concatenate([seen.track[row] for row in rows]), return_counts=True)
        return tracks[counts == len(chosen)], rows

    found, length = [], 2
    at_first = seen.starts[frames[0] + 1] - seen.starts[frames[0]]
    while length <= len(frames):
        chosen = frames[np.unique(np.linspace(0, length - 1, WINDOW_FRAMES).round().astype(int))]
        tracks, rows = in_all(chosen)
        if len(tracks) < (5 if length <= 3 else max(8, min(at_first // 4, 40))):
            break
        found.append((chosen, tracks, rows))
        length = length + 1 if length == len(frames) else min(length + (length + 1) // 2, len(frames))
    for chosen, tracks, rows in found[:-4:-1]:
        yield chosen, np.array([seen.xy[row][np.searchsorted(seen.track[row], tracks)] for row in rows])
