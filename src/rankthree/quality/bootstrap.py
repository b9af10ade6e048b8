"""How an estimate's cameras, and with them its whole shape, may be bent; docs/method/uncertainty.md has the reasons.

A wild bootstrap flips the signs of whole tracks' residuals and solves for the change, so it sees drift as well as
noise. Every number of the lens that was not given is free in it, admitted or not.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels.projection.camera import PERSPECTIVE
from .._kernels.runtime.jit import Array
from ..bundle.adjust import track_weights
from ..bundle.solver import Solver
from ..bundle.system import ReducedSystem
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from .noise import noise_of
from .selection import NothingFitsError
from .shape import Shape

LEAST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 8, 16, 96
FEW_TRACKS = 40  # in a frame. Fewer bend the cameras to themselves, and their residuals hide their errors
LEFT = 1.0  # variances of a draw's cost that its solve may leave


class Bends(NamedTuple):
    """Mean squares of the errors."""

    shape: float  # relative
    by_track: Array  # in world units; NaN for a track without a firm point
    focal: float  # relative
    turn: float  # of the rotations, relative to their spread
    tilt_ratio: float  # how much the direction of view varies, over how much its errors do

    @property
    def turns(self) -> bool:
        return self.tilt_ratio > THRESHOLDS.least_tilt


class _Squares(NamedTuple):
    """What one step does."""

    shape: Any = 0.0
    by_point: Any = 0.0
    focal: Any = 0.0
    turn: Any = 0.0
    tilt: Any = 0.0


def bends_of(estimate: Estimate, rng: np.random.Generator) -> Bends:
    """As they will be with all the frames, of which the estimate may have only the keyframes."""
    if estimate.firm.sum() < THRESHOLDS.frame_points:
        raise NothingFitsError
    bootstrap = _Bootstrap(estimate, rng)
    if math.isinf(bootstrap.noise.student):
        return Bends(math.inf, np.full(estimate.seen.tracks, math.inf), math.inf, math.inf, math.inf)
    found = bootstrap.of_residuals()
    if estimate.in_view < FEW_TRACKS or estimate.variance < estimate.resolution:
        found = _Squares(*map(np.maximum, found, bootstrap.of_noise()))
    found = _Squares(*map(np.add, found, bootstrap.bias()))
    by_track = np.full(estimate.seen.tracks, np.nan)
    by_track[estimate.tracks[estimate.firm]] = found.by_point
    tilt = np.square(bootstrap.views).sum(axis=1).mean()
    return Bends(found.shape, by_track, found.focal, found.turn / max(tilt, 0.25), tilt * bootstrap.share / found.tilt)


class _Bootstrap:
    def __init__(self, estimate: Estimate, rng: np.random.Generator) -> None:
        self.estimate, self.rng, self.noise = estimate, rng, noise_of(estimate, estimate.kept)
        self.share = self.noise.slow + (1 - self.noise.slow) * estimate.observations / estimate.seen.observations
        against_priors = replace(estimate, variance=self.noise.repeats * estimate.resolution)
        self.system = ReducedSystem(against_priors, estimate.unknowns.with_allowances(), track_weights(estimate))
        self.solver, self.placed = Solver.undamped(self.system, LEAST_DRAWS), estimate.cameras.placed
        self.rotations = estimate.cameras.rotations[self.placed]
        self.views = self.rotations[:, 2] - self.rotations[:, 2].mean(axis=0)
        self.shape = None if estimate.unknowns.at_infinity else Shape(estimate, estimate.firm)

    def of_residuals(self) -> _Squares:
        estimate = self.estimate
        absorbed = estimate.freedom[estimate.kept].sum() / max(estimate.redundancy, 1)
        factor = math.sqrt(self.share * self.noise.student * self.noise.shared * absorbed)
        return self._mean(lambda: self.system.descent(factor * self._signs(len(estimate.kept))).vector)

    def of_noise(self) -> _Squares:
        absorbed = min(6 / self.estimate.in_view, 1.0) ** 2  # the share of the drift that the cameras take up
        hidden = 1 + (self.noise.repeats - 1) * absorbed
        sigma = math.sqrt(self.share * self.noise.student * hidden * self.estimate.resolution)
        return self._mean(lambda: self.system.noise(sigma, self.rng))

    def bias(self) -> _Squares:
        """What cameras without perspective lose by ignoring the little that the tracks show."""
        if self.estimate.unknowns.has_perspective:
            return _Squares()
        right = self.system.right_side()
        self.system.shared_part(right)[1:] = 0.0
        return self._squares(right)

    def _signs(self, count: int) -> Array:
        return self.rng.integers(0, 2, count) * 2.0 - 1

    def _mean(self, right_side: Callable[[], Array]) -> _Squares:
        unknowns, totals = self.system.unknowns, _Squares()
        beliefs = self.system.estimate.prior(unknowns)[0] * unknowns.leeway[list(unknowns.shared)]
        for draws in range(1, MOST_DRAWS + 1):
            right = right_side()
            self.system.shared_part(right)[:] += beliefs * self._signs(len(beliefs))
            totals = _Squares(*(a + b for a, b in zip(totals, self._squares(right), strict=True)))
            if _is_decided(math.sqrt(totals.shape / draws), draws):
                break
        return _Squares(*(total / draws for total in totals))

    def _squares(self, right: Array) -> _Squares:
        step = self.solver.solve(right, 1e-3, LEFT * self.estimate.variance)[0]
        unknowns, own, focal = self.system.unknowns, self.system.own_part(step)[self.placed], 0.0
        if unknowns.has_perspective and PERSPECTIVE in (*unknowns.own, *unknowns.shared):
            change = own[:, -1] if unknowns.zooms else self.system.shared_part(step)[0]
            focal = np.square(change / self.estimate.cameras.perspective[self.placed]).mean()
        turns = np.einsum("fi,fij->fj", own[:, :3], self.rotations)
        turns -= turns.mean(axis=0)
        tilts = np.einsum(
            "fi,fij->fj", np.einsum("fij,fj->fi", self.rotations, turns)[:, 1::-1] * (1, -1), self.rotations[:, :2]
        )
        # A wrong focal length scales all the tilts alike, which is no error in telling whether there are any.
        tilts -= self.views * (tilts * self.views).sum() / max(np.square(self.views).sum(), 1e-300)
        shape, by_point = (0.0, 0.0) if self.shape is None else self.shape.bend(self.system.times(step).moves)
        return _Squares(
            shape, by_point, focal, np.square(turns).sum() / len(turns), np.square(tilts).sum() / len(turns)
        )


def _is_decided(bend: float, draws: int) -> bool:
    """Whether more draws could hardly bring the estimate to the other side of the limit."""
    limit = THRESHOLDS.depth_uncertainty
    if draws < USUAL_DRAWS:
        return draws >= LEAST_DRAWS and not limit / 5 < bend < 5 * limit
    margin = 2 / math.sqrt(2 * draws)  # two standard errors, if one mode dominates
    return not bend * (1 - margin) < limit < bend * (1 + margin)
