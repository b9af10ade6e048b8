"""The pose of a calibrated camera, from known points and their pixels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.minimal import consensus
from .._kernels.runtime.jit import Array
from ..bundle.absolute_pose import LEAST_POINTS, find_poses, pose_work
from ..linalg.labels import check_batch_names
from ..linalg.records import Record
from ..scene.lens import Lens, as_lens, known_cameras
from .fitting import shaped
from .searches import Batch, checked_threshold

_REASONS = {
    consensus.NOT_FINITE: "there is infinity in points or pixels",
    consensus.TOO_FEW: f"too few points: a pose needs {LEAST_POINTS} distinct ones, with distinct pixels and no NaN",
    consensus.COLLINEAR: "the points are collinear, so they fix no pose",
    consensus.NO_CONSENSUS: "no pose fits more points than chance would. Check the lens, or raise the threshold",
    consensus.NOT_CONVERGED: "the pose did not settle. If some pixels are wrong, pass a threshold",
}


@dataclass(frozen=True, eq=False)
class Resection(Record):
    """The result of `resect`.

    Attributes:
        rotations: From the world's axes to the camera's, (..., 3, 3).
        centers: Where the camera stands, (..., 3).
        cameras: The matrices K [R | t], (..., 3, 4), as `triangulate` takes them.
        rms: The inliers' root mean square reprojection error per coordinate, in pixels, (...).
        inliers: Which points the pose was fitted to, (..., N).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import rankthree as r3
        >>> square = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
        >>> fit = r3.geometry.resect(square, [[0, 0], [20, 0], [20, 20], [0, 20]], r3.Lens(100, (0, 0)))
        >>> fit.cameras.shape, fit.inliers.tolist()
        ((3, 4), [True, True, True, True])
    """

    rotations: Array
    centers: Array
    cameras: Array
    rms: Any
    inliers: Array


def resect(
    points: ArrayLike, pixels: ArrayLike, lens: Lens | ArrayLike, *, threshold: float | None = None
) -> Resection:
    """Find the pose that minimises the reprojection error of known points, which may lie in a plane.

    Batch axes broadcast. A point with NaN, in `points` or in `pixels`, is left out.

    Args:
        points: Four points or more, (..., N, 3).
        pixels: Where the camera sees them, with the lens's distortion, (..., N, 2).
        lens: A `Lens` with its focal length and centre, or a 3×3 K. The focal lengths of a zoom are a batch axis.
        threshold: In pixels. With it, points that lie further from their pixels are left out.

    Returns:
        The `rotations`, (..., 3, 3), and `centers`, (..., 3), with their `rms` and `inliers`.

    Raises:
        ValueError: If the points are too few or collinear, or no more of them agree than chance would have it.
            In a batch, such a problem gets NaN and the status `DEGENERATE`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> lens = r3.Lens(800, (320, 240), distortion=[-0.2])
        >>> points = np.random.default_rng(0).uniform(-1, 1, (20, 3))
        >>> pixels = lens.project(points - [1, 2, -8])
        >>> pixels[3] += 50
        >>> fit = r3.geometry.resect(points, pixels, lens, threshold=2)
        >>> fit.centers.round(6), np.flatnonzero(~fit.inliers)
        (array([ 1.,  2., -8.]), array([3]))
    """
    check_batch_names(points=(points, 2), pixels=(pixels, 2))
    lens, limit = as_lens(lens), math.inf if threshold is None else checked_threshold(threshold)
    lenses = known_cameras(lens)
    batch = Batch(
        points=(shaped(points, "points", "N", 3), 2),
        pixels=(shaped(pixels, "pixels", "N", 2), 2),
        lens=(lenses if isinstance(lens.focal, np.ndarray) else lenses[0], 1),
    )
    count, size = batch.count, batch.rows
    out = np.empty((count, 3, 3)), np.empty((count, 3)), np.empty((count, 3, 4)), np.empty(count)
    *fields, status = batch.search(find_poses, limit, out, pose_work(size), _REASONS)
    return Resection(*fields, status=status)
