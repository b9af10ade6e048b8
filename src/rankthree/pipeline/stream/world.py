"""From the axes in which a stream's window is refined to those in which it is reported."""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.dense.space import apply, inner, mat3, multiple, product, put, store, times, transpose
from ..._kernels.runtime.jit import Array
from ..._kernels.runtime.routines import routine
from ..._kernels.runtime.structs import Floats, Floats2
from ...camera.cameras import Cameras
from ...camera.fields import ASPECT, CENTER_X, CENTER_Y, PERSPECTIVE, SKEW
from ...camera.poses import axes, squared_scale, to_camera
from ...linalg.similarity import nearest_rotation
from ...scene.thresholds import THRESHOLDS
from .opening import Start


class World(NamedTuple):
    """A reported point is `unit` · `axes` @ (x − `origin`)."""

    axes: Array  # a rotation, but for the sign of its last row
    origin: Array
    unit: float
    mirror: Array  # (3, 1): the signs of those rows
    at_infinity: bool

    @classmethod
    def of(cls, start: Start) -> "World":
        """The gauge that `factorize` would give the start."""
        estimate, gauged = start.estimate, start.gauged
        first, mirror = estimate.cameras.rotations[estimate.cameras.placed.argmax()], np.ones((3, 1))
        if estimate.unknowns.at_infinity:
            return cls(first, np.zeros(3), 1.0, mirror, True)
        used = np.isfinite(gauged.points[:, 0])
        points = estimate.points.position[used, :3] / estimate.points.position[used, 3:]
        origin = points.mean(axis=0)
        mirror[2] = np.copysign(1, (points - origin) @ first[2] @ gauged.points[used, 2])
        return cls(mirror * first, origin, float(gauged.unit), mirror, False)

    def carried(self, before: Cameras, after: Cameras) -> "World":
        """The world in which cameras that a refinement has moved are, on average, reported as they were."""
        turn = nearest_rotation(np.einsum("fij,fik->jk", after.rotations, before.rotations))
        origin = after.look_at.mean(axis=0) - turn @ (before.look_at.mean(axis=0) - self.origin)
        return self._replace(axes=self.axes @ turn.T, origin=origin)

    def corrected(self, first: Array) -> "World":
        """With the axes of the `first` frame's rotation again, if the start has proved plainly wrong about it."""
        angle = np.linalg.norm(self.mirror * first - self.axes) / np.sqrt(2)
        return self._replace(axes=self.mirror * first) if angle > THRESHOLDS.start_correction else self

    def points(self, homogeneous: Array) -> Array:
        if self.at_infinity:
            return homogeneous[:, :3] @ self.axes.T / np.linalg.norm(homogeneous[:, :3], axis=1, keepdims=True)
        return (homogeneous[:, :3] / homogeneous[:, 3:] - self.origin) @ (self.unit * self.axes.T)

    def pose(self, camera: Array) -> tuple[Array, Array, Array | None]:
        """The rotation, the 3×4 matrix and the position of one row of `Cameras`."""
        out = rotation, matrix, center = np.empty((3, 3)), np.empty((3, 4)), np.empty(3)
        _pose_in(camera, self.axes, self.origin, self.unit, *out)
        if not camera[PERSPECTIVE]:
            return self.mirror * rotation, matrix, None
        if self.at_infinity:
            matrix[:, 3], center[:] = 0.0, 0.0
        return out


@routine
def _pose_in(
    camera: Floats, world_axes: Floats2, origin: Floats, unit: float, rotation: Floats2, matrix: Floats2, center: Floats
) -> None:
    """The matrix is K[R t], or affine without perspective. The position is then not finite."""
    rho, scale = camera[PERSPECTIVE], math.sqrt(squared_scale(camera))
    turned = multiple(1 / scale, product(axes(camera), transpose(mat3(world_axes))))
    x, y, z = to_camera(camera, (origin[0], origin[1], origin[2], 1.0))
    store(rotation, turned)
    put(center, times(-unit / scale, apply((x, y, z + 1 / rho), turned)))

    factor = unit / (rho * scale) if rho else 1.0
    linear = multiple(factor * scale / unit, (turned[0], turned[1], times(rho, turned[2])))
    shift = times(factor, (x, y, 1 + rho * z))
    lens = (1.0, camera[SKEW], camera[CENTER_X]), (0.0, camera[ASPECT], camera[CENTER_Y]), (0.0, 0.0, 1.0)
    for i in range(3):
        put(matrix[i], apply(lens[i], linear))
        matrix[i, 3] = inner(lens[i], shift)
