"""Which tracks do not belong to the rigid scene."""

import numpy as np

from .._kernels.affine.outliers import find_passing, rounding_variance
from .._kernels.minimal.least_median import least_median
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Floats
from ..scene.thresholds import THRESHOLDS

SAMPLES = 48  # of four tracks each: with half the tracks bad, one is clean 95% of the time
LEAST_TRACKS, SAMPLED_TRACKS = 12, 400


@routine
def passing(squares: Floats, freedom: Floats, floor: float, harmless: float = 0.0) -> tuple[Floats, float]:
    """1 for the tracks whose variances are like the typical one, and that one. Those under `floor` are rounding."""
    out, cuts = zeros(len(squares)), (THRESHOLDS.track_excess, THRESHOLDS.uneven_excess, THRESHOLDS.uneven_noise)
    return out, find_passing(squares, freedom, floor, harmless, cuts, out, zeros(len(squares)))


def subspace_draws(frames: int, count: int, rng: np.random.Generator, robust: bool) -> Array:
    """Random numbers for a quick least-median fit; none if the scene is too small for one."""
    return rng.random((SAMPLES // 2 if robust and count >= LEAST_TRACKS and frames >= 3 else 0, 4))


def screen(xy: Array, rng: np.random.Generator) -> Array:
    """A first choice of good tracks in complete `xy`: those near the best 3-D subspace through four of them."""
    frames, count = xy.shape[:2]
    if count < LEAST_TRACKS or frames < 3:
        return np.ones(count, bool)
    tracks, subspace = xy.transpose(1, 0, 2).astype(np.float64, order="C").reshape(count, -1), np.zeros((4, 2 * frames))
    least_median(tracks[:: count // SAMPLED_TRACKS + 1].copy(), rng.random((SAMPLES, 4)), subspace)
    distances = _distances(tracks - subspace[0], subspace[1:])
    for _ in range(2):  # four noisy tracks give a rough subspace; the nearer ones give a good one
        nearer = tracks[distances <= 2 * median(distances)]
        offsets = nearer - (center := nearer.mean(axis=0))
        distances = _distances(tracks - center, np.linalg.eigh(np.einsum("pi,pj->ij", offsets, offsets))[1].T[-3:])
    return passing(distances, np.full(count, 2.0 * frames - 3), rounding_variance(np.abs(tracks).max()))[0] > 0


def _distances(offsets: Array, basis: Array) -> Array:
    """Squared, from the span of `basis`."""
    return np.square(offsets - np.einsum("pk,ki->pi", np.einsum("pi,ki->pk", offsets, basis), basis)).sum(axis=1)


def median(values: Array) -> float:
    """The upper one. `numpy.median` spends 20 µs on checks."""
    return np.partition(values, len(values) // 2)[len(values) // 2]
