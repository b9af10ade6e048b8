"""The projective map between two views of a plane."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.minimal import consensus
from .._kernels.runtime.jit import Array
from ..linalg.labels import check_batch_names
from ..linalg.records import Record
from .dlt import fit_projection
from .fitting import Problems, shaped
from .robust_homography import fit_homographies, homography_work
from .searches import Batch, checked_threshold

_REASONS = {
    consensus.NOT_FINITE: "there is infinity in source or target",
    consensus.TOO_FEW: "too few points: at least 4 without NaN are needed",
    consensus.COLLINEAR: "the matches that agree are collinear or repeated, so they fix no homography",
    consensus.NO_CONSENSUS: "no homography fits more matches than chance would. Check them, or raise the threshold",
}


@dataclass(frozen=True, eq=False)
class Homography(Record):
    """The result of `fit_homography`.

    Attributes:
        matrix: The homography, (..., 3, 3), ready for `transform`.
        rms: The inliers' root mean square error per coordinate, in the target's units, (...).
        inliers: With a threshold, which matches the homography was fitted to, (..., N). Otherwise `None`.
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
    inliers: Any = None


def fit_homography(source: ArrayLike, target: ArrayLike, *, threshold: float | None = None) -> Homography:
    """Fit the homography that takes `source` points to `target` points.

    Without a threshold, it uses the normalised direct linear transformation (DLT) on all the matches. With one, it
    searches among random samples, and minimises the inliers' squared distances in the target.

    Args:
        source: Four points or more, (..., N, 2).
        target: Their matches, (..., N, 2).
        threshold: In the target's units. With it, matches that miss by more are left out, as are those with NaN.

    Returns:
        The `matrix`, (..., 3, 3), and its `rms`. The matrix is scaled so that its last entry is 1. If that
        entry is zero to rounding, the largest has magnitude 1.

    Raises:
        ValueError: If there are too few points, or too many of them are collinear or repeated, or no more of them
            agree than chance would have it. In a batch, such a problem gets NaN and the status `DEGENERATE`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        >>> H = r3.geometry.fit_homography(square, 2 * square + [10, 20]).matrix
        >>> r3.transform(H, [0.5, 0.5]).round(6)
        array([11., 21.])
    """
    check_batch_names(source=(source, 2), target=(target, 2))
    source, target = shaped(source, "source", "N", 2), shaped(target, "target", "N", 2)
    if threshold is None:
        return _fit_all(Problems(2, source=source, target=target))
    batch = Batch(source=(source, 2), target=(target, 2))
    out = np.empty((batch.count, 3, 3)), np.empty(batch.count)
    *fields, status = batch.search(
        fit_homographies, checked_threshold(threshold), out, homography_work(batch.rows), _REASONS
    )
    return Homography(*fields, status=status)


def _fit_all(problems: Problems) -> Homography:
    reason = "the {} points are collinear, so they fix no homography"
    matrices, rms = fit_projection(problems, reason.format("source"), reason.format("target"))
    return Homography(problems.output(matrices), problems.output(rms), status=problems.status)
