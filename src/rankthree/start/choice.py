"""The first estimate: from an affine window where perspective is weak, and otherwise from two views."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from .._kernels.dense import order
from .._kernels.dense.random import Random
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.routines import NothingFitsError, routine, succeeds
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Ints, struct
from ..camera.cameras import Cameras
from ..camera.poses import PINHOLE
from ..judge.lens_choice import shows_perspective
from ..judge.noise import noise_of
from ..judge.outliers import median
from ..judge.selection import refine_roughly
from ..scene.estimate import Estimate, change_model, copy_of, estimate_of, on_frames
from ..scene.observations import ByFrame
from ..scene.points import POSITION
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns, under
from . import affine
from .growth import cameras_among, grow
from .keyframes import compare
from .two_view import Seed, best_seed, seeds_of
from .windows import Windows, frames_in, windows_of

OTHER_SEEDS, MOST_PIECES = 4, 4
PLAIN_DRIFT = 0.3  # the share of the variance that may persist, as that of a false minimum does
ARM = 0.3  # a first guess at the radius of a pan, over the scene's distance


@struct
class DeepStart:
    """What two views lead to."""

    seed: Seed
    grown: Estimate  # the seed's own, unless it `is_grown`
    is_weak: bool  # whether the seed has too little relief to be worth growing at once
    is_grown: bool = False
    is_plain: bool = False  # whether it shows so plainly that there is perspective, or none, that it needs no rival


@routine
def deep_start(seen: ByFrame, frames: Ints, windows: Windows, unknowns: Unknowns, random: Random) -> DeepStart:
    seed = best_seed(seen, windows, under(unknowns, PINHOLE), random)
    start = DeepStart(seed, seed.estimate, not seed.exists or relief(seed.estimate) < THRESHOLDS.weak_relief)
    if not start.is_weak:
        start.grown, start.is_grown = grown_from(seed.estimate, frames)
        start.is_plain = start.is_grown and (unknowns.has_given_focal or is_deep(start.grown))
    may_lack_it = seed.exists and not (start.is_plain or unknowns.has_given_focal) and _lasts_through(seen, frames)
    if may_lack_it and relief(start.grown) < THRESHOLDS.weak_relief:
        flat = copy_of(start.grown)
        change_model(flat, unknowns.pose)
        flat, is_grown = grown_from(flat, frames)
        if is_grown and flat.cameras.count_placed == len(frames) and noise_of(flat, flat.kept).slow < PLAIN_DRIFT:
            start.grown, start.is_plain = flat, True
    return start


@compact
def _lasts_through(seen: ByFrame, frames: Span) -> bool:
    """Whether many tracks do. No part of the `frames` can then be mirrored against another."""
    return compare(seen, frames[0], frames[len(frames) - 1], 1.0)[0] >= THRESHOLDS.few_points


@routine
def grown_from(seed: Estimate, frames: Ints) -> tuple[Estimate, bool]:
    """An estimate on `frames`, and whether it is of any use."""
    estimate = on_frames(seed, seed.seen, frames, cameras_among(seed, frames))
    return estimate, succeeds(_grow_and_refine, estimate) and estimate.cameras.count_placed > 1


@routine
def _grow_and_refine(estimate: Estimate) -> None:
    grow(estimate)
    refine_roughly(estimate)


@routine
def relief(estimate: Estimate) -> float:
    """The spread of the kept points' inverse depths, over their typical size."""
    nearness, count = zeros(len(estimate.kept)), 0
    for p, is_kept in enumerate(estimate.kept):
        nearness[count] = estimate.points.table[POSITION + 3, p]
        count += is_kept
    typical = order.median(nearness[:count])
    for k in range(count):
        nearness[k] = abs(nearness[k] - typical)
    return 1.5 * order.median(nearness[:count]) / abs(typical)


@compact
def is_plainly_deep(estimate: Estimate) -> bool:
    """Whether many points lie at clearly different distances."""
    is_rich = estimate.in_view >= THRESHOLDS.few_points and estimate.tiles.observations >= THRESHOLDS.few_observations
    return is_rich and relief(estimate) > THRESHOLDS.clear_perspective


@compact
def is_deep(estimate: Estimate) -> bool:
    return is_plainly_deep(estimate) or (not estimate.unknowns.zooms and shows_perspective(estimate))


@compact
def leaves_a_larger_piece(placed: int, waiting: int) -> bool:
    """Whether the frames that no piece has taken could hold one that is larger than the best so far."""
    return waiting > max(placed, 1)


def first_estimate(
    seen: ByFrame, frames: Array, unknowns: Unknowns, random: Random, windows: Windows | None = None
) -> Estimate | None:
    """On `frames`, with their largest connected piece placed. `unknowns` are those to use without perspective."""
    best, waiting = None, np.ones(len(frames), bool)
    for _ in range(MOST_PIECES):
        if not leaves_a_larger_piece(_count(best), waiting.sum()):
            break
        if best is not None or windows is None:
            windows = windows_of(seen, frames[waiting])
        if (found := _piece(seen, frames, frames[waiting], windows, unknowns, random)) is None:
            break
        best = max(best, found, key=_count)
        waiting &= ~found.cameras.placed
    return best


def affine_starts(estimate: Estimate, random: Random) -> list[Estimate]:
    """A pinhole fit on the same frames, if an affine window leads to one. Two views can mislead through a long lens."""
    flat = _from_window(estimate.seen, estimate.frames, estimate.frames, estimate.unknowns.under("scaled"), random)
    if flat is not None:
        change_model(flat, PINHOLE)
    return [*filter(None, [_refined(flat)])]


def other_starts(estimate: Estimate, random: Random) -> Iterator[Estimate]:
    """Pinhole fits on the same frames, from a pan and from more seeds."""
    seen, frames, unknowns = estimate.seen, estimate.frames, estimate.unknowns.under("pinhole")
    if pan := _from_pan(seen, frames, unknowns):
        yield pan
    yield from _from_other_seeds(seen, frames, windows_of(seen, frames), unknowns, random)


def _from_other_seeds(
    seen: ByFrame, frames: Array, windows: Windows, unknowns: Unknowns, random: Random
) -> Iterator[Estimate]:
    rows = [*windows.frames] * OTHER_SEEDS
    seeds = (seed for row in rows for seed in seeds_of(seen, frames_in(row), unknowns, random) if seed.exists)
    yield from filter(None, (from_seed(seed.estimate, frames) for seed in itertools.islice(seeds, OTHER_SEEDS)))


def _count(estimate: Estimate | None) -> int:
    return 0 if estimate is None else int(estimate.cameras.placed.sum())


def _piece(
    seen: ByFrame, frames: Array, among: Array, windows: Windows, unknowns: Unknowns, random: Random
) -> Estimate | None:
    """Grown from a seed `among` some of the frames."""
    if unknowns.at_infinity:
        return _from_one_frame(seen, frames, among, unknowns)
    if not unknowns.pose.is_metric:
        return _from_window(seen, frames, among, unknowns, random)
    start = deep_start(seen, frames, windows, unknowns, random)
    if start.is_plain:
        return start.grown
    flat, deep = _from_window(seen, frames, among, unknowns, random), start.grown if start.is_grown else None
    if not (start.is_weak or start.is_grown):  # two views can leave the focal length far off
        others = _from_other_seeds(seen, frames, windows, unknowns.under("pinhole"), random)
        deep = next(filter(is_plainly_deep, others), None)
    if start.is_weak and start.seed.exists and _count(flat) < len(frames):
        deep = from_seed(start.seed.estimate, frames)
        if deep and is_deep(deep):
            return max(flat, deep, key=_count)
    if deep is None:
        return flat
    flat = max(flat, _flattened(deep, unknowns), key=_count)
    return flat if flat is not None and flat.variance < THRESHOLDS.equal_fit * deep.variance else deep


def _flattened(deep: Estimate, unknowns: Unknowns) -> Estimate | None:
    """A pinhole fit that shows no perspective, without it. It may have reached further than an affine window does."""
    if relief(deep) > THRESHOLDS.weak_relief:
        return None
    flat = deep.copy()
    change_model(flat, unknowns.pose)
    return _refined(flat)


def _from_window(seen: ByFrame, frames: Array, among: Array, unknowns: Unknowns, random: Random) -> Estimate | None:
    window = affine.best_window(seen, among, unknowns, random.generator())
    return None if window is None else _refined(affine.grow_window(seen, frames, window, unknowns))


def from_seed(seed: Estimate, frames: Array) -> Estimate | None:
    estimate, is_grown = grown_from(seed, frames)
    return estimate if is_grown else None


def _from_one_frame(seen: ByFrame, frames: Array, among: Array, unknowns: Unknowns) -> Estimate | None:
    """For a camera that only turns, one frame's tracks are directions already."""
    counts = np.diff(seen.starts)[among]
    rich = among[counts >= median(counts)]
    seed = estimate_of(seen, rich[[len(rich) // 2]], unknowns, Cameras.unplaced(1, unknowns.usual))
    seed.cameras.mark(0, True)
    seed.variance = (THRESHOLDS.plain_miss * unknowns.picture.width) ** 2 / THRESHOLDS.glitch
    return from_seed(seed, frames)


def _from_pan(seen: ByFrame, frames: Array, unknowns: Unknowns) -> Estimate | None:
    """A camera that turns at arm's length (Sweeney et al., 2019). Growth can reverse the relief of such a path."""
    if (estimate := _from_one_frame(seen, frames, frames, unknowns.under("tripod"))) is None:
        return None
    change_model(estimate, PINHOLE)
    cameras = estimate.cameras
    estimate.points.position[:] = math.nan
    cameras.poses[..., 3] = np.outer(-1 / cameras.perspective, [0, 0, 1])
    cameras.perspective[:] *= 1 + ARM
    return _refined(estimate)


def _refined(estimate: Estimate | None) -> Estimate | None:
    if estimate is None:
        return None
    try:
        refine_roughly(estimate)
    except NothingFitsError:
        return None
    return estimate if _count(estimate) > 1 else None
