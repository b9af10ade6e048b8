"""The first estimate: from an affine window where perspective is weak, and otherwise from two views."""

import itertools
from collections.abc import Iterator

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.bundle.robust import START_SLACK
from .._kernels.runtime.jit import Array
from ..quality.lens_choice import shows_perspective
from ..quality.outliers import median
from ..quality.selection import NothingFitsError, refine_roughly, select
from ..scene.cameras import Cameras
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns
from . import affine, two_view
from .growth import grow
from .windows import Window, windows_of

MOST_SEEDS, OTHER_SEEDS, MOST_PIECES = 5, 4, 4
GOOD_SEED = 0.3  # the share of a seed's points that have parallax, at which the search stops
ARM = 0.3  # a first guess at the radius of a pan, over the scene's distance


def first_estimate(
    seen: ByFrame, frames: Array, unknowns: Unknowns, rng: np.random.Generator, windows: list[Window] | None = None
) -> Estimate | None:
    """On `frames`, with their largest connected piece placed. `unknowns` are those to use without perspective."""
    best, waiting = None, np.ones(len(frames), bool)
    for _ in range(MOST_PIECES):
        if waiting.sum() <= max(_count(best), 1):
            break
        windows = windows if windows and best is None else windows_of(seen, frames[waiting], unknowns)
        if (found := _piece(seen, frames, frames[waiting], windows, unknowns, rng)) is None:
            break
        best, waiting = max(best, found, key=_count), waiting & ~found.cameras.placed
    return best


def other_starts(estimate: Estimate, rng: np.random.Generator) -> Iterator[Estimate]:
    """On the same frames, from more seeds, from an affine window and from a pan. All are pinhole fits."""
    seen, frames, unknowns = estimate.seen, estimate.frames, estimate.unknowns.under("pinhole")
    flat = _from_window(seen, frames, frames, estimate.unknowns.under("scaled"), rng)
    if flat is not None:
        flat.change_model("pinhole")
    windows = windows_of(seen, frames, unknowns)
    seeds = (
        seed for _ in range(OTHER_SEEDS) for found in two_view.seeds(seen, windows, unknowns, rng) for seed in found
    )
    grown = (from_seed(seed.estimate, frames, rng) for seed in itertools.islice(seeds, OTHER_SEEDS))
    return filter(None, [_refined(flat), _from_pan(seen, frames, unknowns, rng), *grown])


def relief(estimate: Estimate) -> float:
    """The spread of the kept points' inverse depths, over their typical size."""
    nearness = estimate.points.position[estimate.kept, 3]
    return 1.5 * median(np.abs(nearness - median(nearness))) / abs(median(nearness))


def _count(estimate: Estimate | None) -> int:
    return 0 if estimate is None else int(estimate.cameras.placed.sum())


def _piece(
    seen: ByFrame, frames: Array, among: Array, windows: list[Window], unknowns: Unknowns, rng: np.random.Generator
) -> Estimate | None:
    """Grown from a seed `among` some of the frames."""
    if unknowns.at_infinity:
        return _from_one_frame(seen, frames, among, unknowns, rng)
    if unknowns.model == "affine":
        return _from_window(seen, frames, among, unknowns, rng)
    seed = best_seed(seen, windows, unknowns.under("pinhole"), rng)
    is_weak = seed is None or relief(seed) < THRESHOLDS.weak_relief
    flat = _from_window(seen, frames, among, unknowns, rng) if is_weak else None
    if seed is None or _count(flat) == len(frames) or (deep := from_seed(seed, frames, rng)) is None:
        return flat or (None if is_weak else _from_window(seen, frames, among, unknowns, rng))
    if (unknowns.lens.focal is not None and not is_weak) or is_plainly_deep(deep) or shows_perspective(deep):
        return max(flat, deep, key=_count)
    flat = max(
        flat if is_weak else _from_window(seen, frames, among, unknowns, rng), _flattened(deep, unknowns), key=_count
    )
    return flat if flat is not None and flat.variance < THRESHOLDS.equal_fit * deep.variance else deep


def is_plainly_deep(estimate: Estimate) -> bool:
    """Whether many points lie at clearly different distances, so that no camera without perspective need be tried."""
    is_rich = estimate.in_view >= THRESHOLDS.few_points and estimate.observations >= THRESHOLDS.few_observations
    return is_rich and relief(estimate) > THRESHOLDS.clear_perspective


def _flattened(deep: Estimate, unknowns: Unknowns) -> Estimate | None:
    """A pinhole fit that shows no perspective, without it. It may have reached further than an affine window does."""
    if relief(deep) > THRESHOLDS.weak_relief:
        return None
    flat = deep.copy()
    flat.change_model(unknowns.model)
    return _refined(flat)


def best_seed(seen: ByFrame, windows: list[Window], unknowns: Unknowns, rng: np.random.Generator) -> Estimate | None:
    best, most = None, 0
    for seed, *_ in itertools.islice(two_view.seeds(seen, windows, unknowns, rng), MOST_SEEDS):
        if (used := seed.used * _count(seed.estimate)) > most:
            best, most = seed.estimate, used
        if used >= GOOD_SEED * seed.estimate.observations:
            break
    return best


def _from_window(
    seen: ByFrame, frames: Array, among: Array, unknowns: Unknowns, rng: np.random.Generator
) -> Estimate | None:
    window = affine.best_window(seen, among, unknowns, rng)
    return None if window is None else _refined(affine.grow_window(seen, frames, window, unknowns))


def from_seed(seed: Estimate, frames: Array, rng: np.random.Generator) -> Estimate | None:
    cameras = Cameras.unplaced(len(frames), seed.cameras.lenses[0])
    cameras.table[np.isin(frames, seed.frames)] = seed.cameras.table
    return _refined(seed.on_frames(frames, cameras), rng)


def _from_one_frame(
    seen: ByFrame, frames: Array, among: Array, unknowns: Unknowns, rng: np.random.Generator
) -> Estimate | None:
    """For a camera that only turns, one frame's tracks are directions already."""
    counts = np.diff(seen.starts)[among]
    rich = among[counts >= median(counts)]
    seed = Estimate.of(seen, rich[[len(rich) // 2]], unknowns, Cameras.unplaced(1, unknowns.usual))
    seed.cameras.mark(0, True)
    seed.variance = (THRESHOLDS.plain_miss * unknowns.picture.width) ** 2 / THRESHOLDS.glitch
    return from_seed(seed, frames, rng)


def _from_pan(seen: ByFrame, frames: Array, unknowns: Unknowns, rng: np.random.Generator) -> Estimate | None:
    """A camera that turns at arm's length (Sweeney et al., 2019). Growth can reverse the relief of such a path."""
    if (estimate := _from_one_frame(seen, frames, frames, unknowns.under("tripod"), rng)) is None:
        return None
    estimate.change_model("pinhole")
    cameras, estimate.points.position[:] = estimate.cameras, np.nan
    cameras.poses[..., 3] = np.outer(-1 / cameras.perspective, [0, 0, 1])
    cameras.perspective[:] *= 1 + ARM
    return _refined(estimate)


def _refined(estimate: Estimate | None, rng: np.random.Generator | None = None) -> Estimate | None:
    """With an `rng`, it is grown first."""
    if estimate is None:
        return None
    try:
        if rng:
            grow(estimate, select(estimate, slack=START_SLACK), rng)
        refine_roughly(estimate)
    except NothingFitsError:
        return None
    return estimate if _count(estimate) > 1 else None
