"""How well each point is known, and which have parallax enough to be reported."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.errors import point_errors as kernel
from .._kernels.runtime.jit import Array
from ..bundle.tally import inliers_by_frame, sum_over_inliers
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS


class PointErrors(NamedTuple):
    """Under the present cameras, and independent noise of unit variance."""

    position: Array  # (P, 3)
    root: Array  # (P, 3, 3): the D for which DᵀD is the covariance
    worst: Array  # the standard error along the worst direction
    relative: Array  # the standard error of the inverse depth, over that; negative for a point beyond infinity


def point_errors(estimate: Estimate, rows: Array | None = None) -> PointErrors:
    rows = np.arange(len(estimate.tracks)) if rows is None else rows
    out = PointErrors(np.empty((len(rows), 3)), np.empty((len(rows), 3, 3)), *np.empty((2, len(rows))))
    kernel(estimate.points, rows, *out)
    return out


def scene_size(errors: PointErrors, variance: float) -> float:
    """The scene's standard deviation along an axis, from the quartiles of the better known half of its points."""
    is_near = (errors.relative >= 0) & (errors.relative * math.sqrt(variance) < THRESHOLDS.distance_share)
    if (count := int(is_near.sum())) < 2:
        return math.nan
    worst = errors.worst[is_near]
    better = errors.position[is_near][worst <= np.partition(worst, count // 2)[count // 2]]
    ranks = [len(better) // 4, len(better) * 3 // 4]
    low, high = np.partition(better, ranks, axis=0)[ranks]
    return math.sqrt(np.square((high - low) / 1.35).mean())


def looseness(errors: PointErrors, variance: float, size: float) -> Array:
    """Each point's standard error over the most that a used point may have. NaN counts as too loose."""
    by_distance = np.where(errors.relative >= 0, errors.relative / THRESHOLDS.distance_share, np.inf)
    return math.sqrt(variance) * np.maximum(errors.worst / (THRESHOLDS.scene_share * size), by_distance)


def are_behind(estimate: Estimate, errors: PointErrors) -> Array:
    """Which points lie beyond infinity by more than chance."""
    reach = THRESHOLDS.beyond_infinity * np.sqrt(estimate.variance * (estimate.points.inliers + 4))
    return (errors.relative < 0) & (errors.relative * reach > -1)


class Parallax(NamedTuple):
    firm: Array  # which kept points are known well enough to be reported
    helpful: Array  # which steady the cameras, rather than follow their errors
    behind: Array  # which lie beyond infinity by more than chance
    size: float  # of the scene


def judge_parallax(estimate: Estimate, size: float | None = None) -> Parallax:
    """In a pause, the cameras' errors pass for parallax: one on n points tilts by 1 / √n of a point's noise."""
    errors, sigma, cameras = point_errors(estimate), math.sqrt(estimate.variance), estimate.cameras
    errors.relative[~estimate.kept] = np.nan
    size = size or scene_size(errors, estimate.variance)
    loose = looseness(errors, estimate.variance, size)
    support = inliers_by_frame(estimate, loose < 1)
    jitter = sum_over_inliers(estimate, 1 / np.maximum(support - 3, 1))
    jitter *= np.maximum(np.square(estimate.points.position[:, 3]), 1)  # a camera's shift shows most in what is near
    most = np.sqrt(THRESHOLDS.jitter_share / jitter) / THRESHOLDS.scene_share
    first = cameras.placed.argmax()
    helpful = estimate.kept
    if not size * cameras.perspective[first] * cameras.scales[first] > THRESHOLDS.clear_perspective:
        # A far point is loose in space, but what matters here is its inverse depth.
        in_depth = sigma * errors.worst * np.minimum(np.square(estimate.points.position[:, 3]), 1) / size
        helpful = helpful & (in_depth < np.minimum(THRESHOLDS.helper_share, THRESHOLDS.scene_share * most))
    behind = are_behind(estimate, errors)
    return Parallax(loose < np.minimum(most, 1), helpful & ~behind, behind, size)
