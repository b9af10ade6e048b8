"""The second solution of a flat scene.

Two views of a plane fit two scenes alike, in which the plane's normal and the direction of travel roughly change
places. A few more views along a nearly straight path hardly tell them apart.
"""

import numpy as np

from .._kernels.runtime.jit import Array
from ..camera.cameras import Cameras
from ..judge.points import point_errors
from ..linalg.similarity import nearest_rotation
from ..scene.estimate import Estimate


def second_solution(estimate: Estimate) -> Estimate | None:
    """With its cameras, and no new points yet. None if it would put some of the scene behind the cameras."""
    placed = estimate.cameras.placed
    cameras = estimate.cameras[placed]
    # Everything is in the first camera's coordinates, where a plane is the p for which p · X = 1.
    axes, origin = cameras.rotations[0], cameras.centers[0]
    rotations, centers = cameras.rotations @ axes.T, (cameras.centers - origin) @ axes.T
    points = (point_errors(estimate).position[estimate.firm] - origin) @ axes.T
    plane = np.linalg.lstsq(points, np.ones(len(points)))[0]
    furthest = centers[np.square(centers).sum(axis=1).argmax()]
    other = furthest - furthest @ furthest / 2 * plane
    other /= np.median(points @ other)
    if not (points @ other > 0).all():
        return None
    rotations, centers = _poses_for(rotations @ (np.eye(3) - centers[:, :, None] * plane), other)
    depths = 1 / (cameras.perspective * cameras.scales)
    second = estimate.copy()
    second.cameras.table[placed] = Cameras.at(cameras.lenses, rotations @ axes, centers @ axes + origin, depths).table
    return second


def _poses_for(homographies: Array, plane: Array) -> tuple[Array, Array]:
    """The rotations R and centres c for which R (I − c pᵀ) is most like each homography, but for a factor."""
    along_normal = plane / (plane @ plane)
    within_plane = homographies @ (np.eye(3) - np.outer(plane, along_normal))
    rotations = nearest_rotation(within_plane)
    factors = np.einsum("fij,fij->f", rotations, within_plane) / 2  # the mean stretch along the plane's two axes
    moved = homographies @ along_normal / factors[:, None]
    return rotations, along_normal - np.einsum("fji,fj->fi", rotations, moved)
