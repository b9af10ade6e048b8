"""Errors of shape: what is left of a change to the points after the best shift, turn and change of scale."""

import math

import numpy as np

from .._kernels.dense.order import median
from .._kernels.dense.space import (
    IDENTITY,
    ZERO,
    Mat3,
    Vec3,
    apply,
    cross,
    inner,
    inverse,
    multiple,
    plus,
    plus_multiple,
    plus_outer,
    summed,
    times,
    trace,
    transpose,
)
from .._kernels.dense.vectors import rescale, total
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, compact, inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES, lane_sum, spread
from .._kernels.runtime.span import Span, as_lanes
from .._kernels.runtime.structs import Floats, Floats2, struct
from ..bundle.system import MOVE
from ..camera.cameras import first_placed, placed_frames
from ..camera.fields import PERSPECTIVE
from ..camera.poses import axes, center_of, squared_scale
from ..linalg.similarity import nearest_rotation
from ..scene.estimate import Estimate
from ..scene.points import get3, put3
from ..scene.thresholds import THRESHOLDS
from .points import ERROR_ROWS, POINT, ROOT, WORST, PointErrors, point_errors


@struct
class Shape:
    """An estimate's firm points, in the first camera's axes and about their centroid. The others are zeros.

    Without perspective a loose point may lie anywhere along its ray, so each counts for as much as it is known.
    """

    errors: PointErrors
    weights: Floats  # which add up to 1
    rotation: Mat3  # that camera's
    scatter: Mat3
    depth_share: float  # how much the depths count in fitting a scale
    unit: float  # what errors are relative to: the scene's squared size or, without perspective, its squared depth


@routine
def shape_of(estimate: Estimate) -> Shape:
    found, first = point_errors(estimate), first_placed(estimate.cameras)
    scale, table = math.sqrt(squared_scale(first)), zeros(found.table.shape)
    view, weights, centroid, scatter = multiple(1 / scale, axes(first)), _weights(estimate, found), ZERO[0], ZERO
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            for row in range(POINT, WORST, 3):
                put3(table, row, p, apply(get3(found.table, row, p), transpose(view)))
            centroid = plus(centroid, weights[p], get3(table, POINT, p))
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            point = plus(get3(table, POINT, p), -1.0, centroid)
            put3(table, POINT, p, point)
            scatter = plus_outer(scatter, times(math.sqrt(weights[p]), point))
    # Where perspective is weak, a scale fitted in depth too would hide the very error of a stretched scene.
    nearness = first[PERSPECTIVE] * scale / THRESHOLDS.clear_perspective
    unit = trace(scatter) if estimate.unknowns.has_perspective else scatter[2][2]
    return Shape(PointErrors(table, found.count), weights, view, scatter, min(nearness**2 * scatter[2][2], 1.0), unit)


@routine
def path_of(estimate: Estimate) -> Shape:
    """The positions of the placed cameras, as points whose whitened moves are plain shifts."""
    placed = placed_frames(estimate.cameras)
    table = zeros((ERROR_ROWS, (len(placed) + LANES - 1) // LANES * LANES))
    weights, centroid, scatter = zeros(table.shape[1]), ZERO[0], ZERO
    for frame in placed:
        centroid = plus(centroid, 1 / len(placed), center_of(estimate.cameras.table[frame]))
    for k, frame in enumerate(placed):
        weights[k], position = 1 / len(placed), plus(center_of(estimate.cameras.table[frame]), -1.0, centroid)
        put3(table, POINT, k, position)
        scatter = plus_outer(scatter, times(math.sqrt(weights[k]), position))
        for axis in range(3):
            table[ROOT + 4 * axis, k] = 1.0
    return Shape(PointErrors(table, len(placed)), weights, IDENTITY, scatter, 1.0, trace(scatter))


@compact
def _weights(estimate: Estimate, errors: PointErrors) -> Span:
    weights, worst, count = zeros(errors.table.shape[1]), zeros(errors.count), 0
    for p, is_firm in enumerate(estimate.firm):
        worst[count] = errors.worst[p]
        count += is_firm
    typical = 0.0 if estimate.unknowns.has_perspective else median(worst[:count])
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            weights[p] = 1 / max(errors.worst[p], typical) ** 2 if typical else 1.0
    rescale(weights, 1 / total(weights), weights)
    return weights


@routine
def add_bend(shape: Shape, swept: Floats2, by_track: Floats) -> float:
    """For the points' whitened moves, the relative squared error of shape. Each point's own is added to `by_track`."""
    table, moves, weights, zero = as_lanes(shape.errors.table), as_lanes(swept), as_lanes(shape.weights), spread(0.0)
    mean = moment = along = zero, zero, zero
    for tile, weight in enumerate(weights):
        (x, y, z), shift = get3(table, POINT, tile), times(weight, _shift(table, moves, tile))
        mean = plus(mean, 1.0, shift)
        moment = plus(moment, 1.0, cross((x, y, z), shift))
        along = plus(along, 1.0, (x * shift[0], y * shift[1], z * shift[2]))
    scatter, counted = shape.scatter, (1.0, 1.0, shape.depth_share)
    turn = apply(summed(moment), inverse(plus_multiple(multiple((1 + 1e-9) * trace(scatter), IDENTITY), -1.0, scatter)))
    growth = inner(summed(along), counted) / inner((scatter[0][0], scatter[1][1], scatter[2][2]), counted)
    middle, squares = summed(mean), zero
    for tile, weight in enumerate(weights):
        point = get3(table, POINT, tile)
        left = plus(plus(plus(_shift(table, moves, tile), -1.0, middle), -growth, point), -1.0, cross(turn, point))
        as_lanes(by_track)[tile] += inner(left, left)
        squares += weight * inner(left, left)
    return lane_sum(squares) / shape.unit


@inline
def _shift(table: Span, moves: Span, tile: int) -> Vec3:
    root = get3(table, ROOT, tile), get3(table, ROOT + 3, tile), get3(table, ROOT + 6, tile)
    return apply(get3(moves, MOVE, tile), root)


def change_of_shape(first: Estimate, second: Estimate, chosen: Array) -> float:
    points = [point_errors(estimate).position[chosen] for estimate in (first, second)]
    return shape_error(*points) if chosen.sum() > 3 and np.isfinite(points).all() else math.inf


def is_mirrored(first: Estimate, second: Estimate, chosen: Array) -> bool:
    a, b = (point_errors(estimate).position[chosen] for estimate in (first, second))
    return bool(np.linalg.det(np.einsum("pi,pj->ij", a - a.mean(axis=0), b - b.mean(axis=0))) < 0)


def shape_error(points: Array, truth: Array) -> float:
    """The RMS distance of `points` from `truth` over its size, after the best shift, scaling, rotation and mirror.

    Args:
        points: (P, 3).
        truth: The same shape.

    Examples:
        >>> from rankthree import synthetic
        >>> truth = synthetic.knot()
        >>> round(synthetic.shape_error(5 - 2 * truth, truth), 9)
        0.0
    """
    points, truth = points - points.mean(axis=0), truth - truth.mean(axis=0)
    u, s, vt = np.linalg.svd(np.einsum("pi,pj->ij", points, truth))
    aligned = np.einsum("pi,ij->pj", points, u @ vt * (s.sum() / np.square(points).sum()))
    return math.sqrt(np.square(aligned - truth).sum() / np.square(truth).sum())


def rotation_errors(rotations: Array, truth: Array) -> Array:
    """Each camera's angle from its true rotation, in degrees, after the best turn of the world.

    Args:
        rotations: (F, 3, 3), world to camera. A frame that is NaN stays NaN.
        truth: The same shape.

    Examples:
        >>> from rankthree import synthetic
        >>> truth = synthetic.scene().rotations
        >>> bool(synthetic.rotation_errors(truth @ truth[9], truth).max() < 1e-9)
        True
    """
    turned = rotations @ nearest_rotation(np.nansum(rotations.mT @ truth, axis=0))
    return np.degrees(2 * np.arcsin(np.minimum(np.linalg.norm(turned - truth, axis=(1, 2)) / np.sqrt(8), 1)))
