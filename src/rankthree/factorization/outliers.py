"""Which tracks do not belong to the rigid scene."""

import math

import numpy as np

from .._kernels.jit import Array
from .._kernels.least_median import least_median

CUT = 3.0  # standard deviations of a track's log variance

SAMPLES = 48  # of four tracks each: with half the tracks bad, one is clean 95% of the time
LEAST_TRACKS, SAMPLED_TRACKS = 12, 400


def excess(squares: Array, freedom: Array, floor: float) -> Array:
    """By how many standard deviations each track's log residual variance lies above the typical one.

    Real tracks differ tenfold in noise, so a χ² test would drop too many. Their spread τ is taken from
    the better half, which bad tracks do not reach, and adds to the 2/freedom that chance alone gives.
    Variances under `floor` are rounding.
    """
    logs = np.log(np.maximum(squares / freedom, floor)) + 2 / (3 * freedom)
    longer = freedom >= min(_median(freedom), 15)  # the logarithm of a short track's variance has a long lower tail
    typical = _median(logs[longer])
    better = longer & (logs <= typical)
    spread = max(float(np.mean(np.square(logs[better] - typical) - 2 / freedom[better])), 0.0)
    return (logs - typical) / np.sqrt(2 / freedom + spread)


def all_plausible(excesses: Array) -> bool:
    """Whether even the worst of so many tracks could be chance, so that none need go."""
    return bool(excesses.max() < math.sqrt(2 * math.log(len(excesses))) + 1.5)


def passing(excesses: Array, cut: float = CUT) -> Array:
    return np.ones(len(excesses), bool) if all_plausible(excesses) else excesses < cut


def is_bent(xy: Array, variances: Array, rng: np.random.Generator) -> bool:
    """Whether most of a sample of `xy` fit far better by themselves than the tracks' `variances` say.

    A second moving object can bend the subspace so far that none of its tracks stands out.
    """
    sample = _as_rows(xy[:: len(xy) // 8 + 1, :: xy.shape[1] // 48 + 1])
    if len(sample) < LEAST_TRACKS or sample.shape[1] < 6:
        return False
    least = least_median(sample, rng.random((SAMPLES // 2, 4)), np.empty((4, sample.shape[1])))
    return max(least / (sample.shape[1] - 3), rounding_floor(sample)) < _median(variances) / 2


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
    """A variance that float32 pixels could owe to rounding alone."""
    return float(1e-6 * np.abs(coordinates).max()) ** 2 + 1e-300


def _as_rows(xy: Array) -> Array:
    return xy.transpose(1, 0, 2).astype(np.float64, order="C").reshape(xy.shape[1], -1)


def _distances(offsets: Array, basis: Array) -> Array:
    """Squared, from the span of `basis`."""
    return np.square(offsets - np.einsum("pk,ki->pi", np.einsum("pi,ki->pk", offsets, basis), basis)).sum(axis=1)


def _median(values: Array) -> float:
    """`numpy.median` spends 20 µs on checks."""
    return np.partition(values, len(values) // 2)[len(values) // 2]
