"""The projective map between two views of a plane."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..linalg.labels import check_batch_names
from ..linalg.records import Record
from .dlt import fit_projection
from .fitting import Problems, shaped


@dataclass(frozen=True, eq=False)
class Homography(Record):
    """The result of `fit_homography`.

    Attributes:
        matrix: The homography, (..., 3, 3), ready for `transform`.
        rms: The root mean square error per coordinate, in the target's units, (...).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        >>> fit = r3.geometry.fit_homography(square, square + 5)
        >>> fit.matrix.shape, bool(fit.rms < 1e-12)
        ((3, 3), True)
    """

    matrix: Array
    rms: Any


@np.errstate(all="ignore")
def fit_homography(source: ArrayLike, target: ArrayLike) -> Homography:
    """Fit the homography that takes `source` points to `target` points.

    It uses the normalised direct linear transformation (DLT), which does not reject wrong matches.

    Args:
        source: Four points or more, (..., N, 2).
        target: Their matches, (..., N, 2).

    Returns:
        The `matrix`, (..., 3, 3), and its `rms`. The matrix is scaled so that its last entry is 1. If that
        entry is zero to rounding, the largest has magnitude 1.

    Raises:
        ValueError: If there are too few points, or too many of them are collinear or repeated.
            In a batch, such a problem gets NaN and the status `DEGENERATE`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        >>> H = r3.geometry.fit_homography(square, 2 * square + [10, 20]).matrix
        >>> r3.transform(H, [0.5, 0.5]).round(6)
        array([11., 21.])
    """
    check_batch_names(source=(source, 2), target=(target, 2))
    problems = Problems(2, source=shaped(source, "source", "N", 2), target=shaped(target, "target", "N", 2))
    reason = "the {} points are collinear, so they fix no homography"
    matrices, rms = fit_projection(problems, reason.format("source"), reason.format("target"))
    largest, corner = np.abs(matrices).max(axis=(1, 2)), matrices[:, 2, 2]
    reach = np.abs(matrices[:, 2, :2]).max(axis=1) * np.abs(problems.arrays[0][:, :4]).max(axis=(1, 2), initial=0)
    matrices /= np.where(np.abs(corner) > 1e-12 * reach, corner, largest)[:, None, None]
    return Homography(problems.output(matrices), problems.output(rms), status=problems.status)
