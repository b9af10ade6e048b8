"""What is believed beside the pixels: the lens's usual values, and where cameras are known to be."""

import math

import numpy as np

from .._kernels.dense.space import plus, times, transpose, vec3
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats2, Floats3
from ..camera.fields import PERSPECTIVE, POSE, POSE_SIZE, listed
from ..camera.poses import axes, by_pose, center_of, squared_scale
from ..scene.estimate import Estimate
from ..scene.unknowns import prior_deviation


@compact
def lens_row(estimate: Estimate, lens: int, k: int) -> int:
    """The row of a vector of unknowns that holds the k-th shared one of a lens, in its lane `k % LANES`."""
    return len(estimate.frames) + lens * estimate.lens_rows + k // LANES


@compact
def prior_weight(estimate: Estimate, field: int) -> float:
    variance = estimate.variance if estimate.variance < math.inf else 1.0
    return variance / prior_deviation(estimate.unknowns, field) ** 2


@routine
def add_priors(estimate: Estimate, right: Floats2, matrix: Floats3) -> float:
    """Give their cost and, unless `right` is empty, add them to the normal equations' diagonal blocks."""
    cost = _add_lens_priors(estimate, right, matrix)
    for frame, known in enumerate(estimate.constraints.positions):
        cost += _add_position(estimate.cameras.table[frame], known, frame, right, matrix)
    return cost


@compact
def _add_lens_priors(estimate: Estimate, right: Span, matrix: Span) -> float:
    """A zoom has none, or it would count once for every frame."""
    cost, unknowns, is_visited = 0.0, estimate.unknowns, zeros(estimate.constraints.lenses, np.bool_)
    usual, shared, private = unknowns.usual, listed(unknowns.shared), listed(unknowns.private)
    for frame, lens in enumerate(estimate.constraints.lens_of_frame):
        camera = estimate.cameras.table[frame]
        if not is_visited[lens]:
            is_visited[lens] = True
            for k, field in enumerate(shared):
                if field < POSE:
                    row, weight = lens_row(estimate, lens, k), prior_weight(estimate, field)
                    cost += _add_offset(camera[field] - usual[field], weight, row, k % LANES, right, matrix)
        for k, field in enumerate(private):
            if field != PERSPECTIVE and field < POSE:
                weight = prior_weight(estimate, field)
                cost += _add_offset(camera[field] - usual[field], weight, frame, POSE_SIZE + k, right, matrix)
    return cost


@compact
def _add_offset(offset: float, weight: float, row: int, lane: int, right: Span, matrix: Span) -> float:
    if not weight:
        return 0.0
    if len(right):
        right[row, lane] -= weight * offset
        matrix[row, lane, lane] += weight
    return weight * offset * offset


@compact
def _add_position(camera: Span, known: Span, frame: int, right: Span, matrix: Span) -> float:
    """The position is the world's point with a given Y, so it moves against whatever a step does to Y."""
    seen, cost = (0.0, 0.0, -1 / camera[PERSPECTIVE]), 0.0
    misses = plus(vec3(known), -1.0, center_of(camera))
    for axis, column in enumerate(transpose(axes(camera))):
        precision = known[3 + axis]
        if precision:
            slopes, miss = (
                by_pose(seen, 1.0, times(-precision / squared_scale(camera), column)),
                precision * misses[axis],
            )
            cost += miss * miss
            if len(right):
                for i in range(POSE_SIZE):
                    right[frame, i] += slopes[i] * miss
                    for j in range(POSE_SIZE):
                        matrix[frame, i, j] += slopes[i] * slopes[j]
    return cost
