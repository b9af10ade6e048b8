"""Camera models as the solver sees them: 3×4 matrices, the ways they can change, and a step along those."""

from dataclasses import dataclass, replace

import numpy as np

from .._kernels.runtime.jit import Array

_TURNS = np.cross(np.eye(3)[:, None], np.eye(3)).mT  # the generators of rotation


@dataclass(frozen=True)
class AffineRig:
    matrices: Array
    perspective = 0.0

    def tangents(self) -> Array:
        return np.tile(np.eye(8, 12).reshape(8, 3, 4), (len(self.matrices), 1, 1, 1))

    def moved(self, step: Array) -> "AffineRig":
        """The world's axes are free, so they are chosen to keep the cameras' columns orthonormal."""
        rows = self.matrices[:, :2].reshape(-1, 4) + step.reshape(-1, 4)
        axes = np.linalg.qr(rows[:, :3])[0]
        rows[:, 3] -= axes @ (rows[:, 3] @ axes)
        rows[:, :3] = axes * np.sqrt(len(rows) / 3)
        matrices = self.matrices.copy()
        matrices[:, :2] = rows.reshape(-1, 2, 4)
        return AffineRig(matrices)


@dataclass(frozen=True)
class RigidRig:
    """x = (s R₁₂ X + t) / (1 + `perspective` · s R₃ X).

    With `perspective` = 1 / focal length this is a pinhole camera, with s the focal length over the
    origin's depth. At 0 it is a scaled orthographic one.
    """

    rotations: Array
    scales: Array
    shifts: Array
    zooms: bool
    perspective: float = 0.0

    @classmethod
    def nearest(cls, matrices: Array, zooms: bool) -> "RigidRig":
        u, s, vt = np.linalg.svd(matrices[:, :2, :3], full_matrices=False)
        rows, scales = u @ vt, s.mean(axis=1)
        rotations = np.concatenate([rows, np.cross(rows[:, 0], rows[:, 1])[:, None]], axis=1)
        return cls(rotations, scales if zooms else np.full_like(scales, scales.mean()), matrices[:, :2, 3], zooms)

    @property
    def matrices(self) -> Array:
        out = np.ones((len(self.scales), 3, 4))
        out[..., :3], out[:, :2, 3] = self._projecting(self.rotations), self.shifts
        return out

    def tangents(self) -> Array:
        """Three turns, two shifts and, if the camera zooms, the logarithm of its scale."""
        out = np.zeros((len(self.scales), 5 + self.zooms, 3, 4))
        for axis, turn in enumerate(_TURNS):
            out[:, axis, :, :3] = self._projecting(turn @ self.rotations)
        out[:, 3, 0, 3] = out[:, 4, 1, 3] = 1
        out[:, 5:, :, :3] = self._projecting(self.rotations)[:, None]
        return out

    def moved(self, step: Array) -> "RigidRig":
        scales = self.scales * np.exp(step[:, 5]) if self.zooms else self.scales
        return replace(
            self, rotations=_exp(step[:, :3]) @ self.rotations, scales=scales, shifts=self.shifts + step[:, 3:5]
        )

    def about(self, origin: Array) -> "RigidRig":
        """The same cameras, with the world's origin moved."""
        image = self.matrices @ np.append(origin, 1)
        return replace(self, scales=self.scales / image[:, 2], shifts=image[:, :2] / image[:, 2:])

    def as_pinhole(self, perspective: float, mirrored: bool) -> "RigidRig":
        """A scaled camera looks along its ray to the origin, so each is turned by that ray's angle."""
        flip = np.array([1, 1, -1 if mirrored else 1])
        slope = perspective * self.shifts
        tangent = np.hypot(*slope.T)[:, None] + 1e-300
        ray = np.column_stack([-slope[:, 1], slope[:, 0], np.zeros(len(slope))]) * np.arctan(tangent) / tangent
        return replace(self, rotations=_exp(ray) @ (self.rotations * np.outer(flip, flip)), perspective=perspective)

    def _projecting(self, rotations: Array) -> Array:
        return self.scales[:, None, None] * rotations * [[1], [1], [self.perspective]]


Rig = AffineRig | RigidRig


def _exp(turns: Array) -> Array:
    """Rodrigues' formula."""
    angles, skew = np.linalg.norm(turns, axis=1)[:, None, None] / np.pi, np.einsum("fk,kij->fij", turns, _TURNS)
    return np.eye(3) + np.sinc(angles) * skew + np.sinc(angles / 2) ** 2 / 2 * (skew @ skew)
