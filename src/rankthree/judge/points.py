"""How well each point is known, and which have parallax enough to be reported."""

import math
from typing import Any

import numpy as np

from .._kernels.dense.order import median, numbers_up_to, select
from .._kernels.dense.space import Mat3, Vec3, inner, plus, plus_outer, product, times, trace
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, compact, inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES, spread
from .._kernels.runtime.span import Span, as_lanes
from .._kernels.runtime.structs import Floats2, Ints, Mask, struct
from ..bundle.tally import INLIER_COUNT, count_by_frame, sum_over_inliers
from ..camera.cameras import first_placed
from ..camera.fields import PERSPECTIVE
from ..camera.poses import squared_scale
from ..scene.estimate import Estimate
from ..scene.points import POSITION, Chart, chart_of, get4, put3, whitened, whitening_at
from ..scene.thresholds import THRESHOLDS

# The rows of the errors.
POINT = 0
ROOT = 3  # the rows of the D for which DᵀD is the covariance
WORST = 12  # the standard error along the worst direction
RELATIVE = 13  # the standard error of the inverse depth, over that; negative for a point beyond infinity
ERROR_ROWS = 14


@struct
class PointErrors:
    """In Euclidean terms, under fixed cameras, and for independent noise of unit variance."""

    table: Floats2
    count: int

    @property
    def position(self) -> Array:
        """(P, 3). This and the next are for Python."""
        return self.table[POINT:ROOT, : self.count].T

    @property
    def root(self) -> Array:
        return self.table[ROOT:WORST, : self.count].T.reshape(-1, 3, 3)

    @property
    def worst(self) -> Array:
        return self.table[WORST][: self.count]

    @property
    def relative(self) -> Array:
        return self.table[RELATIVE][: self.count]


@routine
def point_errors(estimate: Estimate) -> PointErrors:
    errors = PointErrors(zeros((ERROR_ROWS, estimate.points.table.shape[1])), estimate.points.count)
    update_errors(estimate, numbers_up_to(errors.table.shape[1] // LANES), errors)
    return errors


@routine
def update_errors(estimate: Estimate, tiles: Ints, errors: PointErrors) -> None:
    table, out, zero = as_lanes(estimate.points.table), as_lanes(errors.table), spread(0.0)
    for tile in tiles:
        point, chart, whitening = get4(table, POSITION, tile), chart_of(table, tile), whitening_at(table, tile)
        x, (a, b, c, d, e, f) = times(1.0 / point[3], point[:3]), whitening
        put3(out, POINT, tile, x)
        covariance = (zero, zero, zero), (zero, zero, zero), (zero, zero, zero)
        for k, row in enumerate(((a, zero, zero), (b, c, zero), (d, e, f))):
            shift = _shift(x, point[3], chart, row)
            put3(out, ROOT + 3 * k, tile, shift)
            covariance = plus_outer(covariance, shift)
        in_depth = whitened(whitening, chart.normal)
        out[WORST, tile] = math.sqrt(_largest_eigenvalue(covariance))
        out[RELATIVE, tile] = math.sqrt(inner(in_depth, in_depth)) / point[3]


@inline
def _shift(x: Vec3, weight: float, chart: Chart, change: Vec3) -> Vec3:
    return times(1.0 / weight, plus(change, inner(change, chart.normal), plus(chart.pivot[:3], -1.0, x)))


@inline
def _largest_eigenvalue(matrix: Mat3) -> float:
    """To 12% at worst: the mean of the eigenvalues, each weighted by its own square."""
    square = product(matrix, matrix)
    return (inner(square[0], matrix[0]) + inner(square[1], matrix[1]) + inner(square[2], matrix[2])) / trace(square)


@compact
def _scene_size(errors: PointErrors, kept: Span, variance: float) -> float:
    """The scene's standard deviation along an axis, from the quartiles of the better known half of its near points."""
    rows, values, count = zeros(errors.count, np.int64), zeros(errors.count), 0
    most = THRESHOLDS.distance_share / math.sqrt(variance)
    for p, relative in enumerate(errors.relative):
        rows[count], values[count] = p, errors.table[WORST, p]
        count += kept[p] & (relative >= 0) & (relative < most) & (values[count] < math.inf)
    if count < 2:
        return math.nan
    typical, better, total = median(values[:count]), 0, 0.0
    for p in rows[:count]:
        rows[better] = p
        better += errors.table[WORST, p] <= typical
    for axis in range(3):
        for k in range(better):
            values[k] = errors.table[POINT + axis, rows[k]]
        total += (select(values[:better], better * 3 // 4) - select(values[:better], better // 4)) ** 2
    return math.sqrt(total / 3) / 1.35


@inline
def looseness(errors: PointErrors, p: int, sigma: float, size: float) -> float:
    """A point's standard error over the most that a used one may have. It is not finite beyond infinity."""
    in_scene = errors.table[WORST, p] / (THRESHOLDS.scene_share * size)
    relative = errors.table[RELATIVE, p]
    return sigma * max(in_scene, relative / THRESHOLDS.distance_share) if relative >= 0 and in_scene >= 0 else math.inf


@inline
def is_behind(relative: Any, variance: float, inliers: Any) -> Any:
    """Whether a point lies beyond infinity by more than chance, even if its errors are all drift. Also for arrays."""
    return (relative < 0) & (relative * THRESHOLDS.beyond_infinity * np.sqrt(variance * (inliers + 4)) > -1)


@struct
class Parallax:
    firm: Mask  # which kept points are known well enough to be reported
    helpful: Mask  # which steady the cameras, rather than follow their errors
    behind: Mask  # which lie beyond infinity by more than chance
    size: float  # of the scene


@routine
def judge_parallax(estimate: Estimate, size: float) -> Parallax:
    """The scene's `size` is found if it is 0. In a pause, the cameras' errors pass for parallax."""
    errors, sigma, count = point_errors(estimate), math.sqrt(estimate.variance), len(estimate.kept)
    size = size or _scene_size(errors, estimate.kept, estimate.variance)
    found, loose = Parallax(zeros(count, np.bool_), zeros(count, np.bool_), zeros(count, np.bool_), size), zeros(count)
    for p in range(count):
        loose[p] = looseness(errors, p, sigma, size) if estimate.kept[p] else math.inf
        found.firm[p] = loose[p] < 1
    jitter, first = _jitter(estimate, found.firm), first_placed(estimate.cameras)
    is_clear = size * first[PERSPECTIVE] * math.sqrt(squared_scale(first)) > THRESHOLDS.clear_perspective
    for p in range(count):
        # A camera's shift shows most in near points, which have a large w.
        nearness = estimate.points.table[POSITION + 3, p] ** 2
        most = math.sqrt(THRESHOLDS.jitter_share / (jitter[p] * max(nearness, 1.0)))
        found.firm[p] = loose[p] < min(most / THRESHOLDS.scene_share, 1.0)
        found.behind[p] = estimate.kept[p] & is_behind(
            errors.relative[p], estimate.variance, estimate.points.inliers[p]
        )
        # A far point is loose in space, but what matters here is its inverse depth.
        in_depth = sigma * errors.worst[p] * min(nearness, 1.0) / size
        is_steady = is_clear | (in_depth < min(THRESHOLDS.helper_share, most))
        found.helpful[p] = estimate.kept[p] & is_steady & (not found.behind[p])
    return found


@compact
def _jitter(estimate: Estimate, known: Span) -> Span:
    """A camera on n known points tilts by 1 / √n of a point's noise. For each track, the sum of 1 / n."""
    support, shares = count_by_frame(estimate, known, known[:0], known[:0]), zeros(len(estimate.frames))
    for frame in range(len(shares)):
        shares[frame] = 1 / max(support[frame, INLIER_COUNT] - 3, 1.0)
    return sum_over_inliers(estimate, shares)
