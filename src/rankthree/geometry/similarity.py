"""The shift, turn and change of scale that best bring one set of points, or of cameras, onto another."""

from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array


class Similarity(NamedTuple):
    rotation: Array
    scale: float
    shift: Array

    def __call__(self, points: Array) -> Array:
        return np.einsum("ij,pj->pi", self.scale * self.rotation, points) + self.shift

    @classmethod
    def between(cls, source: Array, target: Array) -> "Similarity":
        """By least squares (Umeyama, 1991). Of the turns that fit collinear points alike, it takes the least."""
        moments = np.einsum("pi,pj->ij", target - target.mean(axis=0), source - source.mean(axis=0))
        return cls._with(nearest_rotation(moments + 1e-10 * np.abs(moments).max() * np.eye(3)), source, target)

    @classmethod
    def between_cameras(cls, rotations: Array, centers: Array, to_rotations: Array, to_centers: Array) -> "Similarity":
        """The turn comes from the rotations, which fix it even along a straight path."""
        return cls._with(nearest_rotation(np.einsum("fki,fkj->ij", to_rotations, rotations)), centers, to_centers)

    @classmethod
    def _with(cls, rotation: Array, source: Array, target: Array) -> "Similarity":
        before, after = (np.square(points - points.mean(axis=0)).sum() for points in (source, target))
        scale = float(np.sqrt(after / before)) if before and after else 1.0
        return cls(rotation, scale, target.mean(axis=0) - scale * rotation @ source.mean(axis=0))


def nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left * [1, 1, np.sign(np.linalg.det(left @ right))] @ right
