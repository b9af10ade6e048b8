"""Errors of shape: what is left of a change to the points after the best shift, turn and change of scale."""

import math

import numpy as np

from .._kernels.bundle.errors import euclidean_moves
from .._kernels.runtime.jit import Array
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from .outliers import median
from .points import point_errors


class Shape:
    """Some of an estimate's points, as columns, in the first camera's axes and about their centroid.

    Without perspective a loose point may lie anywhere along its ray, so each counts for as much as it is known.
    """

    def __init__(self, estimate: Estimate, chosen: Array) -> None:
        self.estimate, self.rows, first = estimate, np.flatnonzero(chosen), estimate.cameras.placed.argmax()
        self.errors, self.view = point_errors(estimate, self.rows), estimate.cameras.rotations[first]
        worst = np.square(self.errors.worst)
        weights = np.ones(len(worst)) if estimate.unknowns.has_perspective else 1 / np.maximum(worst, median(worst))
        self.weights = weights / weights.sum()
        self.points = self._centered(self.errors.position)
        self.weighted = self.weights * self.points
        self.scatter = np.einsum("ip,jp->ij", self.weighted, self.points)
        self.size = np.trace(self.scatter)
        self._compliance = np.linalg.inv((1 + 1e-9) * self.size * np.eye(3) - self.scatter)
        # Where perspective is weak, a scale fitted in depth too would hide the very error of a stretched scene.
        nearness = estimate.cameras.perspective[first] * estimate.cameras.scales[first] / THRESHOLDS.clear_perspective
        self._counted = np.array([1, 1, min(nearness**2 * self.scatter[2, 2], 1)])

    def bend(self, moves: Array) -> tuple[float, Array]:
        """For small steps of all the estimate's points, the relative squared error of shape, and each point's own.

        It is relative to the scene's size or, without perspective, to its depth.
        """
        shifts = np.empty((len(self.rows), 3))
        euclidean_moves(self.estimate.points, self.rows, moves, shifts)
        shifts = self._centered(shifts)
        moments = np.einsum("ip,jp->ij", self.weighted, shifts)
        a, b, c = self._compliance @ (moments - moments.T)[[1, 2, 0], [2, 0, 1]]
        growth = moments.diagonal() @ self._counted / (self.scatter.diagonal() @ self._counted)
        shifts -= np.einsum("ij,jp->ip", [[growth, -c, b], [c, growth, -a], [-b, a, growth]], self.points)
        squares = np.square(shifts).sum(axis=0)
        size = self.size if self.estimate.unknowns.has_perspective else self.scatter[2, 2]
        return (self.weights * squares).sum() / size, squares

    def _centered(self, points: Array) -> Array:
        columns = np.einsum("ij,pj->ip", self.view, points)
        return columns - (self.weights * columns).sum(axis=1, keepdims=True)


def change_of_shape(first: Estimate, second: Estimate, chosen: Array) -> float:
    points = [point_errors(estimate, np.flatnonzero(chosen)).position for estimate in (first, second)]
    return shape_error(*points) if chosen.sum() > 3 and np.isfinite(points).all() else math.inf


def is_mirrored(first: Estimate, second: Estimate, chosen: Array) -> bool:
    a, b = (point_errors(estimate, np.flatnonzero(chosen)).position for estimate in (first, second))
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
