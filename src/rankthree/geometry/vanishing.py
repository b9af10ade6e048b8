"""Vanishing points, and the horizon through them. Points at infinity are like any others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..linalg.lstsq import lstsq
from ..linalg.null_vector import smallest_singular
from ..linalg.records import Record
from .fitting import Problems, shaped, unit
from .transforms import to_homogeneous

MAX_STEPS = 30


@dataclass(frozen=True, eq=False)
class VanishingPoint(Record):
    """The result of `vanishing_point`.

    Attributes:
        point: A homogeneous unit vector (x, y, w) with w ≥ 0, (..., 3). At infinity, w is 0.
        rms: How far an end must move for every segment to point there, in pixels, (...).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import rankthree as r3
        >>> parallel = [[[0, 0], [100, 0]], [[0, 50], [100, 50]]]
        >>> abs(r3.geometry.vanishing_point(parallel).point).round(6)
        array([1., 0., 0.])
    """

    point: Array
    rms: Any


@dataclass(frozen=True, eq=False)
class Horizon(Record):
    """The result of `horizon`.

    Attributes:
        line: (a, b, c) with a x + b y + c = 0, (..., 3). a² + b² = 1, except for the line at
            infinity, which is (0, 0, 1).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import rankthree as r3
        >>> r3.geometry.horizon([[1, 0, 0], [0, 1, 0]]).line  # both points are at infinity
        array([0., 0., 1.])
    """

    line: Array


@np.errstate(all="ignore")
def vanishing_point(segments: ArrayLike) -> VanishingPoint:
    """Find the point where the lines through some segments meet.

    It minimises how far the segments' ends must move for all of them to point at it, so long segments
    count for more.

    Args:
        segments: Two segments or more, (..., N, 2, 2) as (segment, end, xy).

    Returns:
        The homogeneous `point`, (..., 3), and the `rms` of those moves.

    Raises:
        ValueError: If the segments are too few, or collinear.
            In a batch, such a problem gets NaN and the status `DEGENERATE`.

    Examples:
        >>> import rankthree as r3
        >>> rails = [[[0, 0], [200, 50]], [[0, 200], [200, 150]], [[0, 100], [200, 100]]]
        >>> r3.geometry.from_homogeneous(r3.geometry.vanishing_point(rails).point).round(6)
        array([400., 100.])
    """
    problems = Problems(3, segments=shaped(segments, "segments", "N", 2, 2))
    (flat,) = problems.arrays
    count = (flat[:, :, 0] != flat[:, :, 1]).any(axis=-1).sum(axis=1)
    problems.refuse(count < 2, "too few segments: a vanishing point needs at least 2 of non-zero length")
    ends, center, spread = normalized_ends(flat)
    point, values = smallest_singular(np.cross(ends[:, :, 0], ends[:, :, 1]))
    rounding = problems.rounding(np.abs(center).max(axis=1), spread) * np.sqrt(count)
    problems.refuse(~(values[:, 1] > rounding), "the segments are collinear, so they meet everywhere along their line")

    point, squares = _minimize_misses(ends, point)
    point = unit(np.column_stack([point[:, :2] * spread[:, None] + point[:, 2:] * center, point[:, 2]]))
    point[point[:, 2] < 0] *= -1
    rms = spread * np.sqrt(squares / (2 * count))
    return VanishingPoint(problems.output(point), problems.output(rms), status=problems.status)


@np.errstate(all="ignore")
def horizon(points: ArrayLike) -> Horizon:
    """Fit the line through vanishing points. Distant points count for less.

    Args:
        points: Two homogeneous points or more, (..., N, 3). They may be at infinity.

    Returns:
        The `line`, (..., 3).

    Raises:
        ValueError: If the points are too few, or coincide.
            In a batch, such a problem gets NaN and the status `DEGENERATE`.

    Examples:
        >>> import rankthree as r3
        >>> a, b, c = r3.geometry.horizon([[-900, 200, 1], [700, 200, 1]]).line
        >>> print(f"y = {-c / b:.0f}")
        y = 200
    """
    problems = Problems(2, points=shaped(points, "points", "N", 3))
    directions, count = unit(problems.arrays[0]), problems.arrays[0].shape[1]
    problems.refuse(count < 2, f"too few points: a horizon needs at least 2, and there are {count}")
    problems.refuse(np.isnan(directions).any(axis=(1, 2)), "(0, 0, 0) is no homogeneous point")
    # Measure in the nearest point's distance, or c would dwarf a and b.
    distances = np.hypot(directions[..., 0], directions[..., 1]) / np.abs(directions[..., 2])
    scale = np.clip(distances.min(axis=1, initial=np.inf), 1, 1e6)
    stretch = np.column_stack([1 / scale, 1 / scale, np.ones(len(scale))])
    line, values = smallest_singular(unit(directions * stretch[:, None]))
    problems.refuse(~(values[:, 1] > 16 * problems.epsilon * values[:, 2]), "the points coincide, so they fix no line")

    at_infinity = np.hypot(line[:, 0], line[:, 1]) <= 4 * problems.epsilon
    line *= stretch * np.where(line[:, 1:2] > 0, -1, 1)
    line /= np.hypot(line[:, :1], line[:, 1:2])
    line[at_infinity] = 0, 0, 1
    return Horizon(problems.output(line), status=problems.status)


def normalized_ends(segments: Array) -> tuple[Array, Array, Array]:
    """Flat `segments` as homogeneous ends about their centroid and at unit spread; that centroid and spread."""
    count = 2 * segments.shape[1]
    center = segments.sum(axis=(1, 2)) / count
    offsets = segments - center[:, None, None]
    spread = np.sqrt(np.square(offsets).sum(axis=(1, 2, 3)) / count)
    return to_homogeneous(offsets / spread[:, None, None, None]), center, spread


def misses(ends: Array, point: Array) -> tuple[Array, Array]:
    """How far each segment's ends (a, b) must move to line up with v, and the gradient in v.

    To first order that is (a×b)·v / √(|(a×v)₁₂|² + |(b×v)₁₂|²), a unit normal variable under unit noise.
    """
    lines, v = np.cross(ends[..., 0, :], ends[..., 1, :]), point[..., None, None, :]
    arms = v[..., :2] - ends[..., :2] * v[..., 2:]
    reach = np.sqrt(np.square(arms).sum(axis=(-2, -1)))[..., None] + 1e-300
    distances = (lines * v[..., 0, :]).sum(axis=-1, keepdims=True) / reach
    growth = np.concatenate([arms.sum(axis=-2), -(arms * ends[..., :2]).sum(axis=(-2, -1))[..., None]], axis=-1)
    return distances[..., 0], (lines - distances * growth / reach) / reach


def _minimize_misses(ends: Array, point: Array) -> tuple[Array, Array]:
    """Gauss–Newton on the unit sphere, with each problem's step halved until it succeeds."""
    distances, gradients = misses(ends, point)
    squares, length = np.square(distances).sum(axis=1), np.ones(len(point))
    active = np.flatnonzero(squares > 0)
    for _ in range(MAX_STEPS):
        if not active.size:
            break
        rows = np.concatenate([gradients[active], point[active, None]], axis=1)  # the last keeps the step tangent
        step = length[active, None] * lstsq(rows, np.pad(distances[active], [(0, 0), (0, 1)])).x
        trial = unit(point[active] - step)
        new_distances, new_gradients = misses(ends[active], trial)
        new_squares = np.square(new_distances).sum(axis=1)
        better = new_squares < squares[active]
        moved = active[better]
        point[moved], squares[moved] = trial[better], new_squares[better]
        distances[moved], gradients[moved] = new_distances[better], new_gradients[better]
        length[active] = np.where(better, 1.0, length[active] / 2)
        active = active[np.abs(step).max(axis=1) > 1e-8]
    return point, squares
