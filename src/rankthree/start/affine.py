"""First cameras for tracks with gaps: factorize the best short window, then grow outwards from it."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._kernels.affine.beliefs import ROWS, Rules
from .._kernels.affine.grow import Growth, grow
from .._kernels.runtime.jit import Array
from ..affine.complete import affine_factors, finish
from ..factorization.sightings import Sightings
from ..linalg.records import DegenerateSceneError
from ..quality import refusals as verdict
from ..quality.outliers import screen
from ..storage.passes import Source

ANCHORS = 8  # places at which windows are tried, and then four times as many
WINDOW_FRAMES = 10
GOOD_WINDOW, USABLE_WINDOW = 0.03, 0.25  # depth uncertainties
LOOSEST_POINT = 0.25  # standard deviation of a point that can place a camera, in the scene's size
JITTER_SHARE = 0.1
LEAST_NOISE = 1e-6


class Seed(NamedTuple):
    doubt: float  # for a metric seed its depth uncertainty; affine seeds come after those
    frames: Array
    cameras: Array
    noise: float
    metric: bool


class Start(NamedTuple):
    cameras: Array
    noise: float  # in the seed window
    metric: bool


def first_cameras(sightings: Sightings, camera: str, labels: Array, rng: np.random.Generator) -> Start:
    """Scaled cameras if any window fixes a metric, else affine ones. Raises if the frames do not hang together."""
    pieces: list[Array] = []
    waiting = np.ones(sightings.frames, bool)
    while waiting.any() and len(pieces) < 8:
        try:
            seed = _best_seed(sightings, np.flatnonzero(waiting), camera, rng)
        except DegenerateSceneError:
            if not pieces:
                raise
            break
        cameras, placed = _grow(sightings, seed, careful=True)
        if camera == "affine" and not placed.all():
            cameras, placed = _grow(sightings, seed, careful=False)  # depth is not judged
        if placed.all():
            return Start(cameras, seed.noise, seed.metric)
        if placed[seed.frames[0] : seed.frames[-1]].mean() < 0.75:  # not even its own window holds together
            if not pieces:
                raise verdict.too_uncertain(math.inf)
            break
        pieces.append(placed)
        waiting &= ~placed
    raise falls_apart(pieces, waiting, labels)


def falls_apart(pieces: list[Array], waiting: Array, labels: Array) -> DegenerateSceneError:
    solvable = "; ".join(f"frames {describe_frames(piece, labels)}" for piece in sorted(pieces, key=np.argmax))
    rest = f" The rest, frames {describe_frames(waiting, labels)}, cannot be placed." if waiting.any() else ""
    return DegenerateSceneError(
        "the sequence falls apart: some frames share too few tracks of known depth with the others, as after a "
        "cut or a pause in which every track is replaced, so their relative depth and mirror are not fixed. "
        f"These can be solved apart: {solvable}.{rest}"
    )


def describe_frames(chosen: Array, labels: Array) -> str:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    runs = [f"{labels[a]}" if b == a + 1 else f"{labels[a]} to {labels[b - 1]}" for a, b in edges]
    return ", ".join(runs[:6]) + (f" and {len(runs) - 6} more runs" if len(runs) > 6 else "")


def _grow(sightings: Sightings, seed: Seed, careful: bool) -> tuple[Array, Array]:
    cameras, placed = np.zeros((sightings.frames, 3, 4)), np.zeros(sightings.frames, bool)
    cameras[seed.frames], cameras[:, 2, 3] = seed.cameras, 1
    growth = Growth(
        sightings.frame_starts, sightings.track, sightings.xy, np.zeros((sightings.tracks, ROWS, 3)), cameras, placed
    )
    variance = max(seed.noise, LEAST_NOISE) ** 2
    unfixed = 1e9 * variance  # beyond this, only the ridge holds a point
    limits = (min(LOOSEST_POINT**2, unfixed), JITTER_SHARE) if careful else (unfixed, math.inf)
    rules = Rules(variance, *limits, careful, seed.metric)
    grow(growth, rules, seed.frames, True)
    outwards = np.roll(np.arange(sightings.frames), -seed.frames[0])
    outwards[sightings.frames - seed.frames[0] :] = np.arange(seed.frames[0])[::-1]
    while grow(growth, rules, outwards, False) and not placed.all():
        outwards = outwards[::-1].copy()  # what was out of reach may be reached from the other side
    return cameras, placed


def _best_seed(sightings: Sightings, frames: Array, camera: str, rng: np.random.Generator) -> Seed:
    best, clearest = None, None
    for anchors in (ANCHORS, 4 * ANCHORS):
        places = np.unique(np.linspace(0, len(frames), anchors, endpoint=False).astype(int))
        for chosen, xy in (window for place in places for window in _windows(sightings, frames[place:])):
            source, factors = affine_factors(xy.compress(screen(xy, rng), axis=1), "scaled", rng, lambda *_: None)
            if clearest is None or factors.values[2] / factors.noise > clearest.values[2] / clearest.noise:
                clearest = factors
            if factors.dimensions() == 3 or camera == "affine":
                seed = _seed(chosen, source, factors)
                best = seed if best is None or seed.doubt < best.doubt else best
                if best.doubt < GOOD_WINDOW:
                    return best
        if best is not None and best.metric:
            break
    if best is not None:
        return best
    if clearest is not None:
        raise verdict.explain(clearest, camera)
    raise DegenerateSceneError(
        "neighbouring frames share too few tracks: no two have five in common. Track more features for longer, "
        "and check that the frames are in order and the layout is the right one."
    )


def _seed(frames: Array, source: Source, factors: verdict.AffineFactors) -> Seed:
    with contextlib.suppress(DegenerateSceneError):
        verdict.check_size(len(frames), source.shape[1], "scaled")
        metric = finish(source, factors, "scaled")
        if (uncertainty := metric.depth_uncertainty or 0) < USABLE_WINDOW:
            return Seed(uncertainty, frames, metric.cameras, factors.noise, True)
    doubt = 1 + factors.noise * sum(map(math.sqrt, source.shape)) / factors.values[2]
    return Seed(doubt, frames, finish(source, factors, "affine").cameras, factors.noise, False)


def _windows(sightings: Sightings, frames: Array) -> Iterator[tuple[Array, Array]]:
    """The few longest windows from `frames[0]` on that enough tracks last through: some frames, and those tracks."""

    def in_all(chosen: Array) -> tuple[Array, list[slice]]:
        rows = [sightings.in_frame(frame) for frame in chosen]
        tracks, counts = np.unique(np.concatenate([sightings.track[row] for row in rows]), return_counts=True)
        return tracks[counts == len(chosen)], rows

    found, length = [], 2
    at_first = len(sightings.track[sightings.in_frame(frames[0])])
    while length <= len(frames):
        chosen = frames[np.unique(np.linspace(0, length - 1, WINDOW_FRAMES).round().astype(int))]
        tracks, rows = in_all(chosen)
        if len(tracks) < (5 if length <= 3 else max(8, min(at_first // 4, 40))):
            break
        found.append((chosen, tracks, rows))
        length = length + 1 if length == len(frames) else min(length + (length + 1) // 2, len(frames))
    for chosen, tracks, rows in found[:-4:-1]:
        yield chosen, np.array([sightings.xy[row][np.searchsorted(sightings.track[row], tracks)] for row in rows])
