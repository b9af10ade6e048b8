"""Solve the reduced camera system: by its Cholesky factor where that is cheap, and else by conjugate gradients.

Their preconditioner has two levels. Clusters of frames that move as one body capture the slow bends of a long path,
and each frame's own block captures the rest, so the number of products does not grow with the length. Both would
answer to the clusters' modes, so what the blocks do along those is taken off again.
"""

import math

from .._kernels.dense.skyline import LANE_SQUARE, blocks_of, count_values, factor_skyline, solve_skyline
from .._kernels.dense.vectors import add_multiple, dot
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact, inline, step
from .._kernels.runtime.routines import notify, routine
from .._kernels.runtime.simd import LANES, Vector, in_lane, lane_sum, spread
from .._kernels.runtime.span import Span, as_lanes, as_numbers, flattened, local_zeros
from .._kernels.runtime.structs import Floats, Floats2, Floats3, struct
from ..camera.affine import add_matrix_metric
from ..camera.cameras import placed_frames
from ..camera.fields import POSE_SIZE, has
from ..scene.report import SolveReport, Stop
from .nodes import STRETCH, Nodes, choose_nodes, find_modes, held_unknowns, uncoupled
from .schur import build_schur
from .system import System, columns_in, linearize, multiply, row_of

MAX_PRODUCTS = 400
LEAST_DAMPING = 1e-12  # as a share of the diagonal
HELD = 1e20  # times its own information: the stiffness that holds an unknown
SINGULAR_MODE = 1e-12, 1e-8  # a cluster that stands still has a mode too many, which these shares of the diagonal hold


@struct
class Solver:
    """Once built, it also serves the system's later linearisations, as a preconditioner."""

    system: System
    coarse: Nodes  # the whole system, on its nodes
    fine: Nodes  # the frames' own blocks, if those nodes are clusters
    twice: Nodes  # the same blocks, on the clusters
    frames: Floats3  # each one's JᵀJ
    from_points: Floats
    added: Floats3  # the priors and the damping: a block for each row of a vector
    is_free: Floats2  # 1 or 0, as a vector

    @property
    def has_clusters(self) -> bool:
        return len(self.coarse.modes) > 0

    @property
    def is_exact(self) -> bool:
        return not self.has_clusters and self.coarse.piece >= self.system.estimate.tiles.longest


@routine
def solver_for(system: System, solves: int) -> Solver:
    """Not built yet."""
    coarse = fine = twice = choose_nodes(system, solves)
    coarse.matrix.values = zeros(count_values(coarse.matrix))
    if len(coarse.modes):
        fine, twice = uncoupled(system, coarse, True), uncoupled(system, coarse, False)
        fine.matrix.values = zeros(count_values(fine.matrix))
        twice.matrix.values = zeros(count_values(twice.matrix))
    frames, is_free = (
        zeros((len(system.estimate.frames), len(system.columns), system.parts * LANES)),
        copied(system.right),
    )
    is_free[:] = 0.0
    for frame in placed_frames(system.estimate.cameras):
        held = held_unknowns(system, frame)
        for part in range(system.parts):
            start, stop = columns_in(system, part)
            for k, unknown in enumerate(system.columns[start:stop]):
                is_free[row_of(system, frame, part), k] = not has(held, unknown)
    from_points, added = zeros(len(coarse.matrix.values)), zeros(system.priors.shape)
    return Solver(system, coarse, fine, twice, frames, from_points, added, is_free)


@routine
def build(solver: Solver) -> None:
    """At the system's last linearisation."""
    if solver.has_clusters:
        find_modes(solver.system, solver.coarse)
    build_schur(solver.system, solver.coarse, solver.frames, solver.from_points)


@routine
def factor(solver: Solver, damping: float) -> bool:
    """With the priors, and that share of the frames' diagonal. False if anything is not finite."""
    _damp(solver, damping)
    solver.coarse.matrix.values[:] = solver.from_points
    _add_frames(solver, solver.coarse)
    if solver.has_clusters:
        for nodes in (solver.fine, solver.twice):
            nodes.matrix.values[:] = 0.0
            _add_frames(solver, nodes)
        _hold_singular_modes(solver)
        if not (factor_skyline(solver.fine.matrix) and factor_skyline(solver.twice.matrix)):
            return False
    return factor_skyline(solver.coarse.matrix)


@compact
def _damp(solver: Solver, damping: float) -> None:
    system, estimate, diagonal = solver.system, solver.system.estimate, zeros(solver.is_free.shape)
    solver.added[:] = system.priors
    for frame, squares in enumerate(solver.frames):
        for part in range(system.parts):
            start, stop = columns_in(system, part)
            for k in range(stop - start):
                diagonal[row_of(system, frame, part), k] += squares[start + k, LANES * part + k]
    if not estimate.unknowns.pose.is_metric:
        size, weight = estimate.unknowns.picture.width / 4, damping * estimate.in_view
        for frame, camera in enumerate(estimate.cameras.table):
            add_matrix_metric(camera, size, weight, solver.added[frame])
        damping = LEAST_DAMPING
    for row in range(len(diagonal)):
        for k, item in enumerate(diagonal[row]):
            total = item + system.priors[row, k, k]
            solver.added[row, k, k] += (damping * item if solver.is_free[row, k] else HELD * total) + (total == 0)


@routine
def _add_frames(solver: Solver, nodes: Nodes) -> None:
    """Add each frame's JᵀJ, and the added blocks, to the blocks that the nodes' matrix has."""
    system, matrix, modes = solver.system, nodes.matrix, as_lanes(nodes.modes)
    added, rows = as_lanes(flattened(solver.added)), as_lanes(local_zeros(LANE_SQUARE))
    for frame in placed_frames(system.estimate.cameras):
        squares = as_lanes(solver.frames)[frame]
        for later in range(system.parts):
            for part in range(later + 1):
                i, j = nodes.node_of[row_of(system, frame, later)], nodes.node_of[row_of(system, frame, part)]
                if i < 0 or j < matrix.first[i]:
                    continue
                start, stop = columns_in(system, part)
                for k in range(stop - start):
                    rows[k] = squares[start + k, later]
                    if later == 0:
                        rows[k] += added[LANES * frame + k]
                block = blocks_of(matrix, i, j, j + 1)
                if part == 0 and len(modes):
                    _add_along_modes(rows[:stop], modes[frame], later == 0, block)
                else:
                    for k in range(len(block)):
                        block[k] += rows[k]
    for row in range(len(solver.frames), len(nodes.node_of)):
        node = nodes.node_of[row]
        if node >= 0:
            block = blocks_of(matrix, node, node, node + 1)
            for k in range(len(block)):
                block[k] += added[LANES * row + k]


@inline
def _add_along_modes(rows: Span, modes: Span, on_both_sides: bool, block: Span) -> None:
    for k, row in enumerate(rows):
        if on_both_sides:
            row = _combined(as_numbers(rows[k:])[: len(rows)], modes)
        for mode in range(LANES):
            block[mode] += as_numbers(modes[k])[mode] * row


@inline
def _combined(factors: Span, vectors: Span) -> Vector:
    total = spread(0.0)
    for k, weight in enumerate(factors):
        total += weight * vectors[k, 0]
    return total


@compact
def _hold_singular_modes(solver: Solver) -> None:
    """The gauge too, by tying the cluster that moves most to its place: a later system's differs, and would blow up."""
    coarse, twice, tied, most = solver.coarse.matrix, solver.twice.matrix, 0, 0.0
    for node in solver.coarse.node_of[: len(solver.frames)]:
        stretch = in_lane(blocks_of(twice, node, node, node + 1)[STRETCH], STRETCH) if node >= 0 else -1.0
        if stretch >= most:
            tied, most = node, stretch
    for node in range(len(coarse.first)):
        whole, own = (
            as_numbers(blocks_of(coarse, node, node, node + 1)),
            as_numbers(blocks_of(twice, node, node, node + 1)),
        )
        for i in range(len(own) // LANES):
            if node == tied and i != STRETCH and not solver.system.estimate.constraints.fixes_gauge:
                for j in range(LANES):
                    whole[LANES * i + j] += own[LANES * i + j] * (j != STRETCH)
            diagonal = (LANES + 1) * i
            whole[diagonal] += SINGULAR_MODE[0] * (own[diagonal] + 1)
            own[diagonal] += SINGULAR_MODE[1] * own[diagonal] + SINGULAR_MODE[0]


@routine
def precondition(solver: Solver, right: Floats2, out: Floats2) -> None:
    """An exact solver's is the solution."""
    out[:] = 0.0
    coarse = _restricted(solver.coarse, right, solver.system.own)
    if solver.has_clusters:
        twice, fine = copied(coarse), _restricted(solver.fine, right, 0)
        solve_skyline(solver.twice.matrix, twice)
        solve_skyline(solver.fine.matrix, fine)
        solve_skyline(solver.coarse.matrix, coarse)
        add_multiple(flattened(coarse), -1.0, flattened(twice))
        _add_prolonged(solver.fine, fine, out)
    else:
        solve_skyline(solver.coarse.matrix, coarse)
    _add_prolonged(solver.coarse, coarse, out)
    for row, free in enumerate(as_lanes(solver.is_free)):
        as_lanes(out)[row, 0] *= free[0]


@step
def _restricted(nodes: Nodes, vector: Span, own: int) -> Span:
    out = zeros((len(nodes.matrix.first), LANES))
    for row, node in enumerate(nodes.node_of):
        if node >= 0 and row < len(nodes.modes):
            as_lanes(out)[node, 0] += _combined(vector[row][:own], as_lanes(nodes.modes)[row])
        elif node >= 0:
            as_lanes(out)[node, 0] += as_lanes(vector)[row, 0]
    return out


@step
def _add_prolonged(nodes: Nodes, on_nodes: Span, out: Span) -> None:
    for row, node in enumerate(nodes.node_of):
        if node >= 0 and row < len(nodes.modes):
            for k, mode in enumerate(as_lanes(nodes.modes)[row]):
                out[row, k] += lane_sum(mode[0] * as_lanes(on_nodes)[node, 0])
        elif node >= 0:
            as_lanes(out)[row, 0] += as_lanes(on_nodes)[node, 0]


@inline
def inner_product(a: Span, b: Span) -> float:
    return dot(flattened(a), flattened(b))


@routine
def solve(solver: Solver, right: Floats2, change: Floats2, tolerance: float, negligible: float = 0.0) -> SolveReport:
    """Until what is left is under `tolerance` of the gain so far, or `negligible`. The cost is minus the gain."""
    precondition(solver, right, change)
    size = inner_product(right, change)
    if solver.is_exact or not size > 0:
        return SolveReport(-size, 0, Stop.CONVERGED if size >= 0 else Stop.STALLED)
    residual, direction, smoothed, image = copied(right), copied(change), copied(change), copied(change)
    change[:] = gained = 0.0
    # Each number of a lens besides the focal length brings a bend that the clusters' modes miss.
    least_products = 0 if tolerance else 3 * (len(solver.system.columns) - POSE_SIZE - 1)
    for count in range(1, MAX_PRODUCTS + 1):
        _multiply(solver, direction, image)
        curvature = inner_product(direction, image)
        if not curvature > 0:
            return SolveReport(-gained, count, Stop.STALLED)
        add_multiple(flattened(change), size / curvature, flattened(direction))
        add_multiple(flattened(residual), -size / curvature, flattened(image))
        gain, previous = size * size / curvature, size
        gained += gain
        precondition(solver, residual, smoothed)
        size = inner_product(residual, smoothed)
        # The preconditioner underrates what is left in slow modes, which the last gains reveal.
        is_done = max(size, count * gain / 4) < tolerance * gained + negligible
        if (is_done and count >= least_products) or not size > 1e-20 * previous:
            return SolveReport(-gained, count, Stop.CONVERGED)
        for row in range(len(direction)):
            as_lanes(direction)[row, 0] = as_lanes(smoothed)[row, 0] + size / previous * as_lanes(direction)[row, 0]
        notify(math.nan, solver.system.estimate.tiles.work)
    return SolveReport(-gained, MAX_PRODUCTS, Stop.OUT_OF_STEPS)


@inline
def _multiply(solver: Solver, change: Span, out: Span) -> None:
    multiply(solver.system, change, out)
    for row, block in enumerate(as_lanes(solver.added)):
        as_lanes(out)[row, 0] = _combined(change[row], block) - as_lanes(out)[row, 0]


@routine
def undamped_solver(system: System, solves: int) -> Solver:
    """For a system that is not linearised yet. It is factored, unless its steps are NaN."""
    linearize(system)
    solver = solver_for(system, solves)
    build(solver)
    if not factor(solver, LEAST_DAMPING):
        solver.is_free[:] = math.nan
    return solver
