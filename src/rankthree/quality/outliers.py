"""Which tracks do not belong to the rigid scene."""

import numpy as np

from .._kernels.affine.outliers import CUT, excess_kernel, fits_far_better, plausible_excess, rounding_variance
from .._kernels.minimal.least_median import least_median
from .._kernels.runtime.jit import Array

SAMPLES = 48  # of four tracks each: with half the tracks bad, one is clean 95% of the time
LEAST_TRACKS, SAMPLED_TRACKS = 12, 400


def excess(squares: Array, freedom: Array, floor: float) -> Array:
    """By how many standard deviations each track's log residual variance lies above the typical one."""
    out = np.empty(len(squares))
    excess_kernel(squares, freedom.astype(np.float64, copy=False), floor, out)
    return out


def all_plausible(excesses: Array) -> bool:
    return bool(excesses.max() < plausible_excess(len(excesses)))


def passing(excesses: Array, cut: float = CUT) -> Array:
    return np.ones(len(excesses), bool) if all_plausible(excesses) else excesses < cut


def bend_draws(frames: int, count: int, rng: np.random.Generator) -> Array:
    """The random numbers for `is_bent`; none if the scene is too small for that test."""
    return rng.random((SAMPLES // 2 if count >= LEAST_TRACKS and frames >= 3 else 0, 4))


def bend_sample(frames: int, count: int) -> tuple[slice, slice]:
    return slice(None, None, frames // 8 + 1), slice(None, None, count // 48 + 1)


def is_bent(xy: Array, draws: Array, variances: Array) -> bool:
    """Whether most of a sample of `xy` fit far better by themselves than the tracks' `variances` say."""
    if not len(draws) or len(xy) < 3:
        return False
    rows = _as_rows(xy[bend_sample(*xy.shape[:2])])
    least = least_median(rows, draws, np.empty((4, rows.shape[1])))
    return fits_far_better(least, rows.shape[1], rounding_floor(rows), _median(variances))


def screen(xy: Array, rng: np.random.Generator) -> Array:
    """A first choice of good tracks in complete `xy`: those near the best 3-D subspace through four of them."""
    frames, count = xy.shape[:2]
    if count < LEAST_TRACKS or frames < 3:
        return np.ones(count, bool)
    tracks, subspace = _as_rows(xy), np.zeros((4, 2 * frames))
    least_median(tracks[:: count // SAMPLED_TRACKS + 1].copy(), rng.random((SAMPLES, 4)), subspace)
    distances = _distances(tracks - subspace[0], subspace[1:])
    for _ in range(2):  # four noisy tracks give a rough subspace; the nearer ones give a good one
        nearer = tracks[distances <= 2 * _median(distances)]
        offsets = nearer - (center := nearer.mean(axis=0))
        distances = _distances(tracks - center, np.linalg.eigh(np.einsum("pi,pj->ij", offsets, offsets))[1].T[-3:])
    return passing(excess(distances, np.full(count, 2 * frames - 3), rounding_floor(tracks)))


def rounding_floor(coordinates: Array) -> float:
    return rounding_variance(float(np.abs(coordinates).max()))


def _as_rows(xy: Array) -> Array:
    return xy.transpose(1, 0, 2).astype(np.float64, order="C").reshape(xy.shape[1], -1)


def _distances(offsets: Array, basis: Array) -> Array:
    """Squared, from the span of `basis`."""
    return np.square(offsets - np.einsum("pk,ki->pi", np.einsum("pi,ki->pk", offsets, basis), basis)).sum(axis=1)


def _median(values: Array) -> float:
    """`numpy.median` spends 20 µs on checks."""
    return np.partition(values, len(values) // 2)[len(values) // 2]
