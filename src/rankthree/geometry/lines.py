"""Straight lines through points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..linalg.lstsq import lstsq
from ..linalg.null_vector import smallest_singular
from ..linalg.records import Record
from ..storage.inputs import check_choice
from .fitting import Problems, shaped, unit


@dataclass(frozen=True, eq=False)
class Line(Record):
    """The result of `fit_line`.

    Attributes:
        line: (a, b, c) with a x + b y + c = 0 and a² + b² = 1, (..., 3).
        slope: The m of y = m x + k, (...). It is infinite for a vertical line.
        intercept: That k, (...). It is NaN for a vertical line.
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import rankthree as r3
        >>> r3.geometry.fit_line([[0, 5], [4, 8]]).line.round(6)
        array([ 0.6, -0.8,  4. ])
    """

    line: Array
    slope: Any
    intercept: Any


@np.errstate(all="ignore")
def fit_line(points: ArrayLike, *, method: str = "total") -> Line:
    """Fit a straight line to points in the plane.

    Args:
        points: Two points or more, (..., N, 2).
        method: `"total"` minimises the perpendicular distances, and suits noise in both coordinates.
            `"ordinary"` minimises the distances in y, for an exact x, and cannot fit a vertical line.

    Returns:
        The `line`, (..., 3), with its `slope` and `intercept`.

    Raises:
        ValueError: If the points are too few, coincide, or have no main direction.
            In a batch, such a problem gets NaN and the status `DEGENERATE`.

    Examples:
        >>> import rankthree as r3
        >>> fit = r3.geometry.fit_line([[0, 1], [1, 3], [2, 5]])
        >>> print(f"y = {fit.slope:.1f} x + {fit.intercept:.1f}")
        y = 2.0 x + 1.0
    """
    check_choice(method, "method", ("total", "ordinary"))
    problems = Problems(2, points=shaped(points, "points", "N", 2))
    (flat,) = problems.arrays
    count = flat.shape[1]
    problems.refuse(count < 2, f"too few points: a line needs at least 2, and there are {count}")
    center = flat.sum(axis=1) / count
    offsets = flat - center[:, None]
    extent = np.abs(offsets).max(axis=1, initial=0)
    constant = extent <= 4 * problems.epsilon * np.abs(center)
    problems.refuse(constant.all(axis=1), "the points coincide, so they fix no line")
    offsets = np.where(constant[:, None], 0.0, offsets)

    if method == "ordinary":
        problems.refuse(constant[:, 0], "the line is vertical, so y = m x + b cannot describe it; use method='total'")
        normal = unit(np.column_stack([lstsq(offsets[..., :1], offsets[..., 1]).x, -np.ones(len(flat))]))
    else:
        normal, values = smallest_singular(offsets)
        rounding = problems.rounding(np.abs(center).max(axis=1), extent.max(axis=1))
        problems.refuse(values[:, 0] >= (1 - rounding) * values[:, 1], "the points spread alike in every direction")
        normal[normal[:, 1] > 0] *= -1
    (a, b), c = normal.T, -(normal * center).sum(axis=1)
    return Line(
        problems.output(np.column_stack([a, b, c])),
        problems.output(np.where(b == 0, np.inf, -a / b)),
        problems.output(np.where(b == 0, np.nan, -c / b)),
        status=problems.status,
    )
