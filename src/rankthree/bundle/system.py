"""The normal equations for a step of the cameras, with the points eliminated.

A vector of unknowns holds each frame's own in turn, for whole groups of `LANES` frames, and then a tile of shared ones.
"""

import copy
import functools
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.jacobians import FIRST_UNKNOWN, SPARE, Linearization
from .._kernels.bundle.sweep import LENS, POSE_UNKNOWNS, Sweep, sweep
from .._kernels.projection.camera import TURN, UNKNOWNS
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros
from .._kernels.runtime.simd import LANES
from ..scene.estimate import Estimate
from ..scene.unknowns import Unknowns
from .triangulate import WORK_PER_PACKET, blocks_for

_NO_FACTORS, _NO_CHANGE = np.zeros(0), np.zeros((0, 0))


class Swept(NamedTuple):
    """For some residuals e, with Π the projection that removes what the points can absorb."""

    vector: Array  # JᵀΠe
    moves: Array  # (P, 3): how the points absorb the rest, in their charts
    squares: Array  # (P,): |Πe|²


class _Layout(NamedTuple):
    columns: Array  # for each unknown of a camera, its column in a packet's Jacobian
    fields: Array  # the lens's unknowns, be they each frame's own or shared
    own: Array  # the places of each frame's own unknowns among a pose's and those
    shared: slice


class ReducedSystem:
    """JᵀΠJ at an estimate, which must not change while this is in use. It is never formed."""

    def __init__(self, estimate: Estimate, unknowns: Unknowns, weights: Array) -> None:
        self.estimate, self.unknowns, self._layout = estimate, unknowns, _layout(unknowns.own, unknowns.shared)
        self.own, self.shared = len(unknowns.own), len(unknowns.shared)
        packets, cameras = estimate.packets, estimate.cameras.in_lanes()
        self.at = Linearization(
            packets, cameras, estimate.points, estimate.inliers, weights, self._layout.columns, estimate.ridge
        )
        self.groups, self.size = len(cameras), LANES * (len(cameras) * self.own + 1)
        self.blocks, self.work = blocks_for(len(packets.group)), WORK_PER_PACKET * len(packets.group)
        self.longest, fields = int((packets.starts[1:] - packets.starts[:-1]).max()), len(self._layout.fields)
        self._sums = aligned_zeros((self.blocks, self.groups, (POSE_UNKNOWNS + fields) * LANES), np.float64)
        self._scratch = aligned_zeros((self.blocks, self.longest, (LENS + 2 * fields) * LANES), np.float64)

    def right_side(self) -> Array:
        """Of the normal equations, with the prior."""
        right, (stiffness, offsets) = self._descent.copy(), self.estimate.prior(self.unknowns)
        self.shared_part(right)[:] -= stiffness * offsets
        return right

    def descent(self, factors: Array | None = None) -> Swept:
        """For the residuals, each track's times a factor."""
        return self.sweep(np.ones(len(self.estimate.tracks)) if factors is None else factors, None)

    def noise(self, sigma: float, rng: np.random.Generator) -> Array:
        """How independent noise in the pixels would change the right side."""
        at, noisy = self.at, copy.copy(self)
        noisy.at = at._replace(packets=at.packets._replace(xy=rng.normal(at.packets.xy, sigma)))
        return noisy.descent().vector - self._descent

    def times(self, step: Array) -> Swept:
        """For J `step`. The points then follow the step by minus `moves`."""
        return self.sweep(None, -step)

    def sweep(self, factors: Array | None, step: Array | None) -> Swept:
        """For `factors` times the residuals, less J `step`."""
        tracks, layout, self._sums[:] = len(self.estimate.tracks), self._layout, 0.0
        out = Sweep(layout.fields, self._sums, np.zeros((tracks, 3)), np.zeros(tracks), self._scratch)
        change, factors = (
            _NO_CHANGE if step is None else self._in_lanes(step),
            _NO_FACTORS if factors is None else factors,
        )
        sweep(self.blocks, self.at, factors, change, out, work=self.work, types_key=0)
        lanes, vector = self._sums.sum(axis=0).reshape(self.groups, -1, LANES), np.zeros(self.size)
        vector[:-LANES].reshape(self.groups, LANES, self.own)[:] = lanes.take(layout.own, axis=1).mT
        self.shared_part(vector)[:] = lanes[:, layout.shared].sum(axis=(0, 2))
        return Swept(vector, out.moves, out.squares)

    def own_part(self, vector: Array) -> Array:
        """(F, own), as a view."""
        return vector[: len(self.estimate.frames) * self.own].reshape(-1, self.own)

    def shared_part(self, vector: Array) -> Array:
        return vector[self.size - LANES : self.size - LANES + self.shared]

    @functools.cached_property
    def _descent(self) -> Array:
        return self.descent().vector

    def _in_lanes(self, vector: Array) -> Array:
        lanes = np.zeros((self.groups, self._sums.shape[2] // LANES, LANES))
        lanes[:, self._layout.own] = vector[:-LANES].reshape(self.groups, LANES, self.own).mT
        lanes[:, self._layout.shared] = self.shared_part(vector)[:, None]
        return lanes.reshape(self.groups, -1)


def dot(a: Array, b: Array) -> float:
    """Without BLAS, whose threads would spin against the kernels'."""
    return float(np.einsum("i,i", a, b))


@functools.cache
def _layout(own: tuple[int, ...], shared: tuple[int, ...]) -> _Layout:
    columns, fields = np.full(UNKNOWNS, SPARE), [field for field in (*own, *shared) if field < TURN]
    columns[[*own, *shared]] = FIRST_UNKNOWN + np.arange(len(own) + len(shared))
    places = np.array([[*range(TURN, UNKNOWNS), *fields].index(unknown) for unknown in own])
    return _Layout(columns, np.array(fields, np.int64), places, slice(POSE_UNKNOWNS + len(fields) - len(shared), None))
