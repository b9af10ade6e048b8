"""Solve the reduced camera system: by its Cholesky factor where that is cheap, and else by conjugate gradients.

Their preconditioner has two levels. Runs of eight frames or more, the nodes, that move as one body capture the slow
bends of a long path, and each frame's own block captures the rest, so the number of products does not grow with the
length.
"""

import math

import numpy as np

from .._kernels.bundle.jacobians import FIRST_UNKNOWN
from .._kernels.bundle.precondition import Factors, add_frames, precondition
from .._kernels.bundle.schur import Nodes, Schur, build_schur
from .._kernels.dense.band import RANK, factor_band
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros, round_up
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.simd import LANES
from ..linalg.records import DegenerateSceneError
from ..scene.cameras import by_frame, in_lanes
from ..scene.report import SolveReport, Stop
from .affine_steps import matrix_metric
from .nodes import choose_nodes, fix_gauge
from .system import ReducedSystem, dot

BAND_BYTES = 2**25, 20  # in all, or for each observation: for the copies that threads fill side by side
MAX_PRODUCTS = 400
LEAST_DAMPING = 1e-12  # as a share of the diagonal


class Solver:
    """Holds the band of one system. It also serves later systems of the same shape, as a preconditioner."""

    def __init__(self, system: ReducedSystem, solves: int = 1) -> None:
        """The more `solves` are to come, the more a factor may cost."""
        self.system = system
        self.nodes, self.is_exact = choose_nodes(system, solves)
        self.frames, self._band = _build(system, self.nodes)
        diagonals = by_frame(self.frames).diagonal(axis1=1, axis2=2)
        self._own_diagonal, self._shared_diagonal = diagonals[:, : system.own], diagonals[:, system.own :].sum(axis=0)
        self._metric = matrix_metric(system.estimate) if system.unknowns.model == "affine" else None

    @classmethod
    def undamped(cls, system: ReducedSystem, solves: int) -> "Solver":
        """Factored, with no more damping than the gauge needs."""
        solver, damping = cls(system, solves), LEAST_DAMPING
        while not solver.factor(damping):
            if (damping := 100 * damping) > 1:
                raise DegenerateSceneError("the tracks do not fix the cameras: their normal equations are singular.")
        return solver

    def reused_for(self, system: ReducedSystem) -> "Solver":
        self.system, self.is_exact = system, False
        return self

    def factor(self, damping: float) -> bool:
        """With that share of the frames' diagonal added, and the prior. False if rounding leaves it indefinite."""
        system, (groups, modes, _) = self.system, self.nodes.modes.shape
        own, blocks = self._damp(damping)
        band = aligned_zeros(self._band.shape, np.float64)
        band[:] = self._band
        frames = aligned_zeros((groups, system.own, (system.own + 1) * LANES), np.float64)
        nodes = np.zeros((-(-groups // self.nodes.groups), modes, modes))
        self._factors = Factors(band, np.empty(len(band) - LANES), np.zeros((LANES, LANES)), frames, nodes)
        add_frames(blocks, in_lanes(own), self.nodes, self._factors)
        if len(nodes):
            fix_gauge(band, nodes)
            nodes[:] = np.linalg.inv(nodes * (1 + 1e-8 * np.eye(modes)))
        if not factor_band(band, self._factors.reciprocals):
            return False
        lens = np.s_[: system.shared, : system.shared]
        self._factors.border_inverse[lens] = _inverse(band[-LANES:, -LANES:][lens], system.shared_part(self._diagonal))
        return True

    def _damp(self, damping: float) -> tuple[Array, Array]:
        """Set what is added to the system. Gives that for the frames' diagonals, and their blocks with the rest."""
        system, blocks, on_diagonal = self.system, self.frames, damping
        if self._metric is not None:
            self._damping, on_diagonal = damping * self._metric, LEAST_DAMPING
            blocks = blocks + in_lanes(self._damping)
        own = on_diagonal * self._own_diagonal + (self._own_diagonal == 0)
        self._diagonal, stiffness = np.append(own, np.zeros(LANES)), system.estimate.prior(system.unknowns)[0]
        system.shared_part(self._diagonal)[:] = damping * self._shared_diagonal + stiffness + 1e-300
        return own, blocks

    def _times(self, step: Array) -> Array:
        image = self.system.times(step).vector + self._diagonal * step
        if self._metric is not None:
            self.system.own_part(image)[:] += np.einsum("fij,fj->fi", self._damping, self.system.own_part(step))
        return image

    def lens_columns(self, tolerance: float) -> Array:
        """The columns of the system's inverse that belong to the shared unknowns, as rows."""
        units = np.zeros((self.system.shared, self.system.size))
        np.fill_diagonal(units[:, -LANES:], 1.0)
        return np.array([self.solve(unit, tolerance)[0] for unit in units]).reshape(units.shape)

    def foreseen_gain(self, right: Array) -> float:
        return dot(right, self.approximate(right))

    def approximate(self, right: Array) -> Array:
        out = np.empty_like(right)
        precondition(self.nodes, self._factors, right, out)
        return out

    def solve(self, right: Array, tolerance: float, negligible: float = 0.0) -> tuple[Array, SolveReport]:
        """Until what is left is under `tolerance` of the gain so far, or `negligible`. The cost is minus the gain."""
        smoothed = self.approximate(right)
        size = dot(right, smoothed)
        if self.is_exact or not size > 0:
            return smoothed, SolveReport(-size, 0, Stop.CONVERGED if size >= 0 else Stop.STALLED)
        step, residual, direction = np.zeros_like(right), right.copy(), smoothed
        gains: list[float] = []
        for count in range(1, MAX_PRODUCTS + 1):
            image = self._times(direction)
            if not (curvature := dot(direction, image)) > 0:
                return step, SolveReport(-sum(gains), count, Stop.STALLED)
            step += size / curvature * direction
            residual -= size / curvature * image
            gains.append(size**2 / curvature)
            smoothed, previous = self.approximate(residual), size
            size = dot(residual, smoothed)
            # The preconditioner underrates what is left in slow modes, which the last gains reveal.
            if max(size, count * gains[-1] / 4) < tolerance * sum(gains) + negligible or not size > 1e-20 * previous:
                return step, SolveReport(-sum(gains), count, Stop.CONVERGED)
            direction = smoothed + size / previous * direction
        return step, SolveReport(-sum(gains), MAX_PRODUCTS, Stop.OUT_OF_STEPS)


def _inverse(matrix: Array, added: Array) -> Array:
    """With a diagonal `added`. What rounding leaves of a number that the tracks do not fix at all may be negative."""
    scale = np.outer(*[(np.maximum(matrix.diagonal(), 0) + added) ** -0.5] * 2)
    values, vectors = np.linalg.eigh(np.nan_to_num((matrix + np.diag(added)) * scale))
    return vectors / np.maximum(abs(values), 1e-12) @ vectors.T * scale


def _build(system: ReducedSystem, nodes: Nodes) -> tuple[Array, Array]:
    """Each frame's JᵀJ, in lanes, and the band of what the points take away from those."""
    width, count = nodes.modes.shape[1] or LANES * system.own, system.own + system.shared
    reach = -(-(nodes.reach - 1) // nodes.groups) + 1
    shape = (
        round_up(-(-system.groups // nodes.groups) * width, LANES) + LANES,
        round_up(reach * width, LANES) + 2 * LANES,
    )
    room = max(BAND_BYTES[0], BAND_BYTES[1] * system.estimate.seen.observations)
    copies = count_blocks(room, 8 * math.prod(shape) + 8 * LANES * system.groups * count**2)
    blocks = min(system.blocks, copies, max(count_blocks(system.work, 15 * math.prod(shape)), 2))
    jacobians = system.longest, 2, (FIRST_UNKNOWN + count) * LANES
    shapes = (system.groups, count, count * LANES), shape, jacobians, (3, count * LANES), (RANK, shape[1])
    frames, band, *_ = out = Schur(*(aligned_zeros((blocks, *shape), np.float64) for shape in shapes))
    build_schur(blocks, system.at, nodes, out, work=4 * system.work, types_key=0)
    return (frames[0], band[0]) if blocks == 1 else (frames.sum(axis=0), band.sum(axis=0))
