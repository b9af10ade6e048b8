"""Refine all cameras by variable projection: the points are always the best ones for the cameras.

Damped Gauss–Newton on the cameras alone (Hong, Zach and Fitzgibbon, 2017), with each step solved by
conjugate gradients. Every compiled call is one sweep over the observations, so Ctrl-C is prompt.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.band import SLACK, build_band, factor_band, solve_band
from .._kernels.bundle.schur import descent, reduced_product
from .._kernels.bundle.triangulate import triangulate
from .._kernels.bundle.views import ByTrack
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import count_blocks
from .rigs import Rig

LEAST_DAMPING, MOST_DAMPING = 1e-8, 1e4  # as shares of a frame's observations
# Cutting tracks leaves the band far too soft in its slowest modes. This stiffening halves the products.
CUT_DAMPING = 2e-4
LARGE = 200_000  # observations; below this, products are too cheap to be worth saving
LEAST_REACH = 32  # frames in the band
BAND_WORK = 3e8  # operations that a wider band may cost
STILL_VALID = 0.05  # the largest step after which a band is kept
LEAST_PRODUCTS = 4
MAX_PRODUCTS = MAX_STEPS = 300


class Fit(NamedTuple):
    rig: Rig
    cameras: Array
    points: Array
    covariances: Array  # of the points, under unit noise
    squares: Array  # of each observation's residual
    cost: float

    @property
    def state(self) -> tuple[Array, Array, Array]:
        return self.cameras, self.points, self.covariances


def evaluate(tracks: ByTrack, rig: Rig) -> Fit:
    count, cameras = len(tracks.starts) - 1, rig.matrices
    out = np.empty((count, 3)), np.empty((count, 3, 3)), np.empty(len(tracks.frame))
    triangulate(
        _blocks(tracks), tracks._replace(perspective=rig.perspective != 0), cameras, out, work=60 * len(tracks.frame)
    )
    return Fit(rig, cameras, *out, float(out[2].sum()))


class ReducedSystem:
    """The normal equations for a step of the cameras from `fit`."""

    def __init__(self, tracks: ByTrack, fit: Fit, band: Array | None = None) -> None:
        self.tracks, self.fit, self.band = tracks._replace(perspective=fit.rig.perspective != 0), fit, band
        self.tangents, self.moves = fit.rig.tangents(), np.empty_like(fit.points)
        frames, size = self.tangents.shape[:2]
        longest = int((tracks.frame[tracks.starts[1:] - 1] - tracks.frame[tracks.starts[:-1]]).max()) + 1
        self.reach = min(longest, max(LEAST_REACH, int(np.sqrt(2 * BAND_WORK / (frames * size**3)))))
        self.large = len(tracks.frame) > LARGE
        self.exact, self._weight = self.reach == longest, len(tracks.frame) / frames

    def descent(self, weights: Array) -> Array:
        return self._sweep(descent, weights, lambda sums: sums)

    def times(self, step: Array) -> Array:
        """Also leaves in `moves` how the points would follow."""
        return self._sweep(
            reduced_product, np.einsum("fk,fkij->fij", step, self.tangents), lambda sums: (sums, self.moves)
        )

    def solve(self, right: Array, damping: float, tolerance: float, negligible: float = 0.0) -> Array:
        """Preconditioned conjugate gradients, until what is left is under `tolerance` of the gain, or `negligible`."""
        if self.band is None:
            self.band = self._factored_band(max(damping, CUT_DAMPING) if self.large and not self.exact else damping)
        step, residual, direction, previous, gain = np.zeros_like(right), right.copy(), np.zeros_like(right), 1.0, 0.0
        for count in range(1, MAX_PRODUCTS + 1):
            smoothed = residual.copy()
            solve_band(self.band, smoothed.ravel())
            size = float((residual * smoothed).sum())
            if not size > 1e-8 * tolerance * gain:
                break
            direction, previous = smoothed + size / previous * direction, size
            image = self.times(direction) + damping * self._weight * direction
            if not (curvature := float((direction * image).sum())) > 0:
                break
            step, residual = step + size / curvature * direction, residual - size / curvature * image
            gain += size**2 / curvature
            if count >= LEAST_PRODUCTS and count * size**2 / curvature < tolerance * gain + negligible:
                break
        return step

    def _sweep(self, kernel: Callable[..., None], given: Array, outputs: Callable[[Array], object]) -> Array:
        blocks = _blocks(self.tracks)
        sums = np.zeros((blocks, *self.fit.cameras.shape))
        kernel(blocks, self.tracks, self.fit.state, given, outputs(sums), work=60 * len(self.tracks.frame))
        return np.einsum("fij,fkij->fk", sums.sum(axis=0), self.tangents)

    def _factored_band(self, damping: float) -> Array:
        frames, size = self.tangents.shape[:2]
        while True:
            band = np.zeros((frames * size, self.reach * size + SLACK))
            work = len(self.tracks.frame) * size * band.shape[1]
            build_band(
                count_blocks(frames, 4 * self.reach), self.tracks, self.fit.state, self.tangents, band, work=work
            )
            band[:, 0] += damping * self._weight
            if factor_band(band):
                return band
            if damping > MOST_DAMPING:
                raise np.linalg.LinAlgError("the cameras' equations are not finite")
            damping = 100 * damping  # rounding broke it


class Refiner:
    """Keeps the damping and the band from one call to the next, as the set of tracks changes a little."""

    def __init__(self, damping: float = LEAST_DAMPING) -> None:
        self.damping = damping
        self.band: Array | None = None

    def refine(self, tracks: ByTrack, fit: Fit, steps: int, tolerance: float) -> Fit:
        """Step until the cost falls, or is expected to fall, by less than `tolerance` of itself."""
        weights, floor = np.ones(len(fit.points)), 1e-28 * len(fit.squares)
        for _ in range(steps):
            system = ReducedSystem(tracks, fit, self.band)
            right = system.descent(weights)
            while True:
                enough = tolerance * fit.cost + floor
                step = system.solve(right, self.damping, 0.02, enough / 10)
                trial = evaluate(tracks, fit.rig.moved(step))
                if trial.cost < fit.cost:
                    break
                if not (right * step).sum() > enough or self.damping > MOST_DAMPING:
                    return fit
                self.damping, system.band = 10 * self.damping, None
            reusable = not system.exact and self.damping <= 10 * LEAST_DAMPING and np.abs(step).max() < STILL_VALID
            self.band = system.band if reusable else None
            settled = fit.cost - trial.cost < enough and self.damping <= 1e-6
            fit, self.damping = trial, max(self.damping / 10, LEAST_DAMPING)
            if settled:
                break
        return fit


def _blocks(tracks: ByTrack) -> int:
    return min(count_blocks(len(tracks.frame), 8192), 8)
