"""The projective map between two views of a plane."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..linalg.records import Record
from .dlt import fit_projection
from .fitting import Problems, shaped


@dataclass(frozen=True, eq=False)
class Homography(Record):
    matrix: Array
    rms: Any


@np.errstate(all="ignore")
def fit_homography(source: ArrayLike, target: ArrayLike) -> Homography:
    """The 3×3 `matrix` that takes `source` points to `target` points, both (..., N, 2) with N ≥ 4.

    By the normalised DLT, which trusts every match. The last entry is 1, unless it is zero to rounding;
    then the largest is. `rms` is per coordinate, in the target's units.
    """
    problems = Problems(2, source=shaped(source, "source", "N", 2), target=shaped(target, "target", "N", 2))
    reason = "the {} points are collinear, so they fix no homography"
    matrices, rms = fit_projection(problems, reason.format("source"), reason.format("target"))
    largest, corner = np.abs(matrices).max(axis=(1, 2)), matrices[:, 2, 2]
    reach = np.abs(matrices[:, 2, :2]).max(axis=1) * np.abs(problems.arrays[0][:, :4]).max(axis=(1, 2), initial=0)
    matrices /= np.where(np.abs(corner) > 1e-12 * reach, corner, largest)[:, None, None]
    return Homography(problems.output(matrices), problems.output(rms), status=problems.status)
