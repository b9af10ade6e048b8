"""The shift, turn and change of scale that best bring one set of points, or of cameras, onto another."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array

TIE_BREAK = 1e-9


class Similarity(NamedTuple):
    rotation: Array
    scale: float
    shift: Array

    def __call__(self, points: Array) -> Array:
        return np.einsum("ij,pj->pi", self.scale * self.rotation, points) + self.shift

    @classmethod
    def between(cls, source: Array, target: Array, weights: Array, rotation: Array | None = None) -> "Similarity":
        """Unless the `rotation` is given, it is the best; and of those that fit collinear points alike, the least."""
        old_middle, new_middle = (np.average(points, axis=0, weights=weights) for points in (source, target))
        old, new, scale = source - old_middle, target - new_middle, 1.0
        if rotation is None:
            moments = np.einsum("p,pi,pj->ij", weights, new, old)
            rotation = nearest_rotation(moments + (TIE_BREAK * np.abs(moments).max() or 1.0) * np.eye(3))
        if np.ptp(source, axis=0).any() and np.ptp(target, axis=0).any():
            scale = math.sqrt(np.einsum("p,pi,pi", weights, new, new) / np.einsum("p,pi,pi", weights, old, old))
        return cls(rotation, scale, new_middle - scale * rotation @ old_middle)

    @classmethod
    def between_cameras(cls, rotations: Array, centers: Array, to_rotations: Array, to_centers: Array) -> "Similarity":
        """The turn comes from the rotations, which fix it even along a straight path."""
        rotation = nearest_rotation(np.einsum("fki,fkj->ij", to_rotations, rotations))
        return cls.between(centers, to_centers, np.ones(len(centers)), rotation)


def nearest_rotation(matrices: Array) -> Array:
    """To each of (..., 3, 3)."""
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right
