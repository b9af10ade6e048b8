"""Affine cameras move linearly in their matrices, and are damped evenly in those.

Both are needed for variable projection's wide basin (Hong, Zach and Fitzgibbon, 2017).
"""

import math

import numpy as np

from .._kernels.runtime.jit import Array
from ..scene.cameras import Cameras
from ..scene.estimate import Estimate


def moved_affinely(cameras: Cameras, step: Array) -> Cameras:
    return affine_cameras(cameras.poses[:, :2] + _change(cameras.poses, step), cameras)


def matrix_metric(estimate: Estimate) -> Array:
    """(F, 8, 8): the squared change of each 2×4 matrix for a step, weighted as by an average frame's points."""
    poses, size = estimate.cameras.poses, estimate.unknowns.picture.width / 4
    changes = (_change(poses[:, None], np.eye(8)) * [size, size, size, 1]).reshape(-1, 8, 8)
    return estimate.in_view * changes @ changes.mT


def _change(poses: Array, step: Array) -> Array:
    a, b, c, across, down, scale, aspect, skew = step.T
    change = np.array([[scale, skew - c, b], [c, scale + aspect, -a]]).transpose(2, 0, 1) @ poses
    change[..., 3] += np.column_stack([across, down])
    return change


def affine_cameras(rows: Array, like: Cameras) -> Cameras:
    """From 2×4 matrices, in world axes that make their columns orthonormal, and with the origin amid the scene."""
    cameras, placed = like.copy(), like.placed
    flat = rows[placed].reshape(-1, 4)
    axes = np.linalg.qr(flat[:, :3])[0]
    shifts = flat[:, 3] - axes @ (flat[:, 3] @ axes)
    rows = np.column_stack([axes * math.sqrt(len(flat) / 3), shifts]).reshape(-1, 2, 4)
    normals = np.cross(rows[:, 0, :3], rows[:, 1, :3])
    cameras.poses[placed, :2], cameras.poses[placed, 2, 3] = rows, 0.0
    cameras.poses[placed, 2, :3] = normals / np.square(normals).sum(axis=1, keepdims=True) ** 0.25
    return cameras
