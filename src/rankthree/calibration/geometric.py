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
    """The result of `calibrate_camera`.

    Attributes:
        camera: The fitted `geometry.Camera`, with the batch's axes.
        rms: The root mean square reprojection error per coordinate, in pixels, (...).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> K = [[800, 0, 320], [0, 800, 240], [0, 0, 1]]
        >>> camera = r3.geometry.Camera(K, np.eye(3), [0, 0, 5])
        >>> points = np.random.default_rng(0).uniform(-1, 1, (20, 3))
        >>> fit = r3.calibration.calibrate_camera(points, camera.project(points))
        >>> np.allclose(fit.camera.center, [0, 0, -5]), bool(fit.rms < 1e-9)
        (True, True)
    """

    camera: Camera
    rms: Any


@np.errstate(all="ignore")
def calibrate_camera(points: ArrayLike, pixels: ArrayLike) -> CameraCalibration:
    """Fit a pinhole camera to known 3-D points and their pixels.

    It uses the normalised direct linear transformation (DLT), and models no lens distortion.

    Args:
        points: Six world points or more that are not coplanar, (..., N, 3).
        pixels: Where they appear, (..., N, 2).

    Returns:
        The `camera` and its `rms`.

    Raises:
        ValueError: If the points are too few, coplanar or left-handed, or the view has no perspective.
            In a batch, such a problem gets NaN and the status `DEGENERATE`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> K = [[800, 0, 320], [0, 800, 240], [0, 0, 1]]
        >>> camera = r3.geometry.Camera(K, np.eye(3), [0, 0, 5])
        >>> points = np.random.default_rng(0).uniform(-1, 1, (20, 3))
        >>> np.allclose(r3.calibration.calibrate_camera(points, camera.project(points)).camera.K, K)
        True
    """
    problems = Problems(2, points=shaped(points, "points", "N", 3), pixels=shaped(pixels, "pixels", "N", 2))
    matrices, rms = fit_projection(
        problems,
        "the points are coplanar, so they fix no camera; add some off the plane, or use fit_homography",
        "the pixels are collinear, so they fix no camera",
    )
    K, R, t, _ = decompose(matrices)
    behind = (problems.arrays[0] @ R[:, 2, :, None])[..., 0] + t[:, 2:] <= 0
    problems.refuse(
        behind.all(axis=1) & (behind.shape[1] > 0),
        "every point is behind the camera that fits: the points' axes are left-handed, or the pixels' y runs upwards. "
        "Negate one coordinate of the points, or turn y downwards",
    )
    problems.refuse(behind.any(axis=1), "some points are behind the camera that fits, so some matches are wrong")
    camera = Camera(*map(problems.output, (K, R, t)))
    return CameraCalibration(camera, problems.output(rms), status=problems.status)
