"""From the axes in which a stream's window is refined to those in which it is reported."""

from typing import NamedTuple

import numpy as np

from ..._kernels.projection.camera import ASPECT, CENTER_X, CENTER_Y, PERSPECTIVE, PLACED, POSE, SKEW
from ..._kernels.runtime.jit import Array
from ...scene.cameras import Cameras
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
        axes, mirror = estimate.cameras.rotations[estimate.cameras.placed.argmax()], np.ones((3, 1))
        if estimate.unknowns.at_infinity:
            return cls(axes, np.zeros(3), 1.0, mirror, True)
        used = np.isfinite(gauged.points[:, 0])
        points = estimate.points.position[used, :3] / estimate.points.position[used, 3:]
        origin = points.mean(axis=0)
        mirror[2] = np.copysign(1, (points - origin) @ axes[2] @ gauged.points[used, 2])
        return cls(mirror * axes, origin, gauged.unit, mirror, False)

    def carried(self, before: Cameras, after: Cameras) -> "World":
        """The world in which cameras that a refinement has moved are, on average, reported as they were."""
        left, _, right = np.linalg.svd(np.einsum("fij,fik->jk", after.rotations, before.rotations))
        turn = left @ right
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
        pose, rho = camera[POSE:PLACED].reshape(3, 4), camera[PERSPECTIVE]
        scale, turned = np.sqrt(pose[2, :3] @ pose[2, :3]), pose[:, :3] @ self.axes.T
        rotation, matrix = self.mirror * turned / scale, np.empty((3, 4))
        matrix[:, :3], matrix[:, 3] = turned / self.unit, pose[:, :3] @ self.origin + pose[:, 3]
        shift = matrix[:, 3].copy()
        matrix[2] *= rho
        matrix[2, 3] += 1.0
        if self.at_infinity:
            matrix[:, 3] = 0.0
        lens = [[1.0, camera[SKEW], camera[CENTER_X]], [0.0, camera[ASPECT], camera[CENTER_Y]], [0.0, 0.0, 1.0]]
        if not rho:
            return rotation, lens @ matrix, None
        shift[2] += 1 / rho
        center = np.zeros(3) if self.at_infinity else shift @ rotation * (-self.unit / scale)
        return rotation, lens @ matrix * (self.unit / (rho * scale)), center
