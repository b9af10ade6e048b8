"""A pinhole camera from known points and their pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..geometry.camera import Camera, decompose
from ..geometry.dlt import fit_projection
from ..geometry.fitting import Problems, shaped
from ..linalg.records import Record


@dataclass(frozen=True, eq=False)
class CameraCalibration(Record):
    camera: Camera
    rms: Any


@np.errstate(all="ignore")
def calibrate_camera(points: ArrayLike, pixels: ArrayLike) -> CameraCalibration:
    """The `camera` that sees `points`, (..., N, 3), at `pixels`, (..., N, 2), by the normalised DLT.

    It needs six points or more that are not coplanar, and models no lens distortion. `rms` is in pixels
    per coordinate.
    """
    problems = Problems(2, points=shaped(points, "points", "N", 3), pixels=shaped(pixels, "pixels", "N", 2))
    matrices, rms = fit_projection(
        problems,
        "the points are coplanar, so they fix no camera; add some off the plane, or use fit_homography",
        "the pixels are collinear, so they fix no camera",
    )
    camera = Camera(*map(problems.output, decompose(matrices)))
    return CameraCalibration(camera, problems.output(rms), status=problems.status)
