"""Homogeneous matrices for `rankthree.transform`: (D+1)×(D+1) for D coordinates, acting on columns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..storage.inputs import real_array
from .fitting import shaped, unit


def scaling(factors: ArrayLike) -> Array:
    """Scale about the origin by one factor for each axis, (..., D)."""
    factors = shaped(factors, "factors", "D")
    return _embed(factors[..., None] * np.eye(factors.shape[-1], dtype=factors.dtype))


def rotation(radians: Any) -> Array:
    """Turn the plane from x towards y by angles of any shape, or space by a `scipy` `Rotation`."""
    if hasattr(radians, "as_matrix"):
        return _embed(radians.as_matrix())
    angles = real_array(radians, "radians")
    cosine, sine = np.cos(angles), np.sin(angles)
    return _embed(np.stack([cosine, -sine, sine, cosine], axis=-1).reshape(*angles.shape, 2, 2))


def reflection(normal: ArrayLike) -> Array:
    """Mirror in the line or plane through the origin that has this `normal`, (..., D), of any length."""
    normal = shaped(normal, "normal", "D")
    if not normal.any(axis=-1).all():
        raise ValueError("a normal of length zero defines no mirror")
    normal = unit(normal)
    return _embed(np.eye(normal.shape[-1], dtype=normal.dtype) - 2 * normal[..., None] * normal[..., None, :])


def translation(offset: ArrayLike) -> Array:
    """Shift by `offset`, (..., D)."""
    offset = shaped(offset, "offset", "D")
    matrix = scaling(np.ones_like(offset))
    matrix[..., :-1, -1] = offset
    return matrix


def compose(first: ArrayLike, *later: ArrayLike) -> Array:
    """The matrix that applies `first`, and then each of the others in turn."""
    total = shaped(first, "a transform", "E+1", "D+1").copy()
    for place, value in enumerate(later, 2):
        matrix = shaped(value, "a transform", "E+1", "D+1")
        if matrix.shape[-1] != total.shape[-2]:
            raise ValueError(
                f"transform {place} takes {matrix.shape[-1] - 1} coordinates, "
                f"but those before it give {total.shape[-2] - 1}"
            )
        total = matrix @ total
    return total


def to_homogeneous(points: ArrayLike) -> Array:
    """Append a 1 to each point, (..., D)."""
    points = shaped(points, "points", "D")
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


@np.errstate(all="ignore")
def from_homogeneous(points: ArrayLike) -> Array:
    """Divide each point, (..., D+1), by its last coordinate. A zero there gives infinity or NaN."""
    points = shaped(points, "points", "D+1")
    return points[..., :-1] / points[..., -1:]


def _embed(linear: Array) -> Array:
    size = linear.shape[-1]
    matrix = np.zeros((*linear.shape[:-2], size + 1, size + 1), linear.dtype)
    matrix[..., :size, :size], matrix[..., size, size] = linear, 1
    return matrix
