"""Straight lines through points."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.lstsq.lines import COINCIDENT, FITTED, NOT_FINITE, ROUND, TOO_FEW, VERTICAL, fit_lines
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.status import Status
from ..linalg.records import Record
from ..storage.inputs import check_choice
from .fitting import epsilon_of, shaped

_REASONS = {
    NOT_FINITE: "there is NaN or infinity in points",
    TOO_FEW: "too few points: a line needs at least 2, and there are {count}",
    COINCIDENT: "the points coincide, so they fix no line",
    VERTICAL: "the line is vertical, so y = m x + b cannot describe it; use method='total'",
    ROUND: "the points spread alike in every direction",
}
_STATUS_OF_OUTCOME = np.full(len(_REASONS) + 1, Status.DEGENERATE, np.int8)
_STATUS_OF_OUTCOME[[FITTED, NOT_FINITE]] = Status.OK, Status.NOT_FINITE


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
    points = shaped(points, "points", "N", 2)
    shape, count = points.shape[:-2], points.shape[-2]
    size, work = math.prod(shape), 50 * points.size
    out, outcomes = np.empty((size, 5)), np.empty(size, np.int8)
    arguments = frozen(points.reshape(size, count, 2)), epsilon_of(points), method == "total", out, outcomes
    fit_lines(independent_blocks(size, 64, work) if shape else 1, *arguments, work=work, types_key=())
    if not shape:
        if (outcome := outcomes.item()) != FITTED:
            raise ValueError(_REASONS[outcome].format(count=count))
        return Line(out[0, :3], out[0, 3], out[0, 4], status=Status.OK)
    fields = out[:, :3].reshape(*shape, 3).copy(), out[:, 3].reshape(shape).copy(), out[:, 4].reshape(shape).copy()
    return Line(*fields, status=_STATUS_OF_OUTCOME[outcomes].reshape(shape))
