"""From the axes in which a stream's window is refined to those in which it is reported."""

from typing import NamedTuple

import numpy as np

from ..._kernels.projection.camera import PERSPECTIVE
from ..._kernels.projection.pose import reported_pose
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
        return cls(mirror * axes, origin, float(gauged.unit), mirror, False)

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
        out = rotation, matrix, center = np.empty((3, 3)), np.empty((3, 4)), np.empty(3)
        reported_pose(camera, self.axes, self.origin, self.unit, out)
        if not camera[PERSPECTIVE]:
            return self.mirror * rotation, matrix, None
        if self.at_infinity:
            matrix[:, 3], center[:] = 0.0, 0.0
        return out
