"""Solve the reduced camera system: by its Cholesky factor where that is cheap, and else by conjugate gradients.

Their preconditioner has two levels. Runs of eight frames or more, the nodes, that move as one body capture the slow bends of a long
path, and each frame's own block captures the rest, so the number of products does not grow with the length.
"""

import math

import numpy as np

from .._kernels.bundle.jacobians import FIRST_UNKNOWN
from .._kernels.bundle.precondition import Factors, add_frames, precondition
from .._kernels.bundle.schur import Nodes, Schur, build_schur
from .._kernels.dense.band import RANK, factor_band
from .._kernels.projection.camera import PERSPECTIVE, SCALE, SHIFT, TURN, UNKNOWNS
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros, round_up
from .._kernels.runtime.simd import LANES
from ..linalg.records import DegenerateSceneError
from ..scene.cameras import Cameras, by_frame, in_lanes
from ..scene.report import SolveReport, Stop
from ..scene.unknowns import Unknowns
from .affine_steps import matrix_metric
from .system import ReducedSystem

# Costs, in products with the system.
PRODUCTS_PER_SOLVE, COARSE_BUILD = 5, 2
PACKETS_PER_CALL = 300  # what Python adds to a product
FACTOR_WORK_PER_PACKET = 6000  # rows times squared width

FACTOR_WORK = 4e7, 800  # beyond this, and so much more for each packet, long tracks are cut
LEAST_REACH, NODES_PER_TRACK = 6, 8  # the first in nodes; the second for the track of a typical observation
BAND_BYTES = 2**25, 20  # in all, or for each observation: for the copies that threads fill side by side
MAX_PRODUCTS = 400
LEAST_DAMPING = 1e-12  # as a share of the diagonal

STRETCH = 3  # the place of that mode

_NO_MODES = np.zeros((0, 0, 0))


class Solver:
    """Holds the band of one system. It also serves later systems of the same shape, as a preconditioner."""

    def __init__(self, system: ReducedSystem, solves: int = 1) -> None:
        """The more `solves` are to come, the more a factor may cost."""
        self.system = system
        self.nodes, self.is_exact = _choose_nodes(system, solves)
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
        """Add `damping` times the frames' diagonal, and the prior. False if rounding leaves that indefinite."""
        system, own, blocks = self.system, damping * self._own_diagonal + (self._own_diagonal == 0), self.frames
        if self._metric is not None:
            own, self._damping = LEAST_DAMPING * self._own_diagonal + (self._own_diagonal == 0), damping * self._metric
            blocks = blocks + in_lanes(self._damping)
        self._diagonal = np.concatenate([own.ravel(), np.zeros(LANES)])
        system.shared_part(self._diagonal)[:] = (
            damping * self._shared_diagonal + system.estimate.prior(system.unknowns)[0] + 1e-300
        )
        band = aligned_zeros(self._band.shape, np.float64)
        band[:] = self._band
        frames = aligned_zeros((len(self.nodes.modes), system.own, (system.own + 1) * LANES), np.float64)
        groups = np.zeros((-(-len(self.nodes.modes) // self.nodes.groups), *[self.nodes.modes.shape[1]] * 2))
        self._factors = Factors(band, np.empty(len(band) - LANES), np.zeros((LANES, LANES)), frames, groups)
        add_frames(blocks, in_lanes(own), self.nodes, self._factors)
        if len(groups):
            _fix_gauge(band, groups)
            groups[:] = np.linalg.inv(groups * (1 + 1e-8 * np.eye(groups.shape[1])))
        if not factor_band(band, self._factors.reciprocals):
            return False
        border = band[-LANES:, -LANES:][: system.shared, : system.shared] + np.diag(system.shared_part(self._diagonal))
        # What rounding leaves of a number that the tracks do not fix at all may be negative.
        scale = np.outer(*[np.maximum(border.diagonal(), system.shared_part(self._diagonal)) ** -0.5] * 2)
        values, vectors = np.linalg.eigh(np.nan_to_num(border * scale))
        self._factors.border_inverse[: system.shared, : system.shared] = (
            vectors / np.maximum(abs(values), 1e-12) @ vectors.T * scale
        )
        return True

    def lens_columns(self, tolerance: float) -> Array:
        """The columns of the system's inverse that belong to the shared unknowns, as rows."""
        units = np.zeros((self.system.shared, self.system.size))
        np.fill_diagonal(units[:, -LANES:], 1.0)
        return np.array([self.solve(unit, tolerance)[0] for unit in units]).reshape(units.shape)

    def foreseen_gain(self, right: Array) -> float:
        return _dot(right, self.approximate(right))

    def approximate(self, right: Array) -> Array:
        out = np.empty_like(right)
        precondition(self.nodes, self._factors, right, out)
        return out

    def solve(self, right: Array, tolerance: float, negligible: float = 0.0) -> tuple[Array, SolveReport]:
        """Until the gain that is left is under `tolerance` of the gain so far, or `negligible`. The cost is minus the gain."""
        smoothed = self.approximate(right)
        size = _dot(right, smoothed)
        if self.is_exact or not size > 0:
            return smoothed, SolveReport(-size, 0, Stop.CONVERGED if size >= 0 else Stop.STALLED)
        step, residual, direction, gains = np.zeros_like(right), right.copy(), smoothed, []
        for count in range(1, MAX_PRODUCTS + 1):
            image = self.system.times(direction).vector + self._diagonal * direction
            if self._metric is not None:
                self.system.own_part(image)[:] += np.einsum("fij,fj->fi", self._damping, self.system.own_part(direction))
            if not (curvature := _dot(direction, image)) > 0:
                return step, SolveReport(-sum(gains), count, Stop.STALLED)
            step += size / curvature * direction
            residual -= size / curvature * image
            gains.append(size**2 / curvature)
            smoothed, previous = self.approximate(residual), size
            size = _dot(residual, smoothed)
            # The preconditioner underrates what is left in slow modes, which the last gains reveal.
            if max(size, count * gains[-1] / 4) < tolerance * sum(gains) + negligible or not size > 1e-20 * previous:
                return step, SolveReport(-sum(gains), count, Stop.CONVERGED)
            direction = smoothed + size / previous * direction
        return step, SolveReport(-sum(gains), MAX_PRODUCTS, Stop.OUT_OF_STEPS)


def _dot(a: Array, b: Array) -> float:
    """Without BLAS, whose threads would spin against the kernels'."""
    return float(np.einsum("i,i", a, b))


def _fix_gauge(band: Array, groups: Array) -> None:
    """Tie the group that moves most to its place. A later system's gauge differs a little, and would be blown up."""
    count, group = groups.shape[1], groups[:, STRETCH, STRETCH].argmax()
    is_gauge = np.isin(np.arange(count), (0, 1, 2, 4, 5, 6, 7) if count >= 8 else (0, 1, 2))
    a, b = np.nonzero(np.triu(np.outer(is_gauge, is_gauge)))
    rows = group * count + a
    band[rows, rows % LANES + b - a] += groups[group, a, b]


def _choose_nodes(system: ReducedSystem, solves: int) -> tuple[Nodes, bool]:
    """The band's nodes and reach, and whether it is the whole system."""
    estimate, (starts, group, _) = system.estimate, system.at.packets
    spans, width = (group[starts[1:] - 1] - group[starts[:-1]] + 1) * estimate.kept, LANES * system.own
    longest, product = max(int(spans.max()), 1), _dot(np.diff(starts), estimate.kept) + PACKETS_PER_CALL
    factor = (
        _dot(spans * 1.0, estimate.points.inliers) / LANES
        + system.groups * width**3 * longest**2 / FACTOR_WORK_PER_PACKET
    )
    if factor < (COARSE_BUILD + solves * PRODUCTS_PER_SOLVE) * product:
        return Nodes(system.own, 1, longest, _NO_MODES), True
    budget = FACTOR_WORK[0] + FACTOR_WORK[1] * product
    if (
        system.unknowns.model == "affine"
    ):  # its cameras have too many slow modes for larger nodes, so its tracks are cut
        reach = min(longest, max(LEAST_REACH, int(math.sqrt(10 * budget / (system.groups * width**3)))))
        return Nodes(system.own, 1, reach, _NO_MODES), reach == longest
    typical = _dot(spans * 1.0, estimate.points.inliers) / _dot(estimate.kept * 1.0, estimate.points.inliers)
    groups = max(int(typical / NODES_PER_TRACK), 1)
    modes = in_lanes(_node_modes(estimate.cameras, system.unknowns, LANES * groups))
    reach = groups * max(LEAST_REACH, int(math.sqrt(budget * groups / (system.groups * modes.shape[1] ** 3))))
    return Nodes(system.own, groups, min(longest, reach), modes), False


def _build(system: ReducedSystem, nodes: Nodes) -> tuple[Array, Array]:
    """Each frame's JᵀJ, in lanes, and the band of what the points take away from those."""
    width, count = nodes.modes.shape[1] or LANES * system.own, system.own + system.shared
    reach = -(-(nodes.reach - 1) // nodes.groups) + 1
    shape = (
        round_up(-(-system.groups // nodes.groups) * width, LANES) + LANES,
        round_up(reach * width, LANES) + 2 * LANES,
    )
    blocks = max(
        min(
            system.blocks,
            max(BAND_BYTES[0], BAND_BYTES[1] * system.estimate.seen.observations)
            // (8 * math.prod(shape) + 8 * LANES * system.groups * count**2),
        ),
        1,
    )
    blocks = min(blocks, max(system.work // (15 * math.prod(shape)), 2))
    jacobians = system.longest, 2, (FIRST_UNKNOWN + count) * LANES
    shapes = (system.groups, count, count * LANES), shape, jacobians, (3, count * LANES), (RANK, shape[1])
    frames, band, *_ = out = Schur(*(aligned_zeros((blocks, *shape), np.float64) for shape in shapes))
    build_schur(blocks, system.at, nodes, out, work=4 * system.work, types_key=0)
    return (frames[0], band[0]) if blocks == 1 else (frames.sum(axis=0), band.sum(axis=0))


def _node_modes(cameras: Cameras, unknowns: Unknowns, length: int) -> Array:
    """(F, modes, own): each frame's step when the world shifts, or turns or grows about its node's look-at point.

    One more mode stretches it along the node's direction of view, which is all but what another focal length does.
    """
    placed, poses, rotations = cameras.placed, cameras.poses, cameras.rotations
    pivot = np.einsum("fij,fj->fi", poses[..., :3], _node_means(cameras.look_at, placed, length)) + poses[..., 3]
    steps, shifts = np.zeros((len(cameras), 9, UNKNOWNS)), np.zeros((len(cameras), 9, 3))
    steps[:, :3, TURN : TURN + 3], shifts[:, :3] = rotations.mT, np.cross(pivot[:, None], rotations.mT)
    view = np.einsum("fij,fj->fi", rotations, _node_means(rotations[:, 2], placed, length))
    steps[:, 3, TURN], steps[:, 3, TURN + 1] = -view[:, 1], view[:, 0]
    shifts[:, 3] = -view * (view * pivot).sum(axis=1, keepdims=True)
    shifts[:, 4:7] = poses[..., :3].mT
    steps[:, 7, SCALE], shifts[:, 7] = 1.0, -pivot
    steps[:, 8, PERSPECTIVE] = 1.0
    steps[..., SHIFT : SHIFT + 2] = shifts[..., :2]
    steps[..., SCALE] -= cameras.perspective[:, None] * shifts[..., 2]  # a shift along the axis changes the scale
    modes = [0, 1, 2, 3] + [4, 5, 6, 7] * (not unknowns.at_infinity) + [8] * unknowns.zooms
    return steps[:, modes][..., unknowns.own] * placed[:, None, None]


def _node_means(values: Array, placed: Array, length: int) -> Array:
    """For each frame, the mean over the placed frames of its node."""
    firsts = np.arange(0, len(values), length)
    means = (
        np.add.reduceat(values * placed[:, None], firsts) / np.maximum(np.add.reduceat(placed * 1, firsts), 1)[:, None]
    )
    return means.repeat(length, axis=0)[: len(values)]
