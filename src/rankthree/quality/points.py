"""How well each point is known, and which have parallax enough to be reported."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.bundle import errors as kernels
from .._kernels.runtime.jit import Array
from ..bundle.tally import inliers_by_frame, sum_over_inliers
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS


class PointErrors(NamedTuple):
    """A `PointError` in each row."""

    position: Array
    root: Array
    worst: Array
    relative: Array


def point_errors(estimate: Estimate, rows: Array | None = None) -> PointErrors:
    rows = np.arange(len(estimate.tracks)) if rows is None else rows
    out = PointErrors(np.empty((len(rows), 3)), np.empty((len(rows), 3, 3)), *np.empty((2, len(rows))))
    kernels.point_errors(estimate.points, rows, *out)
    return out


def scene_size(errors: PointErrors, variance: float) -> float:
    most = THRESHOLDS.distance_share / math.sqrt(variance)
    return kernels.scene_size_kernel(
        errors.position.T.copy(), errors.worst, errors.relative, most, np.empty(len(errors.worst))
    )


def looseness(errors: PointErrors, variance: float, size: float) -> Array:
    most = THRESHOLDS.scene_share * size, THRESHOLDS.distance_share
    return math.sqrt(variance) * kernels.looseness(errors.worst, errors.relative, *most)


def are_behind(estimate: Estimate, errors: PointErrors) -> Array:
    return kernels.is_behind(errors.relative, estimate.variance, estimate.points.inliers, THRESHOLDS.beyond_infinity)


class Parallax(NamedTuple):
    firm: Array  # which kept points are known well enough to be reported
    helpful: Array  # which steady the cameras, rather than follow their errors
    behind: Array  # which lie beyond infinity by more than chance
    size: float  # of the scene


def judge_parallax(estimate: Estimate, size: float | None = None) -> Parallax:
    """In a pause, the cameras' errors pass for parallax."""
    errors, sigma, cameras = point_errors(estimate), math.sqrt(estimate.variance), estimate.cameras
    errors.relative[~estimate.kept] = np.nan
    size = size or scene_size(errors, estimate.variance)
    loose = looseness(errors, estimate.variance, size)
    support = inliers_by_frame(estimate, loose < 1)
    jitter = sum_over_inliers(estimate, 1 / np.maximum(support - 3, 1))
    most = kernels.most_looseness(
        jitter, estimate.points.position[:, 3], THRESHOLDS.jitter_share, THRESHOLDS.scene_share
    )
    first = cameras.placed.argmax()
    helpful = estimate.kept
    if not size * cameras.perspective[first] * cameras.scales[first] > THRESHOLDS.clear_perspective:
        # A far point is loose in space, but what matters here is its inverse depth.
        in_depth = sigma * errors.worst * np.minimum(np.square(estimate.points.position[:, 3]), 1) / size
        helpful = helpful & (in_depth < np.minimum(THRESHOLDS.helper_share, THRESHOLDS.scene_share * most))
    behind = are_behind(estimate, errors)
    return Parallax(loose < np.minimum(most, 1), helpful & ~behind, behind, size)
